//! Each record lands once, whatever becomes of its file's name or of its source's address.

use super::kafka::Brokers;
use super::{IDS, lines};
use crate::lake::Lake;

#[test]
fn rotations_are_found_by_any_codec_and_any_time() {
    for (name, pack) in [
        ("app.log.N.xz", "lzma.compress"),
        ("app.log.N.bz2", "bz2.compress"),
        ("app.log.2026-01-0NT10:00:00+01:00", "bytes"),
        ("app-2026-01-0N.log", "bytes"),
        ("app.N.log", "bytes"),
    ] {
        let mut lake = Lake::with(&[("app.log", &lines([1])), ("app-2.log", &lines([99]))]);
        lake.ingest("app.log", &[]);
        for id in [2, 3] {
            lake.append("app.log", lines([id]));
            let name = name.replace('N', &id.to_string());
            lake.python(&format!(
                "import bz2, lzma; open('{name}', 'wb').write({pack}(open('app.log', 'rb').read()))"
            ));
            lake.remove("app.log");
        }
        lake.append("app.log", lines([4]));
        lake.ingest("app.log", &[]);
        assert_eq!(lake.rows(IDS), "1; 2; 3; 4", "{name}");
    }
}

#[test]
fn a_log_is_known_by_its_content_under_a_name_that_says_nothing() {
    for (source, name) in [
        ("logs/", "app.log.old"),
        ("logs/*.log", "app.log.2026-Jan-01"),
        ("logs/app.log", "2026-01-01-app.log"),
        ("logs/app.log", "old/app.log.1"),
    ] {
        let mut lake = Lake::with(&[("logs/app.log", &lines([1]))]);
        lake.ingest(source, &[]);
        lake.append("logs/app.log", lines([2]));
        lake.rename("logs/app.log", &format!("logs/{name}"));
        lake.append("logs/app.log", lines([3]));
        lake.ingest(source, &[]);
        assert_eq!(lake.rows(IDS), "1; 2; 3", "{name}");
    }
}

#[test]
fn a_followed_log_is_read_to_its_end_in_another_folder() {
    let mut lake = Lake::with(&[("logs/app.log", &lines([1]))]);
    let _job = lake.follow("logs/app.log", &[]);
    lake.until(IDS, "1");
    lake.rename("logs/app.log", "old/app.log");
    lake.append("old/app.log", lines([2]));
    lake.append("logs/app.log", lines([3]));
    lake.until(IDS, "1; 2; 3");
    lake.append("old/app.log", lines([4]));
    lake.until(IDS, "1; 2; 3; 4");
}

#[test]
fn a_link_to_a_log_is_that_log() {
    let mut lake = Lake::with(&[("logs/pod/monday.jsonl", &lines([1]))]);
    let link = lake.path("logs/now.jsonl");
    std::os::unix::fs::symlink("pod/monday.jsonl", &link).unwrap();
    lake.ingest("logs/", &[]);
    lake.append("logs/pod/monday.jsonl", lines([2]));
    lake.write("logs/pod/tuesday.jsonl", lines([3]));
    lake.remove("logs/now.jsonl");
    std::os::unix::fs::symlink("pod/tuesday.jsonl", &link).unwrap();
    lake.ingest("logs/", &[]);
    assert_eq!(lake.rows(IDS), "1; 2; 3");
}

#[test]
fn files_that_were_landed_under_another_spelling_are_refused() {
    let mut lake = Lake::with(&[
        ("logs/a.jsonl", &lines([1])),
        ("other/a.jsonl", &lines([1])),
    ]);
    lake.ingest("logs/*.jsonl", &[]);
    lake.append("logs/a.jsonl", lines([2]));
    for again in ["logs/", "logs/a.jsonl", "logs/a*"] {
        lake.refuses_to_ingest(again, &[], &["--name '@logs/*.jsonl'"]);
    }
    lake.ingest(
        "logs/a.jsonl",
        &["--name", &format!("{}logs/*.jsonl", lake.root())],
    );
    lake.ingest("other/", &[]);
    assert_eq!(lake.rows(IDS), "1; 1; 2");
}

#[test]
fn a_topic_that_was_landed_through_other_brokers_is_refused() {
    let (mut lake, brokers) = (Lake::new(), Brokers::start(1));
    brokers.send(0, [1]);
    lake.ingest(&brokers.url, &[]);
    let one = format!("kafka://{}", brokers.url.rsplit(',').next().unwrap());
    lake.refuses_to_ingest(&one, &[], &["--name"]);
    assert_eq!(lake.rows(IDS), "1");
}

#[test]
fn a_blank_message_is_a_row_and_its_leaders_epoch_is_kept() {
    let (mut lake, brokers) = (Lake::new(), Brokers::start(1));
    brokers.send_raw(0, b"blank", Some(" \n"));
    brokers.send(0, [1]);
    lake.ingest(&brokers.url, &["--to", "parquet"]);
    let records = std::fs::read_dir(lake.path("t/_lakehead/commits"))
        .unwrap()
        .flatten();
    let mut records = records.filter_map(|record| std::fs::read_to_string(record.path()).ok());
    assert!(records.any(|record| record.contains("epochs")));
    brokers
        .cluster()
        .partition_leader("clicks", 0, Some(2))
        .unwrap();
    brokers.send(0, [2]);
    lake.ingest(&brokers.url, &["--start", "earliest"]);
    assert_eq!(lake.rows(IDS), "1; 2; ∅");
}

#[test]
fn start_latest_on_an_empty_source_needs_columns_and_then_misses_nothing() {
    let mut lake = Lake::with(&[("a.log", "")]);
    lake.refuses_to_ingest("a.log", &["--start", "latest"], &["--schema"]);
    let flags = ["--start", "latest", "--schema", "id BIGINT"];
    lake.ingest("a.log", &flags);
    lake.append("a.log", lines([1, 2]));
    lake.ingest("a.log", &flags);
    assert_eq!(lake.rows(IDS), "1; 2");
}

#[test]
fn the_zeros_that_a_truncation_leaves_are_no_record() {
    let mut lake = Lake::new();
    let file = std::fs::File::create(lake.path("a.log")).unwrap();
    file.set_len(70 << 20).unwrap();
    lake.append("a.log", lines([1, 2]));
    lake.ingest("a.log", &[]);
    assert_eq!(lake.rows(IDS), "1; 2");
}
