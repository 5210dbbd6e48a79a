//! Hands each statement to what runs it.

use arrow::array::AsArray;
use lakehead_connector::{Error, Result};

use crate::parse::{Command, CreateView, Spelled};
use crate::relation::Relation;
use crate::{Outcome, Parameters, Session, Statement, query};

impl Session {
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
        if let Some(view) = CreateView::parse(statement)? {
            return self.create_view(&view).await.map(Outcome::done);
        }
        let statement = &self.spelled(statement).await?;
        Ok(match statement.command()? {
            Command::CreateTemporary(table) => Outcome::done(self.create_temporary(&table).await?),
            Command::DropView { name, if_exists } => {
                Outcome::done(self.drop_view(&name.value, if_exists).await?)
            }
            Command::DescribeQuery(query) => self.describe_query(&query).await?.into(),
            Command::ShowFunctions => self.show_functions()?.into(),
            Command::Query => Outcome::Rows(query::run(self, statement).await?),
            Command::Create(table) => Outcome::done(self.create(&table).await?),
            Command::Drop { name, if_exists } => {
                Outcome::done(self.drop_table(&name.value, if_exists).await?)
            }
            Command::Alter(alter) => Outcome::done(self.alter_partitions(&alter).await?),
            Command::AlterColumns(table, alteration) => {
                Outcome::done(self.alter_columns(&table, alteration).await?)
            }
            Command::Repair(name) => {
                Outcome::done(self.repair(Relation::resolve(self, &name).await?).await?)
            }
            Command::Copy(copy) => Outcome::done(self.copy(&copy).await?),
            Command::Insert(insert) => Outcome::done(self.insert(&insert).await?),
            Command::Edit(edit) => self.edit(&edit).await?,
            Command::History(table, command) => self.on_history(&table, &command).await?,
            Command::Describe(name) => self.describe(&name).await?.into(),
            Command::Catalog(command) => self.on_catalogs(command).await?,
            Command::ShowPartitions(name) => self.show_partitions(&name).await?.into(),
            Command::Set { name, value } => {
                self.set(&name, &value)?;
                Outcome::done(format!("Set {} to {value}.", name.to_lowercase()))
            }
        })
    }

    /// The statement in words that the parser knows. The columns of a `PIVOT` take a query of their own.
    async fn spelled(&self, statement: &Statement) -> Result<Statement> {
        let mut spelled = statement.spelled()?;
        loop {
            let pivot = match spelled {
                Spelled::Done(statement) => return Ok(statement),
                Spelled::Open(pivot) => pivot,
            };
            let batches =
                Outcome::Rows(query::run(self, &pivot.query.spelled_once_for_all()?).await?)
                    .collect()
                    .await?;
            let values = Vec::from_iter(batches.iter().flat_map(|batch| {
                batch
                    .column(0)
                    .as_string_view()
                    .iter()
                    .flatten()
                    .map(str::to_owned)
            }));
            if values.is_empty() {
                return Err(
                    Error::invalid("the PIVOT has no value to make a column of.")
                        .with_hint("List some, as in ON month IN (1, 2)."),
                );
            }
            spelled = pivot.with_values(values)?.spelled()?;
        }
    }
}
