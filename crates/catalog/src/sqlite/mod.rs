//! The catalog in a SQLite file. Each write is one transaction.
//!
//! A table's name is kept whole. What stands before its last dot is its schema, which need not have been made.

mod attachments;
mod database;
mod partitions;
mod tables;
mod views;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use lakehead_connector::{
    Catalog, Decide, Error, NamedTable, PRIMARY_KEY, PartitionFilter, Partitions, Result,
    TableDefinition, async_trait,
};
use rusqlite::params;

pub use self::attachments::Attachment;
pub use self::database::SqliteCatalog;
pub use self::views::View;
use crate::secrets::{check_options, storable};

/// How many partitions go to the planner at once.
const CHUNK: usize = 4096;

impl SqliteCatalog {
    /// The tables of every schema and of none, sorted by name.
    pub fn all_tables(&self) -> Result<Vec<NamedTable>> {
        self.read(1, |db| tables::select(db, None))
    }

    /// The name and the location of each schema, by its name in lower case.
    fn all_schemas(&self) -> Result<BTreeMap<String, (String, Option<String>)>> {
        let mut schemas: BTreeMap<_, _> = self.read(2, |db| {
            let mut query = db.prepare("SELECT folded_name, name, location FROM schemas")?;
            let all = query.query_and_then([], |row| Ok((row.get(0)?, (row.get(1)?, row.get(2)?))));
            all?.collect()
        })?;
        let views = self.views(None)?.into_iter().map(|view| view.name);
        for name in self
            .all_tables()?
            .into_iter()
            .map(|table| table.name)
            .chain(views)
        {
            if let Some((schema, _)) = name.rsplit_once('.') {
                schemas
                    .entry(schema.to_lowercase())
                    .or_insert_with(|| (schema.to_owned(), None));
            }
        }
        Ok(schemas)
    }
}

#[async_trait]
impl Catalog for SqliteCatalog {
    async fn schemas(&self) -> Result<Vec<String>> {
        Ok(self
            .all_schemas()?
            .into_values()
            .map(|(name, _)| name)
            .collect())
    }

    async fn create_schema(&self, schema: &str, location: Option<&str>) -> Result<bool> {
        let row = (
            schema.to_lowercase(),
            schema,
            location.map(storable).transpose()?,
        );
        Ok(!self.all_schemas()?.contains_key(&row.0)
            && self.write(|db| {
                Ok(db.execute("INSERT OR IGNORE INTO schemas VALUES (?, ?, ?)", row)? == 1)
            })?)
    }

    async fn drop_schema(&self, schema: &str) -> Result<bool> {
        Ok(self.exists()
            && self.write(|db| {
                Ok(db.execute(
                    "DELETE FROM schemas WHERE folded_name = ?",
                    params![schema.to_lowercase()],
                )? == 1)
            })?)
    }

    async fn tables(&self, schema: &str) -> Result<Vec<NamedTable>> {
        let (folded, mut tables) = (schema.to_lowercase(), self.all_tables()?);
        tables.retain(|table| {
            table
                .name
                .rsplit_once('.')
                .is_some_and(|(own, _)| own.to_lowercase() == folded)
        });
        match self.all_schemas()?.contains_key(&folded) {
            true => Ok(tables),
            false => Err(Error::not_found(format!("no schema is called {schema}."))
                .with_hint("SHOW SCHEMAS lists them.")),
        }
    }

    async fn table(&self, name: &str) -> Result<Option<NamedTable>> {
        self.read(1, |db| Ok(tables::select(db, Some(name))?.pop()))
    }

    async fn prepare_table(&self, name: &str, mut table: TableDefinition) -> Result<NamedTable> {
        if table.location.is_empty() && table.options.get(PRIMARY_KEY).is_some() {
            table.format.get_or_insert_with(|| "live".to_owned());
        }
        if let Some((schema, own)) = name
            .rsplit_once('.')
            .filter(|(_, own)| table.location.is_empty() && !own.contains('/'))
            && let Some((_, Some(folder))) = self.all_schemas()?.remove(&schema.to_lowercase())
        {
            table.location = format!("{}/{own}/", folder.trim_end_matches('/'));
        } else if let Some(folder) = self.table_folder().filter(|_| table.location.is_empty()) {
            // The files of a dropped table stay, and must not become those of the next of its name.
            let own = name.to_lowercase().replace(
                |letter: char| !letter.is_alphanumeric() && letter != '_',
                "-",
            );
            table.location = format!("{folder}{own:.100}-{:.8}/", lakehead_store::unique_id());
        }
        Ok(NamedTable::new(name.to_owned(), table))
    }

    async fn create_table(
        &self,
        name: &str,
        table: &TableDefinition,
        may_replace: bool,
    ) -> Result<bool> {
        check_options(&table.options)?;
        let location = storable(&table.location)?;
        self.write(|db| {
            if may_replace {
                tables::remove(db, name)?;
            }
            tables::insert(db, name, &location, table)
        })
    }

    async fn drop_table(&self, name: &str) -> Result<bool> {
        Ok(self.exists() && self.write(|db| tables::remove(db, name))?)
    }

    fn list_partitions(self: Arc<Self>, table: String, _: Arc<PartitionFilter>) -> Partitions {
        match self.read(1, |db| partitions::select(db, &table.to_lowercase())) {
            Ok(partitions) => stream::iter(partitions).chunks(CHUNK).map(Ok).boxed(),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }

    async fn change_partitions(
        &self,
        table: &str,
        _: Arc<PartitionFilter>,
        decide: &mut Decide<'_>,
    ) -> Result<()> {
        self.write(|db| partitions::change(db, table, decide))
    }
}
