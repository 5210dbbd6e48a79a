//! Removes the files that no version within the retention period needs.
//!
//! Those are the files that a commit has removed, and what Lakehead's own dead tasks left. Whatever
//! else lies in the folder is not the table's, and stays.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::TryStreamExt;
use lakehead_connector::{Result, same_name};
use lakehead_store::{Entry, Kind, if_found, is_hidden};

use super::purge::to_purge;
use crate::hive::Segment;
use crate::partitioning::DATA_FOLDER;
use crate::transaction::ORPHAN_AGE;
use crate::{
    DataFile, Ledger, Operation, Purpose, TableFormat, TableLocation, Transaction,
    VersionedSnapshot, ago, all_files, commits,
};

/// How long a replaced file stays where nothing else is asked for, as other engines assume.
pub const DEFAULT_RETENTION: Duration = Duration::from_hours(7 * 24);
/// The marker below whose version a table's files may have been vacuumed. It is committed before any
/// is removed, so that no restore can bring such a file back.
pub const VACUUMED: &str = "lakehead.vacuumed";

/// What one vacuum is to remove.
pub struct VacuumPlan {
    base: Arc<dyn VersionedSnapshot>,
    retention: Duration,
    /// Whether some of the files were once the table's.
    gives_up_versions: bool,
    /// The newest version that is older than the retention period.
    pub horizon: Option<u64>,
    /// The labels of the versions that its commit gives up.
    expired: BTreeSet<u64>,
    /// The files, sorted.
    paths: Vec<String>,
    /// A data file that no commit names, and that is another tool's or too young to be taken for a dead task's.
    unclaimed: Option<String>,
}

impl VacuumPlan {
    /// Searches the whole table, or only what was written `since` the version that the last vacuum stopped before.
    pub async fn new(
        base: Arc<dyn VersionedSnapshot>,
        retention: Duration,
        since: Option<u64>,
    ) -> Result<Self> {
        let (location, metadata, orphaned) = (base.location(), base.metadata(), ago(ORPHAN_AGE));
        // A table that Lakehead cannot write may need files that it does not know of.
        base.layout_of(&metadata.schema)?;
        let mut ledger = match base.expiry() {
            Some(expiry) => expiry.ledger(ago(retention)).await?,
            None => Ledger::of_commits(&base, ago(retention), since).await?,
        };
        let data = if metadata.partitioning.is_some() {
            DATA_FOLDER
        } else {
            ""
        };
        ledger
            .folders
            .extend(since.is_none().then(|| format!("{}{data}", location.root)));
        let is_partition = |name: &str, depth: usize| {
            let is_key = |segment: Segment| {
                metadata
                    .stored
                    .keys()
                    .get(depth)
                    .is_some_and(|key| same_name(&segment.key, key.name()))
            };
            since.is_none()
                && Segment::parse(name)
                    .is_some_and(|segment| metadata.partitioning.is_some() || is_key(segment))
        };
        let (mut paths, unclaimed) = ledger.removable(location, is_partition, orphaned).await?;
        if paths.iter().any(|path| !ledger.replaced.contains(path)) {
            let recent = HashSet::<_>::from_iter(base.removed_since(ago(retention)).await?);
            paths.retain(|path| !recent.contains(path));
        }
        paths.sort_unstable();
        let gives_up_versions = paths.iter().any(|path| ledger.replaced.contains(path));
        Ok(Self {
            base,
            retention,
            gives_up_versions,
            horizon: ledger.horizon,
            expired: ledger.expired,
            paths,
            unclaimed,
        })
    }

    /// Its files. If it `is_dry_run` and has no retention, those too that a [purge](super::purge) would have freed first.
    pub async fn into_paths(mut self, is_dry_run: bool) -> Result<Vec<String>> {
        if is_dry_run && self.retention.is_zero() {
            self.paths.extend(
                to_purge(&self.base)
                    .await?
                    .iter()
                    .flat_map(DataFile::paths)
                    .cloned(),
            );
            self.paths.sort_unstable();
            self.paths.dedup();
        }
        Ok(self.paths)
    }

    /// Once it is carried out with no retention, takes the values of the removed files out of the metadata too.
    pub async fn erase(&self) -> Result<()> {
        if let Some(path) = &self.unclaimed {
            self.base.location().cx.warn(format!(
                "{path} stays and may hold deleted rows: no commit names it, and a running writer may be about to. If none is, remove it."
            ));
        }
        Arc::clone(&self.base).erase().await
    }

