//! A table whose partitions a catalog lists.
//!
//! Telling the catalog is one of a commit's steps. Until it is taken the record stays pending, so the
//! next writer takes it, and a reader lays the record over the catalog's list.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Fields};
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{
    CatalogEntry, Error, Partition, PartitionChange, PartitionFilter, Partitions, Result,
};
use lakehead_table::hive::Segment;

use crate::commit::Record;

/// What one commit means for the list.
pub(crate) struct Registration {
    entry: CatalogEntry,
    keys: Fields,
    written: Vec<Partition>,
    replaces: bool,
}

impl Registration {
    /// That of a `record` of the table in the folder `root`.
    pub(crate) fn new(entry: &CatalogEntry, root: &str, keys: &Fields, record: &Record) -> Self {
        let folders: BTreeSet<_> = record
            .added
            .iter()
            .map(|file| &file.path[..file.path.rfind('/').map_or(0, |slash| slash + 1)])
            .collect();
        let partition = |folder: &str| {
            let value = |(name, key): (&str, &FieldRef)| {
                Some(
                    Segment::parse(name)?
                        .value(key.data_type())
                        .map(str::to_owned),
                )
            };
            let values: Vec<_> = folder
                .split_terminator('/')
                .zip(keys)
                .map(value)
                .collect::<Option<_>>()?;
            (values.len() == keys.len())
                .then(|| Partition::new(values).with_location(format!("{root}{folder}")))
        };
        Self {
            entry: entry.clone(),
            keys: keys.clone(),
            written: folders.into_iter().filter_map(partition).collect(),
            replaces: record.overwrites,
        }
    }

    pub(crate) async fn carry_out(&self) -> Result<()> {
        self.entry
            .register(&self.keys, &self.written, self.replaces)
            .await
    }

    /// For a catalog that has one location for each partition, refuses rows that would lie where no reader looks.
    pub(crate) async fn check_reaches_readers(&self) -> Result<()> {
        if self.written.is_empty() || self.replaces {
            return Ok(());
        }
        let known = self
            .entry
            .partitions(Arc::new(PartitionFilter::only(&self.keys, &self.written)?))
            .try_concat()
            .await?;
        let is_apart = |entry: &&Partition| {
            self.written
                .iter()
                .any(|own| own.values == entry.values && own != *entry)
        };
        match known.iter().find(is_apart).and_then(|entry| entry.location.as_ref()) {
            Some(location) => Err(Error::unsupported(format!("the partition at {location} has a location or a format of its own, so rows cannot be added to it."))
                .with_hint("Nothing was written. INSERT OVERWRITE it with its old rows and the new, which gives it the table's.")),
            None => Ok(()),
        }
    }

    /// The list as it will be.
    pub(crate) fn laid_over(self, filter: Arc<PartitionFilter>) -> Partitions {
        let list = async move {
            let mut known = self.entry.partitions(filter).try_concat().await?;
            let PartitionChange { removed, added } =
                PartitionChange::of_write(known.clone(), &self.written, &self.keys, self.replaces)?;
            known.retain(|entry| !removed.contains(entry));
            Ok([known, added].concat())
        };
        stream::once(list).boxed()
    }
}
