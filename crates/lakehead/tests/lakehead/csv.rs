use std::io::Write;

use crate::lake::Lake;

const ALL: &str = "SELECT * FROM '@f.csv'";

fn lake(text: impl AsRef<[u8]>) -> Lake {
    let lake = Lake::new();
    lake.write("f.csv", text);
    lake
}

#[test]
fn spreadsheet_reads_as_a_clean_file_does() {
    let utf16: Vec<u8> = "\u{feff}name\tsum\r\nJörg\t1.5\r\nAnn\t2\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for text in [
        "name,sum\nJörg,1.5\nAnn,2".as_bytes(),
        "\u{feff}name;sum\r\nJörg;1,5\r\n\r\nAnn;2\r\n".as_bytes(),
        "sep=|\nname|sum\nJörg|1.50\nAnn|2\n".as_bytes(),
        "\n\"name\",\"sum\",,\r\"Jörg\",\"1.5\",,\rAnn,2,,\r".as_bytes(),
        "name, sum\nJörg, 1.5\nAnn, 2,\n".as_bytes(),
        &utf16,
    ] {
        let mut lake = lake(text);
        assert_eq!(
            (lake.names(ALL), lake.rows(ALL)),
            ("name|sum".into(), "Jörg|1.5; Ann|2.0".into())
        );
    }
}

#[test]
fn column_is_typed_only_where_no_value_changes() {
    for (values, sql_type) in [
        ("1\n-2", "BIGINT"),
        ("01001\n2", "VARCHAR"),
        ("+4712\n2", "VARCHAR"),
        ("12E3\n2", "VARCHAR"),
        ("1.50\n1e-05\n0.30000000000000004\nNaN", "DOUBLE"),
        ("9007199254740993\n0.5", "DECIMAL(38, 1)"),
        ("0.1234567890123456789", "DECIMAL(38, 19)"),
        ("TRUE\nfalse", "BOOLEAN"),
        ("2024-02-29", "DATE"),
        ("01/02/2024", "VARCHAR"),
        ("2024-02-29\n2024-03-01 10:30", "TIMESTAMP"),
        ("2024-03-01T10:30:00+01:00", "TIMESTAMP WITH TIME ZONE"),
        ("2024-03-01T10:30:00Z\n2024-03-01T10:30:00", "VARCHAR"),
        ("2024-03-01T10:30:00.123456789", "VARCHAR"),
    ] {
        let mut lake = lake(format!("v\n{values}\n"));
        assert_eq!(
            lake.rows("DESCRIBE '@f.csv'"),
            format!("v|{sql_type}|false"),
            "{values}"
        );
        assert_eq!(
            lake.rows("SELECT count(v) FROM '@f.csv'"),
            values.lines().count().to_string()
        );
    }
}

#[test]
fn quotes_keep_delimiters_line_breaks_and_empty_text() {
    assert_eq!(
        lake("a,b\n\"x,\"\"y\"\"\nz\",\"\"\n5\" nail,\n").rows(ALL),
        "x,\"y\"\nz|; 5\" nail|∅"
    );
}

#[test]
fn space_after_every_delimiter_of_the_header_is_part_of_the_delimiter() {
    assert_eq!(lake("a, b\nx, \"y, z\"\n").rows(ALL), "x|y, z");
    assert_eq!(lake("a,b\nx, y\n").rows(ALL), "x| y");
}

#[test]
fn header_of_two_rows_is_refused() {
    lake("Who,,What,\nid,name,n,unit\n1,Ann,2,kg\n").refuses(ALL, &["skip_rows to 1"]);
}

#[test]
fn names_that_are_empty_or_repeated_are_made_distinct() {
    assert_eq!(lake(",a,a,A\n0,x,y,z\n").names(ALL), "column1|a|a_2|A");
}

#[test]
fn each_file_has_its_own_dialect_and_order_of_columns() {
    let mut lake = Lake::with(&[("t/a.csv", "id,x\n1,0.5\n"), ("t/b.tsv", "X\tid\n1,5\t2\n")]);
    assert_eq!(
        lake.rows("SELECT id, x FROM '@t' ORDER BY id"),
        "1|0.5; 2|1.5"
    );
}

