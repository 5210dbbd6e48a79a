//! A table's place in a catalog, and how its list of partitions is kept up.

use std::collections::HashSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Fields};

use crate::{Catalog, Partition, PartitionFilter, Partitions, Result, Row};

/// A catalog, and the name that a table has in it.
#[derive(Clone)]
#[non_exhaustive]
pub struct CatalogEntry {
    /// The catalog.
    pub catalog: Arc<dyn Catalog>,
    /// The table's name.
    pub name: String,
}

impl CatalogEntry {
    /// The table `name` of `catalog`.
    pub fn new(catalog: Arc<dyn Catalog>, name: impl Into<String>) -> Self {
        Self {
            catalog,
            name: name.into(),
        }
    }

    /// See [`Catalog::list_partitions`].
    pub fn partitions(&self, filter: Arc<PartitionFilter>) -> Partitions {
        Arc::clone(&self.catalog).list_partitions(self.name.clone(), filter)
    }

    /// Notes the partitions that a write has made. If it has `replaced` them, their other places go.
    #[doc(hidden)]
    pub async fn register(
        &self,
        keys: &Fields,
        written: &[Partition],
        replaced: bool,
    ) -> Result<()> {
        if written.is_empty() {
            return Ok(());
        }
        let mut decide = |known| PartitionChange::of_write(known, written, keys, replaced);
        self.catalog
            .change_partitions(
                &self.name,
                Arc::new(PartitionFilter::only(keys, written)?),
                &mut decide,
            )
            .await
    }

    fn identity(&self) -> (*const (), &str) {
        (Arc::as_ptr(&self.catalog).cast(), &self.name)
    }
}

impl PartialEq for CatalogEntry {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for CatalogEntry {}

impl Hash for CatalogEntry {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl fmt::Debug for CatalogEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CatalogEntry").field(&self.name).finish()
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

impl PartitionChange {
    /// Adds those that are `written` to the `known`. An entry of the same partition gives way if it has no place,
    /// or the same one under other values, which would be read twice, or if it is `replaced`.
    #[doc(hidden)]
    pub fn of_write(
        known: Vec<Partition>,
        written: &[Partition],
        keys: &[FieldRef],
        replaced: bool,
    ) -> Result<Self> {
        let (known_ids, ids) = (
            Partition::identities(&known, keys)?,
            Partition::identities(written, keys)?,
        );
        let places: HashSet<_> = ids
            .iter()
            .zip(written.iter().map(|partition| &partition.location))
            .collect();
        let (ids, new, old) = (
            HashSet::<_>::from_iter(&ids),
            HashSet::<_>::from_iter(written),
            HashSet::<_>::from_iter(&known),
        );
        let gives_way = |&(id, entry): &(&String, &Partition)| {
            ids.contains(id)
                && !new.contains(entry)
                && (replaced || entry.location.is_none() || places.contains(&(id, &entry.location)))
        };
        Ok(Self {
            removed: known_ids
                .iter()
                .zip(&known)
                .filter(gives_way)
                .map(|(_, entry)| entry.clone())
                .collect(),
            added: written
                .iter()
                .filter(|partition| !old.contains(partition))
                .cloned()
                .collect(),
        })
    }
}

impl Partition {
    /// For each partition, a text that is the same for the same typed values.
    #[doc(hidden)]
    pub fn identities(partitions: &[Self], keys: &[FieldRef]) -> Result<Vec<String>> {
        let values = Row::from_columns(&Self::to_columns(partitions, keys)?)?;
        Ok(values.iter().map(|row| format!("{row:?}")).collect())
    }
}
