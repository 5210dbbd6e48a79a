//! Changes to what has landed.

mod columns;
mod crashes;
mod erasure;
mod feed;
mod followers;
mod keys;
mod merge;
mod rows;

use crate::lake::Lake;

const ALL: &str = "SELECT id, v, k FROM t ORDER BY id";
const FIRST: &str = "1|a|x; 2|b|x; 3|c|y; 4|∅|y";

/// What follows `STORED AS`, for each kind of table whose rows can be changed.
const KINDS: [&str; 10] = [
    "PARQUET",
    "DELTA",
    VECTORS,
    FEED,
    "LIVE",
    KEYED,
    "ICEBERG",
    DELETE_FILES,
    ON_ICEBERG,
    KEYED_ON_ICEBERG,
];
/// One of each way in which a table is followed.
const FOLLOWED: [&str; 6] = [
    "DELTA",
    "LIVE",
    KEYED,
    "ICEBERG",
    ON_ICEBERG,
    KEYED_ON_ICEBERG,
];
const DELETE_FILES: &str = "ICEBERG TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')";
const ON_ICEBERG: &str = "LIVE OPTIONS ('history' 'iceberg')";
const KEYED_ON_ICEBERG: &str = "LIVE PRIMARY KEY (id) OPTIONS ('history' 'iceberg')";
const VECTORS: &str = "DELTA TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')";
const FEED: &str = "DELTA TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true')";
const KEYED: &str = "LIVE PRIMARY KEY (id)";

/// A lake with the table `t`, which has the rows [`FIRST`].
fn table(kind: &str) -> Lake {
    let mut lake = Lake::new();
    lake.restart();
    lake.rows(&format!(
        "CREATE TABLE t (id BIGINT, v VARCHAR, k VARCHAR) STORED AS {kind} PARTITIONED BY (k) LOCATION '@t/';
         INSERT INTO t VALUES (1, 'a', 'x'), (2, 'b', 'x'), (3, 'c', 'y'), (4, NULL, 'y')"
    ));
    lake
}

impl Lake {
    /// What a statement says it did, in a new process.
    #[track_caller]
    fn says(&self, statement: &str) -> String {
        self.run(&["sql", statement])
    }

    fn parquet_files(&self) -> Vec<String> {
        let mut files = self.files("t");
        files.retain(|path| path.ends_with(".parquet") && !path.starts_with('_'));
        files
    }

    /// The rows of `t` that deltalake or pyiceberg and Polars agree on, as [`Lake::rows`] would give them.
    #[track_caller]
    fn as_others_read(&self, columns: &str) -> String {
        let read = match self.path("t/metadata").exists() {
            true => "import os, pyiceberg.table
own = pyiceberg.table.StaticTable.from_metadata(os.path.abspath('t'))
table, frame = own.scan().to_arrow(), polars.scan_iceberg(own).collect()",
            false => "import deltalake
table = deltalake.QueryBuilder().register('t', deltalake.DeltaTable('t')).execute('SELECT * FROM t').read_all()
frame = polars.read_delta('t')",
        };
        self.python(&format!(
            "import polars, pyarrow
{read}
names = '{columns}'.split(', ')
rows = sorted(tuple(row.values()) for row in pyarrow.table(table).select(names).to_pylist())
assert frame.select(names).sort(names[0]).rows() == rows
print('; '.join('|'.join('∅' if value is None else str(value) for value in row) for row in rows))"
        ))
    }
}
