//! A table as it was named. Each call opens it afresh.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, future};
use lakehead::Error;
use lakehead::connector::{DataFormat, Inference, Options, PRIMARY_KEY};
use lakehead_planner::Query;
use lakehead_store::canonical;
use lakehead_stream::in_order;
use pyo3::prelude::*;

use crate::cluster::{self, Job, Planned, Selection, Stream};
use crate::failure::Outcome;
use crate::filter::Filter;
use crate::handle::{LIVE, Named};
use crate::live::Live;
use crate::rows::Rows;
use crate::runtime::guard;
use crate::schema::{Schema, conformed, names, positions};

#[pyclass(frozen, module = "lakehead._engine")]
pub(crate) struct Table(pub(crate) Named);

#[pymethods]
impl Table {
    #[getter]
    fn is_location(&self) -> bool {
        self.0.definition.location == self.0.name
    }

    /// The same for every way to spell the table's location.
    #[getter]
    fn identity(&self) -> Outcome<String> {
        Ok(canonical(&lakehead_store::folder(
            &self.0.definition.location,
        )?))
    }

    #[getter]
    fn is_only_a_stream(&self) -> Outcome<bool> {
        Ok(self
            .0
            .session
            .get()?
            .connectors()
            .is_only_a_stream(&self.0.definition))
    }

    /// From the wide sample if it is to be `fixed`, and else from the small one.
    fn schema(&self, py: Python<'_>, fixed: bool) -> Outcome<Schema> {
        let inference = if fixed {
            Inference::WideSample
        } else {
            Inference::Sample
        };
        self.0.session.wait(py, async |_| {
            Ok(Schema(self.0.open(inference).await?.schema().clone()))
        })
    }

    fn primary_key(&self, py: Python<'_>) -> Outcome<Vec<String>> {
        self.0.session.wait(py, async |_| {
            let details: Options = self
                .0
                .open(Inference::Sample)
                .await?
                .details()
                .into_iter()
                .collect();
            Ok(details.names(PRIMARY_KEY))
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
        self.0.session.wait(py, async |session| {
            let (table, cx) = (self.0.open_as(&fixed.0).await?, session.context().clone());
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
                .map_ok(move |split| plan.reader.read(&split, DataFormat::Columnar, &cx));
            let schema = Arc::clone(&output);
            let batches = in_order(readers)
                .and_then(move |batch| future::ready(conformed(&batch, &schema)))
                .boxed();
            Ok(match limit {
                Some(_) => Rows::new(output, batches, session.context()),
                None => Rows::joined(output, batches, session.context()),
            })
        })
    }

    /// Splits for other processes, and the id of the snapshot that they are of.
    fn plan(
        &self,
        py: Python<'_>,
        fixed: &Schema,
        selection: Selection,
    ) -> Outcome<(Planned, Option<String>)> {
        self.0.session.wait(py, async |session| {
            let table = self.0.open_as(&fixed.0).await?;
            Ok((
                cluster::plan(session, &table, &selection).await?,
                table.snapshot_id(),
            ))
        })
    }

    fn stream(&self, py: Python<'_>) -> Outcome<Stream> {
        self.0.session.wait(py, async |_| {
            Stream::open(&self.0.session, self.0.definition.clone()).await
        })
    }

    /// Begins a job whose tasks run in other processes. With no `keys`, the table keeps its own. One
    /// that is missing, and names no format, gets `new_format`. An overwrite removes the rows of `read_snapshot`, if it has one.
    fn write(
        &self,
        py: Python<'_>,
        columns: &Bound<'_, PyAny>,
        keys: Vec<String>,
        mode: &str,
        new_format: &str,
        read_snapshot: Option<String>,
    ) -> Outcome<Job> {
        let columns = guard(|| crate::capsule::import_schema(columns))?;

        self.0.session.wait(py, async |_| {
            Job::begin(&self.0, &columns, keys, mode, new_format, read_snapshot).await
        })
    }

    /// Opens it for appending.
    fn live(&self, py: Python<'_>) -> Outcome<Live> {
        self.0.session.wait(py, async |session| {
            let definition = session.connectors().resolve(&self.0.definition, session.context()).await?;
            if definition.format.as_deref() != Some(LIVE) {
                self.0.open(Inference::Sample).await?;
                return Err(Error::unsupported(format!(
                    "{} is not a live table, and only those have a log. Write to it with INSERT INTO, or make one with lakehead.create.",
                    self.0.name
                )));
            }
            Live::open(&definition, session.context()).await
        })
    }

    /// Makes it, as a live table, and opens it for appending.
    fn create(&self, py: Python<'_>, keys: Vec<String>, primary_key: Vec<String>) -> Outcome<Live> {
        self.0.session.wait(py, async |session| {
            let definition = self
                .0
                .definition
                .clone()
                .with_format(LIVE)
                .with_partitioning(&keys)
                .with_primary_key(&primary_key);
            let definition = session
                .connectors()
                .resolve(&definition, session.context())
                .await?;
            Live::create(&definition, session.context()).await
        })
    }
}
