//! One process, which does to the real table what an operation does to the model.

use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Int64Type};
use futures::TryStreamExt;
use lakehead_connector::{
    Comparison, DataFormat, Predicate, Query, ReadContext, Result, Source, Table, TableDefinition,
};
use lakehead_store::Store;

use super::machine::{Machine, Process};
use super::model::{Answer, Operation, Row};
use super::store::BUCKET;
use crate::log::disk::Disk;
use crate::site::Site;
use crate::upkeep::Effort;
use crate::write::{Change, Dropping, Step, Writer};
use crate::{Live, create};

/// Segments roll every few appends, and whatever can be removed is removed at once.
pub(super) fn definition() -> TableDefinition {
    TableDefinition::new(format!("{BUCKET}table/"))
        .with_columns(vec![
            Field::new("id", DataType::Int64, true),
            Field::new("k", DataType::Utf8, true),
        ])
        .with_key("k", None)
        .with_option("log", "/log/")
        .with_option("tier_size", "1KB")
        .with_option("retention", "0")
}

#[derive(Clone)]
pub(super) struct Actor {
    pub(super) process: Process,
    pub(super) cx: ReadContext,
    writer: Arc<Mutex<Option<Arc<Writer>>>>,
}

impl Actor {
    pub(super) fn start(machine: &Arc<Mutex<Machine>>) -> Self {
        let process = Process::start(machine);
        let cx = ReadContext::default()
            .with_resource::<Arc<dyn Disk>>(Arc::new(process.clone()))
            .with_resource::<Arc<dyn Store>>(Arc::new(process.clone()));
        Self {
            process,
            cx,
            writer: Arc::default(),
        }
    }

    pub(super) async fn writer(&self) -> Result<Arc<Writer>> {
        if let Some(writer) = self.writer.lock().unwrap().clone() {
            return Ok(writer);
        }
        let writer = create::declare(&Site::new(&definition(), &self.cx)?, &definition()).await?;
        Ok(Arc::clone(self.writer.lock().unwrap().insert(writer)))
    }

    pub(super) async fn perform(&self, operation: &Operation) -> Result<Answer> {
        match self.attempt(operation).await {
            Err(error) if error.to_string().starts_with("this handle appends no more") => {
                *self.writer.lock().unwrap() = None;
                self.attempt(operation).await
            }
            outcome => outcome,
        }
    }

    async fn attempt(&self, operation: &Operation) -> Result<Answer> {
        match operation {
            Operation::Append {
                rows,
                sequence,
                adds_column,
            } => {
                let step = sequence.map(|it| Step::Sequence("stream".to_owned(), it));
                let is_new = self
                    .writer()
                    .await?
                    .append(batch(rows, *adds_column).into(), step)
                    .await?;
                return Ok(if is_new {
                    Answer::Appended
                } else {
                    Answer::Repeat
                });
            }
            Operation::Overwrite(rows) => {
                let writer = self.writer().await?;
                let shape = writer.shape();
                let added = writer
                    .write_files(&shape, &[shape.fit(&batch(rows, false))?])
                    .await?;
                writer
                    .change(Change {
                        shape,
                        added,
                        dropping: Dropping::Written(None),
                        step: None,
                    })
                    .await?;
            }
            Operation::Delete(partition) => {
                let condition = Predicate::compare("k", Comparison::Eq, partition.to_string());
                Table::new(Live::open(&definition(), &self.cx).await?)
                    .delete(&[condition.into()])
                    .await?;
            }
            Operation::Scan => return self.scan(definition()).await.map(Answer::Rows),
            Operation::Tier => _ = self.writer().await?.upkeep(Effort::Tier).await?,
            Operation::Compact => _ = self.writer().await?.upkeep(Effort::Compact).await?,
        }
        Ok(Answer::Done)
    }

    pub(super) async fn scan(&self, definition: TableDefinition) -> Result<Vec<Row>> {
        let table = Table::new(Live::open(&definition, &self.cx).await?);
        let (plan, mut rows) = (table.plan(&Query::new(vec![0, 1]), &self.cx)?, Vec::new());
        let mut batches = plan
            .splits
            .map_ok(|it| plan.reader.read(&it, DataFormat::Columnar, &self.cx))
            .try_flatten();
        while let Some(batch) = batches.try_next().await? {
            let partitions = batch
                .column(1)
                .as_string_view()
                .iter()
                .map(|it| it.unwrap().parse::<u8>().unwrap());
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
}

fn batch(rows: &[Row], adds_column: bool) -> RecordBatch {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(rows.iter().map(|it| it.0)));
    let keys: ArrayRef = Arc::new(StringArray::from_iter_values(
        rows.iter().map(|it| it.1.to_string()),
    ));
    let added = adds_column.then(|| (format!("since_{}", rows[0].0), Arc::clone(&ids)));
    RecordBatch::try_from_iter(
        [("id".to_owned(), ids), ("k".to_owned(), keys)]
            .into_iter()
            .chain(added),
    )
    .unwrap()
}
