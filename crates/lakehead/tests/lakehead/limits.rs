//! Input past a limit is refused by name, and input just within one works.

use crate::lake::Lake;

fn lake() -> Lake {
    Lake::with(&[("t/k=1/a.csv", "a\n1\n")])
}

fn series(count: usize, between: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(between)
}

fn nested(depth: usize, opening: &str, inner: &str, closing: &str) -> String {
    opening.repeat(depth) + inner + &closing.repeat(depth)
}

fn any_of(count: usize) -> String {
    series(count, " OR ", |number| format!("a > {number}"))
}

#[test]
fn long_sql_is_refused() {
    let mut lake = lake();
    lake.refuses(&format!("SELECT '{}'", "x".repeat(8 << 20)), &["8 MiB"]);
    let values = format!("SELECT 1 IN ({}1)", "1,".repeat(500_000));
    lake.refuses(&values, &["line 1", "over 1000000", "in a file"]);
}

#[test]
fn deep_sql_is_refused() {
    let mut lake = lake();
    let typed = |name: String| format!("SELECT CAST(NULL AS {name})");
    for deep in [
        format!("SELECT {}", nested(5000, "(", "1", ")")),
        format!("SELECT {}", nested(5000, "[", "1", "]")),
        format!("SELECT {}", nested(60, "CASE WHEN true THEN ", "1", " END")),
        nested(5000, "SELECT * FROM (", "SELECT 1", ")"),
        nested(30, "SELECT * FROM (", "SELECT 1", ")"),
        nested(5000, "EXPLAIN ", "SELECT 1", ""),
        typed(nested(5000, "ARRAY<", "INT", ">")),
        typed(nested(5000, "STRUCT<a INT, b ", "INT", ">")),
        typed(nested(5000, "", "INT", "[]")),
    ] {
        lake.refuses(&deep, &["levels of nesting", "WITH"]);
    }
    for (opening, closing) in [("CAST(", " AS INT)"), ("NOT (", ")")] {
        let mistaken = format!("SELECT {}", nested(40, opening, "1 1", closing));
        lake.refuses(&mistaken, &["over 16", "within one another"]);
    }
    let column = nested(33, "ARRAY<", "INT", ">");
    lake.refuses(
        &format!("CREATE EXTERNAL TABLE d (a {column}) LOCATION '@t'"),
        &["nested over 32"],
    );
}

#[test]
fn long_chains_are_refused() {
    let mut lake = lake();
    let sum = "+1".repeat(300);
    let selects = |between: &str| series(1002, between, |number| format!("SELECT {number}"));
    let tables = |between: &str| series(258, between, |number| format!("'@t' t{number}"));
    for (long, naming) in [
        (format!("SELECT 1{sum}{sum}"), "500 operators"),
        (format!("SELECT (1{sum}){sum}"), "500 operators"),
        (format!("SELECT 1{}", "::INT".repeat(501)), "500 operators"),
        (
            format!("SELECT 1{}", " IS NULL".repeat(501)),
            "500 operators",
        ),
        (format!("FROM '@t' WHERE {}", any_of(1002)), "AND and OR"),
        (
            format!("DELETE FROM '@t' WHERE {}", any_of(1002)),
            "AND and OR",
        ),
        (selects(" UNION ALL "), "1000 unions"),
        (selects(" EXCEPT "), "256 joins"),
        (format!("FROM {}", tables(", ")), "256 joins"),
        (format!("FROM {}", tables(" CROSS JOIN ")), "256 joins"),
    ] {
        lake.refuses(&long, &["line 1, column", naming]);
    }
}

#[test]
fn with_that_doubles_at_each_step_is_refused() {
    let doubled = |number: usize| {
        format!(
            "c{} AS (SELECT a FROM c{number} UNION ALL SELECT a FROM c{number})",
            number + 1
        )
    };
    let steps = series(60, ", ", doubled);
    lake().refuses(
        &format!("WITH c0 AS (SELECT 1 AS a), {steps} SELECT * FROM c60"),
        &["c14 reads over 10000 tables"],
    );
}

