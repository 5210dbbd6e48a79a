use lakehead::connector::Counter;

use crate::lake::Lake;

/// Two partitions, of which the sample sees the second.
fn two(first: &str, second: &str) -> Lake {
    let mut lake = Lake::new();
    lake.parquet("t/k=1/a.parquet", &format!("SELECT {first}"));
    lake.parquet("t/k=2/b.parquet", &format!("SELECT {second}"));
    lake
}

#[test]
fn columns_match_by_name_and_a_missing_one_is_null() {
    let mut lake = two("'x' AS old, 1 AS ID", "2 AS id, 'y' AS new");
    assert_eq!(
        lake.rows("SELECT id, old, new FROM '@t' ORDER BY k"),
        "1|x|∅; 2|∅|y"
    );
    assert_eq!(lake.rows("SELECT k FROM '@t' WHERE new IS NULL"), "1");
}

#[test]
fn star_shows_every_column_of_the_files_that_are_read() {
    let mut lake = two("1 AS id, 'x' AS old", "2 AS id");
    assert_eq!(lake.names("SELECT * FROM '@t'"), "id|old|k");
    assert_eq!(lake.names("SELECT * FROM '@t' LIMIT 5"), "id|old|k");
    assert_eq!(lake.names("SELECT * FROM '@t' WHERE k = 2"), "id|k");
}

#[test]
fn types_widen_without_loss() {
    for (first, second, expected) in [
        ("5000000000", "CAST(1 AS INT)", "5000000000; 1"),
        (
            "arrow_cast(18446744073709551615, 'UInt64')",
            "-1",
            "18446744073709551615; -1",
        ),
        ("0.1", "CAST(2 AS INT)", "0.1; 2.0"),
        (
            "CAST(1.125 AS DECIMAL(4, 3))",
            "CAST(100 AS DECIMAL(5, 1))",
            "1.125; 100.000",
        ),
        (
            "TIMESTAMP '2024-01-01 10:00:00'",
            "DATE '2024-01-02'",
            "2024-01-01T10:00:00; 2024-01-02T00:00:00",
        ),
        (
            "named_struct('A', 1, 'b', 2)",
            "named_struct('a', CAST(3 AS INT))",
            "{a: 1, b: 2}; {a: 3, b: ∅}",
        ),
        ("[5000000000]", "[CAST(1 AS INT)]", "[5000000000]; [1]"),
        ("'x'", "NULL", "x; ∅"),
    ] {
        let mut lake = two(&format!("{first} AS v"), &format!("{second} AS v"));
        assert_eq!(lake.rows("SELECT v FROM '@t' ORDER BY k"), expected);
    }
}

#[test]
fn schema_is_settled_before_a_streamed_result_starts() {
    let mut lake = Lake::new();
    for k in 10..60 {
        let value = if k == 50 {
            "5000000000"
        } else {
            "CAST(1 AS INT)"
        };
        lake.parquet(
            &format!("t/k={k}/f.parquet"),
            &format!("SELECT {value} AS v"),
        );
    }
    let rows = lake.rows("SELECT v FROM '@t'");
    assert!(
        rows.split("; ").count() == 50 && rows.contains("5000000000"),
        "{rows}"
    );
    assert_eq!(lake.count(Counter::FilesRead), 50);
}

#[test]
fn value_that_would_be_rounded_is_an_error() {
    two("9007199254740993 AS v", "0.5 AS v").refuses(
        "SELECT v FROM '@t'",
        &["a.parquet", "column v", "9007199254740993"],
    );
    let declared = "CREATE EXTERNAL TABLE t (v INT) LOCATION '@t'; SELECT v FROM t";
    two("1.5 AS v", "1 AS v").refuses(declared, &["a.parquet", "column v", "1.5"]);
    two("5000000000 AS v", "1 AS v").refuses(declared, &["a.parquet", "column v", "5000000000"]);
}

#[test]
fn clash_is_an_error_only_for_a_query_that_reads_the_column_and_has_a_hint() {
    let mut lake = two("1 AS id, 'free' AS price", "2 AS id, 2.5 AS price");
    lake.refuses(
        "SELECT price FROM '@t'",
        &[
            "@t/k=1/a.parquet",
            "price is VARCHAR in this file and DOUBLE",
        ],
    );
    assert_eq!(lake.rows("SELECT sum(id) FROM '@t'"), "3");
    let declared = "CREATE EXTERNAL TABLE t (price VARCHAR) LOCATION '@t'; SELECT price FROM t WHERE price > '1' ORDER BY k";
    assert_eq!(lake.rows(declared), "free; 2.5");
}

#[test]
fn key_that_is_also_a_column_has_the_paths_value() {
    let mut lake = Lake::new();
    lake.parquet(
        "t/ts=2024-01-01/f.parquet",
        "SELECT TIMESTAMP '2024-01-01 10:00:00' AS ts, 1 AS id",
    );
    assert_eq!(lake.rows("SELECT * FROM '@t'"), "2024-01-01|1");
    assert!(lake.warnings().contains("ts (DATE) hides a TIMESTAMP"));
}

#[test]
fn wide_sample_is_bounded_and_merge_schema_is_not() {
    let mut lake = Lake::new();
    for k in 100..400 {
        lake.write(
            &format!("t/k={k}/f.csv"),
            if k == 101 {
                "id,rare\n1,x\n"
            } else {
                "id\n1\n"
            },
        );
    }
    lake.refuses("SELECT max(rare) FROM '@t'", &["rare", "merge_schema"]);
    assert!(lake.store.take_opened().len() <= 100);
    lake.set_options(&[("merge_schema", "true")]);
    assert_eq!(lake.rows("SELECT max(rare) FROM '@t'"), "x");
}

#[test]
fn late_text_widens_an_aggregate_and_fails_a_stream_naming_line_and_option() {
    let row = format!("1,{}\n", "x".repeat(1000));
    let mut lake = Lake::with(&[("t.csv", &format!("v,pad\n{}0.5,x\n", row.repeat(40_000)))]);
    assert_eq!(lake.rows("SELECT sum(v) FROM '@t.csv'"), "40000.5");
    lake.refuses(
        "SELECT v FROM '@t.csv'",
        &["@t.csv", "line 40002", "0.5", "merge_schema"],
    );
    lake.set_options(&[("merge_schema", "true")]);
    assert!(lake.rows("SELECT v FROM '@t.csv'").ends_with("1.0; 0.5"));
}
