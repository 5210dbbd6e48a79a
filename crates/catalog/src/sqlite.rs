//! Each call of the trait is one transaction.

use std::sync::Arc;

use futures::{StreamExt, stream};
use lakehead_connector::{
    Catalog, NamedTable, Partition, PartitionChange, PartitionFilter, Partitions, Result,
    TableDefinition,
};

use crate::secrets::{check_options, storable};
use crate::{SqliteCatalog, partitions, tables};

/// How many partitions go to the planner at once.
const CHUNK: usize = 4096;

impl Catalog for SqliteCatalog {
    fn table(&self, name: &str) -> Result<Option<NamedTable>> {
        self.read(|db| Ok(tables::select(db, Some(name))?.pop()))
    }

    fn tables(&self) -> Result<Vec<NamedTable>> {
        self.read(|db| tables::select(db, None))
    }

    fn create_table(&self, name: &str, table: &TableDefinition, may_replace: bool) -> Result<bool> {
        check_options(&table.options)?;
        let location = storable(&table.location)?;
        self.write(|db| {
            if may_replace {
                tables::remove(db, name)?;
            }
            tables::insert(db, name, &location, table)
        })
    }

    fn drop_table(&self, name: &str) -> Result<bool> {
        Ok(self.exists() && self.write(|db| tables::remove(db, name))?)
    }

    fn list_partitions(&self, table: &str, _: Arc<PartitionFilter>) -> Partitions {
        match self.read(|db| partitions::select(db, &table.to_lowercase())) {
            Ok(partitions) => stream::iter(partitions).chunks(CHUNK).map(Ok).boxed(),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }

    fn change_partitions(
        &self,
        table: &str,
        decide: &mut dyn FnMut(Vec<Partition>) -> Result<PartitionChange>,
    ) -> Result<(usize, usize)> {
        self.write(|db| partitions::change(db, table, decide))
    }
}
