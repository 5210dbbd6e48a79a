//! A folder as of one commit.
//!
//! Its log keeps no list of files and no past. A file's name tells which commit added it and whether
//! that was an overwrite, and that is enough to tell a snapshot's files from later ones.

use std::sync::{Arc, OnceLock};

use arrow::datatypes::Fields;
use futures::future::{self, BoxFuture};
use futures::{FutureExt, StreamExt, stream};
use lakehead_connector::{
    CatalogRole, Error, ErrorKind, PartitionFilter, Result, WriteMode, WriteRequest,
};
use lakehead_formats::{FileEncoder, Format};
use lakehead_table::{
    Attempt, Change, Commit, DataFile, Files, Layout, Operation, Placement, Positions, Rules,
    Snapshot, TableLocation, Values, rerun,
};

use super::Folder;
use super::draft::draft;
use super::existing::Existing;
use super::walk::walk;
use crate::commit::{Added, Record, STAGING, commit_of};
use crate::listed::{self, Registration};
use crate::tree::{Candidate, Tree};

pub(super) struct FolderSnapshot {
    folder: Folder,
    /// As of the commit `number`, or of a later one if another process has named that number.
    tree: Tree,
    number: u64,
    /// The record that it has tried to commit.
    drafted: OnceLock<Record>,
}

impl FolderSnapshot {
    pub(super) fn new(folder: Folder, tree: Tree, number: u64) -> Self {
        Self {
            folder,
            tree,
            number,
            drafted: OnceLock::new(),
        }
    }

    async fn layout_in(&self, tree: &Tree, request: &WriteRequest) -> Result<Layout> {
        let (
            TableLocation {
                root, files, cx, ..
            },
            named,
        ) = (self.folder.location.as_ref(), self.folder.format);
        let (schema, stored) = (&request.schema, request.schema.data_columns());
        if stored.is_empty() {
            return Err(Error::invalid(
                "every column is a partition column, and a file needs one that is not",
            ));
        }
        let existing = match (&self.folder.definition, named) {
            (table, Some(format)) if table.role == CatalogRole::Describes => {
                Existing::described(table, format, request)?
            }
            _ => Existing::check(tree, request, named, files, cx).await?,
        };
        let format = named.or(existing.format()).unwrap_or(Format::Parquet);
        let keeps_columns = schema.keys().is_empty() && request.mode != WriteMode::Append;
        Ok(Layout {
            partitioning: None,
            root: root.clone(),
            access: files.access.clone(),
            schema: schema.clone(),
            stored: schema.clone(),
            encoder: FileEncoder::new(format, &existing.ordered(&stored), files)?,
            placement: Placement::Staged {
                folder: STAGING.to_owned(),
                keeps_columns,
            },
            rules: Rules::default(),
            redefines: request.mode == WriteMode::Replace
                && existing
                    .clashes_with(format, &stored, tree, files, cx)
                    .await,
            is_inferred: false,
        })
    }

    /// What a record means for the catalog, if one lists the partitions of a table with these `keys`.
    fn registration(&self, record: &Record, keys: Option<&Fields>) -> Result<Option<Registration>> {
        let listed = self.folder.definition.partition_list()?.zip(keys);
        Ok(listed.map(|(entry, keys)| {
            Registration::new(entry, &self.folder.location.root, keys, record)
        }))
    }

    async fn finish(&self, number: u64, record: &Record, keys: Option<&Fields>) -> Result<()> {
        let registration = self.registration(record, keys)?;
        self.tree
            .log
            .finish(
                number,
                record,
                registration.as_ref().map(Registration::carry_out),
            )
            .await
    }

    /// Whether the last commit has partitions left to register, and this writer can.
    fn owes_partitions(&self) -> Result<bool> {
        Ok(!self.tree.view.head.record.unlisted.is_empty()
            && self.folder.definition.partition_list()?.is_some())
    }

    /// The files that are there now, less those that have come since this snapshot.
    async fn data_files(
        &self,
        filter: &PartitionFilter,
        incoming: Option<&Layout>,
    ) -> Result<Vec<DataFile>> {
        let TableLocation {
            root,
            files: options,
            cx,
            ..
        } = self.folder.location.as_ref();
        let tree = Tree::latest(&self.folder.root).await?;
        let later = self.number + 1..=tree.view.head.number;
        let mut files = walk(&tree, filter, cx).await?;
        files.retain(|(file, _)| {
            let is_later =
                commit_of(file.name()).is_some_and(|(commit, _)| later.contains(&commit));
            !is_later && !self.tree.view.head.was_missed(&file.path[root.len()..])
        });
        let files = Existing::by_names(&tree, cx)
            .await?
            .data(files, incoming, options, cx)
            .await?;
        Ok(files.into_iter().map(data_file).collect())
    }

