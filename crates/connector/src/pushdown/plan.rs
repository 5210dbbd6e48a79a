//! What an engine asks of the planner, and what it gets back.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, SchemaRef};
use futures::StreamExt;

use super::condition::OnError;
use crate::{
    Condition, Counter, DataFormat, DataReader, Error, ReadContext, Result, Row, Split, Splits,
    Table,
};

/// What an engine wants from a table.
#[derive(Clone)]
#[non_exhaustive]
pub struct Query {
    /// The positions in the table of the columns to deliver, in the order wanted.
    pub columns: Vec<usize>,
    /// Conditions that all must hold. The plan applies those that [`Table::support`] calls exact.
    pub conditions: Vec<Condition>,
    /// Any this many matching rows are enough. The plan may deliver more.
    pub limit: Option<usize>,
    /// See [`ScanRequest::settle_first`](crate::ScanRequest::settle_first).
    pub settle_first: bool,
    /// See [`ScanRequest::every_column`](crate::ScanRequest::every_column).
    pub every_column: bool,
}

impl Query {
    /// Every row of the columns at these positions.
    pub fn new(columns: Vec<usize>) -> Self {
        Self {
            columns,
            conditions: Vec::new(),
            limit: None,
            settle_first: false,
            every_column: false,
        }
    }
}

/// A planned scan: splits to share among workers, and the way to read them.
#[non_exhaustive]
pub struct Plan {
    /// The splits, planned as they are polled.
    pub splits: Splits<Split>,
    /// Reads any of them.
    pub reader: SplitReader,
}

impl Plan {
    pub(super) fn new(splits: Splits<Split>, reader: SplitReader) -> Self {
        Self { splits, reader }
    }
}

/// Reads the splits of a [`Plan`] as the query's columns, whatever their format. It is the one
/// place that converts, and that makes up for what a source ignored. Clones are cheap.
#[derive(Clone)]
pub struct SplitReader(Arc<Shapes>);

struct Shapes {
    connector: &'static str,
    /// A split delivers either every column of the table, or the requested ones.
    table: SchemaRef,
    requested: SchemaRef,
    output: SchemaRef,
    /// Conditions that the planner called exact, and that the source does not apply.
    owed: Vec<Condition>,
}

impl SplitReader {
    pub(super) fn new(
        table: &Table,
        query: &Query,
        requested: SchemaRef,
        owed: Vec<Condition>,
    ) -> Result<Self> {
        let columns = table.schema().columns();
        Ok(Self(Arc::new(Shapes {
            connector: table.connector(),
            table: Arc::clone(columns),
            requested,
            output: Arc::new(columns.project(&query.columns)?),
            owed,
        })))
    }

    /// Reads one split.
    pub fn read(
        &self,
        split: &Split,
        preferred: DataFormat,
        cx: &ReadContext,
    ) -> DataReader<RecordBatch> {
        let reader = split.open(preferred, cx);
        let metrics = cx.metrics().clone();
        let splits = match reader.format() {
            DataFormat::Row => Counter::RowSplits,
            DataFormat::PackedRow => Counter::PackedRowSplits,
            DataFormat::Columnar => Counter::ColumnarSplits,
        };
        metrics.add(splits, 1);
        let (typing, finishing) = (Arc::clone(&self.0), Arc::clone(&self.0));
        let requested = Arc::clone(&self.0.requested);
        let batches = reader.into_columns_with(
            move |rows| typing.columns_of(rows),
            move |rows| rows.unpack(|name| requested.fields().find(name).is_some()),
        );
        let finish = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            metrics.add(Counter::RowsRead, batch.num_rows());
            finishing.finish(&batch)
        };
        batches.map(finish).boxed()
    }
}

impl Shapes {
    fn columns_of(&self, rows: &[Row]) -> Result<RecordBatch> {
        let is_whole = |row: &Row| row.0.len() == self.table.fields().len();
        let schema = match rows.first().is_some_and(is_whole) {
            true => &self.table,
            false => &self.requested,
        };
        Row::to_columns(rows, schema).map_err(|error| self.blame(error))
    }

    fn finish(&self, delivered: &RecordBatch) -> Result<RecordBatch> {
        if self.owed.is_empty() {
            return self.select(delivered, &self.output);
        }
        let batch = self.select(delivered, &self.requested)?;
        let all = BooleanBuffer::new_set(batch.num_rows());
        let narrow = |kept, it: &Condition| it.keep(&batch, kept, OnError::Fail);
        let kept = BooleanArray::new(self.owed.iter().try_fold(all, narrow)?, None);
        Ok(filter_record_batch(
            &self.select(&batch, &self.output)?,
            &kept,
        )?)
    }

    fn select(&self, batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
        let columns = schema.fields().iter().map(|field| column(batch, field));
        let selected = columns.collect::<Result<_>>().and_then(|columns| {
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(
                Arc::clone(schema),
                columns,
                &options,
            )?)
        });
        selected.map_err(|error| self.blame(error))
    }

    fn blame(&self, error: Error) -> Error {
        error.at(format_args!("a split of the {} connector", self.connector))
    }
}

fn column(batch: &RecordBatch, field: &Field) -> Result<ArrayRef> {
    let (name, declared) = (field.name(), field.data_type());
    match batch.column_by_name(name) {
        Some(column) if column.data_type() == declared => Ok(Arc::clone(column)),
        Some(column) => Err(Error::invalid(format!(
            "column {name} came as {}, and the schema says {declared}",
            column.data_type()
        ))),
        None => Err(Error::invalid(format!("column {name} is missing"))),
    }
}
