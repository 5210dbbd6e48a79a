//! Columns are renamed, dropped and widened where they lie.

use lakehead::LiveTable;
use lakehead::connector::{Row, TableDefinition};

use super::{ALL, FIRST, KEYED, table};
use crate::lake::Lake;

const TURN_ON: &str = "ALTER TABLE t SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name', 'delta.enableTypeWidening' = 'true')";

#[test]
fn feature_is_turned_on_only_by_the_statement_that_the_error_names() {
    let mut lake = table("DELTA");
    let mapping = [
        "column mapping",
        "SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')",
    ];
    lake.refuses("ALTER TABLE t RENAME COLUMN v TO w", &mapping);
    lake.refuses("ALTER TABLE t DROP COLUMN v", &mapping);
    lake.refuses(
        "ALTER TABLE t ALTER COLUMN id TYPE DECIMAL(20, 0)",
        &["'delta.enableTypeWidening' = 'true'"],
    );
    lake.refuses(
        "ALTER TABLE t SET TBLPROPERTIES ('delta.enableRowTracking' = 'true')",
        &["does not set"],
    );
    lake.refuses(
        "ALTER TABLE t SET TBLPROPERTIES ('retention' = 'long')",
        &["retention"],
    );
    lake.rows("UPDATE t SET v = v");
    let protocol = "import deltalake; p = deltalake.DeltaTable('t').protocol(); print(p.min_reader_version, p.min_writer_version)";
    assert_eq!(lake.python(protocol), "1 2");
    lake.rows("ALTER TABLE t SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name'); ALTER TABLE t RENAME COLUMN v TO w");
    assert_eq!(lake.python(protocol), "2 5");
    lake.rows("INSERT INTO t VALUES (5, 'e', 'x')");
    let theirs = "import deltalake, pyarrow
rows = deltalake.QueryBuilder().register('t', deltalake.DeltaTable('t')).execute('SELECT w FROM t ORDER BY id')
print(pyarrow.table(rows.read_all())['w'].to_pylist())";
    assert_eq!(lake.python(theirs), "['a', 'b', 'c', None, 'e']");
}

#[test]
fn rows_in_files_and_in_the_log_follow_their_columns() {
    for kind in ["DELTA", "LIVE", KEYED] {
        let mut lake = table(kind);
        lake.rows("UPDATE t SET v = 'd' WHERE id = 4; INSERT INTO t VALUES (5, 'e', 'z')");
        let files = lake.parquet_files();
        lake.rows(&format!(
            "{TURN_ON}; ALTER TABLE t RENAME COLUMN v TO w; ALTER TABLE t RENAME COLUMN k TO v;
             ALTER TABLE t RENAME COLUMN id TO n; ALTER TABLE t ALTER COLUMN n TYPE DECIMAL(22, 1)"
        ));
        assert_eq!(
            lake.rows("SELECT n, w, v FROM t WHERE v <> 'x' AND n > 3 ORDER BY n"),
            "4.0|d|y; 5.0|e|z"
        );
        lake.rows("ALTER TABLE t ADD COLUMN other INT; ALTER TABLE t DROP COLUMN w; ALTER TABLE t ADD COLUMN w VARCHAR");
        assert_eq!(lake.parquet_files(), files, "{kind}");
        lake.rows("INSERT INTO t (n, v, w) VALUES (6.5, 'z', 'new'); DELETE FROM t WHERE n < 4");
        for _ in ["as it is", "merged"] {
            assert_eq!(
                lake.rows("SELECT n, w, v FROM t ORDER BY n"),
                "4.0|∅|y; 5.0|∅|z; 6.5|new|z",
                "{kind}"
            );
            lake.rows("OPTIMIZE t");
        }
    }
}

#[test]
fn nested_fields_change_too() {
    let mut lake = Lake::new();
    lake.rows(&format!(
        "CREATE TABLE t (at STRUCT<a: INT, b: VARCHAR>, list ARRAY<STRUCT<c: INT>>, small ARRAY<INT>) STORED AS LIVE LOCATION '@t/';
         INSERT INTO t VALUES ({{a: 1, b: 'x'}}, [{{c: 2}}], [3]); DELETE FROM t WHERE false;
         INSERT INTO t VALUES ({{a: 4, b: 'y'}}, [{{c: 5}}], [6]); {TURN_ON};
         ALTER TABLE t RENAME COLUMN at.a TO z; ALTER TABLE t DROP COLUMN at.b; ALTER TABLE t ALTER COLUMN at.z TYPE BIGINT;
         ALTER TABLE t RENAME COLUMN list.element.c TO d; ALTER TABLE t ALTER COLUMN small.element TYPE BIGINT;
         INSERT INTO t VALUES ({{z: 7000000000}}, [{{d: 8}}], [9000000000])"
    ));
    for _ in ["in the log", "tiered"] {
        assert_eq!(
            lake.rows("SELECT * FROM t ORDER BY at.z"),
            "{z: 1}|[{d: 2}]|[3]; {z: 4}|[{d: 5}]|[6]; {z: 7000000000}|[{d: 8}]|[9000000000]"
        );
        lake.run(&["tier", "t"]);
    }
}

