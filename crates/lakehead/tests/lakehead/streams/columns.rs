//! A table's columns follow the records that land, and no single record spoils them.

use crate::lake::Lake;

const REJECTING: [&str; 2] = ["--rejects", "rejects.jsonl"];

/// Lands each of `runs` with a job of its own.
fn landed(runs: &[&str], flags: &[&str]) -> Lake {
    let lake = Lake::new();
    for records in runs {
        lake.append("a.jsonl", format!("{records}\n"));
        lake.ingest("a.jsonl", flags);
    }
    lake
}

#[test]
fn a_column_widens_for_a_fraction_and_types_what_was_empty() {
    for format in ["live", "parquet"] {
        let runs = [
            r#"{"id": 1, "price": 10, "sizes": [], "user": {}, "box": {"kg": 1}}"#,
            r#"{"id": 2, "price": 11, "sizes": []}"#,
            r#"{"id": 3, "price": 10.5, "sizes": [9, 10], "user": {"age": 41}, "box": {"kg": 0.5}}"#,
        ];
        let mut lake = landed(&runs, &["--to", format]);
        assert_eq!(
            lake.rows(
                "SELECT price, sizes, sizes[2] + 1, t.user['age'], box.kg FROM '@t/' t ORDER BY id"
            ),
            "10.0|[]|∅|∅|1.0; 11.0|[]|∅|∅|∅; 10.5|[9, 10]|11|41|0.5"
        );
    }
}

#[test]
fn other_tools_and_a_later_stream_see_a_widened_column_whole() {
    let mut lake = landed(&[r#"{"price": 10}"#], &[]);
    let job = lake.follow("a.jsonl", &[]);
    lake.append("a.jsonl", "{\"price\": 11}\n");
    lake.until("SELECT sum(price) FROM '@t/'", "21");
    lake.append("a.jsonl", "{\"price\": 0.5}\n");
    lake.until("SELECT sum(price) FROM '@t/'", "21.5");
    job.signal("-TERM");
    lake.ingest("a.jsonl", &[]);
    let read = "import polars; print(polars.read_delta('t')['price'].sort().to_list())";
    assert_eq!(lake.python(read), "[0.5, 10.0, 11.0]");
    lake.run(&["ingest", "t/", "copy/"]);
    assert_eq!(
        lake.rows("SELECT count(*), sum(price) FROM '@copy/'"),
        "3|21.5"
    );
}

#[test]
fn a_column_stays_as_it_is_if_it_was_declared_or_a_value_would_change() {
    let runs = [
        r#"{"n": 9007199254740993, "tags": ["a"]}"#,
        "{\"n\": 0.5}\n{\"n\": 2, \"tags\": [1]}",
    ];
    let mut lake = landed(&runs, &REJECTING);
    assert_eq!(
        lake.rows("FROM '@t/' ORDER BY n"),
        "2|[1]; 9007199254740993|[a]"
    );

    let mut lake = Lake::with(&[("a.jsonl", "{\"n\": 0.5}\n")]);
    lake.rows("CREATE EXTERNAL TABLE t (n BIGINT) STORED AS LIVE LOCATION '@t/'");
    lake.refuses_to_ingest("a.jsonl", &[], &["line 1", "does not fit BIGINT"]);
}

#[test]
fn names_that_differ_only_in_case_land_apart() {
    let runs = [
        r#"{"id": 1, "kind": "a", "at": {"host": "b"}}"#,
        r#"{"id": 2, "Kind": 7, "kind": "c", "at": {"Host": "D", "host": "e"}}"#,
        r#"{"id": 3, "kind": "f", "Kind": 8}"#,
    ];
    let mut lake = landed(&runs, &[]);
    assert_eq!(lake.names("FROM '@t/'"), "id|kind|at|Kind_2");
    assert_eq!(
        lake.rows("FROM '@t/' ORDER BY id"),
        "1|a|{host: b, Host_2: ∅}|∅; 2|c|{host: e, Host_2: D}|7; 3|f|∅|8"
    );
    lake.rows(r#"COPY (SELECT 4 AS id, 9 AS "Kind") TO '@t/' OPTIONS (mode 'append')"#);
    assert_eq!(
        lake.rows("SELECT kind, Kind_2 FROM '@t/' WHERE id = 4"),
        "∅|9"
    );
}

#[test]
fn a_record_cannot_take_the_place_of_metadata_that_the_query_uses() {
    let runs = ["{\"id\": 1}", "{\"id\": 2, \"_line\": \"y\"}\n{\"id\": 3}"];
    let select = ["--select", "SELECT *, _line AS line FROM source"];
    let mut lake = landed(&runs, &[&select[..], &REJECTING].concat());
    assert_eq!(lake.rows("FROM '@t/' ORDER BY id"), "1|1; 3|3");
}

#[test]
fn a_record_that_is_set_aside_changes_no_column() {
    let runs = [
        r#"{"id": 1, "ts": "2026-01-01", "box": {"kg": 1}}"#,
        concat!(
            r#"{"id": "x", "ts": "2026-01-01", "junk": 1, "box": {"kg": 0.5, "junk": 2}}"#,
            "\n",
            r#"{"id": 2, "ts": "soon", "trash": 1}"#,
            "\n",
            r#"{"id": 3, "ts": "2026-01-01", "day": "Monday"}"#,
            "\n",
            r#"{"id": 4, "ts": "2026-01-02", "note": "new"}"#,
        ),
        r#"{"id": 5, "ts": "2026-01-02", "junk": "wanted"}"#,
    ];
    let select = [
        "--select",
        "SELECT *, CAST(ts AS DATE) AS day FROM source",
        "--partition-by",
        "day",
    ];
    let mut lake = landed(&runs, &[&select[..], &REJECTING].concat());
    assert_eq!(lake.names("FROM '@t/'"), "id|ts|box|day|note|junk");
    assert_eq!(
        lake.rows("SELECT id, box, note, junk FROM '@t/' ORDER BY id"),
        "1|{kg: 1}|∅|∅; 4|∅|new|∅; 5|∅|∅|wanted"
    );
    assert_eq!(lake.rows("SELECT count(*), count(*) FILTER (WHERE reason LIKE 'its field day%') FROM '@rejects.jsonl'"), "3|1");
}

#[test]
fn a_query_that_no_record_can_pass_fails_despite_rejects() {
    let mut lake = landed(&[r#"{"path": "a"}"#], &[]);
    lake.append("a.jsonl", "{\"path\": \"b\"}\n");
    let select = [
        "--select",
        "SELECT regexp_replace(path, '[', '') AS path FROM source",
    ];
    lake.refuses_to_ingest("a.jsonl", &[&select[..], &REJECTING].concat(), &["regex"]);
    lake.ingest("a.jsonl", &REJECTING);
    assert_eq!(lake.rows("FROM '@t/' ORDER BY 1"), "a; b");
}
