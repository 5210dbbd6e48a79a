//! A folder of test data, and a session that reads it through a watched store.

use std::fs::{self, File};
use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use lakehead::connector::{Counter, Options};
use lakehead::{Result, Session};
use lakehead_testkit::WatchedStore;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// In every statement and message, `@` stands for the lake's folder.
pub(crate) struct Lake {
    folder: TempDir,
    runtime: Runtime,
    session: Session,
    pub(crate) store: WatchedStore,
    counted: Vec<u64>,
}

impl Lake {
    pub(crate) fn new() -> Self {
        let store = WatchedStore::default();
        Self {
            folder: tempfile::Builder::new().prefix("lake").tempdir().unwrap(),
            runtime: Runtime::new().unwrap(),
            session: Session::new(lakehead::connectors()).with_context(store.context()),
            store,
            counted: Vec::new(),
        }
    }

    /// A lake with these text files.
    pub(crate) fn with(files: &[(&str, &str)]) -> Self {
        let lake = Self::new();
        files.iter().for_each(|(name, text)| lake.write(name, text));
        lake
    }

    pub(crate) fn use_connectors(&mut self, connectors: lakehead::Connectors) {
        self.session = Session::new(connectors).with_context(self.store.context());
    }

    /// Goes on with a new session and a new store, as another process would.
    pub(crate) fn restart(&mut self) {
        self.store = WatchedStore::default();
        self.session = Session::new(lakehead::connectors())
            .with_context(self.store.context())
            .with_catalog(self.path("lakehead.db"));
    }

    /// Every file under a folder, by its path below it. Lakehead's own names are cut to `*`.
    pub(crate) fn files(&self, folder: &str) -> Vec<String> {
        let mut files = Vec::new();
        for entry in fs::read_dir(self.folder.path().join(folder))
            .into_iter()
            .flatten()
            .flatten()
        {
            let name = entry.file_name().into_string().unwrap();
            match name
                .split_once('.')
                .filter(|_| name.starts_with("lakehead-"))
            {
                _ if entry.path().is_dir() => files.extend(
                    self.files(&format!("{folder}/{name}"))
                        .iter()
                        .map(|other| format!("{name}/{other}")),
                ),
                Some((_, extension)) => files.push(format!("*.{extension}")),
                None => files.push(name),
            }
        }
        files.sort();
        files
    }

    /// The files of a table that other tools would read.
    pub(crate) fn data_files(&self, folder: &str) -> String {
        let files = self
            .files(folder)
            .into_iter()
            .filter(|name| !name.starts_with("_lakehead") && name != "_SUCCESS");
        files.collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn set_options(&mut self, pairs: &[(&str, &str)]) {
        let mut options = Options::default();
        pairs
            .iter()
            .for_each(|(name, value)| options.set(name, *value));
        self.use_connectors(lakehead::connectors().with_defaults(options).unwrap());
    }

    pub(crate) fn root(&self) -> String {
        format!("{}/", self.folder.path().display())
    }

    /// The path of `name`, whose folder is made.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub(crate) fn fixture(&self, name: &str, fixture: &str) {
        fs::copy(
            format!("{}/tests/fixtures/{fixture}", env!("CARGO_MANIFEST_DIR")),
            self.path(name),
        )
        .unwrap();
    }

    /// Writes the result of a query as Parquet.
    pub(crate) fn parquet(&mut self, name: &str, query: &str) {
        self.parquet_with(name, query, WriterProperties::default());
    }

    pub(crate) fn parquet_with(&mut self, name: &str, query: &str, properties: WriterProperties) {
        let batches = self.batches(query).unwrap();
        let file = File::create(self.path(name)).unwrap();
        let mut writer = ArrowWriter::try_new(file, batches[0].schema(), Some(properties)).unwrap();
        batches
            .iter()
            .for_each(|batch| writer.write(batch).unwrap());
        writer.close().unwrap();
    }

    pub(crate) fn batches(&mut self, script: &str) -> Result<Vec<RecordBatch>> {
        let script = script.replace('@', &self.root());
        self.counted = Counter::ALL
            .iter()
            .map(|&counter| self.session.context().metrics().get(counter))
            .collect();
        self.runtime
            .block_on(async { self.session.sql(&script).await?.collect().await })
    }

    /// The result, with `|` between values and `;` between rows.
    #[track_caller]
    pub(crate) fn rows(&mut self, script: &str) -> String {
        let options = FormatOptions::new().with_null("∅");
        let mut rows = Vec::new();
        for batch in self
            .batches(script)
            .unwrap_or_else(|error| panic!("{script}: {error}"))
        {
            let columns: Vec<_> = batch
                .columns()
                .iter()
                .map(|column| ArrayFormatter::try_new(column, &options).unwrap())
                .collect();
            let row = |row| {
                columns
                    .iter()
                    .map(|formatter| formatter.value(row).to_string())
                    .collect::<Vec<_>>()
                    .join("|")
            };
            rows.extend((0..batch.num_rows()).map(row));
        }
        rows.join("; ").replace(&self.root(), "@")
    }

    /// The names of the result's columns.
    pub(crate) fn names(&mut self, script: &str) -> String {
        let schema = self.batches(script).unwrap()[0].schema();
        schema
            .fields()
            .iter()
            .map(|field| field.name().as_str())
            .collect::<Vec<_>>()
            .join("|")
    }

    /// Asserts that the script fails with a message that holds all of `parts`.
    #[track_caller]
    pub(crate) fn refuses(&mut self, script: &str, parts: &[&str]) {
        let Err(error) = self.batches(script) else {
            panic!("{script} gave {}", self.rows(script));
        };
        let message = error.to_string().replace(&self.root(), "@");
        assert!(
            parts.iter().all(|part| message.contains(part)),
            "{message:?} lacks one of {parts:?}"
        );
    }

    /// What the last script added to a counter.
    pub(crate) fn count(&self, counter: Counter) -> u64 {
        self.session.context().metrics().get(counter) - self.counted[counter as usize]
    }

    pub(crate) fn warnings(&self) -> String {
        self.session
            .context()
            .take_warnings()
            .join("\n")
            .replace(&self.root(), "@")
    }

    pub(crate) fn listed(&self) -> String {
        self.store
            .take_listed()
            .join(" ")
            .replace(&self.root(), "@")
    }

    pub(crate) fn opened(&self) -> String {
        self.store
            .take_opened()
            .join(" ")
            .replace(&self.root(), "@")
    }
}
