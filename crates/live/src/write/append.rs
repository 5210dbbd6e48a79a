//! An append: a few rows go to the log, and many straight to history.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, stream};
use lakehead_connector::{Error, ErrorKind, Result, Row, Value};
use lakehead_table::{
    Operation, PartitionedWriter, Purpose, Step, Transaction, Upsert, approximate_size,
    with_columns,
};

use super::Writer;
use crate::Data;
use crate::log::Group;
use crate::rows::{Shape, pack};

impl Writer {
    /// Adds all of `data` or none. Returns false if `step` shows it to be a repeat.
    pub(crate) async fn append(self: &Arc<Self>, data: Data, step: Option<Step>) -> Result<bool> {
        let append = |shape| async {
            match &data {
                Data::Columns(batches) => self.append_as(shape, batches, step.clone()).await,
                Data::Rows(rows) => {
                    let batch = self.to_columns(rows.clone()).await?;
                    self.append_as(self.shape(), &[batch], step.clone()).await
                }
            }
        };
        self.in_latest_shape(append).await
    }

    /// Deletes the rows that have the primary keys in `data`.
    pub(crate) async fn delete(self: &Arc<Self>, data: Data) -> Result<()> {
        let delete = |shape: Arc<Shape>| async {
            let layout = Arc::clone(&shape.layout);
            self.check_has_primary_key()?;
            let batches = match &data {
                Data::Columns(batches) => batches.clone(),
                Data::Rows(rows) => vec![Row::to_columns(
                    rows,
                    &Arc::new(layout.schema.columns().project(&layout.key_positions())?),
                )?],
            };
            let checker = layout
                .rules
                .checker(layout.schema.columns(), &self.format.location().cx)?;
            let admit = |batch| {
                layout.admit_keys(batch, &checker).map(|rows| Upsert {
                    rows,
                    deletes: true,
                })
            };
            let upserts = batches.iter().map(admit).collect::<Result<_>>()?;
            self.write(shape, upserts, None).await
        };
        self.in_latest_shape(delete).await.map(drop)
    }

    pub(crate) fn check_has_primary_key(&self) -> Result<()> {
        match self.shape().layout.has_primary_key() {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "{} has no primary key, by which to find a row.",
                self.format.location().root
            ))
            .with_hint("Use UPDATE, DELETE or MERGE, or copy it to a table that has one.")),
        }
    }

    /// Learns what other writers have done to the table's columns.
    pub(crate) async fn catch_up(self: &Arc<Self>) -> Result<()> {
        self.exclusively(|_| Ok(())).await
    }

    /// Does `work`, and once more if it may have failed because another writer has changed the table's columns.
    pub(crate) async fn in_latest_shape<T, F: Future<Output = Result<T>>>(
        self: &Arc<Self>,
        work: impl Fn(Arc<Shape>) -> F,
    ) -> Result<T> {
        // A version may also change how a new column is stored.
        let (version, known) = (self.snapshot().version(), self.shape());
        let is_stale =
            || self.snapshot().version() != version || !Arc::ptr_eq(&known, &self.shape());
        match work(Arc::clone(&known)).await {
            Err(error) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Conflict) => {
                match self.catch_up().await.is_ok() && is_stale() {
                    true => work(self.shape()).await,
                    false => Err(error),
                }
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
        if !Arc::ptr_eq(shape, &self.shape())
            && shape.hashes.rows != self.shape().hashes.rows
            && self.check_takes(shape).is_err()
        {
            self.alter_to(Arc::clone(&shape.layout), BTreeMap::new())
                .await?;
        }
        self.enqueue(Arc::clone(shape), groups, step).await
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
                shape = Arc::new(Shape::new(Arc::new(snapshot.layout_of(&wider)?)));
            }
        }
        let layout = &shape.layout;
        let checker = layout.rules.checker(layout.schema.columns(), cx)?;
        let admit = |batch| layout.admit(batch, &checker).map(Upsert::of);
        let upserts = batches.iter().map(admit).collect::<Result<_>>()?;
        self.write(shape, upserts, step).await
    }

    async fn write(
        self: &Arc<Self>,
        shape: Arc<Shape>,
        upserts: Vec<Upsert>,
        step: Option<Step>,
    ) -> Result<bool> {
        let (layout, size) = (
            &shape.layout,
            upserts
                .iter()
                .map(|upsert| approximate_size(&upsert.rows))
                .sum::<usize>(),
        );
        if size <= self.settings.bulk_size() {
            return self
                .append_groups(&shape, pack(upserts, layout, shape.hashes)?, step)
                .await;
        }
        let files = PartitionedWriter::new(layout, Purpose::Load, 0, &self.format.location().cx)?
            .upsert_all(stream::iter(upserts).map(Ok).boxed())
            .await?;
        let table = self.table();
        let load = Transaction::new(&table, self.snapshot(), Operation::Append)
            .adding(Arc::clone(layout), files);
        Ok(load.moving(step).commit().await?.is_some())
    }
}
