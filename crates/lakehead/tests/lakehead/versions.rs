//! Time travel, `RESTORE`, `OPTIMIZE`, `VACUUM` and `CREATE TABLE … AS`.

use std::time::Duration;

use crate::lake::Lake;

/// The Delta table `t`, whose version `n` has the ids up to `n`.
fn lake() -> Lake {
    let mut lake = Lake::new();
    lake.rows("CREATE TABLE t STORED AS DELTA LOCATION '@t' PARTITIONED BY (k) AS SELECT 0 AS id, 'a' AS k");
    for id in 1..3 {
        // Commits carry their time in milliseconds.
        std::thread::sleep(Duration::from_millis(5));
        lake.rows(&format!("INSERT INTO t VALUES ({id}, 'a')"));
    }
    lake
}

fn parquet_files(lake: &Lake, table: &str) -> usize {
    lake.files(table)
        .iter()
        .filter(|file| file.ends_with("*.parquet"))
        .count()
}

#[test]
fn past_version_is_read_by_number_and_by_time() {
    let mut lake = lake();
    assert_eq!(
        lake.rows("SELECT t.id FROM t VERSION AS OF 1 ORDER BY id"),
        "0; 1"
    );
    assert_eq!(
        lake.rows("SELECT id FROM t EXCEPT SELECT old.id FROM '@t' VERSION AS OF 1 AS old"),
        "2"
    );
    assert_eq!(
        lake.rows("SELECT count(*) FROM t VERSION AS OF 0 a, t VERSION AS OF 1 b, t"),
        "6"
    );
    let history = lake.rows("DESCRIBE HISTORY t LIMIT 2");
    let versions: Vec<Vec<_>> = history
        .split("; ")
        .map(|row| row.split('|').collect())
        .collect();
    assert_eq!(
        [versions[0][0], versions[1][0], versions[1][2]],
        ["2", "1", "WRITE"]
    );
    assert_eq!(versions.len(), 2);
    let time = versions[1][1];
    assert_eq!(
        lake.rows(&format!("SELECT max(id) FROM t TIMESTAMP AS OF '{time}'")),
        "1"
    );
    assert_eq!(
        lake.rows(&format!(
            "SELECT max(id) FROM t TIMESTAMP AS OF TIMESTAMPTZ '{time}' - INTERVAL '1 millisecond'"
        )),
        "0"
    );
    assert_eq!(
        lake.rows("SELECT max(id) FROM t FOR SYSTEM_TIME AS OF now() + INTERVAL '1 second'"),
        "2"
    );
    assert_eq!(lake.rows("SELECT count(before.id) FROM t before"), "3");
}

#[test]
fn version_that_cannot_be_read_is_explained() {
    let mut lake = lake();
    lake.write("plain/a.csv", "id\n1\n");
    for (query, part) in [
        ("FROM t VERSION AS OF 9", "no version 9. Its latest is 2"),
        ("FROM t VERSION AS OF 1.5", "1.5 is no version"),
        (
            "FROM t TIMESTAMP AS OF '2001-01-01'",
            "no version that is so old",
        ),
        ("FROM t TIMESTAMP AS OF 3", "no fixed time"),
        ("FROM t TIMESTAMP AS OF NULL", "no fixed time"),
        ("FROM t TIMESTAMP AS OF 'noon'", "noon"),
        ("FROM '@plain' VERSION AS OF 0", "keeps no versions"),
        ("DESCRIBE HISTORY '@plain'", "keeps no versions"),
        ("VACUUM '@plain'", "keeps no versions"),
        ("WITH w AS (FROM t) FROM w VERSION AS OF 0", "AS OF"),
        ("RESTORE t", "VERSION AS OF"),
        ("VACUUM t RETAIN 3", "168 HOURS"),
    ] {
        lake.refuses(query, &[part]);
    }
}

#[test]
fn restore_brings_back_rows_and_columns_and_can_be_undone() {
    let mut lake = lake();
    lake.rows("ALTER TABLE t ADD COLUMN note VARCHAR; INSERT OVERWRITE t VALUES (7, 'a', 'new')");
    lake.rows("RESTORE TABLE t TO VERSION AS OF 1");
    assert_eq!(lake.rows("FROM t ORDER BY id"), "0|a; 1|a");
    lake.rows("RESTORE t TO VERSION AS OF 4");
    assert_eq!(lake.rows("FROM t"), "7|a|new");
}

