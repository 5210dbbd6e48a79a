//! The files in `_delta_log/`, one at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use lakehead_connector::Result;
use lakehead_store::{Entry, Kind, Stamp, if_found};
use lakehead_table::{Attempt, Change, TableLocation};
use serde_json::{Value as Json, json};

use crate::actions::{Action, Actions, unreadable};

pub(crate) const FOLDER: &str = "_delta_log/";
const HINT: &str = "_last_checkpoint";

/// The log of one table, which need not exist. Clones are cheap.
#[derive(Clone)]
pub(crate) struct Log {
    pub(crate) location: Arc<TableLocation>,
    pub(crate) folder: Arc<str>,
}

/// What a listing of the log shows.
#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) commits: BTreeSet<u64>,
    /// The path and the stamp of each part of each whole checkpoint.
    pub(crate) checkpoints: BTreeMap<u64, Vec<(String, Stamp)>>,
    /// Every file that starts with a version.
    pub(crate) files: Vec<(u64, String)>,
}

impl Log {
    pub(crate) fn new(location: TableLocation) -> Self {
        Self {
            folder: format!("{}{FOLDER}", location.root).into(),
            location: Arc::new(location),
        }
    }

    pub(crate) fn commit_path(&self, version: u64) -> String {
        format!("{}{version:020}.json", self.folder)
    }

    /// A commit, unless it has not been made yet or has been cleaned up.
    pub(crate) async fn read(&self, version: u64) -> Result<Option<Actions>> {
        let (path, mut actions) = (self.commit_path(version), Actions::default());
        match if_found(self.location.store.read(&path).await)? {
            Some(bytes) if bytes.is_empty() => Err(unreadable("it is empty").in_file(&path)),
            Some(bytes) => actions.read(&bytes, &path).map(|()| Some(actions)),
            None => Ok(None),
        }
    }

    /// Sends the one request that commits.
    pub(crate) async fn write(&self, version: u64, actions: &[Action]) -> Attempt {
        let text: String = actions
            .iter()
            .map(|action| format!("{}\n", json!(action)))
            .collect();
        match self
            .location
            .store
            .put_if_absent(&self.commit_path(version), text.into())
            .await
        {
            Ok(true) => Attempt::Committed,
            Ok(false) => Attempt::Conflict,
            Err(error) => Attempt::Unknown(error),
        }
    }

    /// Whether this version is `change`, for good.
    pub(crate) async fn holds(&self, version: u64, change: &Change) -> Result<bool> {
        let is_ours = self
            .read(version)
            .await?
            .is_some_and(|commit| commit.info["txnId"] == change.id);
        self.sync(0..0).await.map(|()| is_ours)
    }

    /// Syncs the commits of these versions, and the folder.
    pub(crate) async fn sync(&self, versions: Range<u64>) -> Result<()> {
        let paths: Vec<_> = versions
            .map(|version| self.commit_path(version))
            .chain([self.folder.to_string()])
            .collect();
        self.location.store.sync(&paths).await
    }

    /// Enough of the log to load this `version`, or the latest: all from the last checkpoint before it.
    pub(crate) async fn list_for(&self, version: Option<u64>) -> Result<Listing> {
        let hint = if_found(
            self.location
                .store
                .read(&format!("{}{HINT}", self.folder))
                .await,
        )?;
        // It is only a hint, so one that is garbled or out of date costs no more than a listing.
        let hinted =
            hint.and_then(|bytes| serde_json::from_slice::<Json>(&bytes).ok()?["version"].as_u64());
        if let Some(start) = hinted.filter(|&start| version.is_none_or(|version| start <= version))
        {
            let listing = self.list(start).await?;
            if listing.checkpoints.contains_key(&start) {
                return Ok(listing);
            }
        }
        self.list(0).await
    }

    /// The files of the versions from `start` on.
    pub(crate) async fn list(&self, start: u64) -> Result<Listing> {
        let entries = self
            .location
            .store
            .list_after(&self.folder, &format!("{start:020}"))
            .await;
        let (mut listing, mut parts) = (Listing::default(), BTreeMap::<_, Vec<_>>::new());
        for Entry { name, kind } in if_found(entries)?.unwrap_or_default() {
            let words: Vec<_> = name.split('.').collect();
            let (Ok(version), 20, Ok(Kind::File(stamp))) = (words[0].parse(), words[0].len(), kind)
            else {
                continue;
            };
            let path = format!("{}{name}", self.folder);
            let count = match words[1..] {
                ["json"] => listing.commits.insert(version).then_some(0),
                ["checkpoint", "parquet"] | ["checkpoint", _, "parquet" | "json"] => Some(1),
                ["checkpoint", _, count, "parquet"] => count.parse().ok(),
                _ => None,
            };
            // A writer that died may have left an empty one.
            if let Some(count) = count.filter(|&count| count > 0 && stamp.size > 0) {
                let found = parts.entry((version, count)).or_default();
                found.push((path.clone(), stamp));
                if found.len() == count {
                    listing.checkpoints.insert(version, std::mem::take(found));
                }
            }
            listing.files.push((version, path));
        }
        Ok(listing)
    }

    /// Writes the checkpoint of a version, which has so many `actions`, unless it has one of that name.
    /// Returns whether it did.
    pub(crate) async fn put_checkpoint(
        &self,
        version: u64,
        bytes: Vec<u8>,
        actions: usize,
    ) -> Result<bool> {
        let (store, folder) = (&self.location.store, &self.folder);
        // One that is there may be in a reader's hands, who knows its size.
        let path = format!("{folder}{version:020}.checkpoint.parquet");
        let is_new = store.put_if_absent(&path, bytes.into()).await?;
        if is_new {
            let hint = json!({"version": version, "size": actions}).to_string();
            store.put(&format!("{folder}{HINT}"), hint.into()).await?;
        }
        Ok(is_new)
    }
}
