//! The suite passes an honest stream in both modes and every format, and catches one that lies.

use std::sync::{Arc, Mutex};

use arrow::datatypes::{DataType, Field, Fields};
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::*;
use lakehead_planner::{Connectors, StreamMode};
use lakehead_testkit::Subject;
use serde::{Deserialize, Serialize};

/// The numbers up to a count that its context lends it. Its location says which lie it tells.
struct Counter(String, Arc<Mutex<i64>>);

#[derive(Serialize, Deserialize)]
struct Numbers(std::ops::Range<i64>, bool);

fn schema() -> TableSchema {
    TableSchema::new(vec![Field::new("n", DataType::Int64, true)])
}

/// Rows as the engine wishes them. It is the same code for both modes.
fn deliver<M: Mode>(rows: Reader<M>, format: DataFormat) -> Reader<M> {
    let columns = Arc::clone(schema().columns());
    match format {
        DataFormat::Row => rows,
        DataFormat::PackedRow => Reader::PackedRow(rows.into_packed_rows(columns)),
        DataFormat::Columnar => Reader::Columnar(rows.into_columns(columns)),
    }
}

impl Numbers {
    fn items(&self) -> DataReader<(Vec<Row>, i64)> {
        let (end, is_ahead) = (self.0.end, self.1);
        stream::iter(self.0.clone())
            .map(move |number| {
                Ok((
                    vec![Row(vec![number.into()])],
                    if is_ahead { end } else { number + 1 },
                ))
            })
            .boxed()
    }
}

impl ReaderFactory for Numbers {
    fn open(self: Arc<Self>, format: DataFormat, _: &ReadContext) -> Reader {
        deliver(
            Reader::Row(self.items().map_ok(|item| item.0).boxed()),
            format,
        )
    }
}

impl ReaderFactory<Streaming<i64>> for Numbers {
    fn open(self: Arc<Self>, format: DataFormat, _: &ReadContext) -> Reader<Streaming<i64>> {
        deliver(Reader::Row(self.items()), format)
    }
}

impl StreamSource for Counter {
    const NAME: &str = "counter";
    type Offset = i64;

    async fn open(source: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        Ok(Self(
            source.location.clone(),
            Arc::clone(cx.resource().unwrap()),
        ))
    }

    fn identity(&self) -> Option<String> {
        Some(self.0.clone())
    }

    async fn start(&self, stored: Option<i64>, start: Option<Start>) -> Result<i64> {
        let stored =
            stored.filter(|_| start.is_none() || self.0 != "obeys a start over a position");
        let stored = stored.map(|number| number - i64::from(self.0 == "repeats a row on resuming"));
        Ok(stored.unwrap_or(if start == Some(Start::Latest) {
            *self.1.lock().unwrap()
        } else {
            0
        }))
    }

    async fn schema(&self, _: &i64, _: &Fields) -> Result<TableSchema> {
        Ok(schema())
    }
}

impl MicroBatches for Counter {
    type Split = Numbers;

    async fn latest(&self, _: &i64) -> Result<Latest<i64>> {
        Ok(Latest::at(*self.1.lock().unwrap()))
    }

    fn splits(&self, from: &i64, to: &i64, _: &StreamRequest) -> Splits<Numbers> {
        stream::iter([Ok(Numbers(*from..*to, false))]).boxed()
    }
}

impl Continuous for Counter {
    type Split = Numbers;

    async fn splits(&self, from: &i64, _: &StreamRequest) -> Result<Vec<Numbers>> {
        Ok(vec![Numbers(
            *from..*self.1.lock().unwrap(),
            self.0 == "gives offsets ahead of its rows",
        )])
    }

    fn merge(&self, _: i64, reached: i64) -> i64 {
        reached
    }
}

fn subject(lie: &str, count: &Arc<Mutex<i64>>) -> Subject {
    let connectors = Connectors::new()
        .with_micro_batches::<Counter>()
        .with_continuous::<Counter>();
    let rows = (0..20).map(|number| Row(vec![number.into()])).collect();
    Subject::new(
        connectors,
        TableDefinition::new(lie).with_format("counter"),
        rows,
    )
    .with_context(ReadContext::default().with_resource(Arc::clone(count)))
}

async fn check(lie: &str, mode: StreamMode) -> Result<(), String> {
    let count = Arc::default();
    let subject = subject(lie, &count);
    subject
        .check_stream(mode, async |rows| {
            *count.lock().unwrap() += rows.len() as i64
        })
        .await
        .map_err(|violation| violation.to_string())
}

#[tokio::test]
async fn any_format_works_in_either_mode() {
    for mode in [StreamMode::MicroBatches, StreamMode::Continuous] {
        check("honest", mode).await.unwrap();
    }
}

#[tokio::test]
async fn lies_are_caught() {
    for (lie, mode, finding) in [
        (
            "repeats a row on resuming",
            StreamMode::MicroBatches,
            "should not have",
        ),
        (
            "obeys a start over a position",
            StreamMode::MicroBatches,
            "must not override",
        ),
        (
            "gives offsets ahead of its rows",
            StreamMode::Continuous,
            "left out a row",
        ),
    ] {
        let violation = check(lie, mode).await.unwrap_err();
        assert!(violation.contains(finding), "{lie}: {violation}");
    }
}
