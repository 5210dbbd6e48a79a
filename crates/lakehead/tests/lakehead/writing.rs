use crate::lake::Lake;

const ALL: &str = "SELECT * FROM '@t' ORDER BY id";

fn copy(rows: &str, clauses: &str) -> String {
    format!("COPY (SELECT * FROM (VALUES {rows}) v(id, k)) TO '@t' {clauses}")
}

fn lake() -> Lake {
    let mut lake = Lake::new();
    lake.rows(&copy("(1, 'a'), (2, 'b')", "PARTITIONED BY (k)"));
    lake
}

#[test]
fn each_mode_keeps_what_it_should() {
    for (mode, rows, files) in [
        (
            "append",
            "1|a; 2|b; 3|b; 4|c",
            "k=a/*.parquet k=b/*.parquet k=b/*.parquet k=c/*.parquet",
        ),
        (
            "replace_partitions",
            "1|a; 3|b; 4|c",
            "k=a/*.parquet k=b/*.parquet k=c/*.parquet",
        ),
        ("replace", "3|b; 4|c", "k=b/*.parquet k=c/*.parquet"),
    ] {
        let mut lake = lake();
        lake.rows(&copy(
            "(3, 'b'), (4, 'c')",
            &format!("PARTITIONED BY (k) OPTIONS (mode {mode})"),
        ));
        assert_eq!(
            (lake.rows(ALL), lake.data_files("t")),
            (rows.into(), files.into())
        );
    }
}

#[test]
fn finished_write_leaves_only_data_and_empty_markers() {
    let mut lake = lake();
    lake.write("t/notes.md", "kept");
    lake.rows(&copy(
        "(3, 'c')",
        "STORED AS CSV PARTITIONED BY (k) OPTIONS (mode replace)",
    ));
    assert_eq!(lake.data_files("t"), "k=c/*.csv notes.md");
    assert!(!lake.path("t/k=a").exists() && lake.path("t/_SUCCESS").exists());
    let sizes: Vec<_> = lake
        .files("t/_lakehead")
        .iter()
        .map(|name| {
            lake.path(&format!("t/_lakehead/{name}"))
                .metadata()
                .unwrap()
                .len()
        })
        .collect();
    assert_eq!(sizes, [0; 5]);
    assert_eq!(lake.names("SELECT * FROM '@t/k=c/'"), "id");
}

#[test]
fn refused_write_leaves_the_table_as_it_was() {
    let mut lake = lake();
    let before = lake.files("t");
    let append = "PARTITIONED BY (k) OPTIONS (mode append)";
    for (statement, naming) in [
        (
            copy("(3, 'c')", "PARTITIONED BY (k)"),
            &["@t/ has data", "mode"][..],
        ),
        (
            copy("(3, 'c')", "PARTITIONED BY (id) OPTIONS (mode replace)"),
            &["(k)", "(id)"],
        ),
        (copy("(3, 'c')", "OPTIONS (mode append)"), &["(k)", "()"]),
        (
            copy("(3, 'c')", "PARTITIONED BY (z)"),
            &["z is not a column"],
        ),
        (
            copy("(3, 'c')", "PARTITIONED BY (id, k)"),
            &["every column"],
        ),
        (
            copy("(3, 'c')", "OPTIONS (mode upsert)"),
            &["replace_partitions"],
        ),
        (
            copy("(3, 'c')", &format!("STORED AS CSV {append}")),
            &["Parquet", "CSV"],
        ),
        (
            copy("('x', 'c')", append),
            &["column id", "BIGINT", "VARCHAR"],
        ),
        (
            copy("(3, 'c'), (4, '')", append),
            &["partition column k", "NULLIF"],
        ),
        (
            copy("(3, 'c'), (4, repeat('é', 127))", append),
            &["partition column k", "too long"],
        ),
        (
            format!(
                "COPY (SELECT 1 / (30000 - value) AS id, 'c' AS k FROM range(40000)) TO '@t' {append}"
            ),
            &["zero"],
        ),
        ("COPY '@t' TO '@t/one.parquet'".to_owned(), &["folder"]),
    ] {
        lake.refuses(&statement, naming);
        assert_eq!(lake.files("t"), before, "{statement}");
    }
}

#[test]
fn odd_values_come_back_and_stay_inside_the_table() {
    let values = [
        "../../x",
        "/",
        "..",
        "a=b%20",
        "NULL",
        "__HIVE_DEFAULT_PARTITION__",
        " 東\n",
        "*?[{\\",
    ];
    let rows: Vec<_> = values
        .iter()
        .enumerate()
        .map(|(id, value)| format!("({id}, '{value}')"))
        .collect();
    let mut lake = Lake::new();
    lake.rows(&copy(
        &format!("{}, (9, NULL)", rows.join(", ")),
        "PARTITIONED BY (k)",
    ));
    assert_eq!(
        lake.rows("SELECT k FROM '@t' ORDER BY id"),
        values.join("; ") + "; ∅"
    );
    assert!(
        lake.files("")
            .iter()
            .all(|file| file.starts_with("t/k=") || file.starts_with("t/_"))
    );
    assert!(lake.data_files("t").contains("k=%2E.%2F..%2Fx/"));
}

