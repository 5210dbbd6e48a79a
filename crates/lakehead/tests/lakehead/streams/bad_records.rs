//! Records that cannot be read, transformed or stored.

use super::{IDS, lines};
use crate::lake::Lake;

const REJECTS: &str =
    "SELECT regexp_replace(position, '.*/', ''), record FROM '@rejects.jsonl' ORDER BY 1";

#[test]
fn a_bad_record_is_named_and_mending_it_loses_and_repeats_nothing() {
    let long_key = format!("{{\"id\": 4, \"k\": \"{}\"}}", "x".repeat(300));
    let cases = [
        ("{\"id\": oops", "expected value"),
        ("[4]", "not a JSON object"),
        ("{\"id\": 4} x", "trailing"),
        ("{\"id\": \"four\"}", "column id holds 'four'"),
        ("{\"id\": [4]}", "column id"),
        (&long_key, "too long"),
    ];
    for (bad, reason) in cases {
        let mut lake = Lake::with(&[("a.jsonl", &lines([1, 2]))]);
        lake.ingest("a.jsonl", &["--partition-by", "k"]);
        lake.append("a.jsonl", format!("{}{bad}\n{}", lines([3]), lines([5])));
        lake.refuses_to_ingest("a.jsonl", &[], &["@a.jsonl, line 4", reason, "--rejects"]);
        lake.write("saved", lines(1..=5));
        lake.rename("saved", "a.jsonl");
        lake.ingest("a.jsonl", &[]);
        assert_eq!(lake.rows(IDS), "1; 2; 3; 4; 5");
    }
}

#[test]
fn rejects_has_each_bad_record_with_its_place_whatever_step_refused_it() {
    let mut lake = Lake::new();
    lake.write(
        "a.csv",
        b"id,day\n1,2026-01-01\n2\n3,someday\n4,\xff\n5,\"x\"y\n6,2026-01-02\n",
    );
    let select = "SELECT id, CAST(day AS DATE) AS day FROM source";
    lake.refuses_to_ingest(
        "a.csv",
        &["--select", select],
        &["a.csv, line 3: it has 1 fields"],
    );
    let said = lake.ingest("a.csv", &["--select", select, "--rejects", "rejects.jsonl"]);
    assert!(
        said.contains("Landed 2 rows") && said.contains("Set 4 bad records aside"),
        "{said}"
    );
    assert_eq!(
        (lake.rows(IDS), lake.rows(REJECTS)),
        ("1; 6".into(), "a.csv, line 3|2; a.csv, line 4|{\"id\":3,\"day\":\"someday\"}; a.csv, line 5|4,\u{fffd}; a.csv, line 6|5,\"x\"y".into())
    );
    assert_eq!(lake.rows("SELECT max(record_hex), count(*) FILTER (WHERE reason LIKE '%someday%') FROM '@rejects.jsonl'"), "342cff|1");
}

#[test]
fn a_record_is_set_aside_once_though_its_epoch_runs_twice() {
    let mut lake = Lake::with(&[("a.log", &format!("{}oops\noops\n", lines([1])))]);
    let flags = ["--rejects", "rejects.jsonl"];
    lake.ingest("a.log", &flags);
    // The commit is lost, the last line of the file is torn, and the log is rotated meanwhile.
    std::fs::remove_dir_all(lake.path("t")).unwrap();
    let rejects = lake.read("rejects.jsonl");
    lake.write("rejects.jsonl", &rejects[..rejects.len() - 9]);
    lake.rename("a.log", "a.log.1");
    lake.ingest("a.log", &flags);
    assert_eq!(
        (lake.rows(IDS), lake.rows(REJECTS)),
        (
            "1".into(),
            "a.log, line 2|oops; a.log.1, line 3|oops".into()
        )
    );
    lake.refuses_to_ingest(
        "a.log",
        &["--rejects", "none/rejects.jsonl"],
        &["cannot write none/rejects.jsonl"],
    );
}

