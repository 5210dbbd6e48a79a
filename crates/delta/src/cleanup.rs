//! Removes the log's old files.

use std::collections::BTreeSet;
use std::time::SystemTime;

use lakehead_connector::{ErrorKind, Result};
use lakehead_store::{if_found, is_hidden};

use crate::actions::milliseconds;
use crate::checkpoint::{Checkpoint, SIDECARS};
use crate::log::{Listing, Log};

struct Sidecars {
    /// Those that an earlier checkpoint names.
    spent: Vec<String>,
    /// Those that none names. One may be a running writer's.
    unnamed: BTreeSet<String>,
}

impl Log {
    /// Removes what lies before the newest checkpoint that is older than `cutoff`, and no newer than `limit`.
    pub(crate) async fn expire(&self, limit: u64, cutoff: SystemTime) -> Result<()> {
        let (listing, mut kept) = (self.list(0).await?, 0);
        for (&version, _) in listing.checkpoints.range(..=limit) {
            match self
                .read(version)
                .await?
                .and_then(|commit| commit.milliseconds())
            {
                Some(time) if time > milliseconds(cutoff) => break,
                Some(_) => kept = version,
                None => {}
            }
        }
        let spent = match listing.checkpoints.range(..kept).next() {
            Some(_) => self.sidecars(kept, &listing).await?.spent,
            None => Vec::new(),
        };
        self.remove_before(kept, listing, &spent).await
    }

    /// Removes all that the versions before `first` have beside their commits.
    pub(crate) async fn leave_only_commits(&self, first: u64, mut listing: Listing) -> Result<()> {
        let Sidecars { spent, unnamed } = self.sidecars(first, &listing).await?;
        if let Some(path) = unnamed.first() {
            self.location.cx.warn(format!(
                "{path} stays and may hold deleted values: no sound checkpoint names it, and a running writer may be about to. If none is, remove it."
            ));
        }
        listing
            .files
            .retain(|(version, path)| *path != self.commit_path(*version));
        self.remove_before(first, listing, &spent).await
    }

    /// Removes the listed files of the versions before `first`, and then their `sidecars`.
    async fn remove_before(&self, first: u64, listing: Listing, sidecars: &[String]) -> Result<()> {
        let old = listing
            .files
            .into_iter()
            .filter(|(version, _)| *version < first);
        let (store, old) = (
            &self.location.store,
            Vec::from_iter(old.map(|(_, path)| path)),
        );
        store.remove(&old, &self.folder).await?;
        store.remove(sidecars, &self.folder).await
    }

    /// Those that no checkpoint from the version `first` on names.
    async fn sidecars(&self, first: u64, listing: &Listing) -> Result<Sidecars> {
        let folder = format!("{}{SIDECARS}", self.folder);
        let entries = if_found(self.location.store.list_one(&folder).await)?.unwrap_or_default();
        let present = entries.iter().filter(|entry| !is_hidden(&entry.name));
        let mut unnamed =
            BTreeSet::from_iter(present.map(|entry| format!("{folder}{}", entry.name)));
        let mut spent = Vec::new();
        // The newest come first, since an older one may share a sidecar with them.
        for (&version, parts) in listing.checkpoints.iter().rev() {
            if unnamed.is_empty() {
                break;
            }
            let checkpoint = match Checkpoint::open(self, parts).await {
                Err(error) if version < first && *error.kind() != ErrorKind::Io => continue,
                outcome => outcome?,
            };
            let own = checkpoint
                .part_paths()
                .filter_map(|path| unnamed.take(path));
            spent.extend(own.filter(|_| version < first));
        }
        Ok(Sidecars { spent, unnamed })
    }
}
