//! A table as it was named. Each call opens it afresh.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, future};
use lakehead::connector::{self, DataFormat, Inference, Query, TableDefinition, TableSchema};
use lakehead::{Error, Result};
use lakehead_stream::in_order;
use pyo3::prelude::*;

use crate::cluster::{self, Job, Planned, Selection, Stream};
use crate::failure::Outcome;
use crate::filter::Filter;
use crate::live::Live;
use crate::rows::Rows;
use crate::runtime::guard;
use crate::schema::{Schema, conformed, names, positions};
use crate::session::Session;

const LIVE: &str = "live";

#[pyclass(frozen, module = "lakehead._engine")]
pub(crate) struct Table {
    pub(crate) session: Session,
    pub(crate) name: String,
    pub(crate) definition: TableDefinition,
}

impl Table {
    pub(crate) async fn open(&self, inference: Inference) -> Result<connector::Table> {
        let mut definition = self.definition.clone();
        definition.inference = inference;
        self.session.get()?.table_as(&self.name, definition).await
    }

    /// Opens it for an engine that has `fixed` its schema already, if one has.
    pub(crate) async fn open_as(&self, fixed: Option<&TableSchema>) -> Result<connector::Table> {
        let known = fixed.map(|it| Inference::Known(Arc::new(it.clone())));
        self.open(known.unwrap_or(Inference::WideSample)).await
    }
}

#[pymethods]
impl Table {
    #[getter]
    fn is_location(&self) -> bool {
        self.definition.location == self.name
    }

    #[getter]
    fn is_only_a_stream(&self) -> Outcome<bool> {
        Ok(self
            .session
            .get()?
            .connectors()
            .is_only_a_stream(&self.definition))
    }

    /// From the wide sample if it is to be `fixed`, and else from the small one.
    fn schema(&self, py: Python<'_>, fixed: bool) -> Outcome<Schema> {
        let inference = if fixed {
            Inference::WideSample
        } else {
            Inference::Sample
        };
        self.session.wait(py, async |_| {
            Ok(Schema(self.open(inference).await?.schema().clone()))
        })
    }

    /// The rows of some columns of the `fixed` schema, in order. `filter` only spares reading.
    fn scan(
        &self,
        py: Python<'_>,
        fixed: &Schema,
        columns: Vec<String>,
        filter: &Bound<'_, PyAny>,
        limit: Option<usize>,
    ) -> Outcome<Rows> {
        let filter = guard(|| Filter::extract(filter))?;
        self.session.wait(py, async |session| {
            let (table, cx) = (
                self.open_as(Some(&fixed.0)).await?,
                session.context().clone(),
            );
            let output = Arc::new(
                fixed
                    .0
                    .columns()
                    .project(&positions(fixed.0.columns().fields(), &columns)?)?,
            );
            let mut query = Query::new(positions(
                table.schema().columns().fields(),
                names(&output),
            )?);
            (query.conditions, query.limit) = (filter.conditions(table.schema()), limit);
            let plan = table.plan(&query, &cx)?;
            let readers = plan
                .splits
                .map_ok(move |it| plan.reader.read(&it, DataFormat::Columnar, &cx));
            let schema = Arc::clone(&output);
            let batches = in_order(readers)
                .and_then(move |it| future::ready(conformed(&it, &schema)))
                .boxed();
            Ok(match limit {
                Some(_) => Rows::new(output, batches, session.context()),
                None => Rows::joined(output, batches, session.context()),
            })
        })
    }

    /// Splits for other processes. `filter` only spares reading.
    fn plan(
        &self,
        py: Python<'_>,
        fixed: Option<&Schema>,
        selection: Selection,
        filter: &Bound<'_, PyAny>,
    ) -> Outcome<Planned> {
        let filter = guard(|| Filter::extract(filter))?;
        self.session.wait(py, async |session| {
            let table = self.open_as(fixed.map(|it| &it.0)).await?;
            cluster::plan(session, &table, &selection, &filter).await
        })
    }

    fn stream(&self, py: Python<'_>) -> Outcome<Stream> {
        self.session.wait(py, async |_| {
            Stream::open(&self.session, self.definition.clone()).await
        })
    }

    /// Begins a job whose tasks run in other processes. With no `keys`, the table keeps its own. One
    /// that is missing, and names no format, gets `new_format`.
    fn write(
        &self,
        py: Python<'_>,
        columns: &Bound<'_, PyAny>,
        keys: Vec<String>,
        mode: &str,
        new_format: &str,
    ) -> Outcome<Job> {
        let columns = guard(|| crate::capsule::import_schema(columns))?;
        self.session.wait(py, async |_| {
            Job::begin(self, &columns, keys, mode, new_format).await
        })
    }

    /// Opens it for appending.
    fn live(&self, py: Python<'_>) -> Outcome<Live> {
        self.session.wait(py, async |session| {
            let definition = session.connectors().resolve(&self.definition, session.context()).await?;
            if definition.format.as_deref() != Some(LIVE) {
                self.open(Inference::Sample).await?;
                return Err(Error::unsupported(format!(
                    "{} is not a live table, and only those have a log. Write to it with INSERT INTO, or make one with lakehead.create.",
                    self.name
                )));
            }
            Live::open(&definition, session.context()).await
        })
    }

    /// Makes it, as a live table, and opens it for appending.
    fn create(&self, py: Python<'_>, keys: Vec<String>) -> Outcome<Live> {
        self.session.wait(py, async |session| {
            let mut definition = self.definition.clone().with_format(LIVE);
            if !keys.is_empty() {
                definition.keys.clear();
            }
            let definition = keys
                .iter()
                .fold(definition, |table, key| table.with_key(key, None));
            let definition = session
                .connectors()
                .resolve(&definition, session.context())
                .await?;
            Live::create(&definition, session.context()).await
        })
    }
}