#[test]
fn a_value_is_read_in_the_type_that_the_table_has() {
    let mut lake = Lake::with(&[("a.csv", "id,zip,price\n1,1.50,2\n")]);
    lake.rows("CREATE EXTERNAL TABLE t (id BIGINT, zip VARCHAR, price DECIMAL(6, 2)) STORED AS LIVE LOCATION '@t/'");
    lake.ingest("a.csv", &[]);
    assert_eq!(lake.rows("FROM t"), "1|1.50|2.00");
    lake.append("a.csv", "007,x,3\n");
    lake.refuses_to_ingest("a.csv", &[], &["line 3", "'007'"]);
    lake.ingest("a.csv", &["--schema", "id BIGINT"]);
    assert_eq!(lake.rows(IDS), "1; 7");
}

#[test]
fn many_bad_records_among_many_good_ones_are_all_told_apart() {
    let text: String = (0..20_000)
        .map(|id| {
            if id % 97 == 0 {
                "{\"id\":\n".to_owned()
            } else {
                lines([id])
            }
        })
        .collect();
    let mut lake = Lake::with(&[("a.jsonl", &text)]);
    lake.ingest(
        "a.jsonl",
        &[
            "--rejects",
            "rejects.jsonl",
            "--select",
            "SELECT id, _line, 1 / (id % 1000) AS x FROM source",
        ],
    );
    assert_eq!(
        lake.rows("SELECT count(*), count(*) FILTER (WHERE _line = id + 1) FROM '@t/'"),
        "19774|19774"
    );
    assert_eq!(
        lake.rows("SELECT count(DISTINCT position), count(*) FROM '@rejects.jsonl'"),
        "226|226"
    );
}

#[test]
fn bad_element_of_a_list_spoils_only_its_own_row() {
    let records =
        "{\"id\": 1, \"xs\": [1]}\n{\"id\": 2, \"xs\": [5000000000]}\n{\"id\": 3, \"xs\": [3]}\n";
    let mut lake = Lake::with(&[("a.jsonl", records)]);
    lake.rows("CREATE TABLE t (id BIGINT, xs ARRAY<INT>) STORED AS DELTA LOCATION '@t/'");
    lake.ingest(
        "a.jsonl",
        &["--schema", "xs ARRAY<BIGINT>", "--rejects", "bad.jsonl"],
    );
    assert_eq!(lake.rows(super::IDS), "1; 3");
}

#[test]
fn like_records_of_files_that_start_alike_are_each_set_aside() {
    let text = "id\n1\nx\n";
    let mut lake = Lake::with(&[
        ("in/day=1/a.csv", text),
        ("in/day=2/a.csv", text),
        ("in/day=2/b.csv", text),
    ]);
    lake.ingest("in/", &["--schema", "id INT", "--rejects", "bad.jsonl"]);
    assert_eq!(lake.rows("SELECT count(*) FROM '@bad.jsonl'"), "3");
}

#[test]
fn file_of_rejects_that_a_glob_would_read_is_refused() {
    let lake = Lake::with(&[("logs/a.jsonl", "{\"id\": 1}\n")]);
    lake.refuses_to_ingest(
        "logs/*.jsonl",
        &["--rejects", "logs/bad.jsonl"],
        &["within the source"],
    );
    lake.fails(&["ingest", "logs/*/*", "logs/out"], &["within the source"]);
    lake.write("odd[1]/a.jsonl", "{}\n");
    lake.refuses_to_ingest(
        "odd[1]",
        &["--rejects", "odd[1]/bad.jsonl"],
        &["within the source"],
    );
    lake.ingest("logs/*.jsonl", &["--rejects", "logs/bad.txt"]);
}

#[test]
fn new_stream_whose_records_all_fail_stops_though_its_table_is_made_first() {
    let lake = Lake::with(&[("a.jsonl", &"{\"id\": two}\n".repeat(3))]);
    lake.refuses_to_ingest(
        "a.jsonl",
        &["--schema", "id BIGINT", "--rejects", "bad.jsonl"],
        &["All 3 records"],
    );
}