#[test]
fn keys_of_each_type_come_back_typed() {
    let keys = "-1 AS n, 1.5 AS f, true AS b, DATE '2024-02-29' AS d, TIMESTAMP '2024-02-29 10:30:00.25' AS ts, TIMESTAMPTZ '2024-02-29 10:30:00Z' AS tz";
    let mut lake = Lake::new();
    lake.rows(&format!(
        "COPY (SELECT 1 AS id, {keys}) TO '@t' PARTITIONED BY (n, f, b, d, ts, tz)"
    ));
    assert_eq!(lake.rows(ALL), lake.rows(&format!("SELECT 1, {keys}")));
}

#[test]
fn values_survive_each_format_and_compression() {
    let rows = "SELECT * FROM (VALUES
        (1, '', CAST('NaN' AS DOUBLE), DATE '0001-01-01', TIMESTAMP '9999-12-31 23:59:59.999999'),
        (2, ' a;\"b\"\r\n', -0.1, NULL, TIMESTAMP '1960-01-01 00:00:00.5'),
        (NULL, NULL, NULL, NULL, NULL)) v(id, s, x, d, ts)";
    for (format, compression) in [
        ("parquet", "zstd"),
        ("orc", "snappy"),
        ("orc", "gzip"),
        ("csv", "gzip"),
        ("json", "zstd"),
    ] {
        let mut lake = Lake::new();
        lake.rows(&format!(
            "COPY ({rows}) TO '@t' STORED AS {format} OPTIONS (compression {compression})"
        ));
        assert_eq!(lake.rows(ALL), lake.rows(rows), "{format}");
    }
}

#[test]
fn lone_null_is_a_row_of_csv_too() {
    let mut lake = Lake::new();
    lake.rows("COPY (SELECT unnest([NULL, 'a;b', NULL, 'c;d', NULL]) AS s) TO '@t' STORED AS CSV");
    assert_eq!(lake.rows("FROM '@t'"), "∅; a;b; ∅; c;d; ∅");
}

#[test]
fn type_that_a_format_cannot_hold_is_refused_by_name() {
    for (format, value) in [
        ("orc", "[1]"),
        ("orc", "CAST(1 AS DECIMAL(5, 2))"),
        ("csv", "[1]"),
        ("json", "X'00'"),
        ("parquet", "INTERVAL '1 day'"),
    ] {
        let mut lake = Lake::new();
        lake.refuses(
            &format!("COPY (SELECT {value} AS odd) TO '@t' STORED AS {format}"),
            &["column odd", "Cast it"],
        );
        assert!(lake.files("").is_empty());
    }
}

#[test]
fn empty_result_keeps_its_columns_and_an_order_is_kept() {
    let mut lake = Lake::new();
    lake.rows("COPY (SELECT 1 AS id WHERE false) TO '@t'");
    assert_eq!(lake.rows("DESCRIBE '@t'"), "id|BIGINT|false");
    lake.rows("COPY (SELECT value AS id FROM range(30000) ORDER BY 1 DESC) TO '@t' OPTIONS (mode replace)");
    assert_eq!(lake.rows("FROM '@t' LIMIT 2"), "29999; 29998");
}

#[test]
fn table_can_be_replaced_from_itself() {
    let mut lake = lake();
    lake.rows("COPY (SELECT id + 10 AS id, k FROM '@t') TO '@t' PARTITIONED BY (k) OPTIONS (mode replace)");
    assert_eq!(lake.rows(ALL), "11|a; 12|b");
}

#[test]
fn overwrite_matches_partitions_by_typed_value() {
    let mut lake = Lake::with(&[
        ("t/k=06/f.csv", "id\n1\n"),
        ("t/k=7/f.csv", "id\n2\n"),
        ("t/k=NULL/deep/f.csv", "id\n3\n"),
        ("t/f.csv", "id\n4\n"),
    ]);
    lake.rows(
        "CREATE EXTERNAL TABLE t (id INT, k INT) STORED AS CSV PARTITIONED BY (k) LOCATION '@t'",
    );
    assert_eq!(
        lake.rows("INSERT OVERWRITE t VALUES (5, 6), (6, NULL); FROM t ORDER BY id"),
        "2|7; 5|6; 6|∅"
    );
}

#[test]
fn insert_fills_columns_by_position_name_or_partition_clause() {
    let mut lake = Lake::new();
    lake.rows(
        "CREATE EXTERNAL TABLE t (id INT, price DECIMAL(5, 2)) PARTITIONED BY (k DATE) LOCATION '@t';
         INSERT INTO t VALUES (1, 0.1, '2024-01-01');
         INSERT INTO t (K, id) (SELECT DATE '2024-01-02', 2.0);
         INSERT OVERWRITE TABLE t PARTITION (k = '2024-01-03') SELECT 3, '7'",
    );
    assert_eq!(
        lake.rows("FROM t ORDER BY id"),
        "1|0.10|2024-01-01; 2|∅|2024-01-02; 3|7.00|2024-01-03"
    );
    for (values, naming) in [
        ("1.5, 1, NULL", "column id"),
        ("3000000000, 1, NULL", "3000000000"),
        ("1, 1.005, NULL", "1.005"),
        ("1, '1.005', NULL", "1.005"),
        ("1, 1, 'soon'", "soon"),
        ("1, 1", "id, price, k"),
    ] {
        lake.refuses(&format!("INSERT INTO t VALUES ({values})"), &[naming]);
    }
    assert_eq!(
        lake.rows("INSERT INTO '@t' FROM t; SELECT count(*) FROM t"),
        "6"
    );
}

