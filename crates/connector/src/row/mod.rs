//! Rows of owned values, for sources that think in records.

mod from_column;
mod to_column;
mod value;

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};

pub use self::value::Value;
use crate::{Error, Result};

/// One row: a value for each column, in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row(pub Vec<Value>);

impl Row {
    /// Turns rows into columns, a column at a time. A value that its column cannot hold is an
    /// error that names both.
    pub fn to_columns(rows: &[Row], schema: &SchemaRef) -> Result<RecordBatch> {
        let width = schema.fields().len();
        if let Some(Row(values)) = rows.iter().find(|row| row.0.len() != width) {
            let found = values.len();
            return Err(Error::invalid(format!(
                "a row has {found} values for {width} columns"
            )));
        }
        let columns = schema.fields().iter().enumerate().map(|(index, field)| {
            Value::to_column(rows.iter().map(|row| &row.0[index]), field.data_type())
                .map_err(|error| error.at(format_args!("column {}", field.name())))
        });
        Ok(RecordBatch::try_new_with_options(
            Arc::clone(schema),
            columns.collect::<Result<_>>()?,
            &RecordBatchOptions::new().with_row_count(Some(rows.len())),
        )?)
    }

    /// Turns columns into rows, a column at a time.
    pub fn from_columns(batch: &RecordBatch) -> Result<Vec<Row>> {
        let fields = batch.schema_ref().fields();
        let records = from_column::records(fields, batch.columns(), batch.num_rows())?;
        Ok(records.into_iter().map(Row).collect())
    }
}
