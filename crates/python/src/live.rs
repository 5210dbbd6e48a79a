//! A live table that is open for appending.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Fields};
use lakehead::connector::{ReadContext, TableDefinition, TableSchema, find_field};
use lakehead::{Error, LiveTable, Result};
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

    /// If it `is_strict`, they have no field that the table lacks.
    fn batches(&self, rows: &Bound<'_, PyAny>, is_strict: bool) -> Outcome<Vec<RecordBatch>> {
        let (table, batches) = (self.table.get()?, self.converted(rows)?);
        let check = |schema: TableSchema| {
            batches.iter().try_for_each(|batch| {
                check_known(batch.schema_ref().fields(), schema.columns().fields(), "")
            })
        };
        // Another writer may have added the column.
        if is_strict && check(table.schema()).is_err() {
            wait(rows.py(), &self.cx, async || {
                check(table.latest_schema().await?)
            })?;
        }
        Ok(batches)
    }

    fn converted(&self, rows: &Bound<'_, PyAny>) -> Outcome<Vec<RecordBatch>> {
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
        is_strict: bool,
    ) -> Outcome<bool> {
        let (table, batches) = (self.table.get()?, self.batches(rows, is_strict)?);
        wait(py, &self.cx, async || match &step {
            Some((stream, sequence)) => table.append_once(batches, stream, *sequence).await,
            None => table.append(batches).await.map(|()| true),
        })
    }

    fn upsert(&self, py: Python<'_>, rows: &Bound<'_, PyAny>, is_strict: bool) -> Outcome<()> {
        let (table, batches) = (self.table.get()?, self.batches(rows, is_strict)?);
        wait(py, &self.cx, async || table.upsert(batches).await)
    }

    fn delete(&self, py: Python<'_>, keys: &Bound<'_, PyAny>) -> Outcome<()> {
        let (table, batches) = (self.table.get()?, self.converted(keys)?);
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

/// Refuses a field of `given`, at any depth, that is not among those that are `known` after `path`.
fn check_known(given: &Fields, known: &Fields, path: &str) -> Result<()> {
    fn within(data_type: &DataType) -> Option<&Fields> {
        match data_type {
            DataType::Struct(fields) => Some(fields),
            DataType::List(element) | DataType::LargeList(element) => within(element.data_type()),
            _ => None,
        }
    }
    given.iter().try_for_each(|field| {
        let name = format!("{path}{}", field.name());
        let Some((_, own)) = find_field(known, field.name()) else {
            let names =
                Vec::from_iter(known.iter().map(|own| format!("{path}{}", own.name()))).join(", ");
            return Err(Error::invalid(format!(
                "the table has no field {name}, and is open as strict."
            ))
            .with_hint(format!("It has {names:.300}. To add one, use ALTER TABLE.")));
        };
        match within(field.data_type()).zip(within(own.data_type())) {
            Some((given, known)) => check_known(given, known, &format!("{name}.")),
            None => Ok(()),
        }
    })
}
