//! A table whose partitions a catalog lists.
//!
//! Telling the catalog is one of a commit's steps. Until it is taken, each record names those partitions. So
//! the next writer who knows the catalog takes it, and a reader lays them over the catalog's list.

use std::collections::BTreeMap;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Fields};
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{
    CatalogEntry, Error, Partition, PartitionChange, PartitionFilter, Partitions, Result,
};
use lakehead_store::{Store, if_found};
use lakehead_table::hive::Segment;

use crate::commit::Record;

/// See [`Record::unlisted`].
pub(crate) fn folders(record: &Record) -> BTreeMap<String, bool> {
    let folders = record
        .added
        .iter()
        .filter_map(|file| Some(&file.path[..=file.path.rfind('/')?]));
    folders
        .map(|folder| (folder.to_owned(), record.overwrites))
        .collect()
}

/// What the catalog has yet to learn.
pub(crate) struct Registration {
    entry: CatalogEntry,
    keys: Fields,
    appended: Vec<Partition>,
    replaced: Vec<Partition>,
}

impl Registration {
    /// That of a `record` of the table in the folder `root`.
    pub(crate) fn new(entry: &CatalogEntry, root: &str, keys: &Fields, record: &Record) -> Self {
        let partition = |folder: &String| {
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
        let [appended, replaced] = [false, true].map(|wanted| {
            record
                .unlisted
                .iter()
                .filter(|(_, is_replaced)| **is_replaced == wanted)
                .filter_map(|(folder, _)| partition(folder))
                .collect()
        });
        Self {
            entry: entry.clone(),
            keys: keys.clone(),
            appended,
            replaced,
        }
    }

    pub(crate) async fn carry_out(&self) -> Result<()> {
        self.entry
            .register(&self.keys, &self.replaced, true)
            .await?;
        self.entry.register(&self.keys, &self.appended, false).await
    }

    /// For a catalog that has one location for each partition, refuses rows that readers would miss, or take for another partition's.
    pub(crate) async fn check_reaches_readers(&self, store: &dyn Store) -> Result<()> {
        let written = [&self.appended[..], &self.replaced].concat();
        if written.is_empty() {
            return Ok(());
        }
        let list = |filter| self.entry.partitions(Arc::new(filter)).try_concat();
        let known = list(PartitionFilter::only(&self.keys, &written)?).await?;
        let appended =
            HashMap::<_, _>::from_iter(self.appended.iter().map(|own| (&own.values, own)));
        let is_apart =
            |entry: &&Partition| appended.get(&entry.values).is_some_and(|own| own != entry);
        if let Some(location) = known
            .iter()
            .find(is_apart)
            .and_then(|entry| entry.location.as_ref())
        {
            return Err(Error::unsupported(format!("the partition at {location} has a location or a format of its own, so rows cannot be added to it."))
                .with_hint("Nothing was written. INSERT OVERWRITE it with its old rows and the new, which gives it the table's."));
        }
        // Only a folder that has files already is worth a look at every partition.
        let folders =
            HashSet::<_>::from_iter(known.iter().filter_map(|entry| entry.location.as_ref()));
        let new = Vec::from_iter(
            written
                .into_iter()
                .filter_map(|own| own.location)
                .filter(|folder| !folders.contains(folder)),
        );
        let mut filled = Vec::new();
        for (folder, entries) in new.iter().zip(store.list(&new).await) {
            filled.extend(
                if_found(entries)?
                    .filter(|entries| !entries.is_empty())
                    .map(|_| folder),
            );
        }
        let all = if filled.is_empty() {
            Vec::new()
        } else {
            list(PartitionFilter::all(&self.keys)).await?
        };
        // A rival may have registered the same partition just now.
        let is_anothers = |folder: &&String| {
            all.iter().any(|entry| {
                entry.location.as_ref() == Some(folder)
                    && !self
                        .appended
                        .iter()
                        .chain(&self.replaced)
                        .any(|own| own.values == entry.values)
            })
        };
        match filled.into_iter().find(is_anothers) {
            Some(folder) => Err(Error::unsupported(format!(
                "{folder} is the location of another partition than its name says."
            ))
            .with_hint("Nothing was written. Move that partition first.")),
            None => Ok(()),
        }
    }

    /// The list as it will be.
    pub(crate) fn laid_over(self, filter: Arc<PartitionFilter>) -> Partitions {
        let list = async move {
            let mut known = self.entry.partitions(filter).try_concat().await?;
            for (written, is_replaced) in [(&self.replaced, true), (&self.appended, false)] {
                let PartitionChange { removed, added } =
                    PartitionChange::of_write(known.clone(), written, &self.keys, is_replaced)?;
                let removed = HashSet::<_>::from_iter(
                    removed.iter().map(|entry| (&entry.values, &entry.location)),
                );
                known.retain(|entry| !removed.contains(&(&entry.values, &entry.location)));
                known.extend(added);
            }
            Ok(known)
        };
        stream::once(list).boxed()
    }
}
