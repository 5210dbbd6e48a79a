//! Files that come, grow, rotate and are compressed, and standard input.

use std::io::Write;

use lakehead::connector::{StreamMode, TableDefinition};

use super::{AVRO_SCHEMA, IDS, Job, check_conforms, gzip, lines, rows};
use crate::lake::Lake;
use crate::minio::Minio;
use crate::process::{finish, spawn};

#[test]
fn a_half_written_line_waits() {
    for (name, start, rest) in [
        ("a.jsonl", "{\"id\": 1}\n{\"id\": 2", "3}"),
        ("a.csv", "t,id\nx,1\ny,2", "3\n"),
        ("a.csv", "id,t\n1,x\n23,\"y\n", "z\"\n"),
    ] {
        let mut lake = Lake::with(&[(name, start)]);
        let said = lake.ingest(name, &[]);
        assert!(
            said.contains("may be half written") && said.contains("Landed 1 row"),
            "{said}"
        );
        lake.append(name, rest);
        assert!(!lake.ingest(name, &[]).contains("warning"));
        lake.append(name, "\n");
        lake.ingest(name, &[]);
        assert_eq!(lake.rows(IDS), "1; 23");
    }
    let mut lake = Lake::with(&[("a.csv", "id\n1")]);
    assert!(lake.ingest("a.csv", &[]).contains("option finished"));
    lake.ingest("a.csv", &["--option", "finished=true"]);
    assert_eq!(lake.rows(IDS), "1");
}

#[test]
fn a_log_that_is_renamed_and_compressed_is_read_once() {
    for source in ["logs/app.log", "logs", "logs/*.log"] {
        let mut lake = Lake::with(&[("logs/app.log", &lines([1]))]);
        let step = |lake: &Lake| assert!(!lake.ingest(source, &[]).contains("start"), "{source}");
        step(&lake);
        lake.append("logs/app.log", lines([2]));
        lake.rename("logs/app.log", "logs/app.log.2");
        lake.write("logs/app.log.1", lines([3]));
        step(&lake);
        lake.write("logs/app.log", lines([4]));
        let whole = gzip(lake.read("logs/app.log.2"));
        for length in [5, whole.len() - 6, whole.len()] {
            lake.write("logs/app.log.2.gz", &whole[..length]);
            step(&lake);
        }
        lake.remove("logs/app.log.2");
        step(&lake);
        lake.rename("logs/app.log.2.gz", "logs/app.log.3.gz");
        lake.append("logs/app.log.1", lines([5]));
        lake.write("logs/app.log.2.gz", gzip(lake.read("logs/app.log.1")));
        lake.remove("logs/app.log.1");
        step(&lake);
        assert_eq!(lake.rows(IDS), "1; 2; 3; 4; 5", "{source}");
    }
}

#[test]
fn a_log_that_is_copied_and_truncated_is_read_once() {
    let mut lake = Lake::with(&[("app.log", &lines([0, 1]))]);
    lake.ingest("app.log", &[]);
    lake.append("app.log", lines([2]));
    lake.write("app.log.1", lake.read("app.log"));
    assert!(
        lake.ingest("app.log", &[])
            .contains("a rotation's copy of app.log")
    );
    lake.write("app.log", lines([0, 3]));
    lake.ingest("app.log", &[]);
    // This copy is made before the last row, which is read before the truncation.
    lake.rename("app.log.1", "app.log.2");
    lake.write("app.log.1", lake.read("app.log"));
    lake.append("app.log", lines([4]));
    lake.ingest("app.log", &[]);
    lake.write("app.log", lines([5]));
    lake.ingest("app.log", &[]);
    assert_eq!(lake.rows(IDS), "0; 0; 1; 2; 3; 4; 5");
}

#[test]
fn a_file_that_is_replaced_starts_over_with_a_warning() {
    let mut lake = Lake::with(&[("a.jsonl", &lines([1, 2, 3]))]);
    lake.ingest("a.jsonl", &[]);
    for replacement in [lines([1, 2, 5]), lines([1])] {
        lake.write("a.jsonl", replacement);
        assert!(
            lake.ingest("./a.jsonl", &[])
                .contains("@a.jsonl was truncated or replaced")
        );
    }
    assert_eq!(lake.rows(IDS), "1; 1; 1; 2; 2; 3; 5");
}