#[test]
fn every_widening_keeps_values_and_prunes_rightly() {
    let widenings = [
        ("TINYINT", "7", "BIGINT"),
        ("INT", "7", "DOUBLE"),
        ("FLOAT", "7.5", "DOUBLE"),
        ("INT", "7", "DECIMAL(12, 2)"),
        ("DECIMAL(5, 2)", "7.25", "DECIMAL(9, 4)"),
        ("DATE", "'2026-01-31'", "TIMESTAMP"),
    ];
    for (from, value, to) in widenings {
        let (mut lake, insert) = (Lake::new(), format!("INSERT INTO t VALUES ({value})"));
        lake.rows(&format!("CREATE TABLE t (x {from}) STORED AS LIVE LOCATION '@t/'; {insert}; DELETE FROM t WHERE false; {insert}"));
        lake.rows(&format!(
            "{TURN_ON}; ALTER TABLE t ALTER COLUMN x TYPE {to}"
        ));
        assert_eq!(
            lake.rows(&format!(
                "SELECT count(*) FROM t WHERE x = CAST({value} AS {to})"
            )),
            "2",
            "{from} to {to}"
        );
    }
}

#[test]
fn change_that_would_lose_something_is_refused() {
    let mut lake = table(KEYED);
    lake.rows(TURN_ON);
    lake.refuses("ALTER TABLE t DROP COLUMN id", &["primary key"]);
    lake.refuses("ALTER TABLE t DROP COLUMN k", &["partition column"]);
    lake.refuses("ALTER TABLE t DROP COLUMN v.w", &["no column v.w"]);
    lake.refuses("ALTER TABLE t RENAME COLUMN v TO ID", &["taken"]);
    lake.refuses(
        "ALTER TABLE t ALTER COLUMN id TYPE INT",
        &["BIGINT", "cannot become INT"],
    );
    lake.refuses(
        "ALTER TABLE t ALTER COLUMN id TYPE DOUBLE",
        &["cannot become DOUBLE"],
    );
    lake.refuses(
        "ALTER TABLE t UNSET TBLPROPERTIES ('delta.columnMapping.mode')",
        &["left as it is"],
    );
    assert_eq!(lake.rows(ALL), FIRST);
}

#[test]
fn running_job_goes_on_with_the_columns_that_it_began_with() {
    for flags in [
        &["--to", "delta", "--every", "10ms"][..],
        &[],
        &["--primary-key", "id"],
    ] {
        let mut lake = Lake::new();
        lake.write("in.jsonl", "{\"id\":1,\"a\":\"x\",\"b\":1}\n");
        let _job = lake.follow("in.jsonl", flags);
        lake.until("SELECT id FROM '@t/'", "1");
        lake.rows(&format!("{TURN_ON}; ALTER TABLE t RENAME COLUMN a TO c; ALTER TABLE t DROP COLUMN b; ALTER TABLE t RENAME COLUMN id TO n").replace("TABLE t", "TABLE '@t/'"));
        lake.append("in.jsonl", "{\"id\":2,\"a\":\"y\",\"b\":2}\n");
        lake.until("SELECT * FROM '@t/' ORDER BY n", "1|x; 2|y");
    }
}

#[test]
fn open_handle_goes_by_the_names_and_positions_that_the_table_has_now() {
    let (mut lake, runtime) = (Lake::new(), tokio::runtime::Runtime::new().unwrap());
    lake.rows(&format!(
        "CREATE TABLE t (a BIGINT, b BIGINT) STORED AS LIVE LOCATION '@t/'; {TURN_ON}"
    ));
    let definition = TableDefinition::new(lake.path("t").to_string_lossy());
    let handle = runtime
        .block_on(LiveTable::open(&definition, &Default::default()))
        .unwrap();
    runtime
        .block_on(handle.append(lake.batches("SELECT 1 AS a, 2 AS b").unwrap()))
        .unwrap();
    lake.rows("ALTER TABLE t RENAME COLUMN a TO c; ALTER TABLE t RENAME COLUMN b TO a; ALTER TABLE t RENAME COLUMN c TO b");
    runtime
        .block_on(handle.append(lake.batches("SELECT 3 AS a, 4 AS b").unwrap()))
        .unwrap();
    assert_eq!(lake.rows("SELECT a, b FROM t ORDER BY a"), "2|1; 3|4");
    lake.rows("ALTER TABLE t DROP COLUMN b");
    runtime
        .block_on(handle.append(vec![Row(vec![5.into()])]))
        .unwrap();
    assert_eq!(lake.rows("FROM t ORDER BY a"), "2; 3; 5");
}
