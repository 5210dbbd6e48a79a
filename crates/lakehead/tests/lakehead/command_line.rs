use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command};

use crate::lake::Lake;
use crate::process::{finish, spawn};

fn lake() -> Lake {
    Lake::with(&[
        ("t/k=1/f.csv", "id,name\n1,Ann\n2,\n"),
        ("t/k=2/f.csv", "id,name\n30,東京\n"),
    ])
}

fn output(lake: &Lake, arguments: &[&str]) -> String {
    let (code, output, errors) = finish(spawn(lake, arguments));
    assert_eq!((code, errors.as_str()), (0, ""));
    output
}

#[test]
fn rows_are_written_in_each_format() {
    let lake = lake();
    let rows = |format| {
        output(
            &lake,
            &[
                "sql",
                "--format",
                format,
                "SELECT id, name FROM 't' WHERE id > 1 ORDER BY id",
            ],
        )
    };
    assert_eq!(
        rows("table"),
        " id │ name\n────┼──────\n  2 │ NULL\n 30 │ 東京\n"
    );
    assert_eq!(rows("csv"), "id,name\n2,\n30,東京\n");
    assert_eq!(
        rows("jsonl"),
        "{\"id\":2,\"name\":null}\n{\"id\":30,\"name\":\"東京\"}\n"
    );
    assert_eq!(
        rows("json"),
        "[\n{\"id\":2,\"name\":null},\n{\"id\":30,\"name\":\"東京\"}\n]\n"
    );
    let none = |format| {
        output(
            &lake,
            &["sql", "--format", format, "SELECT id FROM 't' WHERE k = 9"],
        )
    };
    assert_eq!(
        [none("csv"), none("json"), none("jsonl")],
        ["id\n", "[]\n", ""]
    );
}

#[test]
fn awkward_values_survive_the_output() {
    let query = "SELECT '' AS e, 'a,\"b' AS q, CAST('NaN' AS DOUBLE) AS n, MAP {1: [NULL, 2]} AS m, chr(27) AS c";
    let rows = |format| output(&lake(), &["sql", "--format", format, query]);
    assert_eq!(
        rows("jsonl"),
        "{\"e\":\"\",\"q\":\"a,\\\"b\",\"n\":\"NaN\",\"m\":{\"1\":[null,2]},\"c\":\"\\u001b\"}\n"
    );
    assert_eq!(
        rows("csv"),
        "e,q,n,m,c\n\"\",\"a,\"\"b\",NaN,\"{\"\"1\"\":[null,2]}\",\u{1b}\n"
    );
    assert!(rows("table").ends_with("\\u{1b}\n"));
}

#[test]
fn comment_in_a_script_ends_at_a_carriage_return() {
    let lake = Lake::with(&[("script.sql", "-- One row\rSELECT 1 AS n;\r")]);
    assert_eq!(
        lake.run(&["sql", "-f", "script.sql", "--format", "csv"]),
        "n\n1"
    );
}

#[test]
fn script_comes_from_a_file_or_standard_input_and_summaries_go_to_standard_error() {
    let (lake, script) = (
        lake(),
        "\u{feff}CREATE EXTERNAL TABLE u LOCATION 't';\r\nSELECT count(*) AS n FROM u;\r\n",
    );
    let expected = (0, "n\n3\n".to_owned(), "Created table u.\n".to_owned());
    lake.write("script.sql", script);
    assert_eq!(
        finish(spawn(
            &lake,
            &["sql", "-f", "script.sql", "--format", "csv"]
        )),
        expected
    );
    let child = spawn(&lake, &["sql", "--format", "csv", "--catalog", "other.db"]);
    child
        .stdin
        .as_ref()
        .unwrap()
        .write_all(script.as_bytes())
        .unwrap();
    assert_eq!(finish(child), expected);
}

#[test]
fn stats_show_what_was_read_and_skipped() {
    let (_, _, stats) = finish(spawn(
        &lake(),
        &["sql", "--stats", "SELECT * FROM 't' WHERE k = 1"],
    ));
    for line in [
        "partitions  1 read, 1 pruned",
        "files       1 read, 0 skipped",
        "1 columnar, 0 packed row, 0 row",
        "2 read, 2 returned",
    ] {
        assert!(stats.contains(line), "{stats}");
    }
}

#[test]
fn describe_shows_columns_keys_format_and_size() {
    let lake = lake();
    let description: serde_json::Value =
        serde_json::from_str(&output(&lake, &["describe", "t", "--format", "json"])).unwrap();
    assert_eq!(
        description["columns"][2],
        serde_json::json!({"name": "k", "type": "BIGINT", "key": true})
    );
    let facts = ["format", "keys", "partitions", "files", "bytes"]
        .map(|label| description[label].to_string());
    assert_eq!(facts, ["\"CSV\"", "[\"k\"]", "2", "2", "35"]);
    assert!(output(&lake, &["describe", "t"]).contains("size        35 B"));
}

#[test]
fn partitions_are_listed_with_sizes_and_bars() {
    let lake = lake();
    assert_eq!(
        output(
            &lake,
            &["partitions", "t", "--where", "K > 1", "--format", "csv"]
        ),
        "k,files,bytes\n2,1,18\n"
    );
    assert!(output(&lake, &["partitions", "t"]).contains(&"█".repeat(30)));
    let (code, _, errors) = finish(spawn(&lake, &["partitions", "t", "--where", "id = 1"]));
    assert!(
        code == 1 && errors.contains("partition columns") && errors.contains("id"),
        "{errors}"
    );
}

