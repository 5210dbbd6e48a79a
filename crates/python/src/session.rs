//! A place to run SQL, and to find tables.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use arrow::datatypes::Schema;
use lakehead::connector::{Options, ReadContext, Version};
use lakehead::{Connectors, Error, Parameters, Statement};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::cluster::{self, Selection};
use crate::failure::Outcome;
use crate::handle::{Handle, LIVE, Named};
use crate::memory::Attachment;
use crate::rows::Rows;
use crate::runtime::guard;
use crate::table::Table;
use crate::{capsule, from_python, schema};

#[pyclass(frozen, module = "lakehead._engine")]
pub(crate) struct Session(Handle);

impl Session {
    pub(crate) fn new(
        connectors: &Connectors,
        catalog: PathBuf,
        options: Options,
    ) -> Outcome<Self> {
        let session = lakehead::Session::new(connectors.clone().with_defaults(options.clone())?)
            .with_catalog(catalog)
            .with_context(ReadContext::default().with_credentials(options));
        Ok(Self(Handle::new(session)))
    }
}

#[derive(FromPyObject)]
enum Past {
    Number(u64),
    Time(SystemTime),
}

#[pymethods]
impl Session {
    /// The rows of the last statement, or none and its summary.
    fn sql(
        &self,
        py: Python<'_>,
        script: &str,
        values: Vec<(String, Bound<'_, PyAny>)>,
    ) -> Outcome<(Rows, Option<String>)> {
        let parameters = guard(|| parameters(values))?;
        self.0.wait(py, async |session| {
            Ok(rows_of(
                session.sql_with(script, &parameters).await?,
                session.context(),
            ))
        })
    }

    /// The rows of the last statement, which is a query. Those before it are not run again.
    fn again(
        &self,
        py: Python<'_>,
        script: &str,
        values: Vec<(String, Bound<'_, PyAny>)>,
    ) -> Outcome<Rows> {
        let parameters = guard(|| parameters(values))?;
        self.0.wait(py, async |session| {
            let query = parameters.bind(Statement::split(script)?)?.pop();
            let query = query.ok_or_else(|| Error::invalid("there is no query to run again"))?;
            Ok(rows_of(session.execute(&query).await?, session.context()).0)
        })
    }

    fn set(&self, name: &str, value: &str) -> Outcome<()> {
        Ok(self.0.get()?.set(name, value)?)
    }

    fn attach(&self, name: &str, data: &Attachment) -> Outcome<()> {
        self.0.get()?.attach(name, data.0.clone());
        Ok(())
    }

    fn detach(&self, name: &str) -> Outcome<bool> {
        Ok(self.0.get()?.detach(name))
    }

    /// A table by its name or its location. `columns` are declared: SQL, or an Arrow schema.
    #[pyo3(signature = (name, options, stored_as = None, columns = None, version = None, is_to_be_made = false))]
    #[expect(clippy::too_many_arguments, reason = "Python gives most by name")]
    fn table(
        &self,
        py: Python<'_>,
        name: String,
        options: Vec<(String, String)>,
        stored_as: Option<&str>,
        columns: Option<Bound<'_, PyAny>>,
        version: Option<Past>,
        is_to_be_made: bool,
    ) -> Outcome<Table> {
        let mut definition = self.0.wait(py, async |session| match is_to_be_made {
            true => session.destination(&name, LIVE).await,
            false => session.declaration(&name).await,
        })?;
        definition.options.extend(options);
        definition.format = stored_as.map(str::to_lowercase).or(definition.format);
        definition.columns = guard(|| match columns {
            Some(list) if list.is_instance_of::<PyString>() => {
                Ok(self.0.get()?.columns(list.extract()?)?)
            }
            Some(schema) => Ok(capsule::import_schema(&schema)?.fields().clone()),
            None => Ok(definition.columns.clone()),
        })?;
        definition.version = match version {
            Some(Past::Number(number)) => Version::Number(number),
            Some(Past::Time(time)) => Version::AsOf(time),
            None => Version::Latest,
        };
        Ok(Table(Named {
            session: self.0.clone(),
            name,
            definition,
        }))
    }

    /// The rows of splits that another process planned for `selection`, in a table with `schema`.
    /// A stream's splits have `metadata` columns at their end.
    fn read(
        &self,
        py: Python<'_>,
        table: &str,
        schema: &schema::Schema,
        selection: Selection,
        splits: Vec<Vec<u8>>,
        metadata: Option<usize>,
    ) -> Outcome<Rows> {
        let cx = self
            .0
            .wait(py, async |session| session.context_for(table).await)?;
        guard(|| {
            Ok(cluster::read(
                self.0.get()?,
                &cx,
                &schema.0,
                &selection,
                &splits,
                metadata,
            )?)
        })
    }

    /// Runs one task of a job that another process began, and gives its message.
    fn write(
        &self,
        table: &str,
        writers: &[u8],
        schema: &schema::Schema,
        task: (u32, Option<u64>),
        batches: &Bound<'_, PyAny>,
    ) -> Outcome<Vec<u8>> {
        let cx = self.0.wait(batches.py(), async |session| {
            session.context_for(table).await
        })?;
        guard(|| {
            cluster::write(
                self.0.get()?,
                &cx,
                writers,
                schema.0.columns(),
                task,
                batches,
            )
        })
    }
}

fn parameters(values: Vec<(String, Bound<'_, PyAny>)>) -> Outcome<Parameters> {
    values
        .into_iter()
        .try_fold(Parameters::new(), |all, (name, value)| {
            let value = from_python::scalar(value, &format!("the parameter ${name}"))?;
            Ok(all.with(name, value))
        })
}

fn rows_of(outcome: lakehead::Outcome, cx: &ReadContext) -> (Rows, Option<String>) {
    let summary = match outcome {
        lakehead::Outcome::Rows(rows) => return (Rows::new(rows.schema, rows.batches, cx), None),
        lakehead::Outcome::Done { summary, .. } => summary,
        _ => String::new(),
    };
    (Rows::none(Arc::new(Schema::empty())), Some(summary))
}
