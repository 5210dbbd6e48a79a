//! What others' commits since its base mean for a transaction: a conflict, a new way to do the same,
//! or nothing.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::Fields;
use lakehead_connector::{Error, Partition, PartitionFilter, Result};

use super::{Transaction, within_scope};
use crate::write::merge_files;
use crate::{Change, Commit, DataFile, Operation, Rewrite, Snapshot};

impl Transaction<'_> {
    /// Carries the change over the commits up to `head`, or returns the conflict that rules that out.
    pub(super) async fn rebase(&mut self, head: &Arc<dyn Snapshot>) -> Result<Option<Error>> {
        let Change {
            operation,
            rewrites,
            redefines,
            ..
        } = &self.change;
        let only_adds = self.scope.is_none()
            && rewrites.is_empty()
            && !redefines
            && *operation != Operation::Vacuum
            && !self.sets_columns();
        if !only_adds && self.misses_change_without_version(head) {
            return Ok(Some(self.conflict(head.version())));
        }
        if only_adds || head.version() == self.checked {
            return Ok(None);
        }
        let scope = self
            .scope
            .clone()
            .unwrap_or_else(|| Arc::new(PartitionFilter::all(&Fields::empty())));
        let (mut removed, mut carried) = (self.change.removed.clone(), Vec::new());
        let commits = head.commits_since(self.checked, &scope).await?;
        // Which rows its keys displace was not known to what it has read.
        let has_primary_key = Arc::clone(head)
            .versioned()
            .is_some_and(|table| !table.metadata().primary_key.is_empty());
        let writes_rows = |commit: &Commit| {
            commit.operation == Operation::Tier || commit.added.len() + commit.removed.len() > 0
        };
        for commit in &commits {
            if has_primary_key && self.scope.is_some() && writes_rows(commit)
                || self.clashes_with(commit, &removed)?
                || !follow_moves(commit, &scope, &mut removed, &mut carried)?
            {
                return Ok(Some(self.conflict(Some(commit.info.version))));
            }
        }
        // A file that was only to get a deletion vector has been merged into one that goes.
        let [before, after] = [&self.change.removed, &removed]
            .map(|files| HashSet::<_>::from_iter(files.iter().map(|file| file.path.clone())));
        let has_moved =
            |file: &DataFile| before.contains(&file.path) && !after.contains(&file.path);
        carried.extend(
            self.change
                .added
                .iter()
                .filter(|file| has_moved(file))
                .cloned(),
        );
        let copies = self.copy(head, carried).await?;
        self.change.added.retain(|file| !has_moved(file));
        let used: HashSet<_> = self.change.added.iter().flat_map(DataFile::paths).collect();
        self.spare.extend(
            self.change
                .vectors
                .extract_if(.., |file| !used.contains(&file.path)),
        );
        self.change.added.extend(copies);
        self.change.removed = removed;
        // Compaction gives way where its files have gone, and where its columns may have.
        let is_outdated = commits
            .iter()
            .any(|commit| commit.alters_table && matches!(commit.operation, Operation::Restore(_)));
        let gone: HashSet<_> = commits
            .iter()
            .flat_map(Commit::leaving)
            .map(|file| &file.path)
            .collect();
        let is_stale = |rewrite: &mut Rewrite| {
            is_outdated || rewrite.from.iter().any(|file| gone.contains(&file.path))
        };
        self.spare.extend(
            self.change
                .rewrites
                .extract_if(.., is_stale)
                .flat_map(|rewrite| rewrite.to),
        );
        self.checked = head.version();
        Ok(None)
    }

    pub(super) fn conflict(&self, version: Option<u64>) -> Error {
        let (root, version) = (&self.table.location().root, version.unwrap_or(0));
        Error::conflict(format!(
            "another writer has changed the same rows of {root}, by version {version}."
        ))
        .with_hint("Nothing was written. Run it again.")
    }

    /// Whether it gives the table columns that were worked out from the base, once and for all.
    fn sets_columns(&self) -> bool {
        self.written.is_none() && self.change.layout.is_some()
    }

    /// Whether another engine has changed what it builds on in a way that no commit shows: the columns, or by a rollback the rows.
    fn misses_change_without_version(&self, head: &Arc<dyn Snapshot>) -> bool {
        let [Some(now), Some(then)] =
            [head, &self.base].map(|snapshot| Arc::clone(snapshot).versioned())
        else {
            return false;
        };
        let (now, then) = (now.metadata(), then.metadata());
        (self.sets_columns() || self.change.redefines)
            && (&now.schema, &now.stored) != (&then.schema, &then.stored)
            || (now.rolled_back_to.is_some() || now.version == then.version)
                && now.label != then.label
    }

    fn clashes_with(&self, commit: &Commit, removed: &[DataFile]) -> Result<bool> {
        use Operation::*;
        let (ours, theirs) = (&self.change.operation, &commit.operation);
        let brings_files = commit.entering().next().is_some();
        // Its rows are in columns that are to go, or ours are in columns that it has changed.
        if self.change.redefines
            && (brings_files && (*ours == Retype || !commit.added.is_empty()) || *theirs == Append)
            || (matches!(ours, Restore(_)) || self.sets_columns()) && commit.alters_table
            // It may have removed a file that both of a restore's versions have.
            || matches!(ours, Restore(_)) && !commit.removed.is_empty()
            || *ours == Vacuum && matches!(theirs, Restore(_))
        {
            return Ok(true);
        }
        let Some(scope) = &self.scope else {
            return Ok(false);
        };
        let paths: HashSet<_> = removed.iter().map(|file| &file.path).collect();
        Ok(matches!(theirs, Replace | Restore(_) | Retype)
            // Each may have inserted what the other did not find.
            || (ours, theirs) == (&Merge, &Merge) && !commit.added.is_empty()
            || commit.removed.iter().any(|file| paths.contains(&file.path))
            || *theirs == Overwrite && !within_scope(commit.added.clone(), scope)?.is_empty())
    }

    /// Writes the rows of files that must stay again, since a vacuum may take those files at any time.
    async fn copy(
        &mut self,
        head: &Arc<dyn Snapshot>,
        files: Vec<DataFile>,
    ) -> Result<Vec<DataFile>> {
        let Some(snapshot) = Arc::clone(head).versioned().filter(|_| !files.is_empty()) else {
            return Ok(Vec::new());
        };
        let (layout, start) = (
            snapshot.layout_of(&snapshot.metadata().schema)?,
            self.spare.len(),
        );
        for file in files {
            let copy = merge_files(&snapshot, &[file], &layout).await?;
            self.spare.push(copy);
        }
        Ok(self.spare.split_off(start))
    }
}

