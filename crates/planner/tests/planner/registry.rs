use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use futures::TryStreamExt;
use lakehead_connector::*;
use lakehead_planner::*;
use serde::{Deserialize, Serialize};

/// Its one row is its option `word`. The first goes by a scheme, and the second by a suffix.
struct Echo<const SECOND: bool>(TableSchema, String);

#[derive(Serialize, Deserialize)]
struct Word(String);

impl ReaderFactory for Word {
    fn open(self: Arc<Self>, _: DataFormat, cx: &ReadContext) -> Reader {
        Reader::from_rows([Row(vec![self.0.clone().into()])].into_iter(), cx)
    }
}

impl<const SECOND: bool> Source for Echo<SECOND> {
    const NAME: &str = if SECOND { "second" } else { "first" };
    const SCHEMES: &[&str] = if SECOND { &[] } else { &["one"] };
    const OPTIONS: &[&str] = if SECOND { &[] } else { &["word", "client."] };
    type Split = Word;

    async fn recognizes(table: &TableDefinition, _: &ReadContext) -> Result<bool> {
        Ok(SECOND && table.location.ends_with(".two"))
    }

    async fn open(table: &TableDefinition, _: &ReadContext) -> Result<Self> {
        let schema = TableSchema::new(vec![Field::new("word", DataType::Utf8, true)]);
        Ok(Self(
            schema,
            table.options.get("word").unwrap_or("none").to_owned(),
        ))
    }

    fn schema(&self) -> &TableSchema {
        &self.0
    }

    fn scan(&self, _: ScanRequest) -> Scan<Word> {
        Scan::of([Word(self.1.clone())])
    }
}

fn connectors() -> Connectors {
    Connectors::new().with::<Echo<false>>().with::<Echo<true>>()
}

async fn only_split(connectors: &Connectors, table: TableDefinition) -> Result<Split> {
    let cx = ReadContext::default();
    let mut plan = connectors
        .open(&table, &cx)
        .await?
        .plan(&Query::new(vec![0]), &cx)?;
    Ok(plan.splits.try_next().await?.unwrap())
}

async fn word(split: Split) -> Value {
    let rows = split
        .open(DataFormat::Row, &ReadContext::default())
        .into_rows()
        .try_concat()
        .await;
    rows.unwrap()[0].0[0].clone()
}

#[tokio::test]
async fn name_outranks_scheme_and_scheme_outranks_content() {
    let found = async |table| {
        connectors()
            .open(&table, &ReadContext::default())
            .await
            .map(|table| table.connector())
    };
    assert_eq!(
        found(TableDefinition::new("a.two")).await.unwrap(),
        "second"
    );
    assert_eq!(
        found(TableDefinition::new("ONE://a.two")).await.unwrap(),
        "first"
    );
    assert_eq!(
        found(TableDefinition::new("one://a").with_format("Second"))
            .await
            .unwrap(),
        "second"
    );
    for unknown in [
        TableDefinition::new("a"),
        TableDefinition::new("a").with_format("third"),
    ] {
        assert!(
            found(unknown)
                .await
                .unwrap_err()
                .to_string()
                .contains("first, second")
        );
    }
}

#[tokio::test]
async fn unknown_option_is_refused_and_no_value_is_shown() {
    let table = TableDefinition::new("one://").with_option("client.password", "hunter2");
    assert!(!format!("{table:?}").contains("hunter2"));
    only_split(&connectors(), table.clone()).await.unwrap();
    let error = only_split(&connectors(), table.with_option("wrod", "hunter2"))
        .await
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "unknown option 'wrod'. These are known: client., word."
    );
}

#[tokio::test]
async fn default_reaches_only_a_connector_that_takes_it_and_yields_to_the_table() {
    let mut defaults = Options::default();
    defaults.set("WORD", "default");
    assert!(
        Connectors::new()
            .with::<Echo<true>>()
            .with_defaults(defaults.clone())
            .is_err()
    );
    let connectors = connectors().with_defaults(defaults).unwrap();
    let read = async |table| word(only_split(&connectors, table).await.unwrap()).await;
    assert_eq!(read(TableDefinition::new("one://")).await, "default".into());
    assert_eq!(
        read(TableDefinition::new("one://").with_option("word", "own")).await,
        "own".into()
    );
    assert_eq!(read(TableDefinition::new("a.two")).await, "none".into());
}

#[tokio::test]
async fn split_survives_a_trip_through_bytes_to_another_registry() {
    let table = TableDefinition::new("one://").with_option("word", "carried");
    let mut bytes = only_split(&connectors(), table)
        .await
        .unwrap()
        .to_bytes()
        .unwrap();
    assert_eq!(
        word(connectors().split(&bytes).unwrap()).await,
        "carried".into()
    );
    assert!(
        Connectors::new()
            .split(&bytes)
            .unwrap_err()
            .to_string()
            .contains("no connector is called first")
    );
    assert_eq!(
        *connectors().split(b"junk").unwrap_err().kind(),
        ErrorKind::Damaged
    );
    bytes[1] += 1;
    assert!(
        connectors()
            .split(&bytes)
            .unwrap_err()
            .to_string()
            .contains("version 2")
    );
}
