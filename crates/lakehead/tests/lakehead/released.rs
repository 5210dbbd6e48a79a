//! What each release stored opens whole, and takes more rows.

use std::fs::{self, File};
use std::path::Path;

use crate::lake::Lake;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const FIRST_RECORD: &str = "folder/_lakehead/commits/00000000000000000001.json";

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap() {
        let entry = entry.unwrap();
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

/// A copy of a release's files, with whole segments in the logs of the tables that are `live`.
fn copy_of(release: &str, live: &[&str]) -> Lake {
    let lake = Lake::new();
    copy(&Path::new(FIXTURES).join(release), Path::new(&lake.root()));
    for table in live {
        let segment = lake.path(&format!("{table}/_lakehead/log/00000000000000000000.seg"));
        File::options()
            .write(true)
            .open(segment)
            .unwrap()
            .set_len(256 << 10)
            .unwrap();
    }
    lake
}

/// Points the catalog's `columns`, each with its table, at the copy.
fn move_catalog(lake: &mut Lake, columns: &str) {
    lake.python(&format!(
        "import os, sqlite3
db = sqlite3.connect('lakehead.db')
for name, column in {columns}.items():
    db.execute(f'UPDATE {{name}} SET {{column}} = replace({{column}}, ?, ?)', ('/tmp/lakehead-fixture', os.getcwd()))
db.commit()
db.close()",
    ));
    lake.restart();
}

/// Those of 0.1, whose source has gained the line with the id 12.
fn released() -> Lake {
    let lake = copy_of("release-0.1", &["live"]);
    let lines = fs::read_to_string(lake.path("source.jsonl")).unwrap();
    lake.write(
        "source.jsonl",
        lines + "{\"id\":12,\"note\":\"line 12\",\"k\":\"c\"}\n",
    );
    lake
}

fn ingest(table: &str) -> [&str; 5] {
    ["ingest", "source.jsonl", table, "--name", "lines"]
}

/// The row with a value of every type.
fn full(id: u8, key: &str) -> String {
    format!(
        "{id}|é {id}|true|7|1.5|12.34|12345678901234567890.123|00ff|2026-01-02|\
         2026-01-02T03:04:05.678901|2026-01-02T03:04:05Z|[{id}, ∅]|{{x: {id}}}|{{m: {id}}}|{key}"
    )
}

fn landed(id: u8, key: &str) -> String {
    format!("{id}|line {id}|{}{key}", "∅|".repeat(12))
}

#[test]
fn live_table_is_read_whole_and_written_on() {
    let mut lake = released();
    lake.rows("CREATE EXTERNAL TABLE history STORED AS DELTA LOCATION '@live/'");
    let stored = [full(1, "a"), full(2, "∅"), landed(10, "a"), landed(11, "b")].join("; ");
    assert_eq!(lake.rows("FROM '@live/' ORDER BY id"), stored);
    assert_eq!(lake.rows("SELECT id FROM history ORDER BY id"), "1; 10");

    lake.rows("INSERT INTO '@live/' (id, note, k) VALUES (20, 'line 20', 'a')");
    lake.run(&ingest("live/"));
    lake.rows("INSERT INTO '@live/' (id, note, k) VALUES (21, 'line 21', 'a')");
    let all = [stored, landed(12, "c"), landed(20, "a"), landed(21, "a")].join("; ");
    assert_eq!(lake.rows("FROM '@live/' ORDER BY id"), all);

    for maintenance in ["tier", "compact", "check"] {
        lake.run(&[maintenance, "live/"]);
        assert_eq!(lake.rows("FROM history ORDER BY id"), all);
    }
}

#[test]
fn folder_is_read_whole_and_its_stream_goes_on() {
    let mut lake = released();
    assert_eq!(lake.rows("FROM '@folder/'"), "10|line 10|a");
    lake.rows("INSERT INTO '@folder/' VALUES (1, 'one', 'a')");
    lake.run(&ingest("folder/"));
    assert_eq!(
        lake.rows("FROM '@folder/' ORDER BY id"),
        "1|one|a; 10|line 10|a; 11|line 11|b; 12|line 12|c"
    );
}

#[test]
fn catalog_is_read_whole_and_takes_partitions() {
    let mut lake = released();
    move_catalog(
        &mut lake,
        "{'tables': 'location', 'partitions': 'location'}",
    );
    assert_eq!(lake.rows("SELECT id FROM live ORDER BY id"), "1; 2; 10; 11");
    assert_eq!(lake.rows("FROM listed ORDER BY id"), "1|one|1; 3|three|3");
    lake.rows("ALTER TABLE listed ADD PARTITION (k = 2); INSERT INTO listed VALUES (4, 'four', 4)");
    lake.restart();
    assert_eq!(
        lake.rows("FROM listed ORDER BY id"),
        "1|one|1; 2|unlisted|2; 3|three|3; 4|four|4"
    );
}

#[test]
fn position_that_is_newer_is_refused_and_its_table_is_still_read() {
    let mut lake = released();
    let record = fs::read_to_string(lake.path(FIRST_RECORD)).unwrap();
    lake.write(
        FIRST_RECORD,
        record.replace(r#"\"version\":1,"#, r#"\"version\":2,"#),
    );
    let naming = ["the stream lines", "version 2", "Upgrade"];
    lake.fails(&ingest("folder/"), &naming);
    let anew = [&ingest("folder/")[..], &["--start", "earliest"][..]].concat();
    lake.fails(&anew, &naming);
    assert_eq!(lake.rows("SELECT id FROM '@folder/'"), "10");
}

#[test]
fn keyed_tables_of_the_second_release_are_read_whole_and_written_on() {
    let mut lake = copy_of("release-0.2", &["delta", "iceberg"]);
    for table in ["delta/", "iceberg/"] {
        let all = format!("FROM '@{table}' ORDER BY id");
        assert_eq!(lake.rows(&all), "1|one; 2|new; 4|four");
        lake.rows(&format!(
            "INSERT INTO '@{table}' VALUES (1, 'again'), (5, 'five')"
        ));
        for maintenance in ["tier", "compact", "check"] {
            lake.run(&[maintenance, table]);
            assert_eq!(lake.rows(&all), "1|again; 2|new; 4|four; 5|five");
        }
    }
}

#[test]
fn catalog_ledger_and_rejects_of_the_second_release_are_read_whole() {
    let mut lake = copy_of("release-0.2", &["delta"]);
    move_catalog(&mut lake, "{'tables': 'location', 'views': 'folder'}");
    assert_eq!(lake.rows("FROM notes ORDER BY 1"), "four; new; one");
    assert_eq!(lake.rows("SHOW SCHEMAS"), "local|empty; local|raw");
    for id in (1..=300).chain([302]) {
        let bad = if id == 300 { "{\"id\": 301\n" } else { "" };
        lake.write(
            &format!("in/{id}.jsonl"),
            format!("{{\"id\": {id}}}\n{bad}"),
        );
    }
    lake.run(&["ingest", "in/", "lines/", "--name", "lines"]);
    lake.write(
        "bad.jsonl",
        fs::read_to_string(lake.path("bad.jsonl"))
            .unwrap()
            .replace(": 301", ": 301}"),
    );
    lake.run(&["ingest", "bad.jsonl", "lines/", "--from", "rejects"]);
    assert_eq!(
        lake.rows("SELECT count(*), count(DISTINCT id), max(id) FROM '@lines/'"),
        "302|302|302"
    );
}

#[test]
fn position_in_postgres_of_the_second_release_is_read_whole() {
    use lakehead::connector::{ReadContext, StreamSource, TableDefinition};

    let lake = copy_of("release-0.2", &["mirror"]);
    assert_eq!(
        lake.run(&["sql", "--format", "csv", "FROM 'mirror/' ORDER BY 1"]),
        "id\n1\n2"
    );
    let table = TableDefinition::new(format!("{}mirror/", lake.root()));
    let (connectors, cx) = (lakehead::connectors(), ReadContext::default());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let stored = runtime
        .block_on(connectors.position(&table, "orders", &cx))
        .unwrap()
        .unwrap();
    let stored: serde_json::Value = serde_json::from_str(&stored).unwrap();
    let offset: <lakehead_postgres::Postgres as StreamSource>::Offset =
        serde_json::from_value(stored["offset"].clone()).unwrap();
    assert_eq!(serde_json::json!(offset), stored["offset"]);
    assert_eq!(stored["offset"]["stage"], "following");
}
