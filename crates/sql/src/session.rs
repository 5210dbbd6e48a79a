//! Runs statements, and remembers what they set.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::datatypes::{FieldRef, Fields};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::Ident;
use lakehead_catalog::Catalog;
use lakehead_connector::{Connectors, Error, ReadContext, Result, Table, find_field};

use crate::engine::engine;
use crate::parse::{self, Command, CreateTable};
use crate::register::counted;
use crate::relation::Relation;
use crate::settings::Settings;
use crate::{Outcome, Parameters, Statement, query};

/// A place to run SQL. It holds the tables that were named, and the settings. It needs a Tokio
/// runtime, and uses as many cores as the machine has. Any number of tasks may share it.
pub struct Session {
    pub(crate) connectors: Connectors,
    pub(crate) catalog: Catalog,
    pub(crate) cx: ReadContext,
    state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) settings: Settings,
    /// Made when it is first needed after a setting has changed.
    engine: Option<Arc<SessionState>>,
    /// Each by its name in lower case, with that name as it was given.
    pub(crate) attached: BTreeMap<String, (String, Table)>,
}

impl Session {
    /// A session that reads and writes tables with `connectors`. Its catalog ends with it.
    pub fn new(connectors: Connectors) -> Self {
        Self {
            connectors,
            catalog: Catalog::in_memory(),
            state: Mutex::default(),
            cx: ReadContext::default(),
        }
    }

    /// Keeps tables in the catalog at `path`, which the first statement that stores one creates.
    #[must_use]
    pub fn with_catalog(mut self, path: impl Into<PathBuf>) -> Self {
        self.catalog = Catalog::at(path);
        self
    }

    /// Reads with this context from now on.
    #[must_use]
    pub fn with_context(mut self, cx: ReadContext) -> Self {
        self.cx = cx;
        self
    }

    /// The context, which gathers the warnings and the counts of every statement.
    pub fn context(&self) -> &ReadContext {
        &self.cx
    }

    /// Its connectors.
    pub fn connectors(&self) -> &Connectors {
        &self.connectors
    }

    /// Lets queries read an open table as `name`, which hides any such table in the catalog.
    pub fn attach(&self, name: &str, table: Table) {
        self.state()
            .attached
            .insert(name.to_lowercase(), (name.to_owned(), table));
    }

    /// Forgets an attached table, and returns whether there was one.
    pub fn detach(&self, name: &str) -> bool {
        self.state().attached.remove(&name.to_lowercase()).is_some()
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn engine(&self) -> Arc<SessionState> {
        let State {
            settings,
            engine: made,
            ..
        } = &mut *self.state();
        Arc::clone(made.get_or_insert_with(|| Arc::new(engine(settings))))
    }

    /// Runs a script, and gives the outcome of its last statement.
    pub async fn sql(&self, script: &str) -> Result<Outcome> {
        self.sql_with(script, &Parameters::new()).await
    }

    /// Runs a script that has placeholders.
    pub async fn sql_with(&self, script: &str, parameters: &Parameters) -> Result<Outcome> {
        let mut outcome = Outcome::done(String::new());
        for statement in parameters.bind(Statement::split(script)?)? {
            outcome.collect().await?;
            outcome = self.execute(&statement).await?;
        }
        Ok(outcome)
    }

    /// Runs one statement. A query has run as far as its first row when this returns.
    pub async fn execute(&self, statement: &Statement) -> Result<Outcome> {
        Ok(match statement.command()? {
            Command::Query => Outcome::Rows(query::run(self, statement).await?),
            Command::Create(table) => Outcome::done(self.create(&table).await?),
            Command::Drop { name, if_exists } => Outcome::done(self.drop(&name.value, if_exists)?),
            Command::Alter(alter) => Outcome::done(self.alter(&alter).await?),
            Command::AddColumns { table, columns } => Outcome::done(
                self.add_columns(&table, parse::columns(columns, &self.engine())?)
                    .await?,
            ),
            Command::Repair(name) => Outcome::done(self.repair(&name).await?),
            Command::Copy(copy) => Outcome::done(self.copy(&copy).await?),
            Command::Insert(insert) => Outcome::done(self.insert(&insert).await?),
            Command::Delete(delete) => Outcome::done(self.delete(&delete).await?),
            Command::Describe(name) => self.describe(&name).await?.into(),
            Command::ShowTables => self.show_tables()?.into(),
            Command::ShowPartitions(name) => self.show_partitions(&name).await?.into(),
            Command::Set { name, value } => {
                self.set(&name, &value)?;
                Outcome::done(format!("Set {} to {value}.", name.to_lowercase()))
            }
        })
    }

    async fn create(&self, table: &CreateTable) -> Result<String> {
        let (name, definition) = (&table.name.value, table.definition(&self.engine())?);
        if table.or_replace || self.catalog.table(name)?.is_none() {
            self.connectors.create(&definition, &self.cx).await?;
        }
        match self
            .catalog
            .create_table(name, &definition, table.or_replace)?
        {
            true => Ok(format!("Created table {name}.")),
            false if table.if_not_exists => Ok(format!("Table {name} exists already.")),
            false => Err(Error::invalid(format!(
                "table {name} exists already. Use CREATE OR REPLACE, or DROP TABLE first."
            ))),
        }
    }

    /// Declares the columns to the table's connector, which may keep them.
    async fn add_columns(&self, table: &Ident, columns: Fields) -> Result<String> {
        let mut relation = Relation::stored(self, table)?;
        let is_in = |table: &Table, column: &FieldRef| {
            find_field(table.schema().columns().fields(), column.name()).is_some()
        };
        let before = relation.open(self, &self.cx).await?;
        if let Some(known) = columns.iter().find(|it| is_in(&before, it)) {
            return Err(Error::invalid(format!(
                "{} has the column {} already",
                relation.key,
                known.name()
            )));
        }
        if let Some(required) = columns.iter().find(|column| !column.is_nullable()) {
            return Err(Error::invalid(format!(
                "the column {} cannot be NOT NULL, since the rows so far have no value for it",
                required.name()
            )));
        }
        let declared = relation.definition.clone().with_columns(columns.clone());
        let created = self.connectors.create(&declared, &self.cx).await;
        let after = relation.open(self, &self.cx).await?;
        match created {
            _ if columns.iter().all(|it| is_in(&after, it)) => Ok(format!(
                "Added {} to {}.",
                counted(columns.len() as u64, "column"),
                relation.key
            )),
            Err(error) => Err(error),
            Ok(_) => Err(Error::unsupported(format!(
                "{} does not keep its own columns, as a live table does. Declare them all with CREATE OR REPLACE EXTERNAL TABLE.",
                relation.key
            ))),
        }
    }

    fn drop(&self, name: &str, if_exists: bool) -> Result<String> {
        match self.catalog.drop_table(name)? {
            true => Ok(format!("Dropped table {name}. Its data stays.")),
            false if if_exists => Ok(format!("There is no table {name}.")),
            false => Err(Error::not_found(format!(
                "no table is called {name}. SHOW TABLES lists them."
            ))),
        }
    }

    /// Does what `SET name = value` does.
    pub fn set(&self, name: &str, value: &str) -> Result<()> {
        let mut state = self.state();
        state.settings.set(name, value)?;
        state.engine = None;
        Ok(())
    }
}
