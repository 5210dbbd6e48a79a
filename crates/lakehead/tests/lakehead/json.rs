use crate::lake::Lake;

const ALL: &str = "SELECT * FROM '@f.json'";

fn lake(text: &str) -> Lake {
    Lake::with(&[("f.json", text)])
}

#[test]
fn lines_arrays_and_indented_documents_read_alike() {
    for text in [
        "{\"a\":1,\"b\":\"x\"}\n{\"a\":2}",
        "\u{feff}{\"a\":1,\"b\":\"x\"}\r\n\r\n{\"b\":null,\"A\":2}\r\n",
        " [ {\"a\":1,\"b\":\"\\u0078\"},\n{\"a\":2} ] ",
        "{\n  \"a\": 1,\n  \"b\": \"x\"\n}\n{\n  \"a\": 2\n}\n",
    ] {
        assert_eq!(lake(text).rows(ALL), "1|x; 2|∅");
    }
}

#[test]
fn array_longer_than_any_buffer_is_streamed() {
    let records: Vec<_> = (0..30_000)
        .map(|number| format!("{{\"n\": {number}.5, \"s\": \"\\ud83d\\ude00é\", \"t\": true}}"))
        .collect();
    let mut lake = lake(&format!("[{}]", records.join(",")));
    assert_eq!(
        lake.rows("SELECT count(*), sum(n), max(s) FROM '@f.json'"),
        "30000|450000000.0|😀é"
    );
}

#[test]
fn nested_values_become_structs_and_lists() {
    let mut lake =
        lake("{\"u\":{\"Tags\":[1,2]}}\n{\"u\":{\"name\":\"x\",\"Tags\":[]}}\n{\"u\":null}\n");
    assert_eq!(
        lake.rows("DESCRIBE '@f.json'"),
        "u|STRUCT<Tags ARRAY<BIGINT>, name VARCHAR>|false"
    );
    assert_eq!(
        lake.rows("SELECT u.tags, u.NAME FROM '@f.json'"),
        "[1, 2]|∅; []|x; ∅|∅"
    );
}

#[test]
fn strings_stay_text_and_mixed_values_keep_their_spelling() {
    let mut lake = lake(
        "{\"s\":\"007\",\"m\":1.50,\"big\":1}\n{\"s\":\"8\",\"m\":{\"x\": [1]},\"big\":12345678901234567890123}\n",
    );
    assert_eq!(
        lake.rows(ALL),
        "007|1.50|1; 8|{\"x\": [1]}|12345678901234567890123"
    );
}

#[test]
fn field_or_type_that_only_another_file_has_widens_the_table() {
    let files = [
        ("t/a.jsonl", r#"{"v":"12","o":{"x":1,"y":2},"w":true}"#),
        ("t/b.jsonl", r#"{"v":3,"o":{"x":4}}"#),
    ];
    assert_eq!(
        Lake::with(&files).rows("SELECT * FROM '@t' ORDER BY v"),
        "12|{x: 1, y: 2}|true; 3|{x: 4, y: ∅}|∅"
    );
}

#[test]
fn names_that_differ_in_case_stay_apart_within_one_object() {
    assert_eq!(
        lake("{\"a\":1,\"A\":2}\n{\"A\":3}\n").rows("SELECT a, A FROM '@f.json'"),
        "1|2; ∅|3"
    );
}

#[test]
fn declared_types_parse_strings_and_ignore_other_fields() {
    let create = "CREATE EXTERNAL TABLE t (day DATE, n INT) STORED AS JSON LOCATION '@f.json'; SELECT * FROM t";
    assert_eq!(
        lake(r#"{"day":"2024-02-29","n":"7","x":{}}"#).rows(create),
        "2024-02-29|7"
    );
    lake("{\"n\":1}\n{\"n\":1.5}\n").refuses(create, &["@f.json", "line 2", "column n", "1.5"]);
}

#[test]
fn bad_record_is_named_by_its_line() {
    for (text, line) in [
        ("{\"a\":1}\n\n{\"a\":\n{\"a\":3}\n", "line 3"),
        ("{\"a\":1}\n{\"a\":2} x\n", "line 2"),
        ("{\"a\":1}\n7\n", "line 2"),
        ("[{\"a\":1},\n{\"a\":\n oops}]", "line 3"),
        ("[{\"a\":1},\n{\"a\":2}", "line 2"),
    ] {
        lake(text).refuses(ALL, &["@f.json", line]);
    }
}

#[test]
fn files_that_were_joined_may_keep_their_byte_order_marks() {
    let mut lake = lake("\u{feff}{\"a\":1}\n\u{feff}{\"a\":2}\n");
    assert_eq!(lake.rows(ALL), "1; 2");
}

#[test]
fn utf16_with_no_byte_order_mark_names_the_option() {
    let mut lake = lake("{\0\"\0a\0\"\0:\x001\0}\0\n\0");
    lake.refuses(ALL, &["@f.json", "encoding", "utf-16le"]);
    lake.set_options(&[("encoding", "utf-16le")]);
    assert_eq!(lake.rows(ALL), "1");
}

#[test]
fn endless_nesting_is_refused_and_does_not_overflow_the_stack() {
    lake(&format!("{{\"a\":1}}\n{{\"a\":{}", "[".repeat(100_000)))
        .refuses(ALL, &["@f.json", "line 2"]);
}