    async fn later_commits(&self, since: u64, scope: &PartitionFilter) -> Result<Vec<Commit>> {
        let (head, location) = (&self.tree.view.head, &self.folder.location);
        let commit = |version, operation, added| {
            let mut commit = Commit {
                operation,
                added,
                ..Commit::default()
            };
            (commit.version, commit.info.version) = (version, version);
            commit
        };
        let staged = |file: &Added| DataFile {
            path: format!("{}{}", location.root, file.staged),
            ..DataFile::default()
        };
        let mut commits = Vec::from_iter((head.number > since).then(|| {
            commit(
                head.number,
                Operation::Append,
                head.record.added.iter().map(staged).collect(),
            )
        }));
        if head.last_clear > since || head.last_overwrite > since && scope.keeps_all() {
            commits.push(commit(head.last_overwrite, Operation::Replace, Vec::new()));
        } else if head.last_overwrite > since {
            let mut files = walk(&self.tree, scope, &location.cx).await?;
            files.retain(|(file, _)| {
                commit_of(file.name())
                    .is_some_and(|(commit, overwrites)| overwrites && commit > since)
            });
            commits.push(commit(
                head.last_overwrite,
                Operation::Overwrite,
                files.into_iter().map(data_file).collect(),
            ));
        }
        Ok(commits)
    }
}

fn keys_of(change: &Change) -> Option<&Fields> {
    Some(change.layout.as_ref()?.schema.keys())
}

fn data_file((file, partition): (Candidate, Values)) -> DataFile {
    DataFile {
        spelling: Some(file.path.clone()),
        path: file.path,
        size: file.stamp.size,
        partition,
        ..DataFile::default()
    }
}

impl Snapshot for FolderSnapshot {
    fn version(&self) -> Option<u64> {
        Some(self.number)
    }

    fn files(self: Arc<Self>, filter: Arc<PartitionFilter>) -> Files {
        stream::once(async move { rerun(|| self.data_files(&filter, None)).await }).boxed()
    }

    fn files_to_replace(
        self: Arc<Self>,
        filter: Arc<PartitionFilter>,
        layout: Arc<Layout>,
    ) -> Files {
        stream::once(async move { rerun(|| self.data_files(&filter, Some(&layout))).await }).boxed()
    }

    fn positions(&self) -> BoxFuture<'_, Result<Positions>> {
        future::ok(self.tree.view.head.record.streams.clone()).boxed()
    }

    fn layout(self: Arc<Self>, request: &WriteRequest) -> BoxFuture<'_, Result<Layout>> {
        async move {
            // A stream that has no new rows never commits.
            let head = &self.tree.view.head;
            if self.owes_partitions()? {
                self.finish(head.number, &head.record, Some(request.schema.keys()))
                    .await?;
            }
            match self.layout_in(&self.tree, request).await {
                // What has replaced its files is as good a sample.
                Err(error) if *error.kind() == ErrorKind::Conflict => {
                    rerun(|| async {
                        self.layout_in(&Tree::latest(&self.folder.root).await?, request)
                            .await
                    })
                    .await
                }
                outcome => outcome,
            }
        }
        .boxed()
    }

    fn commits_since<'a>(
        &'a self,
        version: Option<u64>,
        scope: &'a Arc<PartitionFilter>,
    ) -> BoxFuture<'a, Result<Vec<Commit>>> {
        self.later_commits(version.unwrap_or(0), scope).boxed()
    }

    fn try_commit<'a>(&'a self, change: &'a Change) -> BoxFuture<'a, Result<Attempt>> {
        let (log, head) = (&self.tree.log, &self.tree.view.head);
        async move {
            if change.operation == Operation::Fence {
                return Ok(log
                    .try_commit(head.number + 1, &head.record.finished())
                    .await);
            }
            if head.record.is_pending() || self.owes_partitions()? {
                self.finish(head.number, &head.record, keys_of(change))
                    .await?;
            }
            let mut record = draft(log, head, change).await?;
            record.unlisted = match self
                .folder
                .definition
                .partition_list()?
                .and(keys_of(change))
            {
                Some(_) => listed::folders(&record),
                None => head.record.unlisted.clone(),
            };
            if self.folder.definition.role == CatalogRole::Describes
                && let Some(registration) = self.registration(&record, keys_of(change))?
            {
                registration
                    .check_reaches_readers(log.store.as_ref())
                    .await?;
            }
            Ok(log
                .try_commit(head.number + 1, self.drafted.get_or_init(|| record))
                .await)
        }
        .boxed()
    }

    fn is_followed_by<'a>(&'a self, _: &'a Change) -> BoxFuture<'a, Result<bool>> {
        async {
            match self.drafted.get() {
                Some(record) => self.tree.log.holds(self.number + 1, record).await,
                None => Ok(false),
            }
        }
        .boxed()
    }

    fn after_commit<'a>(&'a self, change: &'a Change) -> BoxFuture<'a, Result<()>> {
        async {
            let Some(record) = self.drafted.get() else {
                return Ok(());
            };
            self.finish(self.number + 1, record, keys_of(change)).await.map_err(|error| {
                error.with_hint("Not all of its files are in place, or in the catalog. Lakehead reads the table whole, and other tools will once it is next written.")
            })
        }
        .boxed()
    }
}