    /// Removes the files, and the commits that are older than `commit_retention` too.
    pub async fn carry_out(
        &self,
        table: &dyn TableFormat,
        commit_retention: Duration,
    ) -> Result<()> {
        let (location, vacuumed) = (table.location(), self.base.marker(VACUUMED));
        if self.gives_up_versions && self.horizon > vacuumed || !self.expired.is_empty() {
            let transaction =
                Transaction::new(table, Arc::clone(&self.base) as _, Operation::Vacuum);
            let mut transaction = transaction.guarding(VACUUMED, vacuumed);
            transaction.change.markers.extend(
                self.horizon
                    .max(vacuumed)
                    .map(|version| (VACUUMED.to_owned(), version)),
            );
            transaction.change.expired.clone_from(&self.expired);
            transaction.commit().await?;
        }
        location.store.remove(&self.paths, &location.root).await?;
        tracing::info!(table = location.root, files = self.paths.len(), "vacuumed");
        let Some(horizon) = self.horizon else {
            return Ok(());
        };
        // A writer that stalls must not find its version free again.
        self.base
            .expire(
                horizon,
                ago(commit_retention.max(self.retention).max(ORPHAN_AGE)),
            )
            .await
    }
}

impl Ledger {
    /// What the commits say, or those `since` a version.
    async fn of_commits(
        base: &Arc<dyn VersionedSnapshot>,
        cutoff: SystemTime,
        since: Option<u64>,
    ) -> Result<Self> {
        let first = match since {
            Some(version) => version,
            None => base.first_version().await?,
        };
        let mut all = commits(Arc::clone(base), first..=base.metadata().version);
        let (mut ledger, mut is_recent) = (Self::default(), false);
        // The paths of commits that do not say when they were made wait for one that does.
        let mut undecided = Vec::new();
        while let Some((version, commit)) = all.try_next().await? {
            let Some(commit) = commit else { continue };
            undecided.extend(
                commit
                    .leaving()
                    .chain(&commit.feed)
                    .flat_map(DataFile::paths)
                    .cloned(),
            );
            is_recent |= commit.info.time.is_some_and(|time| time > cutoff);
            if !is_recent && commit.info.time.is_some() {
                ledger.horizon = Some(version);
                ledger.replaced.extend(undecided.drain(..));
                let files = commit
                    .entering()
                    .chain(commit.leaving())
                    .chain(&commit.feed);
                let folder = |path: &String| Some(path[..=path.rfind('/')?].to_owned());
                ledger
                    .folders
                    .extend(files.flat_map(DataFile::paths).filter_map(folder));
            }
        }
        ledger.needed.extend(undecided);
        let mut files = all_files(base);
        while let Some(some) = files.try_next().await? {
            ledger
                .needed
                .extend(some.iter().flat_map(DataFile::paths).cloned());
        }
        // The commit that replaced a file may have been cleaned up.
        if since.is_none() && first > 0 {
            let (all, recent) = (
                base.removed_since(UNIX_EPOCH).await?,
                HashSet::<_>::from_iter(base.removed_since(cutoff).await?),
            );
            ledger
                .replaced
                .extend(all.into_iter().filter(|path| !recent.contains(path)));
        }
        Ok(ledger)
    }

    /// The files in its folders that can go. Those that lie outside the table's folder never do.
    /// It descends into each folder that `is_partition` at its depth. A task that began before `orphaned` is dead.
    /// It also returns one file of a task that may not be.
    async fn removable(
        &self,
        location: &TableLocation,
        is_partition: impl Fn(&str, usize) -> bool,
        orphaned: SystemTime,
    ) -> Result<(Vec<String>, Option<String>)> {
        let is_inside = |path: &&String| {
            path.strip_prefix(&location.root)
                .is_some_and(|below| below.split('/').all(|name| name != ".."))
        };
        let mut seen: BTreeSet<_> = self.folders.iter().filter(is_inside).cloned().collect();
        let (mut level, mut paths, mut unclaimed) =
            (Vec::from_iter(seen.clone()), Vec::new(), None);
        while !level.is_empty() {
            let folders = std::mem::take(&mut level);
            for (folder, listing) in folders.iter().zip(location.store.list(&folders).await) {
                let (entries, depth) = (
                    if_found(listing)?.unwrap_or_default(),
                    folder[location.root.len()..].matches('/').count(),
                );
                // Another table may have been made in one of its folders.
                let is_shared = depth > 0
                    && entries.iter().any(|entry| {
                        matches!(entry.kind, Ok(Kind::Folder)) && is_hidden(&entry.name)
                    });
                for Entry { name, kind } in entries {
                    let path = format!("{folder}{name}");
                    // A file that was never finished has a dot before its name.
                    let started =
                        Purpose::of(name.trim_start_matches('.')).map(|(_, started)| started);
                    let is_dead = self.replaced.contains(&path)
                        || !is_shared && started.is_some_and(|started| started < orphaned);
                    match kind {
                        Ok(Kind::Folder)
                            if !is_shared
                                && is_partition(&name, depth)
                                && seen.insert(format!("{path}/")) =>
                        {
                            level.push(path + "/")
                        }
                        Ok(Kind::File(_)) if is_dead && !self.needed.contains(&path) => {
                            paths.push(path)
                        }
                        Ok(Kind::File(_))
                            if (started.is_some() || name.ends_with(".parquet"))
                                && !is_shared
                                && !self.needed.contains(&path) =>
                        {
                            unclaimed = Some(path)
                        }
                        _ => {}
                    }
                }
            }
        }
        Ok((paths, unclaimed))
    }
}
