//! `CREATE TABLE`, `ADD COLUMN` and `DROP TABLE`.

use arrow::datatypes::Fields;
use datafusion::sql::sqlparser::ast::Ident;
use lakehead_connector::{Error, Result, TableDefinition, WriteMode, find_field};
use lakehead_planner::Table;

use crate::parse::CreateTable;
use crate::register::counted;
use crate::relation::Relation;
use crate::{Session, Statement};

impl Session {
    pub(crate) async fn create(&self, table: &CreateTable) -> Result<String> {
        let (name, definition) = (&table.name.value, table.definition(&self.engine())?);
        if let Some((option, _)) = definition
            .options
            .iter()
            .find(|(option, _)| self.connectors.is_secret(option))
        {
            return Err(Error::invalid(format!(
                "the option {option} is a secret, and the catalog stores none."
            ))
            .with_hint("Give it with --options-file, or in the environment."));
        }
        let mut loaded = None;
        match &table.query {
            _ if !table.or_replace && self.catalog.table(name)?.is_some() => {}
            Some(query) => {
                loaded = Some(
                    self.load(name, &definition, query, table.or_replace)
                        .await?,
                )
            }
            None => _ = self.connectors.create(&definition, &self.cx).await?,
        }
        match (
            self.catalog
                .create_table(name, &definition, table.or_replace)?,
            loaded,
        ) {
            (true, None) => Ok(format!("Created table {name}.")),
            (true, Some(loaded)) => {
                if definition.lists_partitions_in_catalog()? {
                    self.repair(&table.name).await?;
                }
                Ok(format!("Created table {name}. {loaded}"))
            }
            (false, _) if table.if_not_exists => Ok(format!("Table {name} exists already.")),
            (false, _) => Err(Error::invalid(format!("table {name} exists already."))
                .with_hint("Use CREATE OR REPLACE, or DROP TABLE first.")),
        }
    }

    pub(crate) async fn add_columns(&self, table: &Ident, columns: Fields) -> Result<String> {
        let relation = &Relation::stored(self, table)?;
        if let Some(required) = columns.iter().find(|column| !column.is_nullable()) {
            return Err(Error::invalid(format!(
                "the column {} cannot be NOT NULL, since the rows so far have no value for it",
                required.name()
            )));
        }
        let (key, columns) = (&relation.key, &columns);
        let add = |table: Table| async move {
            let own = table.schema().columns().fields();
            if let Some(known) = columns
                .iter()
                .find(|column| find_field(own, column.name()).is_some())
            {
                return Err(Error::invalid(format!(
                    "{key} has the column {} already",
                    known.name()
                )));
            }
            let history = table.history().map_err(|_| {
                Error::unsupported(format!(
                    "{key} does not keep its own columns, as Delta and live tables do."
                ))
                .with_hint("Declare them all with CREATE OR REPLACE EXTERNAL TABLE.")
            })?;
            history.add_columns(columns.clone()).await
        };
        self.with_table(relation, add).await?;
        Ok(format!(
            "Added {} to {key}.",
            counted(columns.len() as u64, "column")
        ))
    }

    pub(crate) fn drop_table(&self, name: &str, if_exists: bool) -> Result<String> {
        match self.catalog.drop_table(name)? {
            true => Ok(format!("Dropped table {name}. Its data stays.")),
            false if if_exists => Ok(format!("There is no table {name}.")),
            false => Err(Error::not_found(format!(
                "no table is called {name}. SHOW TABLES lists them."
            ))),
        }
    }

    /// Writes the rows of `CREATE TABLE … AS`, and says what it wrote.
    async fn load(
        &self,
        name: &str,
        table: &TableDefinition,
        query: &Statement,
        replaces: bool,
    ) -> Result<String> {
        if !table.columns.is_empty() || table.keys.iter().any(|key| key.data_type.is_some()) {
            return Err(Error::invalid(format!(
                "table {name} takes its columns and their types from its query."
            ))
            .with_hint("Declare none, and name or cast them there."));
        }
        let keys: Vec<_> = table.keys.iter().map(|key| key.name.as_str()).collect();
        let target = TableDefinition::new(&table.location);
        let mut target = table
            .format
            .iter()
            .fold(target, |target, format| target.with_format(format));
        target.options = table
            .options
            .iter()
            .filter(|(option, _)| *option != "partitions")
            .collect();
        self.copy_to(
            &target,
            &keys,
            if replaces {
                WriteMode::Replace
            } else {
                WriteMode::Create
            },
            query,
        )
        .await
    }
}
