//! Where history ends and the log takes over, and how that is found past other writers' commits.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use lakehead_connector::{Error, Result};
use lakehead_table::{Operation, PositionRecords, VersionedSnapshot, summaries};
use serde::{Deserialize, Serialize};

use crate::log::Log;

/// The marker that holds the offset.
pub(crate) const OFFSET: &str = "lakehead.seam";
/// The marker that holds where the last frame with rows ends that is tiered. A follower
/// who has got so far lacks nothing.
pub(crate) const LAST_ROW: &str = "lakehead.lastRow";
/// Where the streams stood at that offset. Every live table has such a record.
pub(crate) const POSITIONS: PositionRecords = PositionRecords {
    folder: "_lakehead/positions/",
    marker: "lakehead.positions",
};
const NOTE: &str = "seam.json";

/// What every commit of a live table's own writers says in two markers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TieredOffset {
    /// History has the log's rows up to here.
    pub(crate) offset: u64,
    /// The number of the record that holds the streams' positions as of there.
    pub(crate) record: u64,
}

impl TieredOffset {
    /// That among the markers of a commit or a snapshot. Another writer's commit has none.
    pub(crate) fn of(markers: &BTreeMap<String, u64>) -> Option<Self> {
        Some(Self {
            offset: *markers.get(OFFSET)?,
            record: *markers.get(POSITIONS.marker)?,
        })
    }

    pub(crate) fn markers(self) -> [(String, u64); 2] {
        [
            (OFFSET.to_owned(), self.offset),
            (POSITIONS.marker.to_owned(), self.record),
        ]
    }

    /// Keeps a copy beside the log, out of other writers' reach.
    pub(crate) fn note(self, log: &Log) -> Result<()> {
        match Self::noted(log)? {
            Some(later) if later > self => Ok(()),
            _ => log.put_note(NOTE, &self),
        }
    }

    pub(crate) fn noted(log: &Log) -> Result<Option<Self>> {
        log.note(NOTE)
    }

    /// That of a snapshot. Once this returns, no power cut can take the snapshot back.
    pub(crate) async fn find(snapshot: &Arc<dyn VersionedSnapshot>) -> Result<Self> {
        let (latest, root) = (snapshot.metadata().version, &snapshot.location().root);
        // The last commit is mostly Lakehead's, so no other is fetched ahead of it.
        let each = |versions: Range<u64>| summaries(Arc::clone(snapshot), versions.rev());
        let mut commits = each(latest..latest + 1).chain(each(0..latest));
        // The last restore by another writer that counts, and the version that it went back to.
        let mut restore = snapshot
            .metadata()
            .rolled_back_to
            .map(|target| (latest + 1, target));
        let (mut found, mut reached) = (None, latest);
        while found.is_none()
            && let Some((version, commit)) = commits.try_next().await?
        {
            reached = version;
            let Some(commit) = commit else { break };
            found = Self::of(&commit.markers);
            if let (Operation::Restore(target), None) = (commit.operation, found)
                && restore.is_none_or(|(_, later_target)| version <= later_target)
            {
                restore = Some((version, target));
            }
        }
        snapshot.sync(reached + 1..latest + 1).await?;
        if let Some((version, _)) = restore.filter(|(_, target)| *target < reached) {
            return Err(Error::damaged(format!(
                "the tiered offset of {root} is wrong: the RESTORE in version {version} took history back past \
                 rows that Lakehead had tiered. Nothing is removed meanwhile."
            ))
            .with_hint(format!(
                "Undo it by restoring version {}, or go on without those rows with `lakehead check --accept-history`.",
                version.saturating_sub(1)
            )));
        }
        found.or(Self::of(&snapshot.metadata().markers)).ok_or_else(|| {
            Error::damaged(format!(
                "the tiered offset of {root} is missing: its transaction {OFFSET} has expired, so history does \
                 not say which of the log's rows it has. Nothing is removed meanwhile."
            ))
            .with_hint("Put the offset back with `lakehead check --accept-history`.")
        })
    }
}
