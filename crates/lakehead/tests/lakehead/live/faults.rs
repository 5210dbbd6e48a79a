//! Logs that are torn, damaged, misplaced or out of room.

use std::fs;
use std::process::Command;

use super::handle::{open, rows};
use super::{IDS, fact, half_tiered, segments, table};
use crate::lake::Lake;

const HEAD: &str = "t/_lakehead/log/head";

fn change(lake: &Lake, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(&segments(lake)[0]).unwrap();
    edit(&mut bytes);
    fs::write(&segments(lake)[0], bytes).unwrap();
}

fn end(lake: &Lake) -> usize {
    fact(lake, "log_end").parse().unwrap()
}

#[test]
fn a_torn_last_frame_is_dropped_and_a_whole_one_is_kept() {
    let mut lake = half_tiered();
    let (head, start) = (fs::read(lake.path(HEAD)).unwrap(), end(&lake));
    lake.rows("INSERT INTO t VALUES (5, 'a')");
    let whole = fs::read(&segments(&lake)[0]).unwrap();
    for (kept, ids) in [(3, ""), (20, ""), (60, ""), (end(&lake) - start, "; 5")] {
        lake.write(HEAD, &head);
        change(&lake, |bytes| *bytes = whole[..start + kept].to_vec());
        assert_eq!(lake.rows(IDS), format!("1; 2; 3; 4{ids}"));
        lake.rows("INSERT INTO t VALUES (6, 'a')");
        assert_eq!(lake.rows(IDS), format!("1; 2; 3; 4{ids}; 6"));
    }
}

#[test]
fn damage_to_any_byte_of_an_acknowledged_frame_names_segment_and_offset() {
    let mut lake = table("");
    lake.rows("INSERT INTO t VALUES (1, 'a')");
    let (start, offset) = (end(&lake), format!("offset {}", end(&lake)));
    lake.rows("INSERT INTO t VALUES (2, 'a')");
    for byte in start..end(&lake) {
        change(&lake, |bytes| bytes[byte] ^= 0x10);
        lake.refuses(IDS, &["00000000000000000000.seg", &offset, "--reset-log"]);
        change(&lake, |bytes| bytes[byte] ^= 0x10);
    }
    change(&lake, |bytes| bytes.truncate(start + 8));
    lake.refuses("INSERT INTO t VALUES (3, 'a')", &[&offset]);
    lake.fails(&["check", "t"], &[&offset]);
}

#[test]
fn damage_before_a_sound_frame_is_an_error_even_with_head_lost() {
    let mut lake = table("");
    lake.rows("INSERT INTO t VALUES (1, 'a'); INSERT INTO t VALUES (2, 'a')");
    fs::remove_file(lake.path(HEAD)).unwrap();
    assert_eq!(lake.rows(IDS), "1; 2");
    change(&lake, |bytes| bytes[..24].fill(0));
    lake.refuses(IDS, &["offset 0", "sound ones follow"]);
}

#[test]
fn a_reader_does_not_wait_for_a_writer_or_show_its_frame() {
    let mut lake = half_tiered();
    let head = fs::read(lake.path(HEAD)).unwrap();
    lake.rows("INSERT INTO t VALUES (5, 'a')");
    lake.write(HEAD, head);
    let locks =
        ["t/_lakehead/log/append.lock", HEAD].map(|name| fs::File::open(lake.path(name)).unwrap());
    locks.iter().for_each(|lock| lock.lock().unwrap());
    assert_eq!(lake.rows(IDS), "1; 2; 3; 4");
    locks.iter().for_each(|lock| lock.unlock().unwrap());
    assert_eq!(lake.rows(IDS), "1; 2; 3; 4; 5");
}

#[test]
fn a_full_disk_fails_the_append_and_keeps_every_earlier_row() {
    let mut lake = half_tiered();
    let insert = "INSERT INTO t SELECT value, 'a' FROM range(20000)";
    let limited = Command::new("sh")
        .args([
            "-c",
            r#"trap '' XFSZ; ulimit -f 600; exec "$0" sql "$1""#,
            env!("CARGO_BIN_EXE_lakehead"),
            insert,
        ])
        .current_dir(lake.root())
        .output()
        .unwrap();
    let errors = String::from_utf8(limited.stderr).unwrap();
    assert!(
        errors.contains(".seg") && errors.contains("Nothing was appended"),
        "{errors}"
    );
    lake.rows("INSERT INTO t VALUES (5, 'a')");
    assert_eq!(lake.rows(IDS), "1; 2; 3; 4; 5");
}