#[test]
fn restore_of_a_live_table_says_where_its_log_rows_and_streams_are() {
    let mut lake = Lake::with(&[("in.jsonl", "{\"id\": 1}\n")]);
    lake.rows("CREATE TABLE t (id BIGINT) STORED AS LIVE LOCATION '@t'");
    lake.run(&["ingest", "in.jsonl", "t", "--name", "feed"]);
    lake.rows("INSERT INTO t VALUES (2)");
    assert_eq!(
        lake.run(&["sql", "RESTORE 't' TO VERSION AS OF 0"]),
        "Restored 't' to version 0, as version 3. To undo that, restore version 2. That version has the 1 row that had \
         been only in the log. These streams keep their positions, and will not land the removed rows again: feed."
    );
    lake.run(&["ingest", "in.jsonl", "t", "--name", "feed"]);
    assert_eq!(lake.rows("INSERT INTO t VALUES (3); FROM t"), "3");
    assert_eq!(
        lake.rows("RESTORE t TO VERSION AS OF 2; FROM t ORDER BY id"),
        "1; 2"
    );
    assert!(lake.run(&["check", "t"]).contains("is sound"));
}

#[test]
fn vacuum_takes_only_replaced_files_that_are_past_retention() {
    let mut lake = lake();
    lake.write("t/k=a/notes.txt", "not the table's");
    assert_eq!(lake.run(&["compact", "t"]), "Merged 3 files into 1.");
    assert_eq!(lake.run(&["vacuum", "t"]), "Removed 0 files.");
    assert_eq!(
        lake.rows("VACUUM t RETAIN 0 HOURS DRY RUN")
            .matches("@t/k=a/")
            .count(),
        3
    );
    assert!(
        lake.run(&["vacuum", "t", "--retain", "0", "--dry-run"])
            .ends_with("Would remove 3 files.")
    );
    assert_eq!(lake.rows("SELECT sum(id) FROM t VERSION AS OF 1"), "1");
    assert_eq!(parquet_files(&lake, "t"), 4);

    lake.rows("VACUUM t RETAIN 0 HOURS");
    assert_eq!(lake.files("t/k=a"), ["*.parquet", "notes.txt"]);
    assert_eq!(lake.rows("SELECT sum(id) FROM t"), "3");
    lake.refuses(
        "SELECT sum(id) FROM t VERSION AS OF 1",
        &["@t/k=a/", "vacuum"],
    );
    lake.refuses("RESTORE t TO VERSION AS OF 1", &["the last vacuum"]);
    assert!(
        lake.run(&["history", "t", "-n", "1", "--format", "csv"])
            .contains("VACUUM")
    );
}

#[test]
fn table_is_created_from_a_query_once() {
    let mut lake = lake();
    lake.refuses(
        "CREATE TABLE t LOCATION '@u' AS SELECT 1 AS id",
        &["exists already"],
    );
    lake.rows("CREATE TABLE IF NOT EXISTS t LOCATION '@u' AS SELECT 1 AS id");
    assert!(lake.files("u").is_empty());
    lake.refuses(
        "CREATE TABLE u STORED AS DELTA LOCATION '@t' AS FROM t",
        &["has rows already"],
    );
    lake.refuses(
        "CREATE TABLE u (id INT) LOCATION '@u' AS SELECT 1",
        &["from its query"],
    );
    lake.refuses("CREATE TABLE u AS SELECT 1 AS id", &["needs a LOCATION"]);
    lake.rows("CREATE OR REPLACE TABLE t LOCATION '@t' PARTITIONED BY (k) AS (SELECT sum(id) >> 1 AS half, k FROM t GROUP BY k)");
    assert_eq!(lake.rows("FROM t"), "1|a");
    for format in ["PARQUET", "LIVE"] {
        lake.rows(&format!("CREATE OR REPLACE TABLE u STORED AS {format} LOCATION '@{format}' AS FROM t VERSION AS OF 2"));
        assert_eq!(lake.rows("SELECT sum(id) FROM u"), "3");
    }
}

