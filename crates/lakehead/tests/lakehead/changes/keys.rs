//! Primary keys.

use std::collections::BTreeMap;

use lakehead::LiveTable;
use lakehead::arrow::datatypes::{DataType, Field};
use lakehead::connector::{Counter, Row, TableDefinition};

use super::{ALL, FIRST, KEYED, table};
use crate::lake::Lake;

#[test]
fn row_that_has_moved_is_not_found_by_its_old_partition_or_value() {
    let mut lake = table(KEYED);
    lake.run(&["tier", "t"]);
    lake.rows(
        "INSERT INTO t VALUES (1, 'first', 'x'), (1, 'last', 'z'), (3, 'c', 'z'), (4, 'd', 'z')",
    );
    for _ in ["in the log", "tiered"] {
        assert_eq!(lake.rows(ALL), "1|last|z; 2|b|x; 3|c|z; 4|d|z");
        assert_eq!(lake.rows("SELECT id FROM t WHERE k = 'x'"), "2");
        assert_eq!(
            lake.rows("SELECT id FROM t WHERE v IN ('a', 'first') OR v IS NULL"),
            ""
        );
        assert_eq!(
            lake.rows("SELECT k, count(*) FROM t GROUP BY k ORDER BY k"),
            "x|1; z|3"
        );
        assert_eq!(
            lake.rows("SELECT count(*) FROM (SELECT v FROM t LIMIT 4)"),
            "4"
        );
        lake.run(&["tier", "t"]);
    }
    assert_eq!(lake.as_others_read("id, v, k"), lake.rows(ALL));
    lake.run(&["check", "t"]);
}

#[test]
fn every_write_is_an_upsert() {
    let mut lake = table(KEYED);
    lake.rows("UPDATE t SET id = 2 WHERE id = 1");
    lake.rows("INSERT OVERWRITE t VALUES (3, 'moved', 'z')");
    lake.rows("COPY (SELECT 4 AS id, 'copied' AS v) TO '@t/' OPTIONS (mode 'append')");
    assert_eq!(lake.rows(ALL), "2|a|x; 3|moved|z; 4|copied|∅");
    lake.write(
        "in.jsonl",
        "{\"id\":1,\"n\":1}\n{\"id\":2,\"n\":2}\n{\"n\":3}\n{\"id\":1,\"n\":4}\n{\"id\":1.5}\n",
    );
    lake.fails(
        &["ingest", "in.jsonl", "u/", "--primary-key", "key"],
        &["key", "which the rows lack"],
    );
    lake.fails(
        &[
            "ingest",
            "in.jsonl",
            "u/",
            "--primary-key",
            "id",
            "--to",
            "delta",
        ],
        &["STORED AS LIVE"],
    );
    lake.run(&[
        "ingest",
        "in.jsonl",
        "u/",
        "--primary-key",
        "id",
        "--schema",
        "id BIGINT",
        "--rejects",
        "bad",
    ]);
    assert_eq!(lake.rows("SELECT id, n FROM '@u/' ORDER BY id"), "1|4; 2|2");
    lake.fails(
        &["ingest", "in.jsonl", "u/", "--primary-key", "n"],
        &["has the primary key (id)"],
    );
}

#[test]
fn bad_key_is_refused_and_changes_nothing() {
    let mut lake = table(KEYED);
    lake.refuses(
        "INSERT INTO t VALUES (7, 'a', 'x'), (NULL, 'b', 'x')",
        &["id is in the primary key", "never null"],
    );
    lake.refuses("UPDATE t SET id = NULL", &["primary key"]);
    lake.refuses(
        "INSERT INTO t VALUES ('seven', 'a', 'x')",
        &["seven", "does not fit the column id"],
    );
    lake.refuses(
        "ALTER TABLE t SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'false')",
        &["primary key"],
    );
    lake.refuses(
        "CREATE TABLE u (x DOUBLE PRIMARY KEY) STORED AS LIVE LOCATION '@u/'",
        &["DOUBLE"],
    );
    lake.refuses(
        "CREATE TABLE u (a INT PRIMARY KEY, b INT PRIMARY KEY) STORED AS LIVE LOCATION '@u/'",
        &["one primary key"],
    );
    lake.refuses(
        "CREATE TABLE u (a INT, PRIMARY KEY (a)) STORED AS DELTA LOCATION '@u/'",
        &["STORED AS LIVE"],
    );
    assert_eq!(lake.rows(ALL), FIRST);
}

#[test]
fn key_is_found_in_one_page_of_one_file() {
    let mut lake = Lake::new();
    lake.rows("CREATE TABLE t PRIMARY KEY (id) STORED AS LIVE OPTIONS (tier_size '1MB') LOCATION '@t/' AS SELECT 0 AS id, 0 AS v");
    for rest in 0..3 {
        lake.rows(&format!(
            "INSERT INTO t SELECT value * 7919 % 100003 * 3 + {rest}, value FROM range(100000)"
        ));
    }
    for _ in ["in three files", "merged"] {
        assert_eq!(lake.rows("SELECT v FROM t WHERE id = 7919 * 3 + 1"), "1");
        assert_eq!(lake.count(Counter::RowGroupsRead), 1);
        assert!(lake.count(Counter::RowsRead) + lake.count(Counter::RowsSieved) <= 25_000);
        lake.rows("OPTIMIZE t");
    }
}