const NEWER: &str = r#"{"version": 9, "streams": [], "span": "other"}"#;

#[test]
fn newer_formats_are_refused() {
    for file in ["log/log.json", "positions/00000000000000000000.json"] {
        let (mut lake, name) = (half_tiered(), format!("t/_lakehead/{file}"));
        lake.write(&name, NEWER);
        // A query has no use for the positions of streams.
        let statement = if file.starts_with("log") {
            IDS
        } else {
            "INSERT INTO t VALUES (5, 'a')"
        };
        lake.refuses(statement, &[file, "version 9", "Upgrade"]);
        lake.fails(&["check", "t", "--reset-log"], &[]);
    }
}

#[test]
fn running_writer_can_be_stopped_by_a_newer_version() {
    let lake = half_tiered();
    let (runtime, table) = open(&lake);
    runtime.block_on(table.append(rows([5]))).unwrap();
    lake.write("t/_lakehead/log/log.json", NEWER);
    lake.write(HEAD, "another mark");
    let error = runtime.block_on(table.append(rows([6]))).unwrap_err();
    assert!(error.to_string().contains("Upgrade"), "{error}");
}

#[test]
fn log_and_table_know_each_other() {
    let (mut lake, other) = (half_tiered(), half_tiered());
    let log = lake.path("t/_lakehead/log");
    fs::rename(&log, lake.path("moved")).unwrap();
    lake.refuses(IDS, &["@t/_lakehead/log/", "history_only", "--reset-log"]);
    lake.refuses("INSERT INTO t VALUES (5, 'a')", &["not on this machine"]);
    let count = |option: &str| {
        lake.run(&[
            "sql",
            "--format",
            "csv",
            "--option",
            option,
            "SELECT count(*) n FROM t",
        ])
    };
    assert_eq!(
        [count("history_only=true"), count("log=moved")],
        ["n\n2", "n\n4"]
    );
    fs::rename(other.path("t/_lakehead/log"), &log).unwrap();
    lake.refuses(IDS, &["another table"]);
    fs::remove_dir_all(lake.path("t/_lakehead")).unwrap();
    lake.refuses(IDS, &["live table", "STORED AS DELTA"]);
}

#[test]
fn an_old_copy_of_the_log_is_refused_until_it_is_reset() {
    let mut lake = table("");
    let (runtime, stale) = open(&lake);
    runtime.block_on(stale.append(rows([1]))).unwrap();
    let copy = [
        fs::read(&segments(&lake)[0]).unwrap(),
        fs::read(lake.path(HEAD)).unwrap(),
    ];
    lake.rows("INSERT INTO t VALUES (2, 'a')");
    lake.run(&["tier", "t"]);
    lake.fails(&["check", "t", "--reset-log"], &["is sound"]);
    change(&lake, |bytes| bytes.clone_from(&copy[0]));
    lake.write(HEAD, &copy[1]);
    lake.refuses(IDS, &["old copy", "--reset-log"]);
    assert!(
        lake.run(&["check", "t", "--reset-log"])
            .contains("@t/_lakehead/log.lost-")
    );
    assert!(
        runtime
            .block_on(stale.append(rows([9])))
            .unwrap_err()
            .to_string()
            .contains("replaced")
    );
    lake.rows("INSERT INTO t VALUES (3, 'a')");
    assert_eq!(lake.rows(IDS), "1; 2; 3");
}

#[test]
fn a_copy_of_history_cannot_share_a_log_that_lies_elsewhere() {
    let mut lake = table("'log' '@log'");
    lake.rows("INSERT INTO t VALUES (1, 'a')");
    assert!(
        Command::new("cp")
            .args(["-r", "t", "copy"])
            .current_dir(lake.root())
            .status()
            .unwrap()
            .success()
    );
    lake.refuses("FROM '@copy/'", &["belongs to @t/", "copy"]);
    lake.fails(&["check", "copy/", "--reset-log"], &["belongs to @t/"]);
    lake.run(&["check", "copy/", "--reset-log", "--option", "log=second"]);
    lake.rows("INSERT INTO '@copy/' VALUES (2, 'a')");
    assert_eq!(
        [lake.rows(IDS), lake.rows("SELECT id FROM '@copy/'")],
        ["1", "2"]
    );
    lake.refuses(
        "CREATE EXTERNAL TABLE u (a INT) STORED AS LIVE LOCATION '@u' OPTIONS ('log' '@log')",
        &["is the log of @t/"],
    );
}
