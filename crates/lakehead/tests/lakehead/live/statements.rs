//! A live table in SQL.

use lakehead::arrow::datatypes::{DataType, Field};
use lakehead::connector::{Counter, Row, TableDefinition, Value};
use lakehead_testkit::Subject;

use super::{IDS, fact, half_tiered, table};
use crate::lake::Lake;

#[test]
fn one_scan_has_columns_from_history_and_packed_rows_from_the_log() {
    let mut lake = half_tiered();
    assert_eq!(lake.rows(IDS), "1; 2; 3; 4");
    let counts = [
        Counter::ColumnarSplits,
        Counter::PackedRowSplits,
        Counter::LogRowsRead,
    ];
    assert_eq!(counts.map(|counter| lake.count(counter)), [2, 1, 2]);
    let stats = lake.run(&["sql", "--stats", "SELECT * FROM t"]);
    assert!(
        stats.contains("2 columnar, 1 packed row") && stats.contains("1 segments, 2 rows"),
        "{stats}"
    );
}

#[test]
fn partitions_are_pruned_on_both_sides() {
    let mut lake = half_tiered();
    let counts = [
        Counter::FilesRead,
        Counter::SegmentsRead,
        Counter::LogRowsRead,
    ];
    for (key, ids, expected) in [
        ("a", "1", [1, 0, 0]),
        ("b", "2; 3", [1, 1, 1]),
        ("c", "4", [0, 1, 1]),
    ] {
        assert_eq!(
            lake.rows(&format!("SELECT id FROM t WHERE k = '{key}' ORDER BY id")),
            ids
        );
        assert_eq!(counts.map(|counter| lake.count(counter)), expected, "{key}");
    }
    assert_eq!(
        lake.rows("SELECT id FROM t WHERE id > 1 AND k < 'c' ORDER BY id"),
        "2; 3"
    );
    assert_eq!(lake.count(Counter::FilesSkipped), 1);
}

#[test]
fn overwrite_and_delete_tier_the_log_and_then_commit_once() {
    let mut lake = half_tiered();
    lake.rows("INSERT OVERWRITE t VALUES (5, 'b')");
    assert_eq!(
        (lake.rows(IDS), fact(&lake, "version")),
        ("1; 4; 5".into(), "3".into())
    );
    lake.rows("INSERT INTO t VALUES (6, 'a'), (7, NULL), (8, 'd')");
    assert_eq!(
        lake.run(&[
            "sql",
            "DELETE FROM t WHERE upper(k) IN ('A', 'D') OR k IS NULL"
        ]),
        "Deleted 4 rows from t, as 3 partitions."
    );
    assert_eq!(
        (lake.rows(IDS), fact(&lake, "version")),
        ("4; 5".into(), "5".into())
    );
    lake.rows("DELETE FROM t WHERE k = 'none'");
    assert_eq!(fact(&lake, "version"), "5");
    lake.rows("DELETE FROM '@t/'");
    assert_eq!(lake.rows(IDS), "");
}

#[test]
fn delete_of_partitions_fails_where_its_condition_does() {
    let mut lake = half_tiered();
    lake.refuses(
        "DELETE FROM t WHERE CAST(k AS INT) = 1",
        &["cannot be read as INT"],
    );
    assert_eq!(lake.rows(IDS), "1; 2; 3; 4");
}

