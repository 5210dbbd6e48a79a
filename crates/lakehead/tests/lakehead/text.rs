//! Names and values stay text, and secrets stay out of messages and the catalog.

use crate::lake::Lake;
use crate::process::{finish, spawn};

/// The exit code and the standard error.
fn complaint(lake: &Lake, arguments: &[&str]) -> (i32, String) {
    let (code, _, errors) = finish(spawn(lake, arguments));
    (code, errors)
}

#[test]
fn keys_and_values_with_dots_and_slashes_stay_in_the_tables_folder() {
    let mut lake = Lake::new();
    for format in ["parquet", "live"] {
        lake.rows(&format!(
            r#"COPY (SELECT 1 AS id, '../../x' AS "../k") TO '@{format}/t/' STORED AS {format} PARTITIONED BY ("../k")"#
        ));
        let query = format!(r#"SELECT "../k" FROM '@{format}/t/'"#);
        assert_eq!(lake.rows(&query), "../../x");
    }
    let files = lake.files(".");
    let is_inside = |file: &String| file.starts_with("parquet/t/") || file.starts_with("live/t/");
    assert!(files.iter().all(is_inside), "{files:?}");
}

#[test]
fn names_of_streams_and_columns_are_escaped_in_a_description() {
    let lake = Lake::with(&[("f.jsonl", "{\"a\\u202eb\":1}\n")]);
    lake.run(&["ingest", "f.jsonl", "t/", "--name", "s\u{1b}[2J"]);
    let description = lake.run(&["describe", "t/"]);
    assert!(description.contains("stream s\\u{1b}[2J"), "{description}");
    assert!(description.contains("a\\u{202e}b"), "{description}");
    assert!(!description.contains(['\u{1b}', '\u{202e}']));
}

#[test]
fn file_name_with_a_line_break_cannot_pass_for_a_message() {
    let lake = Lake::with(&[("in/a\nerror: b.jsonl", "{\"id\":1}\nbad\n")]);
    let (code, errors) = complaint(&lake, &["ingest", "in/", "t/"]);
    let messages = errors.lines().filter(|line| line.starts_with("error: "));
    assert_eq!((code, messages.count()), (1, 1), "{errors}");
}

#[test]
fn every_format_is_escaped_on_a_terminal() {
    let script = r#"
import os, pty, subprocess
for form in ["table", "csv", "json", "jsonl"]:
    screen, terminal = pty.openpty()
    query = "SELECT chr(27) || chr(155) || 'end' AS c"
    subprocess.run([PROGRAM, "sql", "--format", form, query], stdout=terminal, check=True)
    shown = b""
    while b"end" not in shown:
        shown += os.read(screen, 4096)
    print(b"\x1b" in shown, b"\xc2\x9b" in shown, b"u{9b}" in shown)
"#;
    let program = format!("{:?}", env!("CARGO_BIN_EXE_lakehead"));
    assert_eq!(
        Lake::new().python(&script.replace("PROGRAM", &program)),
        ["False False True"; 4].join("\n")
    );
}

/// Asserts that a command fails with `part` in its message, and without the secret `hunter2`.
#[track_caller]
fn keeps_quiet(lake: &Lake, arguments: &[&str], part: &str) {
    let (code, errors) = complaint(lake, arguments);
    assert!(
        code != 0 && errors.contains(part) && !errors.contains("hunter2"),
        "{arguments:?}: {errors}"
    );
}

#[test]
fn mistyped_argument_does_not_repeat_a_secret() {
    let lake = Lake::with(&[("yaml", "kafka.sasl.password: hunter2==\n")]);
    let mistakes: [&[&str]; 6] = [
        &[
            "describe",
            "t",
            "--option",
            "kafka.sasl.password",
            "hunter2",
        ],
        &["describe", "t", "kafka.sasl.password=hunter2"],
        &["describe", "t", "--option=kafka.sasl.password:hunter2=="],
        &["describe", "t", "--options-file=yaml"],
        &["sql", "--s3.session_token=hunter2"],
        &["FROM 's3://me:hunter2@lake/t'"],
    ];
    for arguments in mistakes {
        keeps_quiet(&lake, arguments, "name=value");
    }
}

#[test]
fn syntax_error_does_not_repeat_a_secret() {
    let lake = Lake::new();
    for option in [
        "'s3.session_token' IS 'hunter2'",
        "'s3.session_token' IS hunter2",
        "s3.session_token = 12hunter2",
        "kafka.ssl.key.pem $hunter2",
    ] {
        let query = format!("COPY (SELECT 1) TO 't/' OPTIONS ({option})");
        keeps_quiet(&lake, &["sql", &query], "something else at Line: 1");
    }
    keeps_quiet(
        &lake,
        &["sql", "SELECT 1 a 'hunter2'"],
        "a quoted text at Line: 1",
    );
}

#[test]
fn s3_setting_that_no_request_can_carry_is_refused_and_not_repeated() {
    let lake = Lake::new();
    let sound = "s3.endpoint=http://127.0.0.1:9\ns3.access_key_id=a\ns3.secret_access_key=b\n";
    lake.write("options", sound);
    for (option, part) in [
        ("s3.endpoint=http://me:hunter2@127.0.0.1:9", "no login"),
        ("s3.endpoint=http://127.0.0.1:9x", "HOST:PORT"),
        ("s3.region=a\nb", "us-east-1"),
        ("s3.session_token=hunter2\r", "line break"),
    ] {
        let arguments = [
            "describe",
            "s3://lake/t",
            "--options-file=options",
            "--option",
            option,
        ];
        keeps_quiet(&lake, &arguments, part);
    }
    let arguments = ["describe", "s3://la ke/t", "--options-file=options"];
    keeps_quiet(&lake, &arguments, "s3://BUCKET/PATH");
}

#[test]
fn catalog_stores_no_url_with_a_login() {
    let lake = Lake::with(&[("t/k=1/f.csv", "id\n1\n")]);
    let create = "CREATE EXTERNAL TABLE t (id INT) PARTITIONED BY (k INT) STORED AS CSV \
                  LOCATION 't/' OPTIONS (partitions catalog)";
    lake.run(&["sql", create]);
    for login in ["me:hunter2", "me:a/hunter2"] {
        let add =
            format!("ALTER TABLE t ADD PARTITION (k = 2) LOCATION 'ftp://{login}@127.0.0.1:9/p'");
        keeps_quiet(&lake, &["sql", &add], "holds a login");
    }
    let stored = std::fs::read(lake.path("lakehead.db")).unwrap();
    assert!(!String::from_utf8_lossy(&stored).contains("hunter2"));
}

#[test]
fn path_that_looks_escaped_never_reads_another_tables_log() {
    let mut lake = Lake::new();
    lake.rows("COPY (SELECT 1 AS id) TO '@a b/' STORED AS LIVE");
    for folder in ["a%20b", "a\\b"] {
        lake.rows(&format!(
            "COPY (SELECT 2 AS id) TO '@{folder}/' STORED AS LIVE"
        ));
        assert_eq!(lake.rows(&format!("FROM '@{folder}/'")), "2");
    }
    lake.rows("COPY (SELECT 3 AS id) TO '@100%/' STORED AS LIVE");
    assert_eq!(lake.rows("FROM '@a b/'"), "1");
    assert_eq!(lake.rows("FROM '@100%/'"), "3");
}
