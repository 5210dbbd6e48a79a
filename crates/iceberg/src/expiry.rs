//! Which snapshots a vacuum gives up, and which files only those can reach.

use std::collections::{BTreeMap, HashSet};
use std::iter::successors;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{Error, ErrorKind, Result};
use lakehead_store::if_found;
use lakehead_table::{Ledger, ago};

use crate::manifest::Manifest;
use crate::metadata::MAIN;
use crate::properties::{KEPT_SNAPSHOTS, OWNS_FILES};
use crate::table::{BLOCK, READ_AHEAD, Table};
use crate::timeline::Entry;

impl Table {
    /// See [`Expiry::ledger`](lakehead_table::Expiry::ledger).
    pub(crate) async fn ledger(self: &Arc<Self>, cutoff: SystemTime) -> Result<Ledger> {
        if self.settings().says(OWNS_FILES, "false") {
            return Err(Error::invalid(format!("{} may share its files with another table, since its property {OWNS_FILES} is false.", self.location().root)).with_hint("If it shares none, unset that."));
        }
        let (listed, archived) = (
            &self.file.timeline.entries,
            self.archived_entries().try_collect::<Vec<_>>().await?,
        );
        let timeline = Vec::from_iter(archived.iter().rev().chain(listed));
        let main = self.metadata().reference(MAIN).ok();
        let (least, own_cutoff) = self.limits(
            main.and_then(|main| main.min_snapshots_to_keep),
            main.and_then(|main| main.max_snapshot_age_ms),
            cutoff,
        );
        let old = timeline
            .iter()
            .take_while(|entry| entry.time() <= own_cutoff)
            .count()
            .min((timeline.len() + 1).saturating_sub(least));
        let mut spared: HashSet<_> = timeline[old.saturating_sub(1)..]
            .iter()
            .map(|entry| entry.snapshot_id)
            .chain(self.metadata().current_id())
            .collect();
        for (_, reference) in self
            .metadata()
            .references()
            .filter(|(name, _)| *name != MAIN)
        {
            let (least, cutoff) = self.limits(
                reference.min_snapshots_to_keep,
                reference.max_snapshot_age_ms,
                cutoff,
            );
            let find = |id: Option<i64>| self.file.timeline.snapshot(id?);
            let line = successors(find(Some(reference.snapshot_id)), |entry| {
                find(entry.parent_snapshot_id).filter(|_| !reference.is_tag())
            });
            let line = line
                .take(self.metadata().snapshots.len())
                .enumerate()
                .take_while(|(place, entry)| *place < least || entry.time() > cutoff);
            spared.extend(line.map(|(_, entry)| entry.snapshot_id));
        }
        let all = archived.iter().chain(&self.metadata().snapshots).cloned();
        let (kept, expired): (Vec<_>, Vec<_>) =
            all.partition(|entry| spared.contains(&entry.snapshot_id) || entry.time() > cutoff);

        let mut ledger = Ledger {
            horizon: timeline[..old].last().map(|entry| entry.sequence_number),
            ..Ledger::default()
        };
        ledger.expired = expired
            .iter()
            .map(|entry| entry.snapshot_id as u64)
            .collect();
        ledger.needed = self.reachable(kept, &HashSet::new(), true).await?;
        ledger.replaced = self.reachable(expired, &ledger.needed, false).await?;
        let (folder, first) = (
            self.manifest_folder(self.settings()),
            ledger.horizon.unwrap_or(0).max(self.first_version()),
        );
        if self.settings().is_live() {
            let (archives, ending) = self.archives();
            let names = if_found(self.location().store.list_one(&archives).await)?
                .into_iter()
                .flatten()
                .map(|entry| entry.name);
            let blocks = names.filter_map(|name| name.strip_suffix(ending)?.parse::<u64>().ok());
            ledger.replaced.extend(
                blocks
                    .filter(|start| start.saturating_add(BLOCK) <= first)
                    .map(|start| self.archive_path(start)),
            );
        }
        ledger.folders = ledger
            .replaced
            .iter()
            .filter_map(|path| Some(path[..=path.rfind('/')?].to_owned()))
            .chain([folder])
            .collect();
        Ok(ledger)
    }

    /// How many snapshots a branch keeps in any case, and since when it keeps all, given what it says itself.
    fn limits(
        &self,
        least: Option<usize>,
        age: Option<u64>,
        cutoff: SystemTime,
    ) -> (usize, SystemTime) {
        let least = least
            .or(self.settings().number(KEPT_SNAPSHOTS))
            .unwrap_or(1)
            .max(1);
        (
            least,
            age.map_or(cutoff, |age| cutoff.min(ago(Duration::from_millis(age)))),
        )
    }

    /// The manifest lists, manifests and files of `snapshots`, but for what is in manifests that are `known`. If they
    /// `must_be_whole`, it is an error for a list to be missing that the metadata file names, or for any manifest.
    async fn reachable(
        self: &Arc<Self>,
        snapshots: Vec<Entry>,
        known: &HashSet<String>,
        must_be_whole: bool,
    ) -> Result<HashSet<String>> {
        let (mut paths, mut manifests) = (HashSet::new(), BTreeMap::<_, Arc<Manifest>>::new());
        let list = |entry: Entry| {
            let table = Arc::clone(self);
            async move {
                let may_be_gone =
                    !must_be_whole || table.file.timeline.snapshot(entry.snapshot_id).is_none();
                Ok::<_, Error>((
                    or_nothing(table.manifests(&entry).await, may_be_gone)?,
                    entry,
                ))
            }
        };
        let mut lists = stream::iter(snapshots)
            .map(list)
            .buffered(READ_AHEAD)
            .boxed();
        while let Some((listed, entry)) = lists.try_next().await? {
            paths.extend(
                entry
                    .manifest_list
                    .as_ref()
                    .map(|list| self.paths.resolve(list))
                    .transpose()?,
            );
            for manifest in listed {
                manifests.insert(self.paths.resolve(&manifest.spelling)?, manifest);
            }
        }
        manifests.retain(|path, _| !known.contains(path));
        paths.extend(manifests.keys().cloned());
        let mut files = self.entries(manifests.into_values(), |table, _, entry| {
            entry
                .is_live()
                .then(|| table.paths.resolve(entry.spelling))
                .transpose()
        });
        while let Some(some) = files.next().await {
            paths.extend(or_nothing(some, !must_be_whole)?);
        }
        Ok(paths)
    }
}

/// What was read from a file, or nothing if that `may_be_gone` and is.
fn or_nothing<T>(outcome: Result<Vec<T>>, may_be_gone: bool) -> Result<Vec<T>> {
    match outcome {
        Err(error) if may_be_gone && *error.kind() == ErrorKind::Conflict => Ok(Vec::new()),
        outcome => outcome,
    }
}
