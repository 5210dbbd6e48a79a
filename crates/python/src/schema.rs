//! A table's columns, and the partition columns among them, and rows that are made to have given columns.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{FieldRef, Fields, SchemaRef};
use lakehead::connector::{TableSchema, assign, find_field, type_name};
use lakehead::{Error, Result};
use pyo3::prelude::*;

use crate::capsule::{self, Capsule};
use crate::failure::Outcome;

#[pyclass(frozen, module = "lakehead._engine")]
pub(crate) struct Schema(pub(crate) TableSchema);

#[pymethods]
impl Schema {
    #[staticmethod]
    fn from_bytes(bytes: &[u8]) -> Outcome<Self> {
        Ok(Self(
            ciborium::from_reader(bytes).map_err(|error| Error::damaged(error.to_string()))?,
        ))
    }

    fn to_bytes(&self) -> Outcome<Vec<u8>> {
        let mut bytes = Vec::new();
        ciborium::into_writer(&self.0, &mut bytes)
            .map_err(|error| Error::invalid(error.to_string()))?;
        Ok(bytes)
    }

    /// Each name, with its type in SQL.
    #[getter]
    fn columns(&self) -> Vec<(&str, String)> {
        let columns = self.0.columns().fields().iter();
        columns
            .map(|column| (column.name().as_str(), type_name(column.data_type())))
            .collect()
    }

    #[getter]
    fn keys(&self) -> Vec<&str> {
        self.0
            .keys()
            .iter()
            .map(|key| key.name().as_str())
            .collect()
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> Outcome<Capsule<'py>> {
        capsule::export_schema(py, self.0.columns())
    }
}

/// The position of each of the `wanted` among `columns`.
pub(crate) fn positions<'a>(
    columns: &Fields,
    wanted: impl IntoIterator<Item = &'a String>,
) -> Result<Vec<usize>> {
    let missing = |name: &String| {
        let names: Vec<_> = columns
            .iter()
            .map(|column| column.name().as_str())
            .collect();
        Error::invalid(format!(
            "there is no column {name}. These are: {}.",
            names.join(", ")
        ))
    };
    let position = |name: &String| Ok(find_field(columns, name).ok_or_else(|| missing(name))?.0);
    wanted.into_iter().map(position).collect()
}

pub(crate) fn names(schema: &SchemaRef) -> impl Iterator<Item = &String> {
    schema.fields().iter().map(|field| field.name())
}

/// The columns of `batch`, in their order, with the names and types of `schema`.
pub(crate) fn conformed(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let fit = |(values, column): (_, &FieldRef)| assign(values, column);
    let columns = batch.columns().iter().zip(schema.fields()).map(fit);
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        Arc::clone(schema),
        columns.collect::<Result<_>>()?,
        &options,
    )?)
}