/// The key has text and a partition column. Small writes go to the log, and large ones past it.
#[test]
fn handle_agrees_with_a_map_and_every_version_has_each_key_once() {
    let (mut lake, runtime) = (Lake::new(), tokio::runtime::Runtime::new().unwrap());
    let columns = [
        ("name", DataType::Utf8),
        ("shard", DataType::Int32),
        ("v", DataType::Int64),
    ];
    let definition = TableDefinition::new(lake.path("t").to_string_lossy())
        .with_columns(Vec::from(
            columns.map(|(name, data_type)| Field::new(name, data_type, true)),
        ))
        .with_key("shard", None)
        .with_primary_key(["shard", "name"])
        .with_option("tier_size", "4KB");
    let table = runtime
        .block_on(LiveTable::create(&definition, &Default::default()))
        .unwrap();
    let (mut model, mut rng) = (BTreeMap::new(), fastrand::Rng::with_seed(1));
    for step in 0..60_i64 {
        let count = if step % 7 == 0 { 150 } else { 5 };
        let keys = Vec::from_iter((0..count).map(|_| {
            (
                rng.i32(0..3),
                format!("a name that is long, {}", rng.u8(..40)),
            )
        }));
        if step % 3 == 2 {
            keys.iter().for_each(|key| _ = model.remove(key));
            let keys = keys
                .into_iter()
                .map(|(shard, name)| Row(vec![shard.into(), name.into()]));
            runtime
                .block_on(table.delete(Vec::from_iter(keys)))
                .unwrap();
        } else {
            let rows = keys.into_iter().zip(step * 1000..);
            model.extend(rows.clone());
            let rows =
                rows.map(|((shard, name), v)| Row(vec![name.into(), shard.into(), v.into()]));
            runtime
                .block_on(table.upsert(Vec::from_iter(rows)))
                .unwrap();
        }
        let expected = Vec::from_iter(
            model
                .iter()
                .map(|((shard, name), v)| format!("{shard}|{name}|{v}")),
        );
        assert_eq!(
            lake.rows("SELECT shard, name, v FROM '@t/' ORDER BY 1, 2"),
            expected.join("; "),
            "step {step}"
        );
    }
    runtime.block_on(table.tier()).unwrap();
    assert_eq!(
        lake.as_others_read("v"),
        lake.rows("SELECT v FROM '@t/' ORDER BY v")
    );
    lake.python(
        "import deltalake, polars, pyarrow
for version in range(1, deltalake.DeltaTable('t').version() + 1):
    assert not polars.read_delta('t', version=version).select('shard', 'name').is_duplicated().any()
    reader = deltalake.QueryBuilder().register('t', deltalake.DeltaTable('t', version=version))
    assert not pyarrow.table(reader.execute('SELECT name FROM t GROUP BY shard, name HAVING count(*) > 1').read_all())",
    );
}

#[test]
fn delete_by_a_key_that_is_the_partition_column_reaches_a_mirror() {
    let (mut lake, mirror) = (
        table("LIVE PRIMARY KEY (k)"),
        ["ingest", "t/", "m/", "--primary-key", "k"],
    );
    lake.run(&mirror);
    lake.rows("DELETE FROM t WHERE k = 'x'");
    lake.run(&mirror);
    assert_eq!(lake.rows("SELECT k FROM '@m/'"), "y");
}

#[test]
fn session_sees_each_new_change_and_a_log_that_was_put_back() {
    let mut lake = table(KEYED);
    let backup = Vec::from_iter(lake.files("t").into_iter().map(|file| {
        let path = lake.path(&format!("t/{file}"));
        (std::fs::read(&path).unwrap(), path)
    }));
    assert_eq!(lake.rows(ALL), FIRST);
    for round in 0..70 {
        lake.rows(&format!("INSERT INTO t VALUES (1, '{round}', 'z')"));
        assert_eq!(lake.rows(ALL), format!("1|{round}|z; 2|b|x; 3|c|y; 4|∅|y"));
    }
    for value in ["old", "new"] {
        backup
            .iter()
            .for_each(|(bytes, path)| std::fs::write(path, bytes).unwrap());
        lake.says(&format!("INSERT INTO t VALUES (2, '{value}', 'x')"));
        assert_eq!(lake.rows(ALL), format!("1|a|x; 2|{value}|x; 3|c|y; 4|∅|y"));
    }
}

#[test]
fn replace_keeps_the_primary_key() {
    for kind in [super::KEYED, super::KEYED_ON_ICEBERG] {
        let mut lake = super::table(kind);
        let replace = |query: &str| format!("COPY ({query}) TO '@t/' OPTIONS (mode 'replace')");
        lake.refuses(
            &replace("SELECT 'a' AS v, 'x' AS k"),
            &["primary key", "id"],
        );
        lake.rows(&replace(
            r#"FROM (VALUES ('1', 'a', 'x'), ('2', 'b', 'x')) AS r ("ID", v, k)"#,
        ));
        lake.rows("INSERT INTO '@t/' VALUES (2, 'new', 'y')");
        assert_eq!(
            lake.rows("FROM '@t/' ORDER BY id"),
            "1|a|x; 2|new|y",
            "{kind}"
        );
    }
}
