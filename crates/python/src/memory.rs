//! Python's own data as a table.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use lakehead::connector::{
    Estimate, InlineRows, ReadContext, Scan, ScanRequest, Source, Table, TableDefinition,
    TableSchema,
};
use lakehead::{Error, Result};
use pyo3::prelude::*;

use crate::failure::Outcome;
use crate::runtime::guard;
use crate::schema::conformed;
use crate::{capsule, from_python};

/// Arrow data, a data frame or dicts, ready to be attached to a session.
#[pyclass(frozen, module = "lakehead._engine")]
pub(crate) struct Attachment(pub(crate) Table);

#[pymethods]
impl Attachment {
    #[new]
    fn new(data: &Bound<'_, PyAny>) -> Outcome<Self> {
        guard(|| {
            let (given, batches) = match capsule::import(data)? {
                Some(rows) => rows,
                None => from_python::batch(data, &Fields::empty())
                    .map(|batch| (batch.schema(), vec![batch]))?,
            };
            let schema = TableSchema::new(given.fields().iter().map(plain).collect::<Fields>());
            let batches = batches
                .iter()
                .map(|batch| conformed(batch, schema.columns()))
                .collect::<Result<_>>()?;
            Ok(Self(Table::new(Memory { schema, batches })))
        })
    }
}

fn plain(column: &FieldRef) -> Field {
    match column.data_type() {
        DataType::Dictionary(_, values) => Field::new(column.name(), values.as_ref().clone(), true),
        other => Field::new(column.name(), other.clone(), true),
    }
}

struct Memory {
    schema: TableSchema,
    batches: Vec<RecordBatch>,
}

impl Source for Memory {
    const NAME: &str = "memory";

    type Split = InlineRows;

    async fn open(_: &TableDefinition, _: &ReadContext) -> Result<Self> {
        Err(Error::unsupported("a program's own data has no location"))
    }

    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    async fn estimate(&self, _: &ReadContext) -> Result<Option<Estimate>> {
        Ok(Some(Estimate::of_rows(
            self.batches
                .iter()
                .map(|batch| batch.num_rows() as u64)
                .sum(),
        )))
    }

    fn scan(&self, request: ScanRequest) -> Scan<InlineRows> {
        let size = request.context.batch_size();
        let slices = move |batch: RecordBatch| {
            let rows = batch.num_rows();
            (0..rows)
                .step_by(size)
                .map(move |start| InlineRows(batch.slice(start, size.min(rows - start))))
        };
        Scan::of(self.batches.clone().into_iter().flat_map(slices))
    }
}
