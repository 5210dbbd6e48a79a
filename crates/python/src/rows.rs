//! Rows on their way to Python.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{RecordBatch, RecordBatchIterator};
use arrow::compute::BatchCoalescer;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use async_stream::try_stream;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead::Error;
use lakehead::connector::{DataReader, ReadContext, TableSchema, formatter};
use pyo3::prelude::*;

use crate::capsule::{self, Capsule};
use crate::failure::Outcome;
use crate::runtime::{Local, guard, wait};
use crate::schema::Schema;
use crate::to_python::objects;

/// Smaller batches are joined, since each costs a turn through Python.
const SMALL_BATCH_ROWS: usize = 4096;

/// Batches that are computed as they are asked for. An error or Ctrl-C ends them.
#[pyclass(frozen, module = "lakehead._engine")]
pub(crate) struct Rows {
    schema: SchemaRef,
    cx: ReadContext,
    /// `None` while a thread waits for a batch, and after a failure.
    rest: Local<Mutex<Option<DataReader<RecordBatch>>>>,
}

impl Rows {
    pub(crate) fn new(
        schema: SchemaRef,
        batches: DataReader<RecordBatch>,
        cx: &ReadContext,
    ) -> Self {
        Self {
            schema,
            cx: cx.clone(),
            rest: Local::new(Some(batches.fuse().boxed()).into()),
        }
    }

    pub(crate) fn none(schema: SchemaRef) -> Self {
        Self::new(schema, stream::empty().boxed(), &ReadContext::default())
    }

    /// The rows of a scan, which may have a small batch for each of many files.
    pub(crate) fn joined(
        schema: SchemaRef,
        batches: DataReader<RecordBatch>,
        cx: &ReadContext,
    ) -> Self {
        let mut joiner = BatchCoalescer::new(Arc::clone(&schema), SMALL_BATCH_ROWS * 2)
            .with_biggest_coalesce_batch_size(Some(SMALL_BATCH_ROWS));
        let joined = try_stream! {
            for await batch in batches.map_ok(Some).chain(stream::iter([Ok(None)])) {
                match batch? {
                    Some(batch) => joiner.push_batch(batch)?,
                    None => joiner.finish_buffered_batch()?,
                }
                while let Some(batch) = joiner.next_completed_batch() {
                    yield batch;
                }
            }
        };
        Self::new(schema, joined.boxed(), cx)
    }

    fn swap(
        &self,
        with: Option<DataReader<RecordBatch>>,
    ) -> Outcome<Option<DataReader<RecordBatch>>> {
        let mut rest = self
            .rest
            .get()?
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        Ok(std::mem::replace(&mut rest, with))
    }

    fn next(&self, py: Python<'_>) -> Outcome<Option<RecordBatch>> {
        let taken = || Error::invalid("these rows have failed, or another thread is reading them");
        let mut rest = self.swap(None)?.ok_or_else(taken)?;
        let (batch, rest) = wait(py, &self.cx, async move || {
            Ok((rest.try_next().await?, rest))
        })?;
        self.swap(Some(rest)).map(|_| batch)
    }
}

#[pymethods]
impl Rows {
    #[staticmethod]
    fn empty(schema: &Schema) -> Self {
        Self::none(Arc::clone(schema.0.columns()))
    }

    #[getter]
    fn schema(&self) -> Schema {
        Schema(TableSchema::new(self.schema.fields().clone()))
    }

    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> Outcome<Option<Batch>> {
        Ok(self.next(py)?.map(Batch))
    }

    /// The batches that are `held`, and then the rest, as an Arrow stream.
    fn export<'py>(this: Bound<'py, Self>, held: Vec<Bound<'py, Batch>>) -> Outcome<Capsule<'py>> {
        let held: Vec<_> = held.iter().map(|batch| Ok(batch.get().0.clone())).collect();
        let (py, schema, rows) = (this.py(), Arc::clone(&this.get().schema), this.unbind());
        let next =
            move || Python::attach(|py| rows.get().next(py).map_err(Error::from)).transpose();
        // The interface takes a C string.
        let explain =
            |error: Error| ArrowError::ExternalError(error.to_string().replace('\0', "").into());
        let rest = std::iter::from_fn(next).map(move |batch| batch.map_err(explain));
        capsule::export_stream(
            py,
            RecordBatchIterator::new(held.into_iter().chain(rest), schema),
        )
    }
}

#[pyclass(frozen, module = "lakehead._engine")]
pub(crate) struct Batch(pub(crate) RecordBatch);

#[pymethods]
impl Batch {
    fn __len__(&self) -> usize {
        self.0.num_rows()
    }

    /// Each column, as Python's values.
    fn values<'py>(&self, py: Python<'py>) -> Outcome<Vec<Vec<Bound<'py, PyAny>>>> {
        let columns = self.0.schema_ref().fields().iter().zip(self.0.columns());
        guard(|| {
            columns
                .map(|(field, column)| objects(py, column, field.name()))
                .collect()
        })
    }

    /// At most this many rows, as the command line would show them.
    fn texts(&self, rows: usize) -> Outcome<Vec<Vec<String>>> {
        guard(|| {
            let columns = self
                .0
                .columns()
                .iter()
                .map(|column| formatter(column, "NULL"));
            let columns: Vec<_> = columns.collect::<Result<_, _>>()?;
            let row = |row| {
                columns
                    .iter()
                    .map(|formatter| Ok(formatter.value(row).try_to_string()?))
                    .collect()
            };
            (0..rows.min(self.0.num_rows())).map(row).collect()
        })
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> Outcome<(Capsule<'py>, Capsule<'py>)> {
        // The protocol lets a producer leave the casting to its consumer.
        drop(requested_schema);
        guard(|| capsule::export_batch(py, &self.0))
    }
}