#[test]
fn shuffled_rows_beyond_memory_make_one_file_for_each_partition() {
    let mut lake = Lake::new();
    lake.rows("COPY (SELECT value AS id, repeat('x', 4000) AS pad, value % 50 AS k FROM range(90000)) TO '@t' PARTITIONED BY (k)");
    assert_eq!(lake.data_files("t").split(' ').count(), 50);
    assert_eq!(
        lake.rows(
            "SELECT count(DISTINCT id), count(*), max(id % 50 - k), min(id % 50 - k) FROM '@t'"
        ),
        "90000|90000|0|0"
    );
}

#[test]
fn folder_that_another_log_governs_is_not_written() {
    for marker in ["_delta_log/0.json", "_spark_metadata/0"] {
        let mut lake = Lake::with(&[(&format!("t/{marker}"), "v1")]);
        lake.refuses(
            &copy("(1, 'a')", "STORED AS PARQUET OPTIONS (mode replace)"),
            &["@t/"],
        );
        assert_eq!(lake.files("t"), [marker]);
    }
}

#[test]
fn insert_keeps_every_digit_and_matches_fields_by_name() {
    let mut lake = Lake::new();
    lake.rows("CREATE EXTERNAL TABLE t (d DECIMAL(38, 18), s STRUCT<a: INT, b: INT>, day DATE, f FLOAT) LOCATION '@t'");
    lake.rows("INSERT INTO t VALUES (1.1, named_struct('B', 2), '2024-01-01 00:00:00', 0.1); INSERT INTO t (d) VALUES (2.123456789012345678), (1234567.07)");
    assert_eq!(
        lake.rows("FROM t ORDER BY d"),
        "1.100000000000000000|{a: ∅, b: 2}|2024-01-01|0.1; 2.123456789012345678|∅|∅|∅; 1234567.070000000000000000|∅|∅|∅"
    );
    for (column, value) in [
        ("s", "named_struct('a', 1.5)"),
        ("s", "named_struct('c', 1)"),
        ("day", "20240101"),
        ("day", "'2024-01-01 10:00:00'"),
        ("f", "1e300"),
        ("f", "16777217"),
    ] {
        lake.refuses(
            &format!("INSERT INTO t ({column}) SELECT {value}"),
            &[&format!("column {column}")],
        );
    }
}

#[test]
fn overwrite_with_a_narrower_key_than_the_tables_is_refused() {
    let mut lake = Lake::new();
    lake.rows(&copy("(1, '07'), (2, 'abc')", "PARTITIONED BY (k)"));
    lake.refuses(
        &copy(
            "(3, 7)",
            "PARTITIONED BY (k) OPTIONS (mode replace_partitions)",
        ),
        &["k=abc", "VARCHAR"],
    );
    assert_eq!(lake.rows(ALL), "1|07; 2|abc");
}

#[test]
fn csv_reads_back_whatever_its_header_and_appends_keep_its_order() {
    let mut lake = Lake::new();
    lake.rows(
        r#"COPY (SELECT 1e300 AS "2020", -CAST('inf' AS DOUBLE) AS "2021") TO '@t' STORED AS CSV"#,
    );
    lake.rows(r#"COPY (SELECT 2.0 AS "2021", 1.0 AS "2020") TO '@t' OPTIONS (mode append)"#);
    assert_eq!(lake.rows("FROM '@t' ORDER BY 1"), "1.0|2.0; 1e300|-inf");
    assert_eq!(lake.names("FROM '@t/lakehead-0000000002*'"), "2020|2021");
    assert_eq!(
        lake.rows("COPY (SELECT 'x') TO '@u' STORED AS CSV OPTIONS (header false); FROM '@u'"),
        "x"
    );
}

#[test]
fn number_with_an_exponent_fits_a_decimal_that_holds_it() {
    let mut lake = Lake::new();
    lake.rows("CREATE TABLE t (d DECIMAL(38, 8)) LOCATION '@t/'; INSERT INTO t VALUES (1e-6), (-1.5e16); INSERT INTO t VALUES ('12.5E-1')");
    assert_eq!(
        lake.rows("FROM t ORDER BY d"),
        "-15000000000000000.00000000; 0.00000100; 1.25000000"
    );
    lake.refuses("INSERT INTO t VALUES (1e-9)", &["would change"]);
}

#[test]
fn header_that_needs_quotes_is_refused_where_there_are_none() {
    let copy = r#"COPY (SELECT 1 AS "a,b") TO '@t.csv' OPTIONS (quote '')"#;
    Lake::new().refuses(copy, &["a,b", "needs quotes"]);
}
