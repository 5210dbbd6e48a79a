//! An append: a few rows go to the log, and many straight to history.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, stream};
use lakehead_connector::{Error, ErrorKind, Result, Row, Value};
use lakehead_table::{Operation, PartitionedWriter, Purpose, Step, Transaction, with_columns};

use super::Writer;
use crate::Data;
use crate::log::Group;
use crate::rows::{Shape, pack, packed_size};

impl Writer {
    /// Adds all of `data` or none. Returns false if `step` shows it to be a repeat.
    pub(crate) async fn append(self: &Arc<Self>, data: Data, step: Option<Step>) -> Result<bool> {
        let batches = match data {
            Data::Columns(batches) => batches,
            Data::Rows(rows) => vec![self.to_columns(rows).await?],
        };
        let shape = self.shape();
        match self
            .append_as(Arc::clone(&shape), &batches, step.clone())
            .await
        {
            Err(error) if self.was_redefined(&shape, &error) => {
                self.append_as(self.shape(), &batches, step).await
            }
            outcome => outcome,
        }
    }

    /// Adds packed rows of `shape` to the log, once the table has its columns. Returns false for a repeat.
    pub(crate) async fn append_groups(
        self: &Arc<Self>,
        shape: &Arc<Shape>,
        groups: Vec<Group>,
        step: Option<Step>,
    ) -> Result<bool> {
        let known = self.shape();
        if shape.hash != known.hash && known.layout.check_takes(&shape.layout).is_err() {
            self.alter_to(Arc::clone(&shape.layout), BTreeMap::new())
                .await?;
        }
        self.enqueue(Arc::clone(shape), groups, step).await
    }

    /// Whether `error` may be due to another writer, who has changed the table since it had the shape `known`.
    pub(crate) fn was_redefined(&self, known: &Arc<Shape>, error: &Error) -> bool {
        matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Conflict)
            && !Arc::ptr_eq(known, &self.shape())
    }

    async fn to_columns(self: &Arc<Self>, mut rows: Vec<Row>) -> Result<RecordBatch> {
        if rows
            .iter()
            .any(|Row(values)| values.len() > self.shape().schema().columns().fields().len())
        {
            // Another writer may have added a column.
            self.exclusively(|exclusive| exclusive.reload().map(drop))
                .await?;
        }
        let shape = self.shape();
        let columns = shape.schema().columns().fields();
        let least = columns
            .iter()
            .rposition(|column| shape.schema().is_key(column.name()))
            .map_or(1, |last| last + 1);
        for Row(values) in rows
            .iter_mut()
            .filter(|Row(values)| (least..columns.len()).contains(&values.len()))
        {
            values.resize(columns.len(), Value::Null);
        }
        Row::to_columns(&rows, shape.schema().columns())
    }

    async fn append_as(
        self: &Arc<Self>,
        mut shape: Arc<Shape>,
        batches: &[RecordBatch],
        step: Option<Step>,
    ) -> Result<bool> {
        let (snapshot, cx) = (self.snapshot(), &self.format.location().cx);
        for batch in batches {
            if let Some(wider) = with_columns(
                snapshot.as_ref(),
                shape.schema(),
                batch.schema_ref().fields(),
            )? {
                shape = Shape::new(Arc::new(snapshot.layout_of(&wider)?));
            }
        }
        let layout = &shape.layout;
        let checker = layout.rules.checker(layout.schema.columns(), cx)?;
        let admit = |batch| {
            layout
                .fit(batch)
                .and_then(|batch| checker.check(&batch).map(|()| batch))
        };
        let batches: Vec<_> = batches.iter().map(admit).collect::<Result<_>>()?;
        if batches.iter().map(packed_size).sum::<usize>() <= self.settings.bulk_size() {
            return self
                .append_groups(&shape, pack(&batches, layout, shape.hash)?, step)
                .await;
        }
        let files = PartitionedWriter::new(layout, Purpose::Load, 0, cx)?
            .write_all(stream::iter(batches).map(Ok).boxed())
            .await?;
        let table = self.table();
        let load =
            Transaction::new(&table, snapshot, Operation::Append).adding(Arc::clone(layout), files);
        Ok(load.moving(step).commit().await?.is_some())
    }
}
