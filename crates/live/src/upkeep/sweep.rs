//! Removes what no version within the retention period needs.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{Error, Result};
use lakehead_delta::{FileAction, started};
use lakehead_store::{Kind, blocking, if_found};

use super::{LOADED, MERGED, TIERED};
use crate::history::History;
use crate::positions::{record_path, records};
use crate::seam::Seam;
use crate::site::Site;
use crate::write::Writer;

/// The note that holds the first version that has not been swept.
const NOTE: &str = "swept.json";
/// A file that no commit names is taken for a dead task's after this long. Delta's own commits
/// stay at least as long, since a writer that stalls must not find its version free again.
const ORPHAN_AGE: Duration = Duration::from_secs(24 * 3600);
/// No commit names a file that a sweep may be about to take for an orphan.
const MAX_TASK_AGE: Duration = Duration::from_secs(23 * 3600);
const READ_AHEAD: usize = 16;

/// What the commits since the last sweep say.
#[derive(Default)]
struct Ledger {
    /// The newest version that is older than the retention period, and the seam as of then.
    horizon: Option<u64>,
    seam: Option<Seam>,
    /// The paths that were removed up to that version.
    replaced: Vec<String>,
    /// The folders that were written up to that version. A task that dies is tried again on the
    /// same partitions, so these are where its orphans lie.
    folders: BTreeSet<String>,
    /// The paths that a later version has.
    needed: HashSet<String>,
}

impl Writer {
    /// Returns how many segments and data files it removed.
    pub(super) async fn sweep(&self, history: &History, is_thorough: bool) -> Result<u64> {
        let site = self.site.as_ref();
        let retention = self.settings.retention.max(history.delta.file_retention());
        let log = self.log.clone();
        let unswept = match blocking(move || log.note(NOTE)).await? {
            Some(version) => version,
            None => site.commits.first().await?.unwrap_or(0),
        };
        // Each sweep reads all the commits since, so it waits until there is some more to gain.
        let first = site.commits.read(unswept).await?.and_then(|it| it.time);
        let is_early = unswept > history.version()
            || first.is_some_and(|it| it > ago(retention.saturating_add(retention / 4)));
        if is_early && !is_thorough {
            return Ok(0);
        }
        let mut ledger = Ledger::read(history, unswept, ago(retention)).await?;
        for file in history.delta.files().await?.values().flatten() {
            ledger.needed.insert(file.path(&site.root)?);
        }
        let folders = if is_thorough {
            vec![site.root.clone()]
        } else {
            ledger.folders.into_iter().collect()
        };
        let mut paths: BTreeSet<_> = old_files(site, folders, is_thorough)
            .await?
            .into_iter()
            .chain(ledger.replaced)
            .collect();
        paths.retain(|it| {
            it.strip_prefix(&site.root)
                .is_some_and(|below| !below.split('/').any(|part| part == ".."))
                && !ledger.needed.contains(it)
        });
        let mut removed = paths.len() as u64;
        site.store
            .remove(&Vec::from_iter(paths), &site.root)
            .await?;

        if let Some(seam) = ledger.seam {
            let log = self.log.clone();
            removed += blocking(move || log.remove_below(seam.offset)).await?;
            let old = records(site)
                .await?
                .into_iter()
                .filter(|&it| it < seam.record);
            site.store
                .remove(
                    &old.map(|it| record_path(site, it)).collect::<Vec<_>>(),
                    &site.root,
                )
                .await?;
        }
        if let Some(horizon) = ledger.horizon {
            let log = self.log.clone();
            blocking(move || log.put_note(NOTE, &(horizon + 1))).await?;
            let kept = retention.max(history.delta.commit_retention());
            site.commits
                .trim(ago(kept.max(ORPHAN_AGE)), horizon)
                .await?;
        }
        Ok(removed)
    }
}

impl Ledger {
    async fn read(history: &History, first: u64, cutoff: SystemTime) -> Result<Self> {
        let Site { commits, root, .. } = history.site.as_ref();
        let read = |version| async move {
            Ok::<_, Error>(commits.read(version).await?.map(|it| (version, it)))
        };
        let mut all = stream::iter(first..=history.version())
            .map(read)
            .buffered(READ_AHEAD)
            .boxed();
        let (mut ledger, mut is_recent) = (Self::default(), false);
        // The paths of commits that do not say when they were made wait for one that does.
        let mut undecided = Vec::new();
        while let Some(found) = all.try_next().await? {
            let Some((version, commit)) = found else {
                continue;
            };
            let paths = |files: &[FileAction]| {
                files
                    .iter()
                    .map(|it| it.path(root))
                    .collect::<Result<Vec<_>>>()
            };
            undecided.extend(paths(&commit.removed)?);
            is_recent |= commit.time.is_some_and(|it| it > cutoff);
            if !is_recent && commit.time.is_some() {
                ledger.horizon = Some(version);
                ledger.seam = Seam::of(&commit).or(ledger.seam);
                ledger.replaced.append(&mut undecided);
                let folder = |path: String| Some(path[..=path.rfind('/')?].to_owned());
                ledger.folders.extend(
                    paths(&commit.added)?
                        .into_iter()
                        .filter_map(folder)
                        .filter(|it| it.starts_with(root)),
                );
            }
        }
        ledger.needed.extend(undecided);
        Ok(ledger)
    }
}

/// The files in `folders` that Lakehead began long enough ago for their task to be over.
async fn old_files(site: &Site, mut folders: Vec<String>, descends: bool) -> Result<Vec<String>> {
    let mut old = Vec::new();
    while !folders.is_empty() {
        let level = std::mem::take(&mut folders);
        for (folder, listing) in level.iter().zip(site.store.list(&level).await) {
            for entry in if_found(listing)?.unwrap_or_default() {
                let path = format!("{folder}{}", entry.name);
                match entry.kind {
                    Ok(Kind::Folder) if descends && entry.name.contains('=') => {
                        folders.push(path + "/")
                    }
                    Ok(Kind::File(_))
                        if began(&entry.name).is_some_and(|it| it < ago(ORPHAN_AGE)) =>
                    {
                        old.push(path)
                    }
                    _ => {}
                }
            }
        }
    }
    Ok(old)
}

/// Refuses files that are nearly old enough to be swept away under their commit.
pub(crate) fn check_young(files: &[FileAction], root: &str) -> Result<()> {
    match files
        .iter()
        .filter_map(start_of)
        .any(|it| it < ago(MAX_TASK_AGE))
    {
        true => Err(Error::invalid(format!(
            "a task that wrote to {root} began about a day ago, and its files may have been taken \
             for a dead one's. Nothing was written. Load less at a time."
        ))),
        false => Ok(()),
    }
}

/// When the task began that wrote a file, if it was Lakehead's.
pub(crate) fn start_of(file: &FileAction) -> Option<SystemTime> {
    began(file.name())
}

/// A file that was never finished has a dot before its name.
fn began(name: &str) -> Option<SystemTime> {
    started(name.trim_start_matches('.'), &[TIERED, LOADED, MERGED])
}

fn ago(time: Duration) -> SystemTime {
    SystemTime::now().checked_sub(time).unwrap_or(UNIX_EPOCH)
}
