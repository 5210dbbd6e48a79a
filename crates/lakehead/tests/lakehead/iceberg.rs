//! Iceberg tables that Lakehead writes. `changes/` has what they share with other tables, and `python/tests` has other engines.

use std::fs;
use std::sync::Arc;
use std::thread;

use lakehead::LiveTable;
use lakehead::arrow::array::{Int64Array, RecordBatch};
use lakehead::connector::{
    DataFormat, ReadContext, Row, TableDefinition, TableSchema, Task, WriteMode, WriteRequest,
};
use lakehead_table::{At, Change, OpenFormat, Operation, TableFormat, attempt};
use serde_json::Value as Json;

use crate::lake::Lake;

const IDS: &str = "SELECT string_agg(CAST(id AS VARCHAR), ',' ORDER BY id) FROM '@t/'";
const BY_DAY: &str = "CREATE TABLE t (id BIGINT, ts TIMESTAMP, k VARCHAR) STORED AS ICEBERG PARTITIONED BY (day(ts), k) LOCATION '@t/';
    INSERT INTO t VALUES (1, '2026-01-01 01:00', 'a'), (2, '2026-01-02 02:00', 'a'), (3, '2026-01-02 03:00', '')";

fn metadata(lake: &Lake) -> Json {
    let latest = fs::read_to_string(lake.path("t/metadata/version-hint.text")).unwrap();
    serde_json::from_slice(
        &fs::read(lake.path(&format!("t/metadata/v{latest}.metadata.json"))).unwrap(),
    )
    .unwrap()
}

fn snapshots(lake: &Lake) -> usize {
    metadata(lake)["snapshots"].as_array().unwrap().len()
}

#[test]
fn overwrite_and_compaction_keep_hidden_partitions_apart() {
    let mut lake = Lake::new();
    lake.rows(BY_DAY);
    assert_eq!(lake.rows("SELECT id FROM t WHERE k = ''"), "3");
    lake.rows("INSERT OVERWRITE t VALUES (4, '2026-01-02 04:00', 'a'); INSERT OVERWRITE t SELECT * FROM t WHERE false");
    assert_eq!(lake.rows(IDS), "1,3,4");
    lake.rows("INSERT INTO t VALUES (5, '2026-01-02 05:00', 'a')");
    assert_eq!(
        lake.run(&["sql", "OPTIMIZE 't/'"]),
        "Merged 2 files of 't/' into 1."
    );
    assert_eq!(
        lake.rows("SELECT sum(id) FROM t WHERE ts >= '2026-01-02' AND k = 'a'"),
        "9"
    );
    assert_eq!(lake.opened().matches("lakehead-merge").count(), 1);
    assert_eq!(lake.rows("SHOW PARTITIONS t").split("; ").count(), 2);
    lake.rows("INSERT OVERWRITE t PARTITION (k = 'a') VALUES (6, NULL)");
    assert_eq!(lake.rows(IDS), "3,6");
}

