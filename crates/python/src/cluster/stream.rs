//! A stream as micro-batches, whose offsets the engine keeps as text.

use std::sync::Arc;

use arrow::datatypes::Fields;
use lakehead::connector::{
    Start, StreamMode, StreamRequest, TableDefinition, TableSchema, find_field,
};
use lakehead::{Error, ErrorKind, Result};
use lakehead_planner::{MicroBatchStream, Offset, Reading};
use pyo3::prelude::*;

use super::read::{Planned, Selection, gather};
use crate::failure::Outcome;
use crate::handle::Handle;
use crate::schema::Schema;

#[pyclass(frozen, module = "lakehead._engine")]
pub(crate) struct Stream {
    session: Handle,
    stream: lakehead_planner::Stream,
    batches: Arc<dyn MicroBatchStream>,
    declared: usize,
}

impl Stream {
    pub(crate) async fn open(session: &Handle, mut source: TableDefinition) -> Result<Self> {
        let (connectors, cx) = (session.get()?.connectors(), session.get()?.context());
        let declared = std::mem::take(&mut source.columns);
        let mut stream = connectors
            .stream(&source, StreamMode::MicroBatches, cx)
            .await?;
        let metadata = stream.metadata();
        source.columns = declared
            .iter()
            .filter(|column| find_field(&metadata, column.name()).is_none())
            .cloned()
            .collect();
        if !source.columns.is_empty() {
            stream = connectors
                .stream(&source, StreamMode::MicroBatches, cx)
                .await?;
        }
        if stream.primary_key().is_some() {
            return Err(Error::unsupported(
                "the source updates and deletes rows, and a cluster's stream only adds them.",
            )
            .with_hint("Use lakehead ingest."));
        }
        let Reading::MicroBatches(batches) = stream.reading().clone() else {
            return Err(Error::unsupported(format!(
                "{} cannot be read twice, as a cluster needs. Use lakehead ingest.",
                source.location
            )));
        };
        Ok(Self {
            session: session.clone(),
            stream,
            batches,
            declared: source.columns.len(),
        })
    }

    fn with_metadata(&self, schema: &TableSchema) -> TableSchema {
        let (own, metadata) = (schema.columns().fields(), self.stream.metadata());
        TableSchema::new(own.iter().chain(&metadata).cloned().collect::<Fields>())
    }
}

#[pymethods]
impl Stream {
    #[getter]
    fn connector(&self) -> &'static str {
        self.stream.connector()
    }

    #[getter]
    fn metadata(&self) -> Schema {
        Schema(TableSchema::new(self.stream.metadata()))
    }

    /// Where to read from: `stored` if the rows after it are still there, or else one end.
    fn start(&self, py: Python<'_>, stored: Option<&str>, at_latest: bool) -> Outcome<String> {
        self.session.wait(py, async |_| {
            let stored = stored.map(parse).transpose()?;
            let start = stored.is_none().then_some(if at_latest {
                Start::Latest
            } else {
                Start::Earliest
            });
            Ok(spell(&self.stream.start(stored.as_ref(), start).await?))
        })
    }

    /// The columns that every epoch will have. Any other field of a record is passed over.
    fn schema(&self, py: Python<'_>) -> Outcome<Schema> {
        self.session.wait(py, async |_| {
            let first = self.stream.start(None, Some(Start::Earliest)).await?;
            let schema = self.stream.schema(&first, &Fields::empty()).await?;
            Ok(Schema(match schema.columns().fields() {
                columns if columns.is_empty() => {
                    return Err(Error::invalid(
                        "the stream has no records yet, to show its columns. Give it a schema.",
                    ));
                }
                columns if schema.is_provisional() && self.declared > 0 => {
                    TableSchema::new(columns[..self.declared].to_vec())
                }
                _ => schema.provisional(false),
            }))
        })
    }

    /// The end of the epoch that starts at `from`, and whether more is waiting.
    fn latest(&self, py: Python<'_>, from: &str) -> Outcome<(String, bool)> {
        self.session.wait(py, async |_| {
            let latest = self.batches.latest(&parse(from)?).await?;
            Ok((spell(&latest.offset), latest.has_more))
        })
    }

    fn plan(
        &self,
        py: Python<'_>,
        fixed: &Schema,
        selection: Selection,
        from: &str,
        to: &str,
    ) -> Outcome<Planned> {
        self.session.wait(py, async |session| {
            let (from, to, mut schema) = (parse(from)?, parse(to)?, fixed.0.clone());
            loop {
                let whole = self.with_metadata(&schema);
                let conditions = selection.query(session, whole.columns())?.conditions;
                let request = StreamRequest::new(
                    schema.clone(),
                    &self.stream.metadata(),
                    &conditions,
                    session.context(),
                );
                let planned = gather(whole, self.batches.splits(&from, &to, &request)).await;
                // A table that has gained a column is read with it, and the tasks leave it out.
                match planned.as_ref().map_err(Error::kind) {
                    Err(ErrorKind::NarrowSchema(wider)) if **wider != schema => {
                        schema = wider.as_ref().clone()
                    }
                    _ => return planned,
                }
            }
        })
    }

    fn committed(&self, py: Python<'_>, at: &str) -> Outcome<()> {
        self.session.wait(py, async |_| {
            self.stream.committed(&parse(at)?, false).await;
            Ok(())
        })
    }
}

fn parse(offset: &str) -> Result<Offset> {
    serde_json::from_str(offset)
        .map_err(|error| Error::damaged(format!("the checkpoint's offset cannot be read: {error}")))
}

fn spell(offset: &Offset) -> String {
    serde_json::json!(offset).to_string()
}