#[test]
fn a_folder_gives_its_keys_and_each_file_counts_even_with_the_same_rows() {
    let mut lake = Lake::with(&[
        ("in/day=1/a.csv", "id\n1\n"),
        ("in/day=1/b.csv", "id\n1\n"),
        ("in/day=1/a.csv.tmp", "id\n9\n"),
    ]);
    assert!(
        lake.ingest("in/", &["--partition-by", "day"])
            .contains("skipped by name: @in/day=1/a.csv.tmp")
    );
    lake.remove("in/day=1/a.csv");
    lake.write("in/day=02/a.csv", "id\n1\n");
    lake.write(
        "in/day=__HIVE_DEFAULT_PARTITION__/c.json.gz",
        gzip("{\"ID\": 3}"),
    );
    lake.write("in/_staging/d.csv", "id\n9\n");
    lake.ingest("in", &[]);
    assert_eq!(
        lake.rows("SELECT id, day FROM '@t/' ORDER BY 1, 2"),
        "1|1; 1|1; 1|2; 3|∅"
    );
    lake.write("in/e.parquet", "");
    lake.refuses_to_ingest("in/", &[], &["e.parquet is Parquet", "INSERT INTO"]);
    lake.refuses_to_ingest("none/", &[], &["does not exist"]);
    lake.fails(&["ingest", "in/", "in/t/"], &["within the source"]);
}

#[test]
fn the_position_stays_small_as_old_files_go() {
    let mut lake = Lake::new();
    // A folder that is wholly empty may be a mount that is away, and keeps its marks.
    lake.write("in/kept.jsonl", lines([1]));
    let mut sizes = Vec::new();
    for round in 0..4 {
        let names: Vec<_> = (100 + round * 30..130 + round * 30)
            .map(|id| (id, format!("in/{id}.jsonl")))
            .collect();
        names
            .iter()
            .for_each(|(id, name)| lake.write(name, lines([*id])));
        lake.ingest("in/", &[]);
        names.iter().for_each(|(_, name)| lake.remove(name));
        lake.ingest("in/", &[]);
        sizes.push(
            lake.run(&["describe", "t/", "--format", "json"])
                .matches("offset")
                .count(),
        );
    }
    assert_eq!(
        (lake.rows("SELECT count(*) FROM '@t/'"), sizes),
        ("121".into(), vec![18; 4])
    );
}

#[test]
fn text_reads_as_people_save_it() {
    let utf16: Vec<u8> = "\u{feff}id;name\r\n1,5;é\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let cases: [(&str, &[u8], &[&str], &str); 8] = [
        (
            "a.csv",
            b"id;day\n1.234;31.12.2024\n",
            &[
                "--option",
                "thousands=.",
                "--option",
                "date_format=%d.%m.%Y",
            ],
            "1234|2024-12-31",
        ),
        (
            "a.csv",
            b"\xef\xbb\xbf\"id\",name\r\n1,\"a\r\nb\"\r\n,\r\n2,5\" nail\r\n",
            &[],
            "1|a\r\nb; 2|5\" nail; ∅|∅",
        ),
        ("a.csv", &utf16, &[], "1.5|é"),
        (
            "a.csv",
            b"Report\nid\tname\n1\t\xe9\n",
            &["--option", "skip_rows=1", "--option", "encoding=latin1"],
            "1|é",
        ),
        (
            "a.csv",
            b"007,x\n",
            &[
                "--option",
                "header=false",
                "--schema",
                "id INT, name VARCHAR",
            ],
            "7|x",
        ),
        (
            "a.jsonl",
            b"\xef\xbb\xbf{\"id\": 1}\r\n\r\n{\"id\": 2}",
            &[],
            "1; 2",
        ),
        (
            "a.log",
            b"one\r\n\ntwo\n",
            &["--from", "text"],
            "; one; two",
        ),
        (
            "a.jsonl",
            b"{\"at\": \"2026-01-01 10:00\", \"n\": 1}\n",
            &["--schema", "at TIMESTAMP"],
            "2026-01-01T10:00:00|1",
        ),
    ];
    for (name, bytes, flags, expected) in cases {
        let mut lake = Lake::new();
        lake.write(name, bytes);
        lake.ingest(name, flags);
        assert_eq!(lake.rows("FROM '@t/' ORDER BY 1"), expected);
    }
}

