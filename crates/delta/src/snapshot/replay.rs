//! Which files a snapshot has. Of the actions on one file, the latest counts.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::SystemTime;

use async_stream::try_stream;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use lakehead_connector::Result;

use super::DeltaSnapshot;
use super::erase::ERASED;
use crate::actions::{Action, Actions, DeletionVector, FileAction, milliseconds};
use crate::checkpoint::Pruner;

impl DeltaSnapshot {
    /// The files that it has, less any that `pruner` rules out.
    pub(super) fn added(
        self: Arc<Self>,
        mut pruner: Option<Pruner>,
    ) -> BoxStream<'static, Result<Vec<FileAction>>> {
        let files = try_stream! {
            let latest = self.latest_actions();
            let mut held: Vec<_> = latest.values().filter(|(_, is_added)| *is_added).map(|(file, _)| *file).collect();
            if let Some(pruner) = &mut pruner {
                pruner.retain(&mut held)?;
            }
            yield held.into_iter().cloned().collect();
            for await files in self.checkpoint.files("add", pruner) {
                let mut files = files?;
                files.retain(|file| !latest.contains_key(&file.key()));
                yield files;
            }
        };
        files.boxed()
    }

    /// The files that it no longer has, and that were removed after `cutoff`.
    pub(super) async fn tombstones(&self, cutoff: SystemTime) -> Result<Vec<FileAction>> {
        let latest = self.latest_actions();
        let mut files = self.checkpoint.files("remove", None).try_concat().await?;
        files.retain(|file| !latest.contains_key(&file.key()));
        files.extend(
            latest
                .values()
                .filter(|(_, is_added)| !is_added)
                .map(|(file, _)| (*file).clone()),
        );
        files.retain(|file| file.deletion_timestamp > Some(milliseconds(cutoff) as i64));
        Ok(files)
    }

    /// Whether it has a file whose partition has been erased from the log since.
    pub(super) fn has_erased_file(&self) -> bool {
        let is_erased = |file: &FileAction| file.path.starts_with(ERASED);
        self.held()
            .any(|actions| actions.added.iter().any(is_erased))
            && self
                .latest_actions()
                .values()
                .any(|(file, is_added)| *is_added && is_erased(file))
    }

    /// The actions that name no data file, and that are in force.
    pub(super) fn table_actions(&self) -> Vec<Action> {
        let transactions = self.held().flat_map(|actions| &actions.transactions);
        let transactions: BTreeMap<_, _> = transactions.map(|txn| (&txn.app_id, txn)).collect();
        let domains = self.held().flat_map(|actions| &actions.domains);
        let domains: BTreeMap<_, _> = domains.map(|domain| (&domain.domain, domain)).collect();
        let mut actions = vec![
            Action {
                protocol: Some(self.definition.protocol.clone()),
                ..Action::default()
            },
            Action {
                meta_data: Some(self.definition.metadata.clone()),
                ..Action::default()
            },
        ];
        actions.extend(transactions.into_values().map(|txn| Action {
            txn: Some(txn.clone()),
            ..Action::default()
        }));
        let domains = domains.into_values().filter(|domain| !domain.removed);
        actions.extend(domains.map(|domain| Action {
            domain_metadata: Some(domain.clone()),
            ..Action::default()
        }));
        actions
    }

    /// For each file that the actions in memory name, the last of them, and whether it adds.
    fn latest_actions(&self) -> HashMap<(&str, Option<&DeletionVector>), (&FileAction, bool)> {
        let each = self.held().flat_map(|actions| {
            let removed = actions.removed.iter().map(|file| (file, false));
            removed.chain(actions.added.iter().map(|file| (file, true)))
        });
        each.map(|(file, is_added)| (file.key(), (file, is_added)))
            .collect()
    }

    /// The actions in memory, oldest first.
    fn held(&self) -> impl Iterator<Item = &Actions> {
        [&self.checkpoint.actions].into_iter().chain(&self.commits)
    }
}
