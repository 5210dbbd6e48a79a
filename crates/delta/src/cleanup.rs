//! Removes the log's old files.

use std::collections::BTreeSet;
use std::time::SystemTime;

use lakehead_connector::{ErrorKind, Result};
use lakehead_store::{if_found, is_hidden};

use crate::actions::milliseconds;
use crate::checkpoint::{Checkpoint, SIDECARS};
use crate::log::{Listing, Log};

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
        self.remove_before(kept, listing, false).await
    }

    /// Removes the files of the versions before `first`, but for their commits if it `erases`, and then rewrites those.
    pub(crate) async fn remove_before(
        &self,
        first: u64,
        listing: Listing,
        erases: bool,
    ) -> Result<()> {
        let (store, sidecars) = (
            &self.location.store,
            self.sidecars_before(first, &listing, erases).await?,
        );
        let goes = |(version, path): &(u64, String)| {
            *version < first && !(erases && *path == self.commit_path(*version))
        };
        let old = listing.files.into_iter().filter(goes).map(|(_, path)| path);
        store.remove(&Vec::from_iter(old), &self.folder).await?;
        store.remove(&sidecars, &self.folder).await
    }

    /// The sidecars that only checkpoints before the version `first` name. One that none names may be a running
    /// writer's, so it stays, with a warning if this `erases`.
    async fn sidecars_before(
        &self,
        first: u64,
        listing: &Listing,
        erases: bool,
    ) -> Result<Vec<String>> {
        if !erases && listing.checkpoints.range(..first).next().is_none() {
            return Ok(Vec::new());
        }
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
        if let Some(path) = unnamed.first().filter(|_| erases) {
            self.location.cx.warn(format!(
                "{path} stays and may hold deleted values: no sound checkpoint names it, and a running writer may be about to. If none is, remove it."
            ));
        }
        Ok(spent)
    }
}
