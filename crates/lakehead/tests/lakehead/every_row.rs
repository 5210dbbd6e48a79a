//! No row is passed over, and no value changes, on the way out of a file.

use std::io::Write;

use crate::lake::Lake;

const IDS: &str = "SELECT id FROM '@t/' ORDER BY id";

#[test]
fn a_counter_or_a_time_may_follow_the_extension() {
    let mut lake = Lake::new();
    let names = [
        "a.csv",
        "a.csv000",
        "a.csv.7",
        "a.csv-20260101",
        "a.csv.2026-01-01T10:00:00Z",
        "a.CSV.gz.1",
    ];
    for (id, name) in names.iter().enumerate() {
        lake.write(&format!("t/{name}"), format!("id,k\n{id},x\n"));
    }
    for note in [
        "README.md",
        "Makefile",
        "DONE",
        "a.csv.crc",
        "b.csv.tmp",
        "manifest.json",
    ] {
        lake.write(&format!("t/{note}"), "{}");
    }
    assert_eq!(lake.rows(IDS), "0; 1; 2; 3; 4; 5");
}

#[test]
fn a_file_that_may_hold_rows_and_is_not_read_is_an_error() {
    for name in ["b.csv.bak", "b.xlsx", "b.json", "b.dump"] {
        let mut lake = Lake::with(&[
            ("t/a.csv", "id,k\n1,a\n2,b\n"),
            (&format!("t/{name}"), "{}"),
        ]);
        lake.refuses(IDS, &[name, "glob"]);
        assert_eq!(lake.rows("SELECT count(*) FROM '@t/*.csv'"), "2");
    }
}

#[test]
fn bzip2_xz_and_a_skippable_frame_of_zstd_are_read() {
    let mut lake = Lake::new();
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), Default::default());
    bzip2.write_all(b"id,k\n1,a\n").unwrap();
    lake.write("t/a.csv.bz2", bzip2.finish().unwrap());
    lake.python("import lzma; open('t/b.csv.xz', 'wb').write(lzma.compress(b'id,k\\n') + lzma.compress(b'2,b\\n'))");
    let frame = zstd::encode_all(&b"id,k\n3,c\n"[..], 0).unwrap();
    lake.write(
        "t/c.csv.zst",
        [&b"\x5a\x2a\x4d\x18\x02\0\0\0hi"[..], &frame].concat(),
    );
    assert_eq!(lake.rows(IDS), "1; 2; 3");
}

#[test]
fn a_row_of_nulls_counts_in_a_csv_file_of_any_name() {
    let mut lake = Lake::with(&[
        ("wide.csv", ",\nid,k\n1,a\n,\n\n3,c\n"),
        ("narrow.csv", "id\r\n1\r\n\r\n3\r\n"),
    ]);
    for file in ["wide.csv", "narrow.csv"] {
        assert_eq!(
            lake.rows(&format!("SELECT count(*), sum(id) FROM '@{file}'")),
            "3|4"
        );
        assert!(lake.warnings().contains("is read as a row of nulls"));
    }
}

#[test]
fn a_part_that_lacks_the_header_is_named() {
    for (first, second) in [("a", "b"), ("b", "a")] {
        let mut lake = Lake::new();
        lake.write(&format!("t/{first}.csv"), "town,land\nOslo,Norway\n");
        lake.write(&format!("t/{second}.csv"), "Bern,Switzerland\n");
        for query in [
            "SELECT count(*) FROM '@t/'",
            "SELECT town FROM '@t/'",
            "FROM '@t/'",
        ] {
            lake.refuses(query, &[".csv", "lacks the header"]);
        }
        assert!(
            lake.run(&["ingest", "t/", "one/"])
                .contains("lacks the header")
        );
        lake.write(&format!("t/{second}.csv"), "Bern,Switzerland\nRome,Italy\n");
        lake.fails(&["ingest", "t/", "out/"], &[".csv", "lacks the header"]);
    }
}