#[test]
fn a_broken_record_is_blamed_on_its_syntax_and_not_on_its_new_field() {
    let lake = Lake::with(&[("a.jsonl", "{\"id\": 1}\n{\"other\": 2,}\n")]);
    lake.refuses_to_ingest("a.jsonl", &[], &["line 2", "trailing comma"]);
}

#[test]
fn a_file_whose_records_are_not_lines_is_refused_whole() {
    for (name, from, text, cause) in [
        ("a.csv", "csv", "id,k\r1,a\r2,b\r", "carriage return"),
        (
            "a.json",
            "jsonl",
            "{\"id\": 1}\r{\"id\": 2}\r",
            "carriage return",
        ),
        ("a.json", "jsonl", "[{\"id\": 1}]", "a JSON array"),
        (
            "a.json",
            "jsonl",
            "[\n{\"id\": 1},\n{\"id\": 2}\n]\n",
            "a JSON array",
        ),
        (
            "a.json",
            "jsonl",
            "{\n\"user\":\n{\"id\": 1}\n}\n",
            "indented JSON",
        ),
    ] {
        let lake = Lake::with(&[(name, text)]);
        lake.refuses_to_ingest(
            name,
            &["--rejects", "rejects.jsonl"],
            &[name, cause, "COPY"],
        );

        let mut job = spawn(&lake, &["ingest", "-", "t/", "--from", from]);
        job.stdin
            .take()
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap();
        let (code, _, said) = finish(job);
        assert!(code == 1 && said.contains(cause), "{said}");
    }
}

#[test]
fn a_header_that_comes_again_is_a_bad_record() {
    let mut lake = Lake::with(&[("a.csv", "id,k\n10,a\nid,k\n9,b\n")]);
    lake.refuses_to_ingest("a.csv", &[], &["line 3", "repeats the header"]);
    lake.ingest("a.csv", &["--rejects", "rejects.jsonl"]);
    assert_eq!(lake.rows(IDS), "9; 10");
}

#[test]
fn a_declared_name_that_the_header_spells_otherwise_is_warned_of() {
    let lake = Lake::with(&[("a.csv", "Order ID,n\n7,1\n")]);
    let said = lake.ingest("a.csv", &["--schema", "order_id INT, n INT"]);
    assert!(said.contains("\"order_id\" is null here"), "{said}");
}

#[test]
fn an_option_that_comes_after_its_column_became_text_is_warned_of() {
    let lake = Lake::with(&[("a.csv", "id,day\n1,13/02/2024\n")]);
    assert!(lake.ingest("a.csv", &[]).contains("date_format"));
    lake.append("a.csv", "2,14/02/2024\n");
    let said = lake.ingest("a.csv", &["--option", "date_format=%d/%m/%Y"]);
    assert!(said.contains("start a new one"), "{said}");
}

#[test]
fn a_warning_is_not_repeated_with_every_epoch() {
    let mut lake = Lake::with(&[("a.csv", "id,day\n")]);
    let job = lake.follow("a.csv", &[]);
    for id in 1..4 {
        lake.append("a.csv", format!("{id},13/02/2024\n"));
        lake.until("SELECT count(*) FROM '@t/'", &id.to_string());
        std::thread::sleep(std::time::Duration::from_millis(150));
    }
    let (_, _, said) = job.signal("-TERM");
    assert_eq!(said.matches("seems to hold dates").count(), 1, "{said}");
}