#[test]
fn partitioning_that_a_table_cannot_have_is_refused() {
    let mut lake = Lake::new();
    for (terms, problem) in [
        ("week(ts)", "year, month, day or hour"),
        ("bucket(0, id)", "from 1 up"),
        ("day(id)", "id is BIGINT"),
        ("day(absent)", "no such column"),
        ("day(ts), hour(ts)", "Leave one out"),
    ] {
        lake.refuses(&format!("COPY (SELECT 1 AS id, now() AS ts) TO '@u/' STORED AS ICEBERG PARTITIONED BY ({terms})"), &[problem]);
    }
    for (format, hint) in [
        ("PARQUET", "ICEBERG"),
        ("DELTA", "ICEBERG"),
        ("LIVE", "history"),
    ] {
        lake.refuses(
            &format!(
                "COPY (SELECT now() AS ts) TO '@u/' STORED AS {format} PARTITIONED BY (day(ts))"
            ),
            &["transform", hint],
        );
    }
    assert!(!lake.path("u").exists());
    lake.rows(BY_DAY);
    lake.refuses(
        "COPY (FROM t) TO '@t/' PARTITIONED BY (month(ts), k) OPTIONS (mode 'append')",
        &["by (day(ts), k), not by (month(ts), k)"],
    );
    lake.refuses(
        "COPY (SELECT 1 AS id, 'x' AS ts) TO '@t/' OPTIONS (mode 'replace')",
        &["partitioned by ts"],
    );
    lake.refuses("ALTER TABLE t DROP COLUMN ts", &["partitioned"]);
    lake.rows(r#"COPY (SELECT 1 AS "a, (b)", 2 AS "day(x)") TO '@v/' STORED AS ICEBERG PARTITIONED BY (bucket("a, (b)", 4), "day(x)")"#);
    assert_eq!(
        lake.rows(r#"FROM '@v/' WHERE "a, (b)" = 1 AND "day(x)" = 2"#),
        "1|2"
    );
}

#[test]
fn format_is_kept_for_life_and_needs_an_empty_folder() {
    let mut lake = Lake::new();
    lake.rows("COPY (SELECT 1 AS id) TO '@d/' STORED AS LIVE; COPY (SELECT 1 AS id) TO '@i/' STORED AS LIVE OPTIONS (history 'iceberg'); COPY (SELECT 1 AS id) TO '@p/'");
    lake.refuses(
        "COPY (SELECT 2 AS id) TO '@d/' OPTIONS (mode 'append', history 'iceberg')",
        &["for life"],
    );
    lake.refuses(
        "COPY (SELECT 2 AS id) TO '@i/' OPTIONS (mode 'append', history 'delta')",
        &["for life"],
    );
    lake.refuses(
        "COPY (SELECT 2 AS id) TO '@i/' STORED AS ICEBERG OPTIONS (mode 'append')",
        &["live table"],
    );
    lake.refuses(
        "COPY (SELECT 2 AS id) TO '@n/' STORED AS LIVE OPTIONS (history 'hudi')",
        &["delta or iceberg"],
    );
    for (table, format) in [("d", "ICEBERG"), ("p", "ICEBERG"), ("i", "DELTA")] {
        lake.refuses(
            &format!(
                "COPY (SELECT 2 AS id) TO '@{table}/' STORED AS {format} OPTIONS (mode 'append')"
            ),
            &["empty folder"],
        );
    }
    lake.rows("COPY (SELECT 2 AS id) TO '@i/' STORED AS LIVE OPTIONS (mode 'append')");
    assert_eq!(lake.rows("SELECT sum(id) FROM '@i/'"), "3");
}

#[test]
fn rows_in_files_and_in_the_log_follow_their_columns() {
    for kind in [
        "ICEBERG",
        "LIVE OPTIONS (history 'iceberg')",
        "LIVE PRIMARY KEY (id) OPTIONS (history 'iceberg')",
    ] {
        let mut lake = Lake::new();
        lake.rows(&format!(
            "CREATE TABLE t (id INT, a VARCHAR, s STRUCT<x: FLOAT, y: INT>, at TIME) STORED AS {kind} PARTITIONED BY (bucket(2, id)) LOCATION '@t/';
             INSERT INTO t VALUES (1, 'one', {{x: 1.5, y: 1}}, '01:00'); UPDATE t SET a = 'One'; INSERT INTO t VALUES (2, 'two', {{x: 2.5, y: 2}}, '02:00');
             ALTER TABLE t RENAME COLUMN a TO b; ALTER TABLE t ADD COLUMN a INT; ALTER TABLE t RENAME COLUMN id TO n; ALTER TABLE t ALTER COLUMN n TYPE BIGINT;
             ALTER TABLE t DROP COLUMN s.y; ALTER TABLE t ALTER COLUMN s.x TYPE DOUBLE; ALTER TABLE t RENAME COLUMN s.x TO y;
             INSERT INTO t VALUES (5000000000, 'big', {{y: 0.25}}, NULL, 7)"
        ));
        for _ in ["as it is", "merged"] {
            assert_eq!(
                lake.rows("FROM t ORDER BY n"),
                "1|One|{y: 1.5}|01:00:00|∅; 2|two|{y: 2.5}|02:00:00|∅; 5000000000|big|{y: 0.25}|∅|7",
                "{kind}"
            );
            assert_eq!(lake.rows("SELECT b FROM t WHERE n = 2"), "two");
            lake.rows("DELETE FROM t WHERE false; OPTIMIZE t");
        }
        lake.refuses(
            "ALTER TABLE t ALTER COLUMN a TYPE DOUBLE",
            &["cannot become DOUBLE"],
        );
        lake.refuses(
            "ALTER TABLE t SET TBLPROPERTIES ('format-version' = '3')",
            &["must be 2"],
        );
    }
}

#[test]
fn restore_brings_back_rows_and_columns_and_can_be_undone() {
    let mut lake = Lake::new();
    lake.rows(BY_DAY);
    lake.rows("DELETE FROM t WHERE id = 1; ALTER TABLE t ADD COLUMN v INT; INSERT INTO t VALUES (4, NULL, 'b', 1)");
    assert_eq!(
        lake.run(&["sql", "RESTORE 't/' TO VERSION AS OF 2"]),
        "Restored 't/' to version 2, as version 6. To undo that, restore version 5."
    );
    assert_eq!(
        (lake.rows(IDS), lake.names("FROM t")),
        ("1,2,3".into(), "id|ts|k".into())
    );
    assert_eq!(
        lake.rows("SELECT _change_type, id FROM table_changes(t, 6) ORDER BY 1"),
        "delete|4; insert|1"
    );
    let operations = lake.rows("DESCRIBE HISTORY t");
    assert_eq!(
        Vec::from_iter(
            operations
                .split("; ")
                .map(|row| row.split('|').nth(2).unwrap())
        ),
        ["RESTORE", "APPEND", "ALTER", "DELETE", "APPEND", "CREATE"]
    );
    lake.rows("RESTORE t TO VERSION AS OF 5; VACUUM t RETAIN 0 HOURS");
    assert_eq!(
        (lake.rows("SELECT sum(id), sum(v) FROM t"), snapshots(&lake)),
        ("9|1".into(), 1)
    );
    assert_eq!(lake.files("t/data").len(), 3);
    lake.refuses("RESTORE t TO VERSION AS OF 2", &["no snapshot 2"]);
}

#[test]
fn stream_lands_once_though_its_types_widen_and_its_snapshots_expire() {
    let mut lake = Lake::with(&[(
        "in/1.jsonl",
        r#"{"id": 1, "v": 1, "ts": "2026-01-01T01:00:00Z"}"#,
    )]);
    let ingest = [
        "ingest",
        "in",
        "t",
        "--to",
        "iceberg",
        "--partition-by",
        "day(ts),bucket(2, id)",
        "--select",
        "SELECT * REPLACE (CAST(ts AS TIMESTAMP) AS ts) FROM source",
    ];
    lake.run(&ingest);
    lake.write(
        "in/2.jsonl",
        r#"{"id": 2, "v": 2.5, "ts": "2026-01-02T01:00:00Z", "new": true}"#,
    );
    lake.run(&ingest);
    assert_eq!(
        lake.rows("SELECT id, v FROM table_changes('@t/', 0) ORDER BY id"),
        "1|1.0; 2|2.5"
    );
    lake.rows("ALTER TABLE '@t/' ADD COLUMN w INT; VACUUM '@t/' RETAIN 0 HOURS");
    lake.run(&ingest[..3]);
    assert_eq!(
        lake.rows("SELECT id, v, new FROM '@t/' ORDER BY id"),
        "1|1.0|∅; 2|2.5|true"
    );
    assert_eq!(
        lake.run(&["tail", "t", "--where", "id = 2", "--format", "jsonl"])
            .lines()
            .count(),
        1
    );
    lake.fails(
        &["ingest", "in", "t", "--to", "delta"],
        &["is an Iceberg table"],
    );
}

#[test]
fn writers_at_once_each_commit_once() {
    let mut lake = Lake::new();
    let script = |writer| {
        String::from_iter((0..10).map(|n| {
            format!(
                "COPY (SELECT {} AS id) TO 't/' STORED AS ICEBERG OPTIONS (mode 'append');",
                writer * 10 + n
            )
        }))
    };
    thread::scope(|scope| {
        for writer in 0..3 {
            let command = crate::process::spawn(&lake, &["sql", &script(writer)]);
            scope.spawn(move || assert_eq!(crate::process::finish(command).0, 0));
        }
    });
    assert_eq!(
        (
            lake.rows("SELECT count(*), count(DISTINCT id) FROM '@t/'"),
            snapshots(&lake)
        ),
        ("30|30".into(), 30)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn new_columns_of_two_writers_never_share_an_id() {
    let (folder, connectors, cx) = (
        tempfile::tempdir().unwrap(),
        lakehead::connectors(),
        ReadContext::default(),
    );
    let table = TableDefinition::new(folder.path().to_string_lossy()).with_format("iceberg");
    let begin = async |column: &str| {
        let rows = RecordBatch::try_from_iter([(column, Arc::new(Int64Array::from(vec![1])) as _)])
            .unwrap();
        let request = WriteRequest::new(
            TableSchema::new(rows.schema().fields().clone()),
            WriteMode::Append,
        );
        let job = connectors.write(&table, &request, &cx).await.unwrap();
        let mut writer = job
            .writers()
            .create(Task::new(0), DataFormat::Columnar, &cx);
        writer.write_columns(rows).await.unwrap();
        let written = writer.commit().await.unwrap();
        (job, [written])
    };
    let (job, written) = begin("id").await;
    job.commit(&written, None).await.unwrap();
    let (first, second) = (begin("a").await, begin("b").await);
    first.0.commit(&first.1, None).await.unwrap();
    assert_eq!(
        *second.0.commit(&second.1, None).await.unwrap_err().kind(),
        lakehead::ErrorKind::Conflict
    );
}

/// The live table `t` after so many tierings of one row each, with ids from 0 up.
fn tiered(count: i64, options: &str) -> Lake {
    let mut lake = Lake::new();
    lake.rows(&format!("CREATE TABLE t (id BIGINT) STORED AS LIVE LOCATION '@t/' OPTIONS (history 'iceberg' {options})"));
    tier_more(&lake, 0..count);
    lake
}

fn tier_more(lake: &Lake, ids: std::ops::Range<i64>) {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let table = LiveTable::open(
            &TableDefinition::new(lake.path("t").to_string_lossy()),
            &ReadContext::default(),
        )
        .await
        .unwrap();
        for id in ids {
            table.append(vec![Row(vec![id.into()])]).await.unwrap();
            table.tier().await.unwrap();
        }
    });
}

#[test]
fn live_table_lists_few_snapshots_and_keeps_all_that_its_retention_does() {
    let mut lake = tiered(1, "");
    lake.run(&["ingest", "t/", "m/"]);
    tier_more(&lake, 1..120);
    let in_metadata = fs::read_dir(lake.path("t/metadata")).unwrap().count();
    assert!(
        snapshots(&lake) <= 66 && in_metadata <= 24,
        "{} {in_metadata}",
        snapshots(&lake)
    );
    let history = lake.rows("DESCRIBE HISTORY t");
    let versions = Vec::from_iter(
        history
            .split("; ")
            .map(|row| row.split('|').collect::<Vec<_>>()),
    );
    assert_eq!(
        (
            versions.len().to_string().as_str(),
            versions[versions.len() - 1][2]
        ),
        (versions[0][0], "CREATE")
    );
    assert_eq!(lake.rows("SELECT count(*) FROM t VERSION AS OF 4"), "3");
    assert_eq!(
        lake.rows(&format!(
            "SELECT count(*) FROM t TIMESTAMP AS OF '{}'",
            versions[versions.len() - 4][1]
        )),
        "3"
    );
    assert_eq!(
        lake.rows("SELECT count(*), count(DISTINCT id) FROM table_changes(t, 2)"),
        "120|120"
    );
    lake.run(&["ingest", "t/", "m/"]);
    assert_eq!(
        lake.rows("SELECT count(*), count(DISTINCT id) FROM '@m/'"),
        "120|120"
    );
    lake.rows("VACUUM t; RESTORE t TO VERSION AS OF 4");
    assert_eq!(lake.rows(IDS), "0,1,2");
    lake.rows("VACUUM t RETAIN 0 HOURS");
    assert_eq!((lake.rows(IDS), snapshots(&lake)), ("0,1,2".into(), 1));
    assert!(
        lake.files("t/metadata/history").len() <= 4,
        "{:?}",
        lake.files("t/metadata/history")
    );
}

#[test]
fn live_table_with_no_retention_stays_small_and_a_follower_never_skips_a_row() {
    let mut lake = tiered(1, ", retention '0', tier_size '1KB'");
    lake.run(&["ingest", "t/", "m/"]);
    tier_more(&lake, 1..60);
    assert_eq!(
        (lake.rows("SELECT count(*) FROM t"), snapshots(&lake)),
        ("60".into(), 1)
    );
    assert!(
        lake.files("t/metadata").len() <= 40,
        "{:?}",
        lake.files("t/metadata")
    );
    lake.fails(&["ingest", "t/", "m/"], &["retention", "--start"]);
}

#[test]
fn writer_that_has_stalled_does_not_commit_into_the_past() {
    let mut lake = Lake::new();
    lake.rows("CREATE TABLE t (id BIGINT) STORED AS ICEBERG LOCATION '@t/' TBLPROPERTIES ('write.metadata.previous-versions-max' = '1')");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let stalled = runtime.block_on(async {
        let table = lakehead_iceberg::Iceberg::open(
            &TableDefinition::new(lake.path("t").to_string_lossy()),
            &ReadContext::default(),
        )
        .await;
        table.unwrap().snapshot(At::Latest).await.unwrap()
    });
    (0..14).for_each(|id| _ = lake.rows(&format!("INSERT INTO t VALUES ({id})")));
    let before = lake.files("t/metadata");
    assert!(!before.contains(&"v3.metadata.json".to_owned()));
    let change = Change::new(Operation::Append);
    assert!(
        !runtime
            .block_on(attempt(stalled.as_ref(), &change))
            .unwrap()
    );
    assert_eq!(lake.files("t/metadata"), before);
}

#[test]
fn load_makes_a_table_whose_partition_column_is_hidden() {
    for value in [
        "CAST(1.5 AS DECIMAL(4, 2))",
        "TIMESTAMP '2026-01-01 10:00'",
        "TIME '10:00:00'",
        "CAST(1.5 AS DOUBLE)",
    ] {
        let mut lake = Lake::new();
        lake.rows(&format!(
            "COPY (SELECT 1 id, 'a' k, {value} x) TO '@t/' STORED AS ICEBERG PARTITIONED BY (x, k)"
        ));
        assert_eq!(
            lake.rows(&format!("SELECT id FROM '@t/' WHERE x = {value}")),
            "1"
        );
        lake.refuses(
            "INSERT OVERWRITE '@t/' PARTITION (x = '1') SELECT 2, 'a'",
            &["x is not among the partition columns"],
        );
    }
}

#[test]
fn definition_that_other_engines_could_not_use_is_refused() {
    let mut lake = Lake::new();
    lake.rows(BY_DAY);
    lake.refuses(
        "ALTER TABLE t ADD COLUMN ts_day INT",
        &["a partition field called ts_day"],
    );
    lake.rows(
        "CREATE TABLE n (x INT) STORED AS ICEBERG PARTITIONED BY (truncate(10, x)) LOCATION '@n/';
        INSERT INTO n VALUES (1); ALTER TABLE n ALTER COLUMN x TYPE BIGINT",
    );
    lake.refuses("RESTORE n TO VERSION AS OF 2", &["partitioned by x"]);
    lake.refuses("CREATE TABLE d (x DECIMAL(2, 0)) STORED AS ICEBERG PARTITIONED BY (truncate(1000, x)) LOCATION '@d/'", &["may not fit"]);
}

#[test]
fn erasure_reaches_the_log_past_archives_and_warns_of_spared_snapshots() {
    let mut lake = tiered(135, "");
    lake.rows("INSERT INTO t (id) VALUES (-1); DELETE FROM t WHERE id = -1");
    lake.run(&["vacuum", "t/", "--retain", "0s"]);
    assert_eq!(
        (snapshots(&lake), lake.rows("SELECT count(*) FROM t")),
        (1, "135".into())
    );

    let mut lake = Lake::new();
    lake.rows(BY_DAY);
    lake.rows("ALTER TABLE t SET TBLPROPERTIES ('history.expire.min-snapshots-to-keep' = '9'); DELETE FROM t WHERE id = 1; VACUUM t RETAIN 0 HOURS");
    assert!(lake.warnings().contains("keeps earlier snapshots"));
}

#[test]
fn option_history_leaves_a_source_alone() {
    let mut lake = Lake::new();
    lake.rows("CREATE TABLE s (id INT) STORED AS LIVE LOCATION '@s/'; INSERT INTO s VALUES (1)");
    lake.run(&["ingest", "s/", "t/", "--option", "history=iceberg"]);
    assert_eq!(
        (lake.rows(IDS), metadata(&lake)["format-version"].as_u64()),
        ("1".into(), Some(2))
    );
}

#[test]
fn property_that_would_lock_the_table_is_refused() {
    let mut lake = Lake::new();
    lake.rows("CREATE TABLE t STORED AS ICEBERG LOCATION '@t/' AS SELECT 1 AS id");
    for name in ["schema.name-mapping.default", "encryption.key-id"] {
        lake.refuses(
            &format!("ALTER TABLE t SET TBLPROPERTIES ('{name}' = 'id')"),
            &[name],
        );
    }
    assert_eq!(
        lake.rows("INSERT INTO t VALUES (2); SELECT count(*) FROM t"),
        "2"
    );
}
