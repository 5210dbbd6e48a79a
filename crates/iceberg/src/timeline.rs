//! The snapshots that have been a table's current one, in order. Each one's sequence number is a version.
//!
//! A number that went to a branch, or to a commit that failed, is a version in which nothing changed. A rollback takes no
//! number, so it counts as a part of the snapshot that follows it.

use std::collections::HashMap;
use std::sync::Arc;

use crate::metadata::{SnapshotEntry, TableMetadata};

pub(crate) type Entry = Arc<SnapshotEntry>;

/// What one metadata file lists of it.
pub(crate) struct Timeline {
    pub(crate) entries: Vec<Entry>,
    /// Every snapshot that the file lists.
    by_id: HashMap<i64, Entry>,
}

/// The snapshot that a table had at some version.
#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) entry: Entry,
    /// The one before it, unless it is the first or that has expired.
    pub(crate) previous: Option<Entry>,
}

impl Timeline {
    pub(crate) fn new(table: &TableMetadata) -> Self {
        let by_id: HashMap<_, _> = table
            .snapshots
            .iter()
            .map(|entry| (entry.snapshot_id, Arc::clone(entry)))
            .collect();
        let logged = Vec::from_iter(
            table
                .snapshot_log
                .iter()
                .filter_map(|moment| by_id.get(&moment.snapshot_id)),
        );
        let (start, mut found) = (
            logged.first().map_or(0, |first| first.sequence_number),
            HashMap::new(),
        );
        let current = table.current_id().and_then(|id| by_id.get(&id));
        // The log lacks all but the last snapshot of a transaction. Before its start, a tag may keep one whose followers have expired.
        for last in logged
            .into_iter()
            .chain(current)
            .filter(|entry| entry.sequence_number >= start)
        {
            let mut next = Some(last);
            while let Some(entry) =
                next.filter(|entry| found.insert(entry.snapshot_id, Arc::clone(entry)).is_none())
            {
                let parent = entry.parent_snapshot_id.and_then(|id| by_id.get(&id));
                next = parent.filter(|parent| {
                    parent.sequence_number >= start.min(entry.sequence_number.saturating_sub(1))
                });
            }
        }
        let mut entries = Vec::from_iter(found.into_values());
        entries.sort_unstable_by_key(|entry| (entry.sequence_number, entry.timestamp_ms));
        Self { entries, by_id }
    }

    /// Any snapshot that the file lists.
    pub(crate) fn snapshot(&self, id: i64) -> Option<&Entry> {
        self.by_id.get(&id)
    }

    /// The latest version. Version 0 has no rows.
    pub(crate) fn last(&self) -> u64 {
        self.entries.last().map_or(0, |entry| entry.sequence_number)
    }

    /// The oldest.
    pub(crate) fn first(&self) -> u64 {
        let oldest = self.entries.first().filter(|entry| !is_origin(entry));
        oldest.map_or(0, |entry| entry.sequence_number)
    }

    /// `None` is a version before its first snapshot.
    pub(crate) fn step(&self, version: u64) -> Option<Step> {
        let so_far = &self.entries[..self
            .entries
            .partition_point(|entry| entry.sequence_number <= version)];
        let (entry, earlier) = so_far.split_last()?;
        Some(Step {
            entry: Arc::clone(entry),
            previous: earlier.last().cloned(),
        })
    }
}

impl Step {
    /// Whether the snapshot was made from another than the one before it.
    pub(crate) fn goes_back(&self) -> bool {
        self.previous
            .as_ref()
            .is_some_and(|previous| Some(previous.snapshot_id) != self.entry.parent_snapshot_id)
    }
}

/// Whether a table had no snapshot before this one. Some engines forget a parent that has expired.
pub(crate) fn is_origin(entry: &SnapshotEntry) -> bool {
    entry.parent_snapshot_id.is_none() && entry.sequence_number == 1
}
