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
const KINDS: [&str; 6] = ["PARQUET", "DELTA", VECTORS, FEED, "LIVE", KEYED];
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

    /// The rows of `t` that deltalake and Polars agree on, as [`Lake::rows`] would give them.
    #[track_caller]
    fn as_others_read(&self, columns: &str) -> String {
        self.python(&format!(
            "import deltalake, polars, pyarrow
table = deltalake.QueryBuilder().register('t', deltalake.DeltaTable('t')).execute('SELECT {columns} FROM t ORDER BY 1')
rows = [tuple(row.values()) for row in pyarrow.table(table.read_all()).to_pylist()]
names = '{columns}'.split(', ')
assert polars.read_delta('t').select(names).sort(names[0]).rows() == rows
print('; '.join('|'.join('∅' if value is None else str(value) for value in row) for row in rows))"
        ))
    }
}
