//! Two copies of one ingest, killed again and again while their source grows.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use super::kafka::Brokers;
use super::{gzip, lines};
use crate::lake::Lake;

const RECORDS: i64 = 2000;

fn pause(most: u64) {
    thread::sleep(Duration::from_millis(fastrand::u64(..most)));
}

/// Every hundredth record is bad.
fn record(id: i64) -> String {
    if id % 100 == 99 {
        format!("{{\"id\": {id}\n")
    } else {
        lines([id])
    }
}

fn each_record_lands_once(mut lake: Lake, source: &str, to: &str, produce: impl FnOnce(&Lake)) {
    let flags = [
        "--to",
        to,
        "--partition-by",
        "k",
        "--rejects",
        "rejects.jsonl",
        "--every",
        "20ms",
        "--option",
        "tier_size=4KB",
    ];
    let is_over = AtomicBool::new(false);
    let copy = || {
        while !is_over.load(Ordering::SeqCst) {
            let job = lake.follow(source, &flags);
            pause(900);
            let said = job.kill();
            assert!(
                said.lines().all(
                    |line| !line.contains("error:") || line.contains("another job has written")
                ),
                "{said}"
            );
        }
    };
    thread::scope(|scope| {
        let _copies = [scope.spawn(copy), scope.spawn(copy)];
        produce(&lake);
        is_over.store(true, Ordering::SeqCst);
    });
    assert_ne!(
        lake.rows("SELECT count(*) FROM '@t/'"),
        "0",
        "the copies that were killed landed nothing"
    );
    lake.ingest(source, &flags);
    assert_eq!(
        lake.rows("SELECT count(*), count(DISTINCT id) FROM '@t/'"),
        "1980|1980"
    );
    assert_eq!(
        lake.rows("SELECT count(*), count(DISTINCT record) FROM '@rejects.jsonl'"),
        "20|20"
    );
}

/// Writes half lines, and rotates as logrotate does, by renaming and by copying in turn.
fn write_log(lake: &Lake) {
    for id in 0..RECORDS {
        let line = record(id);
        let (first, second) = line.split_at(fastrand::usize(..line.len()));
        lake.append("logs/app.log", first);
        pause(8);
        lake.append("logs/app.log", second);
        if id % 150 < 149 {
            continue;
        }
        for older in (1..=id / 150).rev() {
            lake.rename(
                &format!("logs/app.log.{older}.gz"),
                &format!("logs/app.log.{}.gz", older + 1),
            );
        }
        if id / 150 % 2 == 0 {
            lake.rename("logs/app.log", "logs/app.log.1");
        } else {
            lake.write("logs/app.log.1", lake.read("logs/app.log"));
        }
        pause(100);
        lake.write("logs/app.log", "");
        for part in gzip(lake.read("logs/app.log.1")).chunks(300) {
            lake.append("logs/app.log.1.gz", part);
            pause(60);
        }
        lake.remove("logs/app.log.1");
    }
}

#[test]
fn a_log_that_grows_rotates_and_is_gzipped_lands_once_in_a_live_table() {
    each_record_lands_once(
        Lake::with(&[("logs/app.log", "")]),
        "logs/app.log",
        "live",
        write_log,
    );
}

#[test]
fn such_a_log_lands_once_in_plain_parquet() {
    each_record_lands_once(
        Lake::with(&[("logs/app.log", "")]),
        "logs/",
        "parquet",
        write_log,
    );
}

#[test]
fn a_topic_lands_once() {
    for to in ["live", "parquet"] {
        let brokers = Brokers::start(3);
        each_record_lands_once(Lake::new(), &brokers.url, to, |_| {
            for id in 0..RECORDS {
                brokers.send_raw(id as i32 % 3, b"", Some(&record(id)));
                pause(8);
            }
            brokers.send(0, []);
        });
    }
}

#[test]
fn the_second_copy_of_a_job_is_fenced() {
    let mut lake = Lake::with(&[("a.jsonl", &lines([1]))]);
    let slow = lake.follow("a.jsonl", &["--every", "5s"]);
    lake.until(super::IDS, "1");
    lake.append("a.jsonl", lines([2]));
    let quick = crate::process::finish(crate::process::spawn(&lake, &["ingest", "a.jsonl", "t/"]));
    // If the first copy got there first after all, it must be the one that goes on.
    if quick.2.contains("Landed 1 row") {
        let (code, _, said) = slow.end();
        assert!(
            code == 1 && said.contains("another job has written the stream"),
            "{said}"
        );
    }
    assert_eq!(lake.rows(super::IDS), "1; 2");
}
