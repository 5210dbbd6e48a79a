//! A text file that several cores read gives the rows, the order and the errors that one would.

use std::fmt::Write;

use fastrand::Rng;

use crate::lake::Lake;

/// Long enough for several blocks, in few enough rows to be quick.
const ROWS: usize = 12_000;

/// Texts of which many look like the end of a record, or the start of one.
fn texts(seed: u64, oddities: &[&str]) -> Vec<String> {
    let mut dice = Rng::with_seed(seed);
    let text = |_| {
        let odd = dice
            .choice(oddities)
            .filter(|_| dice.usize(..3) == 0)
            .unwrap_or(&"");
        format!(
            "{}{odd}{}.",
            "é".repeat(dice.usize(1..400)),
            "x".repeat(dice.usize(..400))
        )
    };
    (0..ROWS).map(text).collect()
}

fn csv(texts: &[String], escape: &str, line_end: &str) -> String {
    let mut file = format!("id,text{line_end}");
    for (id, text) in texts.iter().enumerate() {
        // An inch mark within a field opens no quote.
        let is_bare = !text.contains([',', '\n', '\r'])
            && (escape == "\"" || !text.contains('"'))
            && id % 2 == 0;
        let field = if is_bare {
            text.clone()
        } else {
            format!("\"{}\"", text.replace('"', &format!("{escape}\"")))
        };
        write!(file, "{id},{field}{line_end}").unwrap();
    }
    file
}

#[track_caller]
fn assert_reads(lake: &mut Lake, name: &str, texts: &[String]) {
    let expected = Vec::from_iter(
        texts
            .iter()
            .enumerate()
            .map(|(id, text)| format!("{id}|{text}")),
    );
    assert!(
        lake.rows(&format!("SELECT id, text FROM '@{name}'")) == expected.join("; "),
        "{name}"
    );
}

#[test]
fn csv_with_quoted_line_ends_keeps_its_rows_in_order() {
    let mut lake = Lake::new();
    let cases = [
        (&[""][..], "\"", "\n"),
        (&["\n1,2\n", "\",\n\"", ",", "5\" disk"], "\"", "\n"),
        (&["\r\n", "\n", "\"", "\\"], "\"", "\r\n"),
        (&["\n7,\"", "\""], "\\", "\n"),
        (&[","], "\"", "\r"),
    ];
    for (seed, (oddities, escape, line_end)) in (0..).zip(cases) {
        let (name, texts) = (format!("{seed}.csv"), texts(seed, oddities));
        lake.write(&name, csv(&texts, escape, line_end));
        assert_reads(&mut lake, &name, &texts);
    }
}

#[test]
fn escape_that_shows_late_holds_for_all_that_follows() {
    let (mut lake, mut texts) = (Lake::new(), texts(1, &[""]));
    texts[5001] = "a \"quote\"".to_owned();
    texts[7001..]
        .iter_mut()
        .step_by(500)
        .for_each(|text| *text = "C:\\folder\\".to_owned());
    lake.write("t.csv", csv(&texts, "\"", "\n"));
    assert_reads(&mut lake, "t.csv", &texts);
}

#[test]
fn record_that_is_longer_than_a_block_is_whole() {
    let (mut lake, mut texts) = (Lake::new(), texts(2, &[""]));
    texts[6001] = "line\n".repeat(1 << 20);
    lake.write("t.csv", csv(&texts, "\"", "\n"));
    assert_reads(&mut lake, "t.csv", &texts);
}

#[test]
fn json_in_any_framing_keeps_its_rows_in_order() {
    let (mut lake, texts) = (Lake::new(), texts(3, &["},{\"id\":", "\n{", "}{"]));
    let records = |pattern: &str| {
        let record = |(id, text): (usize, &String)| {
            pattern
                .replace("ID", &id.to_string())
                .replace("TEXT", &format!("{text:?}"))
        };
        Vec::from_iter(texts.iter().enumerate().map(record))
    };
    let (flat, nested) = (
        records(r#"{"id":ID,"text":TEXT}"#),
        records("{\"id\": ID,\n\"of\": [\n{\"id\": 0},\n{\"id\": 1}],\n\"text\": TEXT\n}"),
    );
    let files = [
        flat.join("\n"),
        flat.concat(),
        nested.join("\n"),
        format!("[{}]", flat.join(",")),
        format!("[\n{}\n]\n", nested.join(",\n")),
    ];
    for (index, file) in files.iter().enumerate() {
        let name = format!("{index}.json");
        lake.write(&name, file);
        assert_reads(&mut lake, &name, &texts);
    }
}

#[test]
fn error_names_the_first_bad_line_however_far_in() {
    let (mut lake, texts) = (Lake::new(), texts(4, &["\n", "\n\n"]));
    let line_of = |file: &str, at: &str| {
        format!(
            "line {}:",
            file[..file.find(at).unwrap()].matches('\n').count() + 2
        )
    };
    let sound = csv(&texts, "\"", "\n");
    for (bad, problem) in [
        ("\n9001,a,", "3 fields"),
        ("\nid,text\n9001,", "repeats the header"),
        ("\n9001,\"a\"b", "quote"),
    ] {
        lake.write(
            "t.csv",
            sound.replace("\n9001,", bad).replace("\n11501,", bad),
        );
        lake.refuses(
            "SELECT count(text) FROM '@t.csv'",
            &[&line_of(&sound, "\n9001,"), problem],
        );
    }
    let lines = texts
        .iter()
        .enumerate()
        .map(|(id, text)| format!("{{\"id\":{id},\"text\":{text:?}}}\n"));
    let sound: String = lines.collect();
    lake.write(
        "t.json",
        sound
            .replace("\"id\":9001,", "\"id\":9001")
            .replace("\"id\":11501,", ""),
    );
    lake.refuses("SELECT count(text) FROM '@t.json'", &["line 9002:"]);
}

#[test]
fn blank_rows_are_told_of_once() {
    let mut lake = Lake::new();
    let file = csv(&texts(5, &[""]), "\"", "\n");
    lake.write(
        "t.csv",
        file.replace("\n6000,", "\n,\n6000,")
            .replace("\n9000,", "\n,\n9000,"),
    );
    assert_eq!(
        lake.rows("SELECT count(*), count(id) FROM '@t.csv'"),
        "12002|12000"
    );
    let warnings = lake.warnings();
    assert!(
        warnings.contains("line 6002 ") && warnings.lines().count() == 1,
        "{warnings}"
    );
}

#[test]
fn byte_order_mark_within_a_file_is_text_wherever_a_block_starts() {
    let mut lake = Lake::new();
    let line = format!("\u{feff}{},\"a \"\"b\"\"\"\n", "x".repeat(500));
    lake.write("t.csv", format!("name,text\n{}", line.repeat(ROWS)));
    assert_eq!(
        lake.rows("SELECT length(name), count(*) FROM '@t.csv' GROUP BY 1"),
        format!("501|{ROWS}")
    );
}

#[test]
fn error_names_the_first_bad_line_in_whichever_column() {
    let mut lake = Lake::new();
    let sound = "1,2\n".repeat(40);
    lake.write(
        "t.csv",
        format!("a,b\n{sound}1,bad\n{sound}worse,1\n{sound}"),
    );
    lake.rows("CREATE EXTERNAL TABLE t (a BIGINT, b BIGINT) LOCATION '@t.csv'");
    lake.refuses("SELECT a, b FROM t", &["line 42:", "bad"]);
}
