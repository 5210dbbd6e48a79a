//! Where history ends and the log takes over, and how that is found past other writers' commits.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{Error, Result};
use lakehead_delta::{Commit, Delta};
use serde::{Deserialize, Serialize};

use crate::log::Log;
use crate::site::Site;

const OFFSET: &str = "lakehead.seam";
const RECORD: &str = "lakehead.positions";
const NOTE: &str = "seam.json";
/// How many of other writers' commits are fetched at once.
const READ_AHEAD: usize = 16;

/// What every commit of Lakehead's says in its two `txn` actions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Seam {
    /// History has the log's rows up to here.
    pub(crate) offset: u64,
    /// The number of the record that holds the streams' positions as of there.
    pub(crate) record: u64,
}

impl Seam {
    /// `None` is a commit of another writer's.
    pub(crate) fn of(commit: &Commit) -> Option<Self> {
        Some(Self {
            offset: *commit.transactions.get(OFFSET)?,
            record: *commit.transactions.get(RECORD)?,
        })
    }

    /// What the snapshot's `txn` actions say, unless they have expired.
    pub(crate) async fn stored(delta: &Delta) -> Result<Option<Self>> {
        let (offset, record) = (
            delta.transaction(OFFSET).await?,
            delta.transaction(RECORD).await?,
        );
        Ok(offset
            .zip(record)
            .map(|(offset, record)| Self { offset, record }))
    }

    pub(crate) fn transactions(self) -> BTreeMap<String, u64> {
        [
            (OFFSET.to_owned(), self.offset),
            (RECORD.to_owned(), self.record),
        ]
        .into()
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
}

/// The seam of a snapshot. Once this returns, no power cut can take the snapshot back.
pub(crate) async fn find(site: &Site, delta: &Delta) -> Result<Seam> {
    let latest = delta.version();
    let read =
        |version| async move { Ok::<_, Error>((version, site.commits.read(version).await?)) };
    let earlier = stream::iter((0..latest).rev())
        .map(read)
        .buffered(READ_AHEAD);
    let mut commits = stream::once(read(latest)).chain(earlier).boxed();
    // The last restore that counts, and the version that it went back to.
    let (mut restore, mut found, mut reached) = (None::<(u64, u64)>, None, latest);
    while found.is_none()
        && let Some((version, commit)) = commits.try_next().await?
    {
        reached = version;
        let Some(commit) = commit else { break };
        found = Seam::of(&commit);
        if commit.operation == "RESTORE" && restore.is_none_or(|(_, target)| version <= target) {
            restore = Some((version, commit.restored.unwrap_or(0)));
        }
    }
    site.commits.sync(reached + 1..=latest).await?;

    let root = &site.root;
    if let Some((version, _)) = restore.filter(|(_, target)| *target < reached) {
        return Err(Error::damaged(format!(
            "the seam of {root} is broken: the RESTORE in version {version} took history back past \
             rows that Lakehead had tiered. Nothing is removed meanwhile. Undo it by restoring \
             version {}, or go on without those rows with `lakehead check --accept-history`.",
            version.saturating_sub(1)
        )));
    }
    if found.is_none() {
        found = Seam::stored(delta).await?;
    }
    found.ok_or_else(|| {
        Error::damaged(format!(
            "the seam of {root} is missing: its transaction {OFFSET} has expired, so history does \
             not say which of the log's rows it has. Nothing is removed meanwhile. Put the seam \
             back with `lakehead check --accept-history`."
        ))
    })
}