#[test]
fn stream_lands_in_delta_exactly_once() {
    let mut lake = Lake::with(&[("in/a.jsonl", "{\"id\": 1}\n")]);
    lake.run(&["ingest", "in", "t", "--to", "delta"]);
    lake.write("in/b.jsonl", "{\"id\": 2.5, \"more\": true}\n");
    for _ in 0..2 {
        lake.run(&["ingest", "in", "t"]);
    }
    assert_eq!(lake.rows("FROM '@t' ORDER BY id"), "1.0|∅; 2.5|true");
    assert_eq!(
        lake.python("import polars\nprint(polars.read_delta('t')['id'].sum())"),
        "3.5"
    );
    lake.fails(
        &["ingest", "in", "t", "--to", "live"],
        &["is a Delta table"],
    );
}

#[test]
fn follower_that_is_behind_the_log_goes_on_from_history() {
    let mut lake = Lake::new();
    lake.rows("CREATE TABLE t (id BIGINT, k VARCHAR) STORED AS LIVE LOCATION '@t' PARTITIONED BY (k) OPTIONS (tier_size '2KB', retention '0')");
    let insert = |lake: &mut Lake, id: i64| {
        lake.rows(&format!("INSERT INTO t VALUES ({id}, 'k{}')", id % 2))
    };
    (0..3).for_each(|id| _ = insert(&mut lake, id));
    lake.run(&["ingest", "t", "copy"]);
    let segments = |lake: &Lake| {
        lake.files("t/_lakehead/log")
            .into_iter()
            .filter(|name| name.ends_with(".seg"))
            .collect::<Vec<_>>()
    };
    let first = segments(&lake).remove(0);
    (3..120).for_each(|id| _ = insert(&mut lake, id));
    lake.rows("OPTIMIZE t; VACUUM t");
    assert!(!segments(&lake).contains(&first));

    lake.run(&["ingest", "t", "copy"]);
    assert_eq!(
        lake.rows("SELECT count(*), count(DISTINCT id) FROM '@copy'"),
        "120|120"
    );
}

#[test]
fn log_names_each_commit_when_asked() {
    let lake = lake();
    let mut insert = crate::process::command(&lake, &["sql", "INSERT INTO 't' VALUES (3, 'b')"]);
    let (_, _, errors) =
        crate::process::finish(insert.env("LAKEHEAD_LOG", "info").spawn().unwrap());
    assert!(
        errors.contains("committed") && errors.contains("version=3"),
        "{errors}"
    );
}

#[test]
fn follower_reads_rows_in_the_columns_that_they_had_before_a_restore() {
    let mut lake = Lake::new();
    lake.rows("CREATE TABLE t (id BIGINT) STORED AS LIVE LOCATION '@t'; INSERT INTO t VALUES (1)");
    lake.run(&["tier", "t"]);
    lake.run(&["ingest", "t", "copy"]);
    lake.rows("ALTER TABLE t ADD COLUMN c INT; INSERT INTO t VALUES (2, 7); RESTORE t TO VERSION AS OF 1; INSERT INTO t VALUES (3)");
    lake.run(&["ingest", "t", "copy", "--option", "on_change=skip"]);
    assert_eq!(lake.rows("FROM '@copy' ORDER BY id"), "1|∅; 2|7; 3|∅");
}

#[test]
fn follower_reads_from_the_log_what_a_vacuum_has_taken_from_history() {
    let mut lake = Lake::new();
    lake.rows("CREATE TABLE t (id BIGINT) STORED AS LIVE LOCATION '@t'; INSERT INTO t VALUES (1)");
    lake.run(&["ingest", "t", "copy"]);
    lake.rows("INSERT INTO t VALUES (2); DELETE FROM t; INSERT INTO t VALUES (3)");
    lake.run(&["compact", "t", "--option", "retention=0"]);
    assert!(!lake.data_files("t").contains("*.parquet"));
    lake.run(&["ingest", "t", "copy", "--option", "on_change=skip"]);
    assert_eq!(lake.rows("FROM '@copy' ORDER BY id"), "1; 2; 3");
}

#[test]
fn vacuum_takes_its_own_orphans_and_spares_a_table_within() {
    let mut lake = lake();
    let orphan = "lakehead-load-1000-dead-000000.parquet";
    for folder in ["k=z", "env=dev", "k=inner"] {
        lake.write(&format!("t/{folder}/{orphan}"), "");
    }
    lake.write("t/k=inner/_delta_log/00000000000000000000.json", "");
    assert_eq!(lake.rows("VACUUM t DRY RUN"), format!("@t/k=z/{orphan}"));
}
