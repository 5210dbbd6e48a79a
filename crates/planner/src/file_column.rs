//! The column that says which file a row comes from. No source knows of it: it is added to each split's rows.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringViewArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use lakehead_connector::Result;

/// Its name.
#[doc(hidden)]
pub const FILE: &str = "_file";

pub(crate) fn field() -> Field {
    Field::new(FILE, DataType::Utf8View, true)
}

pub(crate) fn without(columns: &Schema) -> SchemaRef {
    Arc::new(Schema::new(Vec::from_iter(
        columns
            .fields()
            .iter()
            .filter(|column| column.name() != FILE)
            .cloned(),
    )))
}

/// `batch`, followed by that column.
pub(crate) fn added(batch: &RecordBatch, file: Option<&str>) -> Result<RecordBatch> {
    let fields = batch
        .schema_ref()
        .fields()
        .iter()
        .cloned()
        .chain([field().into()]);
    let path = arrow::compute::take(
        &StringViewArray::from(vec![file]),
        &arrow::array::UInt8Array::from_value(0, batch.num_rows()),
        None,
    )?;
    Ok(RecordBatch::try_new(
        Arc::new(Schema::new(Vec::from_iter(fields))),
        [batch.columns(), &[path]].concat(),
    )?)
}
