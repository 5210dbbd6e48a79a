//! Hands each statement to what runs it.

use lakehead_connector::Result;

use crate::parse::Command;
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
        Ok(match statement.command()? {
            Command::Query => Outcome::Rows(query::run(self, statement).await?),
            Command::Create(table) => Outcome::done(self.create(&table).await?),
            Command::Drop { name, if_exists } => {
                Outcome::done(self.drop_table(&name.value, if_exists).await?)
            }
            Command::Alter(alter) => Outcome::done(self.alter(&alter).await?),
            Command::AlterColumns(table, alteration) => {
                Outcome::done(self.alter_columns(&table, alteration).await?)
            }
            Command::Repair(name) => Outcome::done(self.repair(&name).await?),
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
}
