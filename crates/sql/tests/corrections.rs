//! Each file in `corrections/` shows one fault of DataFusion, and the answer that Lakehead gives.

use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use async_trait::async_trait;
use datafusion::prelude::SessionContext;
use lakehead_connector::{Error, Result};
use lakehead_planner::Connectors;
use lakehead_sql::Session;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Record, Runner};

#[tokio::test(flavor = "multi_thread")]
async fn every_answer_is_right() {
    assert_right("lakehead.threads", "3").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn every_answer_is_right_with_the_optimizer_off() {
    assert_right("lakehead.optimizer", "off").await;
}

/// When this fails after an upgrade, the correction that the file names can go.
#[tokio::test(flavor = "multi_thread")]
async fn datafusion_still_needs_every_correction() {
    for file in files() {
        let run = file.clone();
        let plain =
            tokio::spawn(
                async move { failures(&run, || Engine::Plain(SessionContext::new())).await },
            );
        // A panic is a fault too.
        let is_right = plain.await.is_ok_and(|failures| failures.is_empty());
        assert!(!is_right, "DataFusion passes {}", file.display());
    }
}

async fn assert_right(setting: &'static str, value: &'static str) {
    let connect = move || {
        let session = Session::new(Connectors::new());
        session.set(setting, value).unwrap();
        Engine::Lakehead(Box::new(session))
    };
    let mut all = Vec::new();
    for file in files() {
        all.extend(failures(&file, connect).await);
    }
    assert!(all.is_empty(), "{}", all.join("\n"));
}

fn files() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/corrections");
    let mut files: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.sort();
    assert!(!files.is_empty());
    files
}

async fn failures(file: &Path, connect: impl Fn() -> Engine + Send) -> Vec<String> {
    let mut runner = Runner::new(move || std::future::ready(Ok(connect())));
    let records: Vec<Record<DefaultColumnType>> = sqllogictest::parse_file(file).unwrap();
    let mut failures = Vec::new();
    for record in records {
        failures.extend(
            runner
                .run_async(record)
                .await
                .err()
                .map(|error| error.display(false).to_string()),
        );
    }
    failures
}

enum Engine {
    Lakehead(Box<Session>),
    Plain(SessionContext),
}

impl Engine {
    async fn batches(&self, sql: &str) -> Result<Vec<RecordBatch>> {
        match self {
            Self::Lakehead(session) => session.sql(sql).await?.collect().await,
            Self::Plain(context) => {
                let batches = async { context.sql(sql).await?.collect().await };
                batches
                    .await
                    .map_err(|error| Error::invalid(error.to_string()))
            }
        }
    }
}

#[async_trait]
impl AsyncDB for Engine {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>> {
        let (options, mut rows) = (FormatOptions::new().with_null("NULL"), Vec::new());
        for batch in self.batches(sql).await? {
            let columns = batch
                .columns()
                .iter()
                .map(|column| ArrayFormatter::try_new(column, &options));
            let columns = columns.collect::<Result<Vec<_>, _>>()?;
            let row = |row| {
                columns
                    .iter()
                    .map(|column| column.value(row).to_string())
                    .collect()
            };
            rows.extend((0..batch.num_rows()).map(row));
        }
        Ok(DBOutput::Rows {
            types: Vec::new(),
            rows,
        })
    }

    async fn shutdown(&mut self) {}
}