#[test]
fn a_backslash_escapes_a_quote_wherever_the_first_one_is() {
    let mut lake = Lake::new();
    let plain = "0,plain\n".repeat(20_000);
    lake.write(
        "spark.csv",
        format!("id,note\n{plain}1,\"a \\\"b\\\", c\"\n2,\"\\\\ d\\\"\"\n3,e\n"),
    );
    lake.write("usual.csv", "id,note\n1,\"C:\\\"\n2,\"a \"\"b\"\"\"\n");
    lake.run(&["ingest", "spark.csv", "landed/"]);
    for table in ["spark.csv", "landed/"] {
        let query = format!("SELECT note FROM '@{table}' WHERE id > 0 ORDER BY id");
        assert_eq!(lake.rows(&query), r#"a "b", c; \ d"; e"#);
    }
    assert_eq!(
        lake.rows("SELECT note FROM '@usual.csv' ORDER BY id"),
        r#"C:\; a "b""#
    );
}

#[test]
fn a_byte_that_the_encoding_lacks_is_named_by_its_line() {
    let mut lake = Lake::new();
    lake.write("t.csv", b"id,k\n1,\x93\x8c\n2,\xff\n");
    lake.set_options(&[("encoding", "shift_jis")]);
    lake.refuses("FROM '@t.csv'", &["t.csv", "line 3", "its encoding lacks"]);
}

#[test]
fn numbers_stay_numbers_or_the_value_to_blame_is_named() {
    let mut lake = Lake::with(&[
        (
            "t.csv",
            "long,power,price\n9.5,1e5,9\n12345678901234567.25,30,100\n0,4,n/a\n",
        ),
        ("t.jsonl", "{\"n\": 0.5}\n{\"n\": 123456789012345678901}\n"),
    ]);
    assert_eq!(
        lake.rows("SELECT sum(long), max(power) FROM '@t.csv'"),
        "12345678901234576.75|100000.0"
    );
    assert_eq!(
        lake.rows("SELECT sum(n) FROM '@t.jsonl'"),
        "123456789012345678901.5"
    );
    assert_eq!(lake.warnings(), "");
    lake.rows("SELECT max(price) FROM '@t.csv'");
    assert!(lake.warnings().contains("@t.csv, line 4 holds 'n/a'"));
}

#[test]
fn amounts_with_a_unit_are_warned_of() {
    let text = "price,share,note\n$12.50,5%,5% off\n-$3.00,12.5 %,$5 back\n";
    let mut lake = Lake::with(&[("t.csv", text)]);
    lake.rows("FROM '@t.csv'");
    let warnings = lake.warnings();
    assert!(warnings.contains("price has amounts with a unit, such as '$12.50'"));
    assert!(warnings.contains("share has amounts") && !warnings.contains("note"));
}

#[test]
fn untidy_json_reads_alike_in_a_query_and_in_a_stream() {
    let text = concat!(
        "{\"id\": 1, \"k\": \"a\", \"k\": \"b\"}\n",
        "{\"id\": 2, \"k\": \"\\ud83d\\ude00\\ud83d\"}{\"id\": 3, \"k\": \"\\\\ud83d}{\"}\n",
        "\0\0\0{\"id\": 4, \"k\": \"\\ude00\"} {\"id\": 5}",
    );
    let mut lake = Lake::with(&[("a.jsonl", text)]);
    lake.run(&["ingest", "a.jsonl", "t/"]);
    for table in ["a.jsonl", "t/"] {
        let expected = "1|a; 2|😀\u{fffd}; 3|\\ud83d}{; 4|\u{fffd}; 5|∅";
        assert_eq!(lake.rows(&format!("FROM '@{table}' ORDER BY id")), expected);
    }
}

#[test]
fn stored_as_outranks_the_option_for_all_tables() {
    let mut lake = Lake::new();
    lake.parquet("t/a.parquet", "SELECT 1 AS id");
    lake.set_options(&[("format", "csv")]);
    assert_eq!(
        lake.rows("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '@t/'; FROM t"),
        "1"
    );
}

#[test]
fn parquet_keeps_its_rows_months_and_uuids() {
    let mut lake = Lake::new();
    lake.python(
        r#"
import duckdb
duckdb.sql("""COPY (SELECT INTERVAL '13 months 2 days' AS term, [UUID '00112233-4455-6677-8899-aabbccddeeff'] AS ids,
    ids[1] AS id FROM range(7)) TO 't.parquet'""")
data = open('t.parquet', 'rb').read()
assert data.count(b'\x16\x0e\x19\x1c') == 1
open('t.parquet', 'wb').write(data.replace(b'\x16\x0e\x19\x1c', b'\x16\x00\x19\x1c'))"#,
    );
    let uuid = "00112233-4455-6677-8899-aabbccddeeff";
    let query = format!(
        "SELECT count(*), CAST(DATE '2025-01-01' + max(term) AS DATE), max(ids[1]) FROM '@t.parquet' WHERE id = '{uuid}'"
    );
    assert_eq!(lake.rows(&query), format!("7|2026-02-03|{uuid}"));
}

#[test]
fn long_rows_come_in_small_batches() {
    let mut lake = Lake::new();
    lake.parquet(
        "t.parquet",
        "SELECT repeat('x', 500000) || value AS text FROM range(100)",
    );
    let batches = lake.batches("FROM '@t.parquet'").unwrap();
    assert_eq!(
        batches.iter().map(|batch| batch.num_rows()).sum::<usize>(),
        100
    );
    assert!(batches.iter().all(|batch| batch.num_rows() <= 40));
    let filtered = lake
        .batches("FROM '@t.parquet' WHERE length(text) % 7 > 0")
        .unwrap();
    assert!(filtered.len() > 2 && filtered.iter().all(|batch| batch.num_rows() <= 40));
}

#[test]
fn a_numbered_piece_and_a_part_with_an_empty_cell_are_not_passed_over() {
    let mut lake = Lake::with(&[
        ("t/a.csv", "id\n1\n"),
        ("t/b.csv.part1", "id\n2\n"),
        ("u/a.csv", "name,,city\nann,a,Lyon\nbea,b,Oslo\n"),
        ("u/b.csv", "bob,,Rome\ncy,c,Bern\n"),
    ]);
    lake.refuses("FROM '@t/'", &["b.csv.part1", "may hold data"]);
    lake.refuses("FROM '@u/'", &["shares no name"]);
}

#[test]
fn backslashes_escape_where_the_width_or_the_name_shows_it() {
    let mut lake = Lake::with(&[
        ("a.csv", "id,p\n1,\"5\\\", or so\"\n"),
        ("part-00001-a-c000.csv", "id,p\n1,\"c:\\\\x,y\"\n"),
        ("b.csv", "id,p\n1,\"\\\\host,y\"\n"),
    ]);
    assert_eq!(lake.rows("FROM '@a.csv'"), "1|5\", or so");
    assert_eq!(lake.rows("FROM '@part-00001-a-c000.csv'"), r"1|c:\x,y");
    assert_eq!(lake.rows("FROM '@b.csv'"), r"1|\\host,y");
}

#[test]
fn a_word_is_named_before_the_numbers_and_in_json() {
    let csv = format!("n\n{}{}", "n/a\n".repeat(20), "7\n".repeat(30));
    let mut lake = Lake::with(&[
        ("t.csv", &csv),
        ("t.jsonl", "{\"n\": 9}\n{\"n\": \"n/a\"}\n"),
    ]);
    lake.rows("SELECT max(n) FROM '@t.csv'");
    assert!(lake.warnings().contains("line 2 holds 'n/a'"));
    lake.rows("SELECT max(n) FROM '@t.jsonl'");
    assert!(lake.warnings().contains("t.jsonl holds \"n/a\""));
}