#[test]
fn bad_line_is_named_with_its_hint() {
    lake("a,b\r\n\"x\r\ny\",1\r\n\r\nz\r\n")
        .refuses(ALL, &["@f.csv", "line 5: it has 1 fields", "delimiter"]);
    lake("a,b\nx,1\ny,2,3\n").refuses(ALL, &["line 3: it has 3 fields"]);
    lake("a,b\n1,\"open\n2,\"shut\"\n").refuses(ALL, &["line 2", "quote"]);
    lake("a,b\n1,x\n2,\"open\n").refuses(ALL, &["line 3", "quote"]);
    lake(b"a,b\n1,J\xf6rg\n").refuses(ALL, &["line 2", "encoding"]);
}

#[test]
fn doubtful_file_is_refused_and_the_named_option_decides_it() {
    for (text, option, value) in [
        (
            &b"Sales report\n\nname;n\nJ\xc3\xb6rg;1\nAnn;2\n"[..],
            "skip_rows",
            "2",
        ),
        (
            b"Sales report,\nname,n\nJ\xc3\xb6rg,1\nAnn,2\n",
            "skip_rows",
            "1",
        ),
        (b"J\xc3\xb6rg,1\nAnn,2\n", "header", "false"),
        (b"name,2024\nJ\xc3\xb6rg,1\nAnn,2\n", "header", "true"),
        (b"name,n\nJ\xf6rg,1\nAnn,2\n", "encoding", "windows-1252"),
    ] {
        let mut lake = lake(text);
        lake.refuses(ALL, &["@f.csv", option, value]);
        lake.set_options(&[(option, value)]);
        assert_eq!(lake.rows(ALL), "Jörg|1; Ann|2");
    }
}

#[test]
fn point_that_may_separate_thousands_is_never_read_in_silence() {
    assert_eq!(
        lake("a;b\n1.234;2,5\n").rows("DESCRIBE '@f.csv'"),
        "a|VARCHAR|false; b|DOUBLE|false"
    );
    let mut lake = lake("a;b\n1.234;x\n");
    lake.rows(ALL);
    assert!(lake.warnings().contains("1.234"));
}

#[test]
fn date_of_a_locale_is_warned_of_and_then_read_by_the_option() {
    for (text, format, read) in [
        ("31/12/2024", "%d/%m/%Y", "2024-12-31"),
        ("1/2/24", "%m/%d/%y", "2024-01-02"),
        ("1/2/2024 9:05 PM", "%m/%d/%Y", "2024-01-02T21:05:00"),
        (
            "31.12.2024 9:05:01.5",
            "%d.%m.%Y",
            "2024-12-31T09:05:01.500",
        ),
        (
            "2024/12/31 10:00:00+01:00",
            "%Y/%m/%d",
            "2024-12-31T09:00:00Z",
        ),
        ("\"Dec 31, 2024\"", "%B %d, %Y", "2024-12-31"),
    ] {
        let mut lake = lake(format!("id,day\n1,{text}\n2,\n"));
        lake.rows("SELECT id FROM '@f.csv'");
        assert_eq!(lake.warnings(), "");
        assert_eq!(lake.rows(ALL), format!("1|{}; 2|∅", text.trim_matches('"')));
        let said = lake.warnings();
        assert!(
            said.contains("column day") && said.contains(format),
            "{said}"
        );
        lake.set_options(&[("date_format", format)]);
        assert_eq!(lake.rows(ALL), format!("1|{read}; 2|∅"));
        assert_eq!(lake.warnings(), "");
    }
}

