//! One process, which does to the real table what an operation does to the model.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type};
use futures::TryStreamExt;
use lakehead_connector::{
    Advance, Comparison, DataFormat, Predicate, ReadContext, Result, TableDefinition, TableSchema,
    Task, Vacuum, WriteMode, WriteRequest,
};
use lakehead_delta::Delta;
use lakehead_files::Folder;
use lakehead_planner::{Connectors, Query};
use lakehead_store::{Store, if_found};
use lakehead_table::{Step, TableSink};

use super::machine::{Machine, Process};
use super::model::{Answer, Operation, Row};
use super::store::BUCKET;
use crate::history::open_format;
use crate::log::disk::Disk;
use crate::maintenance::Goal;
use crate::write::Writer;
use crate::{LiveSink, create};

const STREAM: &str = "stream";

/// The kind of a schedule's table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Live,
    Delta,
    Folder,
}

impl Kind {
    /// Segments roll every few appends, and whatever can be removed is removed at once.
    pub(super) fn definition(self) -> TableDefinition {
        let table = TableDefinition::new(format!("{BUCKET}table/"))
            .with_columns(vec![
                Field::new("id", DataType::Int64, true),
                Field::new("k", DataType::Utf8, true),
            ])
            .with_key("k", None);
        match self {
            Self::Live => table
                .with_format("live")
                .with_option("log", "/log/")
                .with_option("tier_size", "1KB")
                .with_option("retention", "0"),
            Self::Delta => table.with_format("delta"),
            Self::Folder => table.with_format("parquet"),
        }
    }
}

fn connectors() -> Connectors {
    Connectors::new()
        .with_sink::<TableSink<Folder>>()
        .with_sink::<TableSink<Delta>>()
        .with_sink::<LiveSink<Delta>>()
}

#[derive(Clone)]
pub(super) struct Actor {
    pub(super) process: Process,
    pub(super) cx: ReadContext,
    kind: Kind,
    writer: Arc<Mutex<Option<Arc<Writer>>>>,
    /// The context of the statement that it has started last.
    statement: Arc<Mutex<ReadContext>>,
}

impl Actor {
    pub(super) fn start(machine: &Arc<Mutex<Machine>>, kind: Kind) -> Self {
        let process = Process::start(machine);
        let cx = ReadContext::default()
            .with_resource::<Arc<dyn Disk>>(Arc::new(process.clone()))
            .with_resource::<Arc<dyn Store>>(Arc::new(process.clone()));
        Self {
            process,
            cx,
            kind,
            writer: Arc::default(),
            statement: Arc::default(),
        }
    }

    pub(super) async fn create(&self) -> Result<()> {
        connectors()
            .create(&self.kind.definition(), &self.cx)
            .await
            .map(drop)
    }

    pub(super) async fn perform(&self, operation: &Operation) -> Result<Answer> {
        let table = self.kind.definition();
        match (operation, self.kind) {
            (
                Operation::Append {
                    rows,
                    sequence,
                    adds_column,
                },
                _,
            ) => return self.append(batch(rows, *adds_column), *sequence).await,
            (Operation::Scan, _) => return scan(&table, &self.cx).await.map(Answer::Rows),
            (Operation::Read, _) => {
                let cx = self.cx.clone().for_statement();
                *self.statement.lock().unwrap() = cx.clone();
                connectors().take_snapshot(&table, &cx).await?;
                return scan(&table, &cx).await.map(Answer::Rows);
            }
            (Operation::Overwrite { rows, .. }, _) => {
                let cx = self.statement.lock().unwrap().clone();
                write(
                    &table,
                    batch(rows, false),
                    WriteMode::ReplacePartitions,
                    None,
                    &cx,
                )
                .await?;
            }
            (Operation::Delete(partition), _) => {
                let condition = Predicate::compare("k", Comparison::Eq, partition.to_string());
                connectors()
                    .open(&table, &self.cx)
                    .await?
                    .delete(&[condition.into()])
                    .await?;
            }
            (Operation::Tier, Kind::Live) => _ = self.writer().await?.maintain(Goal::Tier).await?,
            (Operation::Compact, Kind::Live) => {
                _ = self.writer().await?.maintain(Goal::Compact).await?
            }
            (Operation::Tier, Kind::Delta) => {
                _ = connectors()
                    .open(&table, &self.cx)
                    .await?
                    .history()?
                    .optimize()
                    .await?
            }
            (Operation::Compact, Kind::Delta) => {
                let mut request = Vacuum::default();
                request.retention = Some(Duration::ZERO);
                connectors()
                    .open(&table, &self.cx)
                    .await?
                    .history()?
                    .vacuum(request)
                    .await?;
            }
            (Operation::Tier | Operation::Compact, Kind::Folder) => {}
        }
        Ok(Answer::Done)
    }

