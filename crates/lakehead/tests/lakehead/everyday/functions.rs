use crate::lake::Lake;

/// Each expression, and its value as text.
const VALUES: [(&str, &str); 32] = [
    ("if(1 > 2, 0.5, 0)", "0.0"),
    (
        r#"[('{"a": "5"}' -> 'a')::INT, ('{"a": null}' -> 'a')::INT]"#,
        "[5, ∅]",
    ),
    (
        r#"'{"a": {"b": [1, 2.50, "\u00e9", 1e3]}}' -> 'a'"#,
        r#"{"b":[1,2.5,"é",1000.0]}"#,
    ),
    (r#"'{"a": null}' -> 'a'"#, "null"),
    (r#"'{"a": null}' ->> 'a'"#, "∅"),
    (r#"'{"a": 1}' ->> 'a' || 'x'"#, "1x"),
    (r#"'{"a.b": [1, 2]}' ->> '$."a.b"[#-1]'"#, "2"),
    (r#"'{"a": [1, 2]}' ->> '/a/0'"#, "1"),
    (
        r#"json_extract_string('[{"a": 1}, {}, {"a": "x"}]', '$[*].a')"#,
        "[1, x]",
    ),
    ("{'a': [7]} -> 'a' ->> 0", "7"),
    ("get_json_object('{a', '$.a')", "∅"),
    (r#"json_keys('{"b": 1, "a": 2}')"#, "[b, a]"),
    ("json_array_length('[1, [2, 3]]')", "2"),
    (
        r#"from_json('{"a": 1.6, "b": ["x", 2], "c": "z"}', '{"a": "INT", "b": ["VARCHAR"], "c": "INT"}')"#,
        "{a: 2, b: [x, 2], c: ∅}",
    ),
    (
        r#"from_json('{"d": "2026-01-02"}', 'd DATE, e ARRAY<INT>').d"#,
        "2026-01-02",
    ),
    (
        "to_json({'a': NULL, 't': TIMESTAMP '2020-01-01 10:00:00.5', 'm': MAP {1: [1.5]}})",
        r#"{"a":null,"t":"2020-01-01 10:00:00.5","m":{"1":[1.5]}}"#,
    ),
    (r#"to_json('{"a": "b"}' -> 'a')"#, r#""b""#),
    (
        "date_diff('week', DATE '2026-01-04', DATE '2026-01-05')",
        "0",
    ),
    (
        "date_diff('second', TIMESTAMP '1969-12-31 23:59:58.9', TIMESTAMP '1969-12-31 23:59:59.1')",
        "1",
    ),
    ("datediff('2026-03-02', '2026-01-30')", "31"),
    ("date_add('2026-01-31', 3)", "2026-02-03"),
    ("epoch_ms(TIMESTAMP '1969-12-31 23:59:59.9994')", "-1"),
    (
        "time_bucket(INTERVAL 7 DAY, DATE '2026-03-12')",
        "2026-03-09",
    ),
    (
        "time_bucket(INTERVAL 5 MONTH, TIMESTAMP '2026-03-12', TIMESTAMP '2000-02-15 10:00:00')",
        "2025-12-01T00:00:00",
    ),
    (
        "time_bucket(INTERVAL 1 DAY, TIMESTAMP '2026-03-12', INTERVAL 2 HOUR)",
        "2026-03-11T02:00:00",
    ),
    (
        "strftime(TIMESTAMP '2026-03-09 05:07:05.123456', '%f %g %-d %x %%')",
        "123456 123 9 2026-03-09 %",
    ),
    (
        "strptime('10:30:00.5', '%H:%M:%S.%f')",
        "1900-01-01T10:30:00.500",
    ),
    (
        "strptime('1/2/69 +02', '%d/%m/%y %z')",
        "1969-01-31T22:00:00Z",
    ),
    ("try_strptime('x', '%Y')", "∅"),
    ("regexp_extract('AB', '(a)(x)?', 1, 'i')", "A"),
    ("regexp_extract_all('a1b22', '[0-9]+')", "[1, 22]"),
    ("split('aé', '')", "[a, é]"),
];

#[test]
fn scalar_functions_give_duckdbs_answers() {
    let mut lake = Lake::new();
    let given =
        VALUES.map(|(expression, _)| (expression, lake.rows(&format!("SELECT {expression}"))));
    assert_eq!(
        given,
        VALUES.map(|(expression, value)| (expression, value.to_owned()))
    );
}

#[test]
fn aggregates_pass_over_nulls_and_work_in_windows() {
    let mut lake = Lake::new();
    lake.rows(
        "CREATE TEMP TABLE t AS FROM (VALUES (NULL, 4), (1, 2), (2, NULL), (5, 1), (2, 0)) t(a, b)",
    );
    assert_eq!(
        lake.rows("SELECT max_by(a, b), arg_min([a], b), mode(a), count_if(b > 1), quantile_disc(a, [0, 0.5, 1]), quantile_cont(b, 0.25), any_value(a) > 0 FROM t"),
        "1|[2]|2|2|[1, 2, 5]|0.75|true"
    );
    assert_eq!(lake.rows("SELECT arg_max(a, b), mode(a), count_if(b > 1), list(a), collect_list(a) FROM t WHERE false"), "∅|∅|∅|∅|[]");
    assert_eq!(
        lake.rows("SELECT arg_max(a, b) OVER (ORDER BY b ROWS 1 PRECEDING) FROM t ORDER BY b"),
        "2; 5; 1; 1; ∅"
    );
}

#[test]
fn mistakes_are_named() {
    let mut lake = Lake::new();
    lake.refuses("SELECT '{a' -> 'a'", &["'{a' is not JSON", "json_valid"]);
    lake.refuses("SELECT '{}' -> '$.a['", &["no JSON path"]);
    lake.refuses("SELECT from_json('{}', '{\"a\": 1}')", &["structure"]);
    lake.refuses(
        "SELECT regexp_extract('a', '(')",
        &["no regular expression"],
    );
    lake.refuses(
        "SELECT date_diff('fortnight', now(), now())",
        &["no unit 'fortnight'"],
    );
    lake.refuses("SELECT strftme(now(), '%Y')", &["Did you mean 'strftime'"]);
    lake.refuses("SELECT arg_mx(1, 2)", &["Did you mean 'arg_max'"]);
}
