//! A change becomes a commit record.

use std::collections::{BTreeSet, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{Error, Partition, PartitionFilter, Result};
use lakehead_store::if_found;
use lakehead_table::hive::{self, Segment};
use lakehead_table::{Change, DataFile, Layout, Operation};

use super::replaced::LOOKS_AT_ONCE;
use crate::commit::{Added, Head, Log, OWN_FOLDER, Record, STAGING, final_name, is_abandoned};

/// The record that makes `change` the commit after `last`.
pub(super) async fn draft(log: &Log, last: &Head, change: &Change) -> Result<Record> {
    let relative = |file: &DataFile| {
        file.path
            .strip_prefix(&log.root)
            .unwrap_or(&file.path)
            .to_owned()
    };
    let overwrites = matches!(
        change.operation,
        Operation::Overwrite | Operation::Replace | Operation::Merge
    ) || !change.removed.is_empty();
    let mut record = Record {
        id: change.id.clone(),
        removed: change.removed.iter().map(relative).collect(),
        streams: last
            .record
            .streams
            .clone()
            .into_iter()
            .chain(change.positions.clone())
            .collect(),
        overwrites,
        ..Record::default()
    };
    if let Some(layout) = &change.layout {
        for file in &change.added {
            let staged = relative(file);
            let name = final_name(
                last.number + 1,
                overwrites,
                &staged,
                &layout.encoder.extension(),
            );
            let path = hive::folder(layout.schema.keys(), &file.partition)? + &name;
            record.added.push(Added {
                staged,
                path,
                size: file.size,
            });
        }
        record.clears = clears(change, layout)?;
    }
    check_own(log, &record.removed).await?;
    record.aborted = abandoned(log, &record.added).await?;
    Ok(record)
}

/// Refuses to remove files from a folder that is no partition, and that was written as a table by itself.
async fn check_own(log: &Log, removed: &[String]) -> Result<()> {
    let folders = removed
        .iter()
        .flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]));
    let is_plain = |folder: &&str| folder.rsplit('/').next().and_then(Segment::parse).is_none();
    let look = async |folder: &str| {
        let folder = format!("{}{folder}/", log.root);
        match if_found(log.store.kind(&format!("{folder}{OWN_FOLDER}")).await)? {
            None => Ok(()),
            Some(_) => Err(Error::invalid(format!(
                "{folder} is a table of its own, and would lose rows with a change of {}.",
                log.root
            ))
            .with_hint("Name that table itself, or move it away first.")),
        }
    };
    let looks = Vec::from_iter(
        BTreeSet::from_iter(folders.filter(is_plain))
            .into_iter()
            .map(look),
    );
    stream::iter(looks)
        .buffered(LOOKS_AT_ONCE)
        .try_collect()
        .await
}

/// Whether it may empty a partition. No file's name then tells a rival of the overwrite.
fn clears(change: &Change, layout: &Layout) -> Result<bool> {
    if change.operation == Operation::Replace || change.removed.is_empty() {
        return Ok(change.operation == Operation::Replace);
    }
    let partitions = |files: &[DataFile]| {
        Vec::from_iter(
            files
                .iter()
                .map(|file| Partition::new(file.partition.clone())),
        )
    };
    let refilled = PartitionFilter::only(layout.schema.keys(), &partitions(&change.added))?;
    Ok(change.added.is_empty()
        || refilled.retain(partitions(&change.removed))?.len() < change.removed.len())
}

/// Checks that `files` are still staged, and returns the files that dead tasks left.
async fn abandoned(log: &Log, files: &[Added]) -> Result<Vec<String>> {
    let folder_of =
        |file: &Added| format!("{}/", file.staged.rsplit_once('/').unwrap_or_default().0);
    let ours: BTreeSet<_> = files.iter().map(folder_of).collect();
    let tasks = log
        .entries(STAGING)
        .await?
        .into_iter()
        .map(|entry| format!("{STAGING}{}/", entry.name));
    let (mut found, mut abandoned) = (HashSet::new(), Vec::new());
    for folder in tasks.filter(|folder| ours.contains(folder) || is_abandoned(folder)) {
        let paths = log
            .entries(&folder)
            .await?
            .into_iter()
            .map(|entry| format!("{folder}{}", entry.name));
        if ours.contains(&folder) {
            found.extend(paths)
        } else {
            abandoned.extend(paths)
        }
    }
    match files.iter().find(|file| !found.contains(&file.staged)) {
        None => Ok(abandoned),
        Some(lost) => Err(Error::invalid(format!(
            "{}{} is no longer staged: its task was committed or aborted already, or ran for \
                 over a day. Nothing was written.",
            log.root, lost.staged
        ))),
    }
}
