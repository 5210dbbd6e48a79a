//! Takes the values of deleted rows out of the log: its statistics, predicates and partition values.
//!
//! Old commits are rewritten and not removed, since a writer that has stalled must not find its version free.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{Error, Result};
use lakehead_store::if_found;
use lakehead_table::{Change, Operation, Values, attempt, rerun};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{DeltaSnapshot, READ_AHEAD};
use crate::actions::{FileAction, unreadable};
use crate::{paths, statistics};

/// What stands in the log for the path of a file whose whole partition is erased, before a hash of it.
pub(super) const ERASED: &str = "lakehead-erased/";

/// What a version still has.
struct Kept {
    paths: HashSet<String>,
    partitions: HashSet<Values>,
}

impl DeltaSnapshot {
    pub(super) async fn erase_others(self: Arc<Self>) -> Result<()> {
        let (root, version) = (&self.log.location.root, self.metadata.version);
        let files = Arc::clone(&self).added(None).try_concat().await?;
        let kept = Kept {
            paths: files
                .iter()
                .map(|file| paths::resolve(&file.path, root))
                .collect::<Result<_>>()?,
            partitions: files
                .iter()
                .map(|file| file.values(self.metadata.stored.keys()))
                .collect(),
        };
        let fresh = rerun(|| self.fresh_checkpoint()).await?;
        let listing = self.log.list(0).await?;
        let commits = Vec::from_iter(
            listing
                .commits
                .range(..=version)
                .map(|&version| self.redact(version, &kept)),
        );
        self.log.leave_only_commits(fresh, listing).await?;
        stream::iter(commits)
            .buffer_unordered(READ_AHEAD)
            .try_collect()
            .await
    }

    /// Writes a checkpoint that knows nothing of the files that were removed up to this version, and returns its version.
    async fn fresh_checkpoint(&self) -> Result<u64> {
        let own = self
            .log
            .read(self.metadata.version)
            .await?
            .and_then(|commit| commit.milliseconds());
        let cutoff = UNIX_EPOCH + Duration::from_millis(own.unwrap_or_default());
        let taken = || {
            Error::conflict(format!(
                "other writers kept writing checkpoints of {}.",
                self.log.location.root
            ))
        };
        let latest = Arc::new(Self::load(&self.log, None).await?.ok_or_else(taken)?);
        if Arc::clone(&latest).checkpoint_with(cutoff).await? {
            return Ok(latest.metadata.version);
        }
        // A checkpoint cannot be replaced, so the next try needs a version of its own.
        attempt(latest.as_ref(), &Change::new(Operation::Vacuum)).await?;
        Err(taken())
    }

    async fn redact(&self, version: u64, kept: &Kept) -> Result<()> {
        let (path, store) = (self.log.commit_path(version), &self.log.location.store);
        let Some(bytes) = if_found(store.read(&path).await)? else {
            return Ok(());
        };
        let actions = serde_json::Deserializer::from_slice(&bytes).into_iter::<Json>();
        let before: Vec<_> = actions
            .collect::<Result<_, _>>()
            .map_err(|error| unreadable(error).in_file(&path))?;
        let mut after = before.clone();
        for (kind, body) in after.iter_mut().filter_map(Json::as_object_mut).flatten() {
            match kind.as_str() {
                "add" | "remove" | "cdc" => self.redact_file(body, kept)?,
                "commitInfo"
                    if let Some(Json::Object(parameters)) = body.get_mut("operationParameters") =>
                {
                    parameters.retain(|name, _| !name.to_lowercase().contains("predicate"));
                }
                _ => {}
            }
        }
        match after == before {
            true => Ok(()),
            false => {
                store
                    .put(
                        &path,
                        String::from_iter(after.iter().map(|action| format!("{action}\n"))).into(),
                    )
                    .await
            }
        }
    }

    fn redact_file(&self, action: &mut Json, kept: &Kept) -> Result<()> {
        let file = FileAction::deserialize(&*action).map_err(unreadable)?;
        let (root, keys) = (&self.log.location.root, self.metadata.stored.keys());
        let path = paths::resolve(&file.path, root)?;
        if kept.paths.contains(&path) || file.path.starts_with(ERASED) {
            return Ok(());
        }
        if let Some(text) = &file.stats {
            let count =
                statistics::row_count(text).map_or(json!({}), |rows| json!({"numRecords": rows}));
            action["stats"] = count.to_string().into();
        }
        // A commit that removes a file need not say from which partition.
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        let is_gone = match file.partition_values {
            Some(_) => !kept.partitions.contains(&file.values(keys)),
            None => !kept.paths.iter().any(|other| other.starts_with(folder)),
        };
        if is_gone && !keys.is_empty() {
            let name = path.rsplit('/').next().unwrap_or_default();
            action["path"] =
                format!("{ERASED}{:08x}-{name}", crc32fast::hash(path.as_bytes())).into();
            action["partitionValues"] = keys
                .iter()
                .map(|key| (key.name().as_str(), Json::Null))
                .collect();
        }
        Ok(())
    }
}