#[test]
fn date_format_changes_no_other_value() {
    let mut lake = lake("id,day,note\n20240101,20241231,20240101\n7,20240229,x\n");
    lake.set_options(&[("date_format", "%Y%m%d")]);
    assert_eq!(
        lake.rows(ALL),
        "20240101|2024-12-31|20240101; 7|2024-02-29|x"
    );

    lake.write("f.csv", "id,day\n1,2024111\n");
    assert_eq!(lake.rows(ALL), "1|2024111");

    lake.write("f.csv", "id,day\n1,31/12/24\n");
    lake.set_options(&[("date_format", "%d/%m/%Y")]);
    assert_eq!(lake.rows(ALL), "1|31/12/24");
    assert!(lake.warnings().contains("%d/%m/%y"));

    lake.write("f.csv", "31/12/2024,a\n30/12/2024,b\n");
    lake.refuses(ALL, &["looks like data", "header"]);

    for format in ["dd/MM/yyyy", "%d/%m", "%d/%m/%Y %H:%M", "%d/%m/%Y%"] {
        lake.set_options(&[("date_format", format)]);
        lake.refuses(ALL, &["date_format", "%d/%m/%Y"]);
    }
}

#[test]
fn thousands_are_warned_of_and_then_read_by_the_option() {
    for (text, mark) in [
        ("a,b\n\"-1,234.5\",\"1,000,000\"\n2,3\n", ","),
        ("a;b\n-1.234,5;1.000.000\n2;3\n", "."),
        ("a;b\n-1\u{202f}234,5;1 000 000\n2;3\n", " "),
        ("a;b\n-1'234.5;1'000'000\n2;3\n", "'"),
    ] {
        let mut lake = lake(text);
        lake.rows(ALL);
        let advice = format!("thousands to '{mark}'");
        assert!(lake.warnings().contains(&advice), "{text}");
        lake.set_options(&[("thousands", mark)]);
        assert_eq!(lake.rows(ALL), "-1234.5|1000000; 2.0|3");
    }
    for odd in ["1,23", "0,123", "1234,567", "1,234.5,678", ",123"] {
        lake(format!("n\n\"{odd}\"\n")).refuses(
            "CREATE EXTERNAL TABLE t (n DOUBLE) LOCATION '@f.csv' OPTIONS (thousands ','); FROM t",
            &["line 2", odd],
        );
    }
}

#[test]
fn declared_types_take_any_spelling_and_round_nothing() {
    let create = "CREATE EXTERNAL TABLE t (n INT, d DECIMAL(5, 2)) LOCATION '@f.csv'
        OPTIONS (header false, 'delimiter' ':', 'null' '\\N'); SELECT * FROM t";
    assert_eq!(lake("007:1.500\n\\N:2\n").rows(create), "7|1.50; ∅|2.00");
    lake("1:1\n2:1.505\n").refuses(
        create,
        &["@f.csv", "line 2", "column d", "1.505", "DECIMAL(5, 2)"],
    );
    lake("1:1\n3000000000:1\n").refuses(create, &["line 2", "column n", "3000000000"]);
}

#[test]
fn byte_order_mark_outranks_the_option_encoding() {
    let mut lake = Lake::with(&[("t/a.csv", "\u{feff}name\nJörg\n")]);
    lake.write("t/b.csv", b"name\nZo\xeb\n");
    lake.set_options(&[("encoding", "windows-1252")]);
    assert_eq!(lake.rows("SELECT name FROM '@t' ORDER BY 1"), "Jörg; Zoë");
}

#[test]
fn title_is_skipped_whatever_ends_its_line() {
    for end in ["\n", "\r\n", "\r"] {
        let mut lake = lake(["Sales", "March", "name,n", "Ann,2", ""].join(end));
        lake.set_options(&[("skip_rows", "2")]);
        assert_eq!(lake.rows(ALL), "Ann|2");
    }
}

#[test]
fn workbook_is_not_taken_for_text_in_another_encoding() {
    lake(b"PK\x03\x04\x14\0\x06\0\xff").refuses(ALL, &["@f.csv", "workbook", "as CSV"]);
}

#[test]
fn header_that_comes_again_is_no_row_unless_the_option_says_so() {
    for part in ["name,k\nAnn,x\n", "\u{feff}\"name\",\"k\"\r\nAnn,x\r\n"] {
        let mut lake = lake(part.repeat(2));
        lake.refuses(ALL, &["@f.csv", "line 3: it repeats the header"]);
        lake.set_options(&[("header", "true")]);
        assert_eq!(lake.rows("SELECT count(*) FROM '@f.csv'"), "3");
    }
}

