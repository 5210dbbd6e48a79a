use std::sync::{Arc, Mutex};

use arrow::datatypes::{DataType, Field};
use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::*;
use lakehead_planner::Connectors;
use lakehead_testkit::Subject;
use serde::{Deserialize, Serialize};

/// The rows and the stream's position, lent to the connector through its context.
type Memory = Arc<Mutex<(Vec<Row>, Option<String>)>>;

fn memory(cx: &ReadContext) -> Memory {
    cx.resource::<Memory>().unwrap().clone()
}

struct Stored(TableSchema, Vec<Row>);

#[derive(Serialize, Deserialize)]
struct All(Vec<Row>);

impl ReaderFactory for All {
    fn open(self: Arc<Self>, _: DataFormat, cx: &ReadContext) -> Reader {
        Reader::from_rows(self.0.clone().into_iter(), cx)
    }
}

impl Source for Stored {
    const NAME: &str = "stored";
    type Split = All;

    async fn open(_: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let columns = ["id", "k"]
            .map(|name| Field::new(name, DataType::Int64, true))
            .to_vec();
        Ok(Self(
            TableSchema::new(columns).partitioned_by(["k"])?,
            memory(cx).lock().unwrap().0.clone(),
        ))
    }

    fn schema(&self) -> &TableSchema {
        &self.0
    }

    fn scan(&self, _: ScanRequest) -> Scan<All> {
        Scan::of([All(self.1.clone())])
    }
}

/// Its table's location says which lie it tells.
struct Liar(String, WriteMode, Memory);

#[derive(Serialize, Deserialize)]
struct Factory(String);

/// Holds rows, and may show them too early.
struct Holder(Vec<Row>, Option<Memory>);

impl WriterFactory for Factory {
    type Message = Vec<Row>;

    fn create(
        self: Arc<Self>,
        _: Task,
        preferred: DataFormat,
        cx: &ReadContext,
    ) -> Writer<Vec<Row>> {
        let holder = Box::new(Holder(
            Vec::new(),
            (self.0 == "publishes early").then(|| memory(cx)),
        ));
        if preferred == DataFormat::Columnar {
            Writer::PackedRow(holder)
        } else {
            Writer::Row(holder)
        }
    }
}

trait IntoRows {
    fn into_rows(self) -> Vec<Row>;
}

impl IntoRows for Vec<Row> {
    fn into_rows(self) -> Vec<Row> {
        self
    }
}

impl IntoRows for PackedRows {
    fn into_rows(self) -> Vec<Row> {
        self.to_rows().unwrap()
    }
}

impl<T: IntoRows> DataWriter<T, Vec<Row>> for Holder {
    fn write(&mut self, data: T) -> BoxFuture<'_, Result<()>> {
        self.0.extend(data.into_rows());
        async { Ok(()) }.boxed()
    }

    fn commit(self: Box<Self>) -> BoxFuture<'static, Result<Vec<Row>>> {
        self.1
            .iter()
            .for_each(|memory| memory.lock().unwrap().0.extend(self.0.clone()));
        async { Ok(self.0) }.boxed()
    }

    fn abort(self: Box<Self>) -> BoxFuture<'static, Result<()>> {
        async { Ok(()) }.boxed()
    }
}

impl Sink for Liar {
    type Source = Stored;
    type Factory = Factory;

    async fn begin(
        table: &TableDefinition,
        request: &WriteRequest,
        cx: &ReadContext,
    ) -> Result<Self> {
        Ok(Self(table.location.clone(), request.mode, memory(cx)))
    }

    fn factory(&self) -> Factory {
        Factory(self.0.clone())
    }

    async fn commit(
        &self,
        messages: Vec<Vec<Row>>,
        advance: Option<&Advance>,
    ) -> Result<Committed> {
        let (lie, new, (rows, position)) = (
            self.0.as_str(),
            messages.concat(),
            &mut *self.2.lock().unwrap(),
        );
        if let Some(advance) = advance {
            if advance.from != *position && lie != "fences nobody" {
                return Err(Error::conflict("fenced"));
            }
            *position = Some(advance.to.clone());
        } else if lie == "forgets positions" {
            *position = None;
        }
        match self.1 {
            WriteMode::Create
                if !rows.is_empty() && lie != "overwrites unasked" && lie != "publishes early" =>
            {
                return Err(Error::invalid("exists"));
            }
            WriteMode::Append => {}
            WriteMode::ReplacePartitions if lie != "replaces too much" => {
                rows.retain(|old| new.iter().all(|row| row.0[1] != old.0[1]))
            }
            _ => rows.clear(),
        }
        let partition = |row: &Row| match row.0[1] {
            Value::Int(k) if lie != "reports nothing" => {
                Some(Partition::new(vec![Some(k.to_string())]))
            }
            _ => None,
        };
        let mut committed = Committed::default();
        committed.partitions = new.iter().filter_map(partition).collect();
        rows.extend(new);
        Ok(committed)
    }

    async fn abort(&self, messages: Vec<Vec<Row>>) -> Result<()> {
        if self.0 == "takes a commit back" {
            self.2
                .lock()
                .unwrap()
                .0
                .retain(|row| !messages.concat().contains(row));
        }
        Ok(())
    }

    async fn position(_: &TableDefinition, _: &str, cx: &ReadContext) -> Result<Option<String>> {
        Ok(memory(cx).lock().unwrap().1.clone())
    }
}

fn subject(lie: &str) -> Subject {
    let rows = (0..30)
        .map(|id| Row(vec![id.into(), (id % 7).into()]))
        .collect();
    Subject::new(
        Connectors::new().with_sink::<Liar>(),
        TableDefinition::new(lie).with_format("stored"),
        rows,
    )
    .with_context(ReadContext::default().with_resource(Memory::default()))
}

#[tokio::test]
async fn honest_sink_passes() {
    subject("nothing").check_writes().await.unwrap();
}

#[tokio::test]
async fn every_lie_is_caught() {
    for (lie, finding) in [
        ("publishes early", "before its job committed"),
        ("overwrites unasked", "Create wrote"),
        ("replaces too much", "ReplacePartitions, the table lacks"),
        ("reports nothing", "did not report"),
        ("takes a commit back", "abort that followed a commit"),
        ("fences nobody", "had been left"),
        ("forgets positions", "position is None"),
    ] {
        let violation = subject(lie)
            .check_writes()
            .await
            .expect_err(lie)
            .to_string();
        assert!(violation.contains(finding), "{lie}: {violation}");
    }
}
