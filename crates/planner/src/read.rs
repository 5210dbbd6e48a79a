//! Any split's rows become the columns that a query asked for.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use futures::{StreamExt, stream};
use lakehead_connector::{
    Condition, Counter, DataFormat, DataReader, Error, Hints, ReadContext, Result, Row, TableSchema,
};

use crate::file_column::{self, FILE};
use crate::{Query, Split};

/// Reads the splits of a [`Plan`](crate::Plan) as the query's columns, whatever their format. It is the one
/// place that converts, and that makes up for what a source ignored. Clones are cheap.
#[derive(Clone)]
#[doc(hidden)]
pub struct SplitReader(Arc<Shapes>);

#[derive(Clone)]
struct Shapes {
    /// A split delivers either every column of the table, or the requested ones.
    table: SchemaRef,
    requested: SchemaRef,
    output: SchemaRef,
    /// Conditions that neither the source nor the engine applies.
    owed: Option<Condition>,
    /// If the query reads [`FILE`], its conditions on that alone.
    on_file: Option<Condition>,
}

impl SplitReader {
    pub(crate) fn new(
        table: &TableSchema,
        query: &Query,
        requested: SchemaRef,
        owed: Vec<Condition>,
    ) -> Result<Self> {
        let columns = table.columns();
        Ok(Self(Arc::new(Shapes {
            table: Arc::clone(columns),
            requested,
            output: Arc::new(columns.project(&query.columns)?),
            owed: (!owed.is_empty()).then_some(Condition::And(owed)),
            on_file: None,
        })))
    }

    /// The same for a table that has been given the column [`FILE`].
    pub(crate) fn naming_files(self, query: &Query) -> Self {
        let on_file = query
            .conditions
            .iter()
            .filter(|condition| condition.columns().iter().all(|column| *column == FILE));
        Self(Arc::new(Shapes {
            table: file_column::without(&self.0.table),
            on_file: Some(Condition::And(on_file.cloned().collect())),
            ..Arc::unwrap_or_clone(self.0)
        }))
    }

    /// A reader, in any process, for the [splits](crate::Table::splits) of a table with this schema.
    /// It applies every condition of `query`, which must name the columns that the planned one did.
    pub fn filtering(table: &TableSchema, query: &Query) -> Result<Self> {
        let requested = query.columns_with(&query.conditions, table.columns())?;
        let requested = Arc::new(table.columns().project(&requested)?);
        Self::new(table, query, requested, query.conditions.clone())
    }

    /// Reads one split.
    pub fn read(
        &self,
        split: &Split,
        preferred: DataFormat,
        cx: &ReadContext,
    ) -> DataReader<RecordBatch> {
        let file = self
            .0
            .on_file
            .as_ref()
            .map(|_| split.file().map(str::to_owned));
        let reader = match &self.0.on_file {
            None => split.open(preferred, cx),
            Some(wanted) if rules_out(wanted, split) => {
                cx.metrics().add(Counter::FilesSkipped, 1);
                return stream::empty().boxed();
            }
            // To the source, a hint on that column would be one on a column that is null.
            Some(_) => split.open(preferred, &cx.clone().with_hints(Hints::default())),
        };
        let metrics = cx.metrics().clone();
        let splits = match reader.format() {
            DataFormat::Row => Counter::RowSplits,
            DataFormat::PackedRow => Counter::PackedRowSplits,
            DataFormat::Columnar => Counter::ColumnarSplits,
        };
        metrics.add(splits, 1);
        let (typing, finishing) = (Arc::clone(&self.0), Arc::clone(&self.0));
        let (requested, connector) = (Arc::clone(&self.0.requested), split.connector());
        let blame =
            move |error: Error| error.at(format_args!("a split of the {connector} connector"));
        let batches = reader.into_columns_with(
            move |rows| typing.columns_of(rows).map_err(blame),
            move |rows| rows.unpack(|name| requested.fields().find(name).is_some()),
        );
        let finish = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            metrics.add(Counter::RowsRead, batch.num_rows());
            let batch = select(&batch, &finishing.requested).map_err(blame)?;
            match &file {
                Some(file) => finishing.finish(&file_column::added(&batch, file.as_deref())?),
                None => finishing.finish(&batch),
            }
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
        Row::to_columns(rows, schema)
    }

    /// The output, from a batch of the requested columns.
    fn finish(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let output = select(batch, &self.output)?;
        match &self.owed {
            Some(owed) => Ok(filter_record_batch(&output, &owed.matches(batch)?)?),
            None => Ok(output),
        }
    }
}

fn rules_out(wanted: &Condition, split: &Split) -> bool {
    let options = RecordBatchOptions::new().with_row_count(Some(1));
    let matches = || {
        let row =
            RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)?;
        wanted.matches(&file_column::added(&row, split.file())?)
    };
    matches().is_ok_and(|kept| kept.true_count() == 0)
}

fn select(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    if batch.schema_ref() == schema {
        return Ok(batch.clone());
    }
    let columns = schema.fields().iter().map(|field| column(batch, field));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        Arc::clone(schema),
        columns.collect::<Result<_>>()?,
        &options,
    )?)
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