#[test]
fn doubtful_reading_is_warned_of_until_the_named_option_decides_it() {
    for (text, hint, option, rows) in [
        (
            "k;n\nx;1,234\n",
            "option thousands",
            ("thousands", ","),
            "x|1234",
        ),
        (
            "Report:,Sales\nk,n\nx,1\ny,2\n",
            "skip_rows to 1",
            ("skip_rows", "1"),
            "x|1; y|2",
        ),
    ] {
        let mut lake = lake(text);
        lake.rows(ALL);
        assert!(lake.warnings().contains(hint), "{text}");
        lake.set_options(&[option]);
        assert_eq!((lake.rows(ALL), lake.warnings()), (rows.into(), "".into()));
    }
    let mut lake = lake("k;n;x\nAnn;NA;NA\nBo;1,234;1\nCy;2,5;2\n");
    lake.rows(ALL);
    assert!(!lake.warnings().contains("thousands"));
}

#[test]
fn name_that_differs_only_in_its_spaces_is_warned_of() {
    let query = "SELECT sum(\"order id\") FROM '@t'";
    let mut lake = Lake::with(&[("t/a.csv", " ORDER ID \n1\n"), ("t/c.csv", "order id\n2\n")]);
    assert_eq!((lake.rows(query), lake.warnings()), ("3".into(), "".into()));
    lake.write("t/b.csv", "Order_ID\n4\n");
    assert_eq!(lake.rows(query), "3");
    let said = lake.warnings();
    assert!(
        said.contains("@t/b.csv") && said.contains("\"Order_ID\""),
        "{said}"
    );
}

#[test]
fn declared_type_drops_only_zeros_and_names_the_hint_for_another_date() {
    let create = "CREATE EXTERNAL TABLE t (n INT, d DATE, c TIME) LOCATION '@f.csv'; FROM t";
    let file = |row: &str| lake(format!("n,d,c\n{row}\n"));
    assert_eq!(
        file("12.00,2024-02-13 00:00:00,09:30:00").rows(create),
        "12|2024-02-13|09:30:00"
    );
    file("12.000,,").refuses(create, &["column n", "12.000"]);
    file("12.01,,").refuses(create, &["column n", "12.01"]);
    file("1,2024-02-13 00:00:01,").refuses(create, &["column d", "00:00:01"]);
    file("1,13/02/2024,").refuses(create, &["column d", "13/02/2024", "date_format"]);
    file("1,,930").refuses(create, &["column c", "930"]);
}

#[test]
fn gzip_and_zstd_are_read_and_a_cut_one_is_named() {
    let mut lake = Lake::with(&[("other.csv.bz2", "BZh9")]);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(b"id\n1\n").unwrap();
    let gzip = gzip.finish().unwrap();
    lake.write("t/a.csv.gz", &gzip);
    lake.write("t/b.csv.zst", zstd::encode_all(&b"id\n2\n"[..], 1).unwrap());
    assert_eq!(lake.rows("SELECT sum(id) FROM '@t'"), "3");
    lake.write("t/a.csv.gz", &gzip[..gzip.len() - 4]);
    lake.refuses("SELECT sum(id) FROM '@t'", &["@t/a.csv.gz"]);
    lake.refuses(
        "SELECT * FROM '@other.csv.bz2'",
        &["@other.csv.bz2", "cannot be read"],
    );
}