#[test]
fn flag_outranks_the_options_file_and_no_value_is_repeated() {
    let lake = Lake::with(&[
        ("f.csv", "a:b\n"),
        ("good", "# how to read\ndelimiter = ,\nheader=false\n"),
        ("bad", "\nhunter2\n"),
    ]);
    let arguments = [
        "sql",
        "--format=csv",
        "--options-file=good",
        "--option",
        "delimiter=:",
        "FROM 'f.csv'",
    ];
    assert_eq!(output(&lake, &arguments), "column1,column2\na,b\n");
    for (flag, naming) in [
        ("--options-file=bad", "line 2"),
        ("--option=pass=hunter2", "unknown option 'pass'"),
    ] {
        let (code, _, errors) = finish(spawn(&lake, &["describe", "f.csv", flag]));
        assert!(
            code == 1 && errors.contains(naming) && !errors.contains("hunter2"),
            "{errors}"
        );
    }
}

#[test]
fn failure_exits_non_zero_and_a_librarys_panic_is_an_error_like_any_other() {
    let lake = Lake::new();
    lake.fixture("f.orc", "early.orc");
    // With this byte damaged, the decoder indexes out of bounds.
    let mut bytes = std::fs::read(lake.path("f.orc")).unwrap();
    bytes[91] ^= 0xff;
    lake.write("f.orc", bytes);
    let (code, output, errors) = finish(spawn(&lake, &["sql", "SELECT * FROM 'f.orc'; SELECT 1"]));
    assert_eq!(
        (code, output.as_str(), errors.lines().count()),
        (1, "", 1),
        "{errors}"
    );
    assert!(
        errors.starts_with("error: ")
            && errors.contains("f.orc: it cannot be read (the decoder gave up"),
        "{errors}"
    );
}

/// Starts a query that never ends, and reads its first line.
fn endless(lake: &Lake) -> (Child, impl BufRead + use<>) {
    let mut child = spawn(
        lake,
        &[
            "sql",
            "--format",
            "csv",
            "SELECT * FROM range(1000000000000000)",
        ],
    );
    let mut output = BufReader::new(child.stdout.take().unwrap());
    assert!(output.skip_until(b'\n').unwrap() > 0);
    (child, output)
}

#[test]
fn output_streams_and_a_closed_pipe_ends_quietly() {
    let lake = Lake::new();
    let (child, output) = endless(&lake);
    drop(output);
    assert_eq!(finish(child), (0, String::new(), String::new()));
}

#[test]
fn ctrl_c_cancels() {
    let lake = Lake::new();
    let (child, _output) = endless(&lake);
    Command::new("sh")
        .args(["-c", &format!("kill -INT {}", child.id())])
        .status()
        .unwrap();
    assert_eq!(
        finish(child),
        (130, String::new(), "Cancelled.\n".to_owned())
    );
}

#[test]
fn first_mistakes_are_answered_with_their_hint() {
    let lake = lake();
    for (query, hint) in [
        ("SELECT * FROM t/", "path in single quotes"),
        ("SELECT * FROM read_lake('t/')", "FROM 'sales/'"),
        ("FROM 't' WHERE name = \"Zebulon\"", "If it is text"),
        ("COPY 't' TO 'u/' FORMAT CSV", "PARTITIONED BY (column)"),
        ("COPY 't' TO 'u/' PARTITIONED BY (nmae)", "id, name"),
        ("COPY (SELECT 1 AS id) TO 't/'", "OPTIONS (mode 'append')"),
    ] {
        lake.fails(&["sql", query], &[hint]);
    }
    let ingest = ["ingest", "t/k=1/f.csv", "u/", "--select", "SELECT * FROM f"];
    lake.fails(&ingest, &["FROM source"]);
    let (code, _, errors) = finish(spawn(&lake, &["sql", "SELECT", "1"]));
    assert!(code == 2 && errors.contains("goes in quotes"), "{errors}");
}

#[test]
fn help_has_examples_and_completions_know_the_commands() {
    let lake = Lake::new();
    let script = output(&lake, &["completions", "bash"]);
    for command in ["sql", "describe", "partitions", "ingest", "tail"] {
        let help = output(&lake, &[command, "--help"]);
        let example = format!("Examples:\n  lakehead {command} ");
        assert!(help.contains(&example), "{help}");
        assert!(script.contains(command));
    }
    let version = format!("lakehead {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(output(&lake, &["--version"]), version);
}

#[test]
fn describe_refuses_a_folder_that_a_query_would_refuse() {
    let acid = "m/old/delete_delta_0000002_0000002_0000/bucket_00000";
    let lake = Lake::with(&[("m/f.csv", "id\n1\n"), (acid, "x\n")]);
    lake.fails(&["describe", "m"], &["Hive ACID"]);
}

#[test]
fn script_goes_on_after_a_closed_pipe() {
    let mut lake = Lake::new();
    let mut child = spawn(
        &lake,
        &[
            "sql",
            "FROM range(1000000); COPY (SELECT 1 AS id) TO 'out.csv'",
        ],
    );
    drop(child.stdout.take());
    assert_eq!(finish(child).0, 0);
    assert_eq!(lake.rows("FROM '@out.csv'"), "1");
}

#[test]
fn stray_secret_of_a_catalog_or_in_capitals_is_not_shown() {
    for stray in ["catalog.lake.token=hunter2", "S3.SECRET_ACCESS_KEY=hunter2"] {
        let (code, _, errors) = finish(spawn(&Lake::new(), &["sql", "SELECT 1", stray]));
        assert!(code == 2 && !errors.contains("hunter2"), "{errors}");
    }
}
