//! Streams.

mod bad_records;
mod columns;
mod crashes;
mod files;
mod kafka;
mod keyed;
mod once;
mod select;
mod tables;

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use flate2::write::GzEncoder;
use lakehead::connector::{Row, StreamMode, TableDefinition, Value};
use lakehead_testkit::Subject;

use crate::lake::Lake;
use crate::process::{finish, spawn};

const IDS: &str = "SELECT id FROM '@t/' ORDER BY id";

/// JSON lines with these ids.
fn lines(ids: impl IntoIterator<Item = i64>) -> String {
    ids.into_iter()
        .map(|id| {
            format!(
                "{{\"id\": {id}, \"k\": \"{}\"}}\n",
                ["a", "b"][id as usize % 2]
            )
        })
        .collect()
}

/// The rows that [`lines`] spells, with their first `width` columns.
fn rows(count: i64, width: usize) -> Vec<Row> {
    let row = |id: i64| Row([id.into(), ["a", "b"][id as usize % 2].into()][..width].to_vec());
    (0..count).map(row).collect()
}

/// Runs the conformance suite on a `source` to which `send` adds rows, given their ids.
fn check_conforms(
    source: TableDefinition,
    mode: StreamMode,
    rows: Vec<Row>,
    send: impl Fn(Vec<i64>),
) {
    let id = |Row(values): &Row| match values[0] {
        Value::Int(id) => id,
        _ => unreachable!(),
    };
    let subject = Subject::new(lakehead::connectors(), source, rows);
    let check = subject.check_stream(mode, async |rows: &[Row]| {
        send(rows.iter().map(id).collect())
    });
    tokio::runtime::Runtime::new()
        .unwrap()
        .block_on(check)
        .unwrap();
}

const AVRO_SCHEMA: &str =
    r#"{"type": "record", "name": "R", "fields": [{"name": "id", "type": "long"}]}"#;

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

impl Lake {
    pub(crate) fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        File::options()
            .append(true)
            .create(true)
            .open(self.path(name))
            .unwrap()
            .write_all(bytes.as_ref())
            .unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        std::fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn remove(&self, name: &str) {
        std::fs::remove_file(self.path(name)).unwrap();
    }

    /// Ingests `source` into the table `t`, and gives what it said.
    #[track_caller]
    fn ingest(&self, source: &str, flags: &[&str]) -> String {
        self.run(&[&["ingest", source, "t/"], flags].concat())
    }

    #[track_caller]
    fn refuses_to_ingest(&self, source: &str, flags: &[&str], parts: &[&str]) {
        self.fails(&[&["ingest", source, "t/"], flags].concat(), parts);
    }

    pub(crate) fn follow(&self, source: &str, flags: &[&str]) -> Job {
        Job(Some(spawn(
            self,
            &[&["ingest", source, "t/", "--follow"], flags].concat(),
        )))
    }

    /// Waits until a query gives these rows.
    #[track_caller]
    pub(crate) fn until(&mut self, query: &str, expected: &str) {
        let started = Instant::now();
        while self.batches(query).is_err() || self.rows(query) != expected {
            assert!(
                started.elapsed() < Duration::from_secs(60),
                "{query} gives {}, not {expected}",
                self.rows(query)
            );
            std::thread::sleep(Duration::from_millis(30));
        }
    }
}

/// A process that goes on, and is killed when this is dropped.
pub(crate) struct Job(Option<Child>);

impl Job {
    fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    /// Its exit code, output and errors, once a signal has ended it.
    fn signal(mut self, name: &str) -> (i32, String, String) {
        assert!(
            Command::new("kill")
                .args([name, &self.child().id().to_string()])
                .status()
                .unwrap()
                .success()
        );
        self.end()
    }

    fn end(mut self) -> (i32, String, String) {
        finish(self.0.take().unwrap())
    }

    /// Kills it, and gives its errors.
    fn kill(mut self) -> String {
        let mut errors = String::new();
        self.child().kill().unwrap();
        self.child()
            .stderr
            .take()
            .unwrap()
            .read_to_string(&mut errors)
            .unwrap();
        errors
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