/// The usual spellings are read by Lakehead, and any other by Arrow, whose cast is the model.
#[test]
fn usual_and_odd_spellings_in_one_column_keep_their_values_and_rows() {
    let mut dice = fastrand::Rng::with_seed(3);
    let mut text = String::from("i,f,d,t,z\n");
    for _ in 0..3000 {
        let (integer, scale) = (dice.i64(..) >> dice.u32(..64), dice.usize(..9));
        let float = format!("{:.scale$}", (integer >> 20) as f64 / 1e4);
        let day = format!(
            "{:04}-{:02}-{:02}",
            dice.u32(1..10_000),
            dice.u32(1..13),
            dice.u32(1..29)
        );
        let fraction = &format!(".{:06}", dice.u32(..1_000_000))[..[0, 2, 4, 7][dice.usize(..4)]];
        let time = format!(
            "{day}{}{:02}:59:07{fraction}",
            ["T", " "][dice.usize(..2)],
            dice.u32(..24)
        );
        let zoned = format!("{time}{}", ["Z", "+01:00"][dice.usize(..2)]);
        let fields =
            [integer.to_string(), float, day, time, zoned].map(|text| match dice.usize(..4) {
                0 => String::new(),
                1 => format!(" {text}"),
                _ => text,
            });
        text += &(fields.join(",") + "\n");
    }
    let mut lake = Lake::with(&[("f.csv", &text)]);
    let declare = |name, types: [&str; 5]| {
        let columns: Vec<_> = "ifdtz"
            .chars()
            .zip(types)
            .map(|(name, data_type)| format!("{name} {data_type}"))
            .collect();
        format!(
            "CREATE EXTERNAL TABLE {name} ({}) LOCATION '@f.csv'",
            columns.join(", ")
        )
    };
    let types = ["BIGINT", "DOUBLE", "DATE", "TIMESTAMP", "TIMESTAMPTZ"];
    lake.rows(&format!(
        "{}; {}",
        declare("typed", types),
        declare("texts", ["VARCHAR"; 5])
    ));
    let casts: Vec<_> = "ifdtz"
        .chars()
        .zip(types)
        .map(|(name, data_type)| format!("CAST(trim({name}) AS {data_type})"))
        .collect();
    assert_eq!(
        lake.rows("FROM typed"),
        lake.rows(&format!("SELECT {} FROM texts", casts.join(", ")))
    );
}

#[test]
fn late_fraction_between_semicolons_has_either_mark() {
    let start = format!("id;n\n{}", "1;150\n".repeat(20_000));
    for (late, read, warning) in [
        ("1200.5", "1200.5", ""),
        ("1200,5", "1200.5", ""),
        ("1,234", "1.234", "like 1,234"),
        ("1.234", "1.234", "like 1.234"),
    ] {
        let mut lake = lake(format!("{start}0;{late}\n"));
        assert_eq!(lake.rows("SELECT n + 0 FROM '@f.csv' WHERE id = 0"), read);
        let said = lake.warnings();
        assert!(
            said.contains(warning) && said.is_empty() == warning.is_empty(),
            "{said}"
        );
    }
}

#[test]
fn column_that_disagrees_with_the_decimal_mark_is_warned_of() {
    for (text, advice) in [
        ("n;version\n1.234;2.1\n999;2.2\n", "like 1.234"),
        ("n;version\n9,5;1.2\n10,25;1.3\n", "decimal to ','"),
        ("id,n\n1,\"9,5\"\n", "decimal to ','"),
    ] {
        let mut lake = lake(text);
        lake.rows(ALL);
        assert!(lake.warnings().contains(advice), "{text}");
    }
}

#[test]
fn option_that_one_value_defeats_is_warned_of() {
    for (text, option, value) in [
        ("d\n13/02/2024\n31/02/2024\n", "date_format", "%d/%m/%Y"),
        ("id;n\n1;1,234\n2;1,23\n", "thousands", ","),
    ] {
        let mut lake = lake(text);
        lake.set_options(&[(option, value)]);
        lake.rows(ALL);
        let said = lake.warnings();
        assert!(said.contains(&format!("option {option} fits")), "{said}");
    }
}

#[test]
fn row_with_a_local_date_is_no_header() {
    lake("13/02/2024,Anna\n14/02/2024,Bob\n").refuses(ALL, &["looks like data", "header"]);
}

#[test]
fn copy_does_not_pass_over_an_option_that_was_meant_for_its_source() {
    let mut lake = lake("n\n1.234\n");
    for format in ["", "STORED AS ORC"] {
        let copy = format!("COPY '@f.csv' TO '@out/' {format} OPTIONS (thousands '.')");
        lake.refuses(&copy, &["thousands", "--option"]);
    }
}
