//! A live table that is open for appending.

use arrow::array::RecordBatch;
use lakehead::connector::{ReadContext, TableDefinition, TableSchema};
use lakehead::{LiveTable, Result};
use lakehead_live::BlockingCallers;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::failure::Outcome;
use crate::runtime::{Local, guard, wait};
use crate::{capsule, from_python};

#[pyclass(frozen, module = "lakehead._engine")]
pub(crate) struct Live {
    table: Local<LiveTable>,
    cx: ReadContext,
}

impl Live {
    pub(crate) async fn open(table: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let cx = cx.clone().with_resource(BlockingCallers);
        Ok(Self::new(LiveTable::open(table, &cx).await?, cx))
    }

    pub(crate) async fn create(table: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let cx = cx.clone().with_resource(BlockingCallers);
        Ok(Self::new(LiveTable::create(table, &cx).await?, cx))
    }

    fn batches(&self, rows: &Bound<'_, PyAny>) -> Outcome<Vec<RecordBatch>> {
        let table = self.table.get()?;
        if let Some((_, batches)) = guard(|| capsule::import(rows))? {
            return Ok(batches);
        }
        let typed = |schema: TableSchema| {
            guard(|| Ok(vec![from_python::batch(rows, schema.columns().fields())?]))
        };
        match typed(table.schema()) {
            // Another writer may have widened a column. An iterator cannot be read again.
            Err(_) if rows.is_instance_of::<PyList>() => {
                typed(wait(rows.py(), &self.cx, async || {
                    table.latest_schema().await
                })?)
            }
            outcome => outcome,
        }
    }

    fn new(table: LiveTable, cx: ReadContext) -> Self {
        Self {
            table: Local::new(table),
            cx,
        }
    }
}

#[pymethods]
impl Live {
    /// Returns false for a repeat.
    fn append(
        &self,
        py: Python<'_>,
        rows: &Bound<'_, PyAny>,
        step: Option<(String, u64)>,
    ) -> Outcome<bool> {
        let (table, batches) = (self.table.get()?, self.batches(rows)?);
        wait(py, &self.cx, async || match &step {
            Some((stream, sequence)) => table.append_once(batches, stream, *sequence).await,
            None => table.append(batches).await.map(|()| true),
        })
    }

    fn upsert(&self, py: Python<'_>, rows: &Bound<'_, PyAny>) -> Outcome<()> {
        let (table, batches) = (self.table.get()?, self.batches(rows)?);
        wait(py, &self.cx, async || table.upsert(batches).await)
    }

    fn delete(&self, py: Python<'_>, keys: &Bound<'_, PyAny>) -> Outcome<()> {
        let (table, batches) = (self.table.get()?, self.batches(keys)?);
        wait(py, &self.cx, async || table.delete(batches).await)
    }

    fn sequence(&self, py: Python<'_>, stream: &str) -> Outcome<Option<u64>> {
        wait(py, &self.cx, async || {
            self.table.get()?.sequence(stream).await
        })
    }

    /// Returns the number of rows.
    fn tier(&self, py: Python<'_>) -> Outcome<u64> {
        wait(py, &self.cx, async || {
            Ok(self.table.get()?.tier().await?.rows)
        })
    }
}
