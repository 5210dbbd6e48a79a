//! The trait that gives tables their names.

use std::sync::Arc;

use crate::{Partition, PartitionFilter, Partitions, Result, TableDefinition};

/// Table definitions by name, and the partitions of tables whose store is not listed. Names match
/// in any letter case. Each call is atomic, and may block.
pub trait Catalog: Send + Sync {
    /// The table of this name.
    fn table(&self, name: &str) -> Result<Option<NamedTable>>;

    /// Every table, sorted by name.
    fn tables(&self) -> Result<Vec<NamedTable>>;

    /// Stores a definition, and returns false if the name is taken and may not be replaced. It is
    /// never given an option that a connector has declared as a secret.
    fn create_table(&self, name: &str, table: &TableDefinition, may_replace: bool) -> Result<bool>;

    /// Forgets a table and its partitions, and returns whether there was one. No data is deleted.
    fn drop_table(&self, name: &str) -> Result<bool>;

    /// Lists a table's partitions. It may leave out those that `filter` rules out, and need not.
    fn list_partitions(&self, table: &str, filter: Arc<PartitionFilter>) -> Partitions;

    /// Shows `decide` a table's partitions, and makes its change with no other in between.
    /// Returns how many entries were really removed, and how many added.
    fn change_partitions(
        &self,
        table: &str,
        decide: &mut dyn FnMut(Vec<Partition>) -> Result<PartitionChange>,
    ) -> Result<(usize, usize)>;
}

/// A table in a catalog.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NamedTable {
    /// Its name, as it was first written.
    pub name: String,
    /// What was declared. Its location is absolute.
    pub definition: TableDefinition,
}

impl NamedTable {
    /// The table with this name and this definition.
    pub fn new(name: String, definition: TableDefinition) -> Self {
        Self { name, definition }
    }
}

/// A change to one table's partitions. Entries are removed first, and then added.
#[derive(Clone, Debug, Default)]
pub struct PartitionChange {
    /// Entries to forget.
    pub removed: Vec<Partition>,
    /// Entries to store. One that is there already stays as it is.
    pub added: Vec<Partition>,
}
