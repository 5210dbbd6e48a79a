//! `CREATE TABLE` and `DROP TABLE`.

use futures::{StreamExt, TryStreamExt};
use lakehead_connector::{Alteration, Error, Result, TableDefinition, WriteMode};

use crate::parse::CreateTable;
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
                );
                self.configure(&definition, table, true).await?;
            }
            None => {
                self.connectors.create(&definition, &self.cx).await?;
                self.configure(&definition, table, false).await?;
            }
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

    /// Gives a table its `TBLPROPERTIES` if it keeps any, and if the statement `has_loaded` it or it has no second version yet.
    async fn configure(
        &self,
        definition: &TableDefinition,
        statement: &CreateTable,
        has_loaded: bool,
    ) -> Result<()> {
        let properties = statement.properties();
        if properties.is_empty() {
            return Ok(());
        }
        let table = self.connectors.open(definition, &self.cx).await?;
        match table.history() {
            Ok(history)
                if has_loaded
                    || matches!(&history.versions().take(2).try_collect::<Vec<_>>().await?[..], [only] if only.version == 0 || only.operation == "CREATE") =>
            {
                history.alter(Alteration::SetProperties(properties)).await
            }
            _ => Ok(()),
        }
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
