//! Python's own data as a table.

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use lakehead::Result;
use lakehead::connector::{Table, TableSchema};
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
            Ok(Self(Table::of_rows(schema, batches, None)))
        })
    }
}

fn plain(column: &FieldRef) -> Field {
    match column.data_type() {
        DataType::Dictionary(_, values) => Field::new(column.name(), values.as_ref().clone(), true),
        other => Field::new(column.name(), other.clone(), true),
    }
}
