//! Archives of snapshots.
//!
//! Every commit writes the whole list of snapshots again. So a live table's latest metadata file lists only the last few, and the
//! others that its retention keeps are in archives: copies of earlier metadata files, one for each block of versions.

use std::ops::Range;
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{Error, Result};

use super::{Document, READ_AHEAD, Table};
use crate::error::if_gone;
use crate::metadata::SnapshotEntry;
use crate::timeline::{self, Step};

/// How many versions an archive is for.
pub(crate) const BLOCK: u64 = 32;

impl Table {
    /// The versions to look for in archives. The file lists the last of them too, or another engine has expired them all.
    pub(crate) fn archived(&self) -> Option<Range<u64>> {
        self.settings()
            .archived()
            .filter(|versions| self.file.timeline.first() < versions.end)
    }

    /// The folder of a live table's archives, and how their names end.
    pub(crate) fn archives(&self) -> (String, &'static str) {
        let location = self.location();
        let (folder, ending) = location.own_records(if location.keeper.is_some() {
            "_lakehead/history/"
        } else {
            "metadata/history/"
        });
        (format!("{}{folder}", location.root), ending)
    }

    /// The archive of the block that has this version.
    pub(crate) fn archive_path(&self, version: u64) -> String {
        let (folder, ending) = self.archives();
        format!("{folder}{:020}{ending}", version / BLOCK * BLOCK)
    }

    async fn archive(&self, version: u64) -> Result<Arc<Document>> {
        let path = self.archive_path(version);
        self.folder
            .read(&path, None)
            .await
            .map_err(|error| if_gone(error, &path))
    }

    /// That of a version which has not expired.
    pub(crate) async fn step(&self, version: u64) -> Result<Option<Step>> {
        Ok(
            match self
                .archived()
                .is_some_and(|versions| versions.contains(&version))
            {
                true => self.archive(version).await?.timeline.step(version),
                false => self.file.timeline.step(version),
            },
        )
    }

    /// The snapshots that only archives list, newest first.
    pub(crate) fn archived_entries(
        self: &Arc<Self>,
    ) -> BoxStream<'static, Result<timeline::Entry>> {
        let (table, versions) = (Arc::clone(self), self.archived().unwrap_or_default());
        let blocks = (versions.start / BLOCK..versions.end / BLOCK).rev();
        let read = move |block| {
            let (table, first) = (Arc::clone(&table), versions.start);
            async move {
                let is_its = |entry: &&timeline::Entry| {
                    entry.sequence_number / BLOCK == block
                        && entry.sequence_number >= first
                        && table.file.timeline.snapshot(entry.snapshot_id).is_none()
                };
                let archive = table.archive(block * BLOCK).await?;
                Ok::<_, Error>(
                    stream::iter(Vec::from_iter(
                        archive
                            .timeline
                            .entries
                            .iter()
                            .rev()
                            .filter(is_its)
                            .cloned(),
                    ))
                    .map(Ok),
                )
            }
        };
        stream::iter(blocks)
            .map(read)
            .buffered(READ_AHEAD)
            .try_flatten()
            .boxed()
    }

    /// The newest of those that is `wanted`.
    pub(crate) async fn find_archived(
        self: &Arc<Self>,
        wanted: impl Fn(&SnapshotEntry) -> bool,
    ) -> Result<Option<timeline::Entry>> {
        let mut entries = self.archived_entries();
        while let Some(entry) = entries.try_next().await? {
            if wanted(&entry) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }
}
