//! Removes the log's old files.

use std::collections::BTreeSet;
use std::time::SystemTime;

use lakehead_connector::Result;
use lakehead_store::if_found;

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

    /// Removes the files of the versions before `first`, but for their commits if it `keeps_commits`.
    pub(crate) async fn remove_before(
        &self,
        first: u64,
        listing: Listing,
        keeps_commits: bool,
    ) -> Result<()> {
        let (store, sidecars) = (
            &self.location.store,
            self.sidecars_before(first, &listing).await?,
        );
        let goes = |(version, path): &(u64, String)| {
            *version < first && !(keeps_commits && *path == self.commit_path(*version))
        };
        let old = listing.files.into_iter().filter(goes).map(|(_, path)| path);
        store.remove(&Vec::from_iter(old), &self.folder).await?;
        store.remove(&sidecars, &self.folder).await
    }

    /// The sidecars that only checkpoints before the version `first` name. One that none names may be a running writer's.
    async fn sidecars_before(&self, first: u64, listing: &Listing) -> Result<Vec<String>> {
        let (folder, mut spent) = (format!("{}{SIDECARS}", self.folder), BTreeSet::new());
        let has_old = listing.checkpoints.range(..first).next().is_some();
        if !has_old
            || if_found(self.location.store.list_one(&folder).await)?
                .is_none_or(|all| all.is_empty())
        {
            return Ok(Vec::new());
        }
        for (&version, parts) in &listing.checkpoints {
            for path in Checkpoint::open(self, parts)
                .await?
                .part_paths()
                .filter(|path| path.starts_with(&folder))
            {
                _ = if version < first {
                    spent.insert(path.to_owned())
                } else {
                    spent.remove(path)
                };
            }
        }
        Ok(spent.into_iter().collect())
    }
}