/// Where compaction has merged files that are to be `removed`, its output goes in their place. Any
/// other file that it merged with them is `carried`: its rows must come back. Returns false if the
/// commit does not say enough for that.
fn follow_moves(
    commit: &Commit,
    scope: &PartitionFilter,
    removed: &mut Vec<DataFile>,
    carried: &mut Vec<DataFile>,
) -> Result<bool> {
    let Rewrite { from, to } = &commit.moved;
    let merged: HashSet<_> = from.iter().map(|file| &file.path).collect();
    let ours: Vec<_> = removed
        .extract_if(.., |file| merged.contains(&file.path))
        .collect();
    if ours.is_empty() {
        return Ok(true);
    }
    if from
        .iter()
        .any(|file| file.partition.len() < scope.keys().len())
    {
        return Ok(false);
    }
    let partitions: Vec<_> = ours
        .iter()
        .map(|file| Partition::new(file.partition.clone()))
        .collect();
    let touched = PartitionFilter::only(scope.keys(), &partitions)?;
    let ours: HashSet<_> = ours.iter().map(|file| &file.path).collect();
    carried.extend(
        within_scope(from.clone(), &touched)?
            .into_iter()
            .filter(|file| !ours.contains(&file.path)),
    );
    removed.extend(within_scope(to.clone(), &touched)?);
    Ok(true)
}
