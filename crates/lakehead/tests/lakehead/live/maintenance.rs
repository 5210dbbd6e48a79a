//! Tiering, compaction, checkpoints and removal.

use std::fs;
use std::time::{Duration, Instant};

use super::handle::{open, rows};
use super::{IDS, fact, half_tiered, segments, table};
use crate::lake::Lake;

#[test]
fn commands_say_what_they_did() {
    let mut lake = half_tiered();
    assert_eq!(
        lake.run(&["check", "t"]),
        "t is sound: 2 rows in the log, and 2 rows in 2 files of history."
    );
    assert_eq!(
        ["log_rows", "files", "partitions", "retention"].map(|label| fact(&lake, label)),
        ["2", "2", "3", "7d"]
    );
    assert_eq!(lake.run(&["tier", "t/"]), "Tiered 2 rows into 2 files.");
    assert_eq!(
        lake.run(&["tier", "t/"]),
        "The log has no rows that history lacks."
    );
    assert_eq!(lake.run(&["compact", "t"]), "Merged 2 files into 1.");
    assert_eq!(
        lake.files("t/k=b").len(),
        3,
        "replaced files stay for running queries"
    );
    assert_eq!(
        lake.run(&["compact", "t", "--option", "retention=0"]),
        "No files needed merging. Removed 2 files past retention."
    );
    assert_eq!(
        (lake.rows(IDS), lake.files("t/k=b").len()),
        ("1; 2; 3; 4".into(), 1)
    );
}

#[test]
fn plain_inserts_keep_the_files_few_with_no_operator() {
    let mut lake = table("'tier_size' '1KB', 'retention' '0'");
    for first in (0..600).step_by(10) {
        lake.rows(&format!(
            "INSERT INTO t SELECT value, 'a' FROM range({first}, {})",
            first + 10
        ));
    }
    assert_eq!(
        lake.rows("SELECT count(*), count(DISTINCT id) FROM t"),
        "600|600"
    );
    assert!(fact(&lake, "version").parse::<u64>().unwrap() >= 20);
    assert!(
        lake.files("t/k=a").len() <= 9 && segments(&lake).len() <= 2,
        "{:?}",
        lake.files("t")
    );
    assert!(
        lake.files("t/_delta_log")
            .iter()
            .filter(|name| name.ends_with("checkpoint.parquet"))
            .count()
            >= 2
    );
    assert_eq!(lake.warnings(), "");
    lake.run(&["tier", "t"]);
    assert_eq!(
        lake.python("import polars; print(polars.read_delta('t')['id'].sum())"),
        "179700"
    );
}

#[test]
fn an_insert_tiers_rows_that_are_overdue_by_age() {
    let mut lake = half_tiered();
    lake.run(&[
        "sql",
        "INSERT INTO t VALUES (5, 'a')",
        "--option",
        "tier_age=1ms",
    ]);
    assert_eq!(
        (fact(&lake, "log_rows"), lake.rows(IDS)),
        ("0".into(), "1; 2; 3; 4; 5".into())
    );
}

#[test]
fn only_old_orphans_of_its_own_are_removed() {
    let lake = half_tiered();
    let young = format!(
        "lakehead-load-{}-x-000000.parquet",
        std::time::UNIX_EPOCH.elapsed().unwrap().as_secs()
    );
    let kept = [young.as_str(), "part-1000.parquet"];
    let gone = [
        "lakehead-tier-1000-x-000000.parquet",
        ".lakehead-merge-1000-x-000000.parquet.tmp",
    ];
    kept.iter()
        .chain(&gone)
        .for_each(|name| lake.write(&format!("t/k=z/{name}"), "x"));
    lake.run(&["compact", "t"]);
    let exists = |name: &str| lake.path(&format!("t/k=z/{name}")).exists();
    assert_eq!(
        (kept.map(exists), gone.map(exists)),
        ([true; 2], [false; 2])
    );
}