    async fn append(&self, rows: RecordBatch, sequence: Option<u64>) -> Result<Answer> {
        let table = self.kind.definition();
        if self.kind == Kind::Live {
            let step = sequence.map(|number| Step::Sequence(STREAM.to_owned(), number));
            let is_new = self.writer().await?.append(rows.into(), step).await?;
            return Ok(if is_new {
                Answer::Appended
            } else {
                Answer::Repeat
            });
        }
        let mut advance = None;
        if let Some(number) = sequence {
            let from = connectors().position(&table, STREAM, &self.cx).await?;
            if from.as_ref().map(|position| position.parse().unwrap()) >= Some(number) {
                return Ok(Answer::Repeat);
            }
            advance = Some(Advance::new(STREAM, from, number.to_string()));
        }
        write(&table, rows, WriteMode::Append, advance, &self.cx)
            .await
            .map(|()| Answer::Appended)
    }

    /// One whose sync has failed appends no more, so it gives way to a new one.
    async fn writer(&self) -> Result<Arc<Writer>> {
        let known = self.writer.lock().unwrap().clone();
        if let Some(writer) = known
            && writer.is_trusted().await
        {
            return Ok(writer);
        }
        let table = self.kind.definition();
        let writer =
            create::declare(&open_format::<Delta>(&table, &self.cx).await?, &table).await?;
        Ok(Arc::clone(self.writer.lock().unwrap().insert(writer)))
    }
}

async fn write(
    table: &TableDefinition,
    rows: RecordBatch,
    mode: WriteMode,
    advance: Option<Advance>,
    cx: &ReadContext,
) -> Result<()> {
    let schema = TableSchema::new(rows.schema().fields().clone()).partitioned_by(["k"])?;
    let job = connectors()
        .write(table, &WriteRequest::new(schema, mode), cx)
        .await?;
    let mut writer = job.writers().create(Task::new(0), DataFormat::Columnar, cx);
    writer.write_columns(rows).await?;
    job.commit(&[writer.commit().await?], advance.as_ref())
        .await
        .map(drop)
}

pub(super) async fn scan(table: &TableDefinition, cx: &ReadContext) -> Result<Vec<Row>> {
    let Some(table) = if_found(connectors().open(table, cx).await)? else {
        return Ok(Vec::new());
    };
    let (plan, mut rows) = (table.plan(&Query::new(vec![0, 1]), cx)?, Vec::new());
    let mut batches = plan
        .splits
        .map_ok(|split| plan.reader.read(&split, DataFormat::Columnar, cx))
        .try_flatten();
    while let Some(batch) = batches.try_next().await? {
        let keys = cast(batch.column(1), &DataType::Utf8View)?;
        let partitions = keys
            .as_string_view()
            .iter()
            .map(|text| text.unwrap().parse::<u8>().unwrap());
        rows.extend(
            batch
                .column(0)
                .as_primitive::<Int64Type>()
                .values()
                .iter()
                .copied()
                .zip(partitions),
        );
    }
    rows.sort_unstable();
    Ok(rows)
}

fn batch(rows: &[Row], adds_column: bool) -> RecordBatch {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0)));
    let keys: ArrayRef = Arc::new(StringArray::from_iter_values(
        rows.iter().map(|row| row.1.to_string()),
    ));
    let added = adds_column.then(|| (format!("since_{}", rows[0].0), Arc::clone(&ids)));
    RecordBatch::try_from_iter(
        [("id".to_owned(), ids), ("k".to_owned(), keys)]
            .into_iter()
            .chain(added),
    )
    .unwrap()
}
