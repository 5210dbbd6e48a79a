//! `--select`.

use super::{IDS, lines};
use crate::lake::Lake;

#[test]
fn any_query_that_works_row_by_row_runs() {
    let source = "{\"Id\": 1, \"k\": \"a\", \"tags\": [\"x\", \"y\"]}\n{\"Id\": 2, \"k\": \"b\", \"tags\": []}\n";
    for (select, expected) in [
        (
            "SELECT id * 10 AS id, upper(K) FROM Source WHERE source.id > 1",
            "20|B",
        ),
        ("SELECT * EXCEPT (tags), _line FROM source", "1|a|1; 2|b|2"),
        (
            "SELECT s.* FROM source s WHERE _file LIKE '%a.jsonl' AND id = 2",
            "2|b|[]",
        ),
        ("SELECT id, unnest(tags) AS tag FROM source", "1|x; 1|y"),
        (
            "WITH a AS (SELECT id FROM source) SELECT id FROM a UNION ALL SELECT -id FROM a",
            "-2; -1; 1; 2",
        ),
        (
            "SELECT id, name FROM source LEFT JOIN 'names.csv' USING (k)",
            "1|Ada; 2|∅",
        ),
        (
            "SELECT id FROM source WHERE k IN (SELECT k FROM 'names.csv') AND id <= (SELECT count(*) FROM 'names.csv')",
            "1",
        ),
    ] {
        let mut lake = Lake::with(&[("a.jsonl", source), ("names.csv", "k,name\na,Ada\n")]);
        lake.ingest("a.jsonl", &["--select", select]);
        assert_eq!(lake.rows("FROM '@t/' ORDER BY 1"), expected, "{select}");
    }
}

#[test]
fn a_query_that_needs_state_is_refused_with_the_reason() {
    let lake = Lake::with(&[("a.jsonl", &lines([1])), ("names.csv", "k,name\na,Ada\n")]);
    for (select, reason) in [
        (
            "SELECT count(*) FROM source",
            "an aggregate needs rows from other epochs",
        ),
        ("SELECT DISTINCT k FROM source", "DISTINCT"),
        ("SELECT id, row_number() OVER () FROM source", "window"),
        ("SELECT id FROM source ORDER BY id", "ORDER BY"),
        ("SELECT id FROM source LIMIT 1", "LIMIT"),
        (
            "SELECT a.id FROM source a JOIN source b USING (k)",
            "with itself",
        ),
        (
            "SELECT name FROM source RIGHT JOIN 'names.csv' USING (k)",
            "unmatched rows",
        ),
        (
            "SELECT id FROM source WHERE id = (SELECT max(id) FROM source)",
            "subquery",
        ),
        ("SELECT 1", "must read the stream"),
        ("SELECT nope FROM source", "nope"),
        ("DROP TABLE source", "not supported"),
    ] {
        lake.refuses_to_ingest("a.jsonl", &["--select", select], &[reason]);
    }
    assert!(lake.files("t").is_empty());
}

#[test]
fn now_is_the_time_of_each_batch_and_a_field_that_was_seen_stays_known() {
    let mut lake = Lake::with(&[("a.jsonl", "{\"id\": 1, \"rare\": \"x\"}\n")]);
    let flags = [
        "--select",
        "SELECT id, upper(rare) AS rare, now() AS landed FROM source",
    ];
    lake.ingest("a.jsonl", &flags);
    let _job = lake.follow("a.jsonl", &flags);
    for (id, ids) in [(2, "1; 2"), (3, "1; 2; 3")] {
        lake.append("a.jsonl", lines([id]));
        lake.until(IDS, ids);
    }
    assert_eq!(
        lake.rows("SELECT count(DISTINCT landed), max(rare) FROM '@t/'"),
        "3|X"
    );
}

#[test]
fn an_overflow_stops_the_job_or_is_set_aside() {
    let mut lake = Lake::with(&[("a.jsonl", &lines([1, i64::MAX, 3]))]);
    let select = ["--select", "SELECT id + 1 AS id FROM source"];
    lake.refuses_to_ingest("a.jsonl", &select, &["a.jsonl, line 2", "overflow"]);
    lake.ingest(
        "a.jsonl",
        &[&select[..], &["--rejects", "rejects.jsonl"]].concat(),
    );
    assert_eq!(lake.rows(IDS), "2; 4");
    assert_eq!(
        lake.rows("SELECT reason LIKE '%overflow%' FROM '@rejects.jsonl'"),
        "true"
    );
}