#[test]
fn a_stray_quote_tells_how_many_lines_it_took() {
    let lake = Lake::with(&[("a.csv", "id,t\n1,ok\n2,\"open\n3,ok\n4,\"q\"\n5,ok\n")]);
    lake.ingest("a.csv", &["--rejects", "rejects.jsonl"]);
    let rejects = String::from_utf8(lake.read("rejects.jsonl")).unwrap();
    assert!(rejects.contains("takes in 3 lines"), "{rejects}");
}

#[test]
fn a_value_that_does_not_fit_names_the_option() {
    let mut lake = Lake::with(&[("a.csv", "id,k\n1,a\nNA,b\n")]);
    lake.refuses_to_ingest("a.csv", &["--schema", "id INT"], &["'NA'", "option null"]);
    lake.ingest("a.csv", &["--schema", "id INT", "--option", "null=NA"]);
    assert_eq!(lake.rows("SELECT count(*), count(id) FROM '@t/'"), "2|1");
}

#[test]
fn a_new_field_adds_a_column_while_the_job_runs() {
    for to in ["live", "parquet"] {
        let mut lake = Lake::with(&[("a.jsonl", "")]);
        let job = lake.follow("a.jsonl", &["--to", to, "--every", "0"]);
        lake.append(
            "a.jsonl",
            "{\"id\": 1, \"later\": null, \"user\": {\"name\": \"x\", \"age\": null}}\n",
        );
        lake.until(IDS, "1");
        lake.append(
            "a.jsonl",
            "{\"id\": 2, \"later\": 1.5, \"user\": {\"age\": 7}, \"tags\": [\"a\"]}\n",
        );
        lake.until(
            "SELECT id, user, later, tags FROM '@t/' ORDER BY id",
            "1|{name: x, age: ∅}|∅|∅; 2|{name: ∅, age: 7}|1.5|[a]",
        );
        let (code, _, said) = job.signal("-TERM");
        assert!(code == 0 && said.contains("Landed 2 rows in t/"), "{said}");
    }
}

#[test]
fn start_latest_passes_over_what_is_there_and_is_stored_at_once() {
    let mut lake = Lake::with(&[("a.jsonl", &lines([1, 2]))]);
    assert_eq!(
        lake.ingest("a.jsonl", &["--start", "latest"]),
        "No new rows for t/."
    );
    lake.append("a.jsonl", lines([3]));
    lake.ingest("a.jsonl", &["--start", "latest"]);
    assert_eq!(lake.rows(IDS), "3");
    lake.ingest("a.jsonl", &["--name", "again"]);
    assert_eq!(lake.rows(IDS), "1; 2; 3; 3");
}

#[test]
fn without_follow_the_rows_end_in_history_and_a_quiet_run_commits_nothing() {
    let lake = Lake::with(&[("a.jsonl", &lines(0..5))]);
    lake.ingest("a.jsonl", &["--partition-by", "k"]);
    let described = lake.run(&["describe", "t/", "--format", "json"]);
    assert_eq!(
        lake.python("import polars; print(polars.read_delta('t')['id'].sum())"),
        "10"
    );
    lake.ingest("a.jsonl", &[]);
    assert_eq!(lake.run(&["describe", "t/", "--format", "json"]), described);
    lake.refuses_to_ingest("a.jsonl", &["--to", "parquet"], &["is a live table"]);
    lake.refuses_to_ingest(
        "a.jsonl",
        &["--partition-by", "id"],
        &["partitioned by (k)"],
    );
    lake.refuses_to_ingest(
        "a.jsonl",
        &["--partition-by", "day"],
        &["day is not among the columns", "--select"],
    );
}

#[test]
fn standard_input_lands_as_it_comes_and_a_signal_finishes_the_epoch() {
    let mut lake = Lake::new();
    let mut job = Job(Some(spawn(&lake, &["ingest", "-", "t/", "--every", "1h"])));
    let mut input = job.child().stdin.take().unwrap();
    input.write_all(b"{\"id\": 1}\n").unwrap();
    lake.until(IDS, "1");
    input.write_all(b"{\"id\": 2, \"new\": true}\n").unwrap();
    lake.until(IDS, "1; 2");
    input.write_all(b"{\"id\": 3}\n").unwrap();
    assert_eq!(
        (job.signal("-INT").0, lake.rows(IDS)),
        (0, "1; 2; 3".into())
    );

    let mut job = Job(Some(spawn(&lake, &["ingest", "-", "t/", "--from", "csv"])));
    job.child()
        .stdin
        .take()
        .unwrap()
        .write_all(&gzip("new,id\nfalse,4"))
        .unwrap();
    assert_eq!((job.end().0, lake.rows(IDS)), (0, "1; 2; 3; 4".into()));
}