#[test]
fn old_commits_go_once_a_checkpoint_covers_them() {
    let mut lake = table("'retention' '0'");
    let (runtime, table) = open(&lake);
    for id in 0..11 {
        runtime
            .block_on(async { table.append(rows([id])).await.and(table.tier().await) })
            .unwrap();
    }
    for name in lake
        .files("t/_delta_log")
        .iter()
        .filter(|name| name.ends_with(".json"))
    {
        let path = lake.path(&format!("t/_delta_log/{name}"));
        fs::write(
            &path,
            fs::read_to_string(&path)
                .unwrap()
                .replacen(r#""timestamp":1"#, r#""timestamp":"#, 1),
        )
        .unwrap();
    }
    runtime
        .block_on(async { table.append(rows([11])).await.and(table.tier().await) })
        .unwrap();
    assert_eq!(
        lake.files("t/_delta_log")[0],
        "00000000000000000011.checkpoint.parquet"
    );
    assert_eq!(lake.rows("SELECT count(*) FROM t"), "12");
    assert_eq!(
        lake.python("import polars; print(len(polars.read_delta('t')))"),
        "12"
    );
}

#[test]
fn statistics_hold_for_other_readers() {
    let mut lake = table("");
    lake.rows(
        "COPY (SELECT * FROM (VALUES
            (1, repeat('é', 40), TIMESTAMP '2026-01-01 00:00:00.0005', 'NaN'::DOUBLE, 0.1::DECIMAL(30, 20), NULL::DATE),
            (2, 'a', TIMESTAMP '1969-12-31 23:59:59.9995', 1.0, -3::DECIMAL(30, 20), NULL)) v(id, text, at, score, exact, never))
         TO '@t/' OPTIONS ('mode' 'replace')",
    );
    let commit = fs::read_to_string(lake.path("t/_delta_log/00000000000000000001.json")).unwrap();
    let added: serde_json::Value = serde_json::from_str(commit.lines().last().unwrap()).unwrap();
    let expected = format!(
        r#"{{"numRecords":2,"minValues":{{"id":1,"text":"a","at":"1969-12-31T23:59:59.999","exact":-3.00000000000000000000}},"maxValues":{{"id":2,"text":"{}{}","at":"2026-01-01T00:00:00.001","exact":0.10000000000000000000}},"nullCount":{{"id":0,"text":0,"at":0,"score":0,"exact":0,"never":2}}}}"#,
        "é".repeat(32),
        char::MAX
    );
    assert_eq!(added["add"]["stats"], expected);
    let found = lake.python(
        "import datetime, polars as pl
for wanted in pl.col('text') == 'é' * 40, pl.col('at') > datetime.datetime(2026, 1, 1), pl.col('score') > 5:
    print(*pl.scan_delta('t').filter(wanted).collect()['id'])",
    );
    assert_eq!(found, "1\n1\n1");
}

/// A table whose three partitions have each just gathered eight files, of over 16 MB together.
fn with_heavy_merges_due() -> Lake {
    let mut lake = table("'tier_size' '1KB', 'retention' '0', 'compression' 'none'");
    lake.rows("ALTER TABLE t ADD COLUMN text VARCHAR");
    for _ in 0..8 {
        lake.rows(
            "INSERT INTO t (id, k, text) \
             SELECT value, value % 3, repeat(uuid(), 1000) FROM range(200)",
        );
    }
    lake
}

#[test]
fn job_waits_for_one_heavy_merge_and_compact_does_the_rest() {
    let lake = with_heavy_merges_due();
    assert_eq!(fact(&lake, "files"), "17");
    assert!(lake.run(&["compact", "t"]).starts_with("Merged 16 files"));
}

#[test]
fn writer_that_stays_comes_back_for_the_heavy_merges() {
    let mut lake = with_heavy_merges_due();
    let (runtime, table) = open(&lake);
    runtime.block_on(table.tier()).unwrap();
    let started = Instant::now();
    while fact(&lake, "files") != "3" {
        assert!(
            started.elapsed() < Duration::from_secs(60),
            "merges are left"
        );
    }
    assert_eq!(lake.rows("SELECT count(*) FROM t"), "1600");
}
