//! Tasks write files, and a driver commits them. Each step may begin the job anew in its own process.

use std::collections::HashSet;

use arrow::datatypes::{Field, Fields, SchemaRef};
use lakehead::connector::{
    Advance, DataFormat, Inference, PARTITIONING, PRIMARY_KEY, ReadContext, TableDefinition,
    TableSchema, Task, WriteMode, WriteRequest,
};
use lakehead::{Error, ErrorKind, Result};
use lakehead_planner::Message;
use pyo3::prelude::*;

use crate::capsule::import_rows;
use crate::failure::Outcome;
use crate::handle::{Handle, LIVE, Named};
use crate::runtime::wait;
use crate::schema::{Schema, conformed, names};

#[pyclass(frozen, module = "lakehead._engine")]
pub(crate) struct Job {
    session: Handle,
    table: TableDefinition,
    schema: TableSchema,
    job: lakehead_planner::Job,
}

impl Job {
    pub(crate) async fn begin(
        table: &Named,
        columns: &SchemaRef,
        mut keys: Vec<String>,
        mode: &str,
        new_format: &str,
        read_snapshot: Option<String>,
    ) -> Result<Self> {
        let (session, mut definition) = (table.session.get()?, table.definition.clone());
        if let Some(terms) = TableDefinition::default()
            .with_partitioning(&keys)
            .options
            .get(PARTITIONING)
        {
            definition.options.set(PARTITIONING, terms);
            keys.clear();
        }
        if definition.options.get(PRIMARY_KEY).is_some() {
            definition.format.get_or_insert_with(|| LIVE.to_owned());
        }
        let mut sampled = definition.clone();
        sampled.inference = Inference::Sample;
        match session.table_as(&table.name, sampled).await {
            Ok(open) if keys.is_empty() => {
                keys.extend(open.schema().keys().iter().map(|key| key.name().clone()))
            }
            Ok(_) => {}
            Err(error) if *error.kind() == ErrorKind::NotFound => {
                _ = definition
                    .format
                    .get_or_insert_with(|| new_format.to_owned())
            }
            Err(error) => return Err(error),
        }
        let mut seen = HashSet::new();
        if let Some(twice) = names(columns).find(|name| !seen.insert(name.to_lowercase())) {
            return Err(Error::invalid(format!(
                "the rows have two columns called {twice}. Rename one."
            )));
        }
        let columns: Fields = columns
            .fields()
            .iter()
            .map(|field| Field::new(field.name(), field.data_type().clone(), true))
            .collect();
        let mode = match mode {
            "replace" => WriteMode::Replace,
            "replace_partitions" => WriteMode::ReplacePartitions,
            _ => WriteMode::Append,
        };
        let mut request = WriteRequest::new(TableSchema::new(columns).partitioned_by(keys)?, mode);
        (request.is_distributed, request.read_snapshot) = (true, read_snapshot);
        let job = session
            .connectors()
            .write(&definition, &request, session.context())
            .await?;
        Ok(Self {
            session: table.session.clone(),
            table: definition,
            schema: request.schema,
            job,
        })
    }
}

#[pymethods]
impl Job {
    #[getter]
    fn schema(&self) -> Schema {
        Schema(self.schema.clone())
    }

    fn writers(&self) -> Outcome<Vec<u8>> {
        Ok(self.job.writers().to_bytes()?)
    }

    /// With a stream's name and an epoch, it drops the rows if the table has that epoch already.
    fn commit(
        &self,
        py: Python<'_>,
        messages: Vec<Vec<u8>>,
        epoch: Option<(String, u64)>,
    ) -> Outcome<()> {
        let messages: Vec<_> = messages.into_iter().map(Message).collect();
        self.session.wait(py, async |session| {
            let Some((stream, epoch)) = epoch else {
                return self.job.commit(&messages, None).await.map(drop);
            };
            let from = session
                .connectors()
                .position(&self.table, &stream, session.context())
                .await?;
            if from
                .as_ref()
                .and_then(|position| position.parse::<u64>().ok())
                >= Some(epoch)
            {
                return self.job.abort(&messages).await;
            }
            let advance = Advance::new(stream, from, epoch.to_string());
            self.job.commit(&messages, Some(&advance)).await?;
            if let Err(error) = self.job.close().await {
                session.context().warn(format!(
                    "the epoch is committed, and the maintenance after it failed: {error}"
                ));
            }
            Ok(())
        })
    }

    fn abort(&self, py: Python<'_>, messages: Vec<Vec<u8>>) -> Outcome<()> {
        let messages: Vec<_> = messages.into_iter().map(Message).collect();
        self.session
            .wait(py, async |_| self.job.abort(&messages).await)
    }
}

pub(crate) fn write(
    session: &lakehead::Session,
    cx: &ReadContext,
    writers: &[u8],
    columns: &SchemaRef,
    (id, epoch): (u32, Option<u64>),
    batches: &Bound<'_, PyAny>,
) -> Outcome<Vec<u8>> {
    let py = batches.py();
    let (writers, task) = (
        session.connectors().writers(writers)?,
        epoch.map_or(Task::new(id), |epoch| Task::in_epoch(id, epoch)),
    );
    let mut writer = wait(py, cx, async || {
        Ok(writers.create(task, DataFormat::Columnar, cx))
    })?;
    let mut pour = || {
        for data in batches.try_iter()? {
            for batch in import_rows(&data?)?.1 {
                wait(py, cx, async || {
                    writer.write_columns(conformed(&batch, columns)?).await
                })?;
            }
        }
        Ok(())
    };
    if let Err(failure) = pour() {
        // The first error is the one to report, and no reader sees what is left behind.
        let _ = wait(py, cx, async || writer.abort().await);
        return Err(failure);
    }
    Ok(wait(py, cx, async || writer.commit().await)?.0)
}
