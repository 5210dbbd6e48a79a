//! `ALTER TABLE`, on columns and properties.

use datafusion::sql::sqlparser::ast::Ident;
use lakehead_connector::{
    Alteration, Catalog, Error, PARTITIONING, PRIMARY_KEY, Result, find_field,
};
use lakehead_planner::Table;
use lakehead_store::{absolute, canonical};

use crate::Session;
use crate::outcome::counted;
use crate::parse::{self, AlterColumns};
use crate::relation::Relation;

impl Session {
    pub(crate) async fn alter_columns(
        &self,
        table: &Ident,
        statement: AlterColumns,
    ) -> Result<String> {
        let relation = &Relation::stored(self, table).await?;
        let (key, alteration) = (&relation.key, &self.alteration(statement)?);
        let alter = |table: Table| async move {
            if let Alteration::AddColumns(columns) = alteration
                && let Some(known) = columns.iter().find(|column| {
                    find_field(table.schema().columns().fields(), column.name()).is_some()
                })
            {
                return Err(Error::invalid(format!(
                    "{key} has the column {} already",
                    known.name()
                )));
            }
            let history = table.history().map_err(|_| {
                Error::unsupported(format!("{key} does not keep its own columns and properties, as Delta, Iceberg and live tables do."))
                    .with_hint("Declare them all with CREATE OR REPLACE EXTERNAL TABLE, or copy it to such a table.")
            })?;
            history.alter(alteration.clone()).await
        };
        self.with_table(relation, alter).await?;
        self.forget_declared(&relation.definition.location, alteration)
            .await?;
        Ok(match alteration {
            Alteration::AddColumns(columns) => format!(
                "Added {} to {key}.",
                counted(columns.len() as u64, "column")
            ),
            Alteration::Rename(column, name) => format!(
                "Renamed the column {} of {key} to {name}.",
                column.join(".")
            ),
            Alteration::Drop(column) => {
                format!("Dropped the column {} of {key}.", column.join("."))
            }
            Alteration::Widen(column, _) => {
                format!("Widened the column {} of {key}.", column.join("."))
            }
            _ => format!("Changed the properties of {key}."),
        })
    }

    fn alteration(&self, statement: AlterColumns) -> Result<Alteration> {
        let typed = |tokens| {
            let columns = parse::columns(tokens, &self.engine())?;
            match columns.iter().find(|column| !column.is_nullable()) {
                Some(required) => Err(Error::invalid(format!(
                    "the column {} cannot be NOT NULL, since the rows so far may have no value for it",
                    required.name()
                ))),
                None => Ok(columns),
            }
        };
        match statement {
            AlterColumns::Add(tokens) => typed(tokens).map(Alteration::AddColumns),
            AlterColumns::Widen(column, tokens) => match &typed(tokens)?[..] {
                [only] => Ok(Alteration::Widen(column, only.data_type().clone())),
                _ => Err(Error::invalid("ALTER COLUMN takes one column and its type")),
            },
            AlterColumns::Other(alteration) => Ok(alteration),
        }
    }

    /// Takes out of the catalog what was declared of the table at `location` and no longer holds. The table itself knows.
    async fn forget_declared(&self, location: &str, alteration: &Alteration) -> Result<()> {
        let identity = |location: &str| {
            absolute(location)
                .map(|path| canonical(&format!("{}/", path.trim_end_matches('/'))))
                .ok()
        };
        let is_outdated = |option: &str| match alteration {
            Alteration::SetProperties(properties) => properties
                .keys()
                .any(|name| name.eq_ignore_ascii_case(option)),
            _ => [PRIMARY_KEY, PARTITIONING].contains(&option),
        };
        if matches!(alteration, Alteration::AddColumns(_)) {
            return Ok(());
        }
        for mut table in self.local.all_tables()? {
            if identity(&table.definition.location) == identity(location) {
                let definition = &mut table.definition;
                (definition.columns, definition.keys) = Default::default();
                definition.options = definition
                    .options
                    .iter()
                    .filter(|(option, _)| !is_outdated(option))
                    .collect();
                self.local
                    .create_table(&table.name, definition, true)
                    .await?;
            }
        }
        Ok(())
    }
}