#[test]
fn a_row_does_not_change_when_it_is_tiered() {
    let mut lake = Lake::new();
    lake.rows(
        "COPY (SELECT * FROM (VALUES
            (1, '', DATE '2026-01-01', TIMESTAMP WITH TIME ZONE '2026-01-01 10:00:00.25+02:00', true, 10.50::DECIMAL(6, 2),
             to_timestamp_nanos('2026-01-01T00:00:00.123456789'), -'NaN'::DOUBLE, 200::TINYINT UNSIGNED, [named_struct('a', 'x')],
             MAP {'m': 1}, 1234567890123456789012::DECIMAL(30, 2), X'00ff'),
            (2, 'a/b=%20 東', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
         ) v(id, k, day, at, flag, price, fine, nan, small, items, pairs, wide, bytes) WHERE false)
         TO '@t/' STORED AS LIVE PARTITIONED BY (k, day, at, flag, price)",
    );
    lake.rows(
        "INSERT INTO '@t/' VALUES
            (1, '', '2026-01-01', '2026-01-01 10:00:00.25+02:00', true, 10.5, to_timestamp_nanos('2026-01-01T00:00:00.123456789'),
             -'NaN'::DOUBLE, 200, [named_struct('a', 'x')], MAP {'m': 1}, '1234567890123456789012', X'00ff');
         INSERT INTO '@t/' (id, k) VALUES (2, 'a/b=%20 東')",
    );
    let expected = "1|∅|2026-01-01|2026-01-01T08:00:00.250Z|true|10.50|2026-01-01T00:00:00.123456|NaN|200|[{a: x}]|{m: 1}|\
                    1234567890123456789012.00|00ff|true; 2|a/b=%20 東|∅|∅|∅|∅|∅|∅|∅|∅|∅|∅|∅|∅";
    let query = "SELECT *, nan > 0 FROM '@t/' ORDER BY id";
    assert_eq!(
        (lake.rows(query), lake.count(Counter::LogRowsRead)),
        (expected.into(), 2)
    );
    lake.run(&["tier", "t/"]);
    assert_eq!(
        (lake.rows(query), lake.count(Counter::LogRowsRead)),
        (expected.into(), 0)
    );
    let theirs = lake.python(
        "import deltalake, polars
a = polars.from_arrow(deltalake.DeltaTable('t').to_pyarrow_table()).sort('id')
b = polars.read_delta('t').sort('id')
print(str(a.rows()) == str(b.rows()), *b.row(0), b['k'][1], sep='|')",
    );
    assert_eq!(
        theirs,
        "True|1|None|2026-01-01|2026-01-01 08:00:00.250000+00:00|True|10.50|2026-01-01 00:00:00.123456|nan|200|\
         [{'a': 'x'}]|{'m': 1}|1234567890123456789012.00|b'\\x00\\xff'|a/b=%20 東"
    );
}

#[test]
fn what_tiering_would_refuse_is_refused_whole_at_append() {
    let mut lake = table("");
    lake.refuses(
        "INSERT INTO t VALUES (1, 'a'), (2, repeat('x', 300))",
        &["partition column k", "too long"],
    );
    lake.refuses(
        "INSERT INTO t VALUES ('1', 'a'), ('two', 'a')",
        &["column id", "two"],
    );
    lake.refuses(
        "COPY (SELECT 1 AS id, TIME '10:00:00' AS noon) TO '@t/' OPTIONS ('mode' 'append')",
        &["column noon", "TIME"],
    );
    assert_eq!(
        (lake.rows(IDS), fact(&lake, "version")),
        (String::new(), "0".into())
    );
    lake.rows(
        "CREATE EXTERNAL TABLE d (id INT) STORED AS LIVE PARTITIONED BY (day DATE) LOCATION '@d/'",
    );
    lake.refuses(
        "INSERT INTO d SELECT 1, DATE '1970-01-01' + 3000000",
        &["partition column day", "9999"],
    );
}

#[test]
fn a_new_field_adds_a_nullable_column() {
    let mut lake = half_tiered();
    let append =
        |columns: &str| format!("COPY (SELECT {columns}) TO '@t/' OPTIONS ('mode' 'append')");
    lake.rows(&append(
        "5 AS ID, named_struct('a', 1) AS extra, NULL AS untyped",
    ));
    lake.rows(&append(
        "6 AS id, named_struct('seen', TIMESTAMP '2026-01-01 00:00:00') AS extra",
    ));
    let expected =
        "2|b|∅; 3|b|∅; 4|c|∅; 5|∅|{a: 1, seen: ∅}; 6|∅|{a: ∅, seen: 2026-01-01T00:00:00}";
    assert_eq!(
        lake.rows("SELECT * FROM t WHERE id > 1 ORDER BY id"),
        expected
    );
    lake.run(&["tier", "t"]);
    assert_eq!(
        lake.rows("SELECT * FROM t WHERE id > 1 ORDER BY id"),
        expected
    );
    let protocols = lake.python(
        "from deltalake import DeltaTable
for table in DeltaTable('t', version=0), DeltaTable('t'):
    print(*list(table.protocol())[:2], table.to_pyarrow_table().num_rows)",
    );
    assert_eq!(protocols, "1 2 0\n3 7 6");
    lake.rows("CREATE OR REPLACE EXTERNAL TABLE t (note VARCHAR) STORED AS LIVE LOCATION '@t/'");
    lake.rows("ALTER TABLE t ADD COLUMN a INT; ALTER TABLE '@t/' ADD COLUMNS (b ARRAY<ARRAY<INT>>, c DATE)");
    assert_eq!(lake.names("FROM t"), "id|k|extra|note|a|b|c");
    lake.refuses(
        "ALTER TABLE t ADD COLUMN ID INT",
        &["has the column ID already"],
    );
    lake.refuses(
        "COPY t TO '@plain/'; ALTER TABLE '@plain/' ADD COLUMN d INT",
        &["does not keep its own columns"],
    );
}