#[test]
fn s3_is_a_source_and_a_sink() {
    let minio = Minio::start();
    for (table, flags) in [
        ("s3://lake/plain/", ["--to", "orc"]),
        ("s3://lake/live/", ["--option", "log=fresh"]),
    ] {
        for id in [1, 2, 2] {
            assert!(minio.put(
                &format!("lake/in{}/day%3D{id}/a.csv", flags[0]),
                &format!("id\n{id}")
            ));
            let source = format!("s3://lake/in{}/", flags[0]);
            let (code, _, said) = finish(
                minio
                    .run(&["ingest", &source, table, "--partition-by", "day"])
                    .args(flags)
                    .spawn()
                    .unwrap(),
            );
            assert_eq!(code, 0, "{said}");
        }
        assert_eq!(
            minio.rows(&format!("SELECT id, day FROM '{table}' ORDER BY id")),
            "1,1; 2,2"
        );
    }
}

#[test]
fn conforms() {
    let lake = Lake::with(&[("in/.keep", "")]);
    let send = |ids: Vec<i64>| {
        ids.into_iter()
            .for_each(|id| lake.append(&format!("in/{}.jsonl", id % 3), lines([id])));
    };
    let source = TableDefinition::new(lake.path("in").to_str().unwrap());
    check_conforms(source, StreamMode::MicroBatches, rows(20, 2), send);
}

#[test]
fn avro_files_conform() {
    let lake = Lake::with(&[("in/.keep", "")]);
    // A length or a number below 64 is one byte of twice its value.
    let length = [
        (AVRO_SCHEMA.len() as u8 * 2) | 0x80,
        AVRO_SCHEMA.len() as u8 / 64,
    ];
    let header = [
        &b"Obj\x01\x02\x16avro.schema"[..],
        &length,
        AVRO_SCHEMA.as_bytes(),
        &[0],
        &[7; 16],
    ]
    .concat();
    let send = |ids: Vec<i64>| {
        for id in ids {
            let name = format!("in/{}.avro", id % 3);
            let header = if lake.path(&name).exists() {
                &[][..]
            } else {
                &header
            };
            lake.append(&name, [header, &[2, 2, id as u8 * 2], &[7; 16]].concat());
        }
    };
    let source = TableDefinition::new(lake.path("in").to_str().unwrap());
    check_conforms(source, StreamMode::MicroBatches, rows(20, 1), send);
}

#[test]
fn many_logs_that_are_moved_away_at_once_are_all_read_on() {
    let mut lake = Lake::new();
    (0..20).for_each(|id| lake.write(&format!("logs/{id}.jsonl"), lines([id])));
    lake.write("old/.keep", "");
    let _job = lake.follow("logs/", &[]);
    lake.until("SELECT count(*) FROM '@t/'", "20");
    (0..20).for_each(|id| lake.rename(&format!("logs/{id}.jsonl"), &format!("old/{id}.jsonl")));
    lake.write("logs/new.jsonl", lines([99]));
    lake.until("SELECT count(*) FROM '@t/'", "21");
    (0..20).for_each(|id| lake.append(&format!("old/{id}.jsonl"), lines([id + 20])));
    lake.until("SELECT count(*), count(DISTINCT id) FROM '@t/'", "41|41");
}

#[test]
fn own_file_of_one_row_and_no_header_lands() {
    let mut lake = Lake::new();
    lake.rows("COPY (SELECT 7 AS id) TO '@in/' STORED AS CSV OPTIONS (header 'false')");
    lake.ingest("in/", &[]);
    assert_eq!(lake.rows("FROM '@t/'"), "7");
}