#[test]
fn flags_that_hold_sql_have_its_limits() {
    let mut lake = lake();
    lake.rows("COPY '@t' TO '@live' STORED AS LIVE");
    let (condition, column) = (any_of(2000), nested(5000, "", "a INT", "[]"));
    let query = format!("SELECT * FROM source WHERE {condition}");
    lake.fails(&["tail", "live", "--where", &condition], &["AND and OR"]);
    lake.fails(&["ingest", "t", "u", "--select", &query], &["AND and OR"]);
    lake.fails(&["ingest", "t", "u", "--schema", &column], &["nesting"]);
}

#[test]
fn lists_are_not_chains() {
    let mut lake = lake();
    let values = series(1100, ", ", |number| format!("-{number}"));
    let branches = series(1100, " ", |number| {
        format!("WHEN a = {number} OR a < 0 THEN {number}")
    });
    let rows = series(1100, ", ", |number| format!("(-{number})"));
    assert_eq!(
        lake.rows(&format!("SELECT -a IN ({values}) FROM '@t'")),
        "true"
    );
    assert_eq!(
        lake.rows(&format!("SELECT CASE {branches} END FROM '@t'")),
        "1"
    );
    assert_eq!(
        lake.rows(&format!("SELECT count(*) FROM (VALUES {rows})")),
        "1100"
    );
}

/// The command runs these, since a test's own thread has a quarter of its stack.
#[test]
fn sql_at_the_limits_runs() {
    let lake = lake();
    let deep = nested(47, "ARRAY<", "INT", " >");
    for query in [
        format!("SELECT count(*) AS s FROM 't' WHERE {}", any_of(1001)),
        format!("SELECT a{} AS s FROM 't'", "::INT::TEXT".repeat(250)),
        format!("SELECT 1 AS s WHERE CAST(NULL AS {deep}) IS NULL"),
    ] {
        assert_eq!(lake.run(&["sql", "--format", "csv", &query]), "s\n1");
    }
}

#[test]
fn compressed_record_with_no_end_is_refused() {
    let lake = lake();
    // A zstd frame: six plain bytes, and then 10 GiB in blocks that each repeat one.
    let mut frame = b"\x28\xb5\x2f\xfd\x00\x38\x30\x00\x00{\"a\":\"".to_vec();
    frame.extend(b"\x02\x00\x10x".repeat(81_920));
    lake.write("a.json.zst", frame);
    lake.fails(
        &["sql", "FROM 'a.json.zst'"],
        &["a.json.zst", "line 1", "256 MiB"],
    );
    lake.fails(
        &["ingest", "a.json.zst", "u"],
        &["a.json.zst", "line 1", "64 MiB"],
    );
}

#[test]
fn text_that_grows_beyond_belief_is_refused() {
    let lake = lake();
    // A zstd frame of 10 GiB, in lines of 128 KiB that each repeat one byte.
    let mut frame = b"\x28\xb5\x2f\xfd\x00\x38".to_vec();
    frame.extend(b"\x02\x00\x10x\x08\x00\x00\n".repeat(81_920));
    lake.write("a.csv.zst", frame);
    let parts = ["a.csv.zst", "500 times", "decompress it"];
    lake.fails(&["sql", "SELECT count(*) FROM 'a.csv.zst'"], &parts);
}

#[test]
fn very_wide_text_is_refused() {
    let mut lake = lake();
    let fields = series(10_001, ",", |number| format!("\"c{number}\":1"));
    lake.write("a.json", format!("{{{fields}}}\n"));
    lake.refuses("FROM '@a.json'", &["a.json", "line 1", "over 10000"]);
    lake.write("a.csv", series(100_001, ",", |number| format!("c{number}")));
    lake.refuses("FROM '@a.csv'", &["a.csv", "line 1", "over 100000"]);
}