#[test]
fn creation_keeps_what_is_there() {
    let mut lake = half_tiered();
    let create = |rest: &str| format!("CREATE OR REPLACE EXTERNAL TABLE u {rest}");
    assert_eq!(
        lake.rows(&format!(
            "{}; SELECT count(*) FROM u",
            create("STORED AS LIVE LOCATION '@t/'")
        )),
        "4"
    );
    lake.refuses(
        &create("(id INT) STORED AS LIVE LOCATION '@t/'"),
        &["id BIGINT", "id INT"],
    );
    lake.refuses(
        &create("(id BIGINT) STORED AS LIVE PARTITIONED BY (id) LOCATION '@t/'"),
        &["partitioned by (k)"],
    );
    lake.refuses(
        &create("STORED AS LIVE LOCATION '@none/'"),
        &["no live table", "CREATE EXTERNAL TABLE"],
    );
    lake.refuses(
        &create("(a INT, x DOUBLE) STORED AS LIVE PARTITIONED BY (x) LOCATION '@none/'"),
        &["partition column x"],
    );
    lake.refuses(
        &create("(a INT) STORED AS LIVE LOCATION '@none/' OPTIONS ('tier_age' 'soon')"),
        &["tier_age", "30s"],
    );
    assert!(lake.files("none").is_empty());
    lake.write("plain/a.csv", "a\n1\n");
    lake.refuses(
        &create("(a INT) STORED AS LIVE LOCATION '@plain/'"),
        &["a.csv", "empty folder"],
    );
    lake.refuses("COPY (SELECT 9 AS id) TO '@t/'", &["has rows already"]);
    lake.fails(&["tier", "plain/"], &["not a live table"]);
    assert_eq!(
        lake.rows(&format!(
            "{}; SELECT count(*) FROM u",
            create("STORED AS DELTA LOCATION '@t/'")
        )),
        "2"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn conforms_as_a_source_and_a_sink() {
    let row = |id: i64| {
        let key = [Value::Null, "a".into(), "b/c".into()][id as usize % 3].clone();
        let score = if id % 5 == 0 {
            Value::Null
        } else {
            Value::Float(id as f64 / 4.0)
        };
        Row(vec![id.into(), key, score, (id % 2).into()])
    };
    let rows: Vec<_> = (0..40).map(row).collect();
    let folder = tempfile::tempdir().unwrap();
    let columns = [
        ("id", DataType::Int64),
        ("k", DataType::Utf8),
        ("score", DataType::Float64),
        ("n", DataType::Int32),
    ];
    let definition = TableDefinition::new(folder.path().to_str().unwrap())
        .with_format("live")
        .with_columns(
            columns
                .map(|(name, data_type)| Field::new(name, data_type, true))
                .to_vec(),
        )
        .with_key("k", None)
        .with_key("n", None);
    let table = lakehead::LiveTable::create(&definition, &Default::default())
        .await
        .unwrap();
    Subject::new(lakehead::connectors(), definition.clone(), rows.clone())
        .with_trials(80)
        .check_writes()
        .await
        .unwrap();

    let fresh: Vec<_> = (40..70).map(row).collect();
    for rows in fresh.chunks(7) {
        table.append(rows.to_vec()).await.unwrap();
    }
    Subject::new(lakehead::connectors(), definition, [rows, fresh].concat())
        .refusing(
            TableDefinition::new(folder.path().join("none").to_str().unwrap()).with_format("live"),
            "no live table",
        )
        .check()
        .await
        .unwrap();
}
