//! The one commit loop.

mod rebase;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::Fields;
use futures::{FutureExt, TryStreamExt};
use lakehead_connector::{
    Error, ErrorKind, Partition, PartitionFilter, Result, WriteMode, WriteRequest,
};

use crate::layout::redefined;
use crate::{At, Attempt, Change, DataFile, Layout, Operation, Snapshot, Step, TableFormat, ago};

/// Each try that fails means that another writer committed, so this is reached only under a flood.
const MAX_TRIES: u32 = 500;
/// How often work that has met a conflict is done again.
const MAX_RERUNS: u32 = 32;
/// The longest pause between tries, which keeps rivals from colliding in step.
const MAX_PAUSE_MS: u64 = 32;
/// A file that no commit names is taken for a dead task's after this long.
pub(crate) const ORPHAN_AGE: Duration = Duration::from_hours(24);
/// No commit names a file that a vacuum may be about to take for an orphan.
const MAX_TASK_AGE: Duration = Duration::from_hours(23);

/// A change to one snapshot, on its way to becoming a version.
///
/// It owns the files that were written for it. They are removed unless it is committed, or may be.
pub struct Transaction<'a> {
    table: &'a dyn TableFormat,
    base: Arc<dyn Snapshot>,
    /// What it is to do. Until the commit, that is as of the base.
    pub change: Change,
    /// The layout that its files were written in, and the mode that finds the table's own.
    written: Option<(Arc<Layout>, WriteMode)>,
    /// The partitions in which it removes rows.
    scope: Option<Arc<PartitionFilter>>,
    step: Option<Step>,
    /// A marker that must keep its value.
    guard: Option<(&'static str, Option<u64>)>,
    /// The last version whose commit it has been checked against.
    checked: Option<u64>,
    /// Files that were written for it, and that it no longer needs.
    spare: Vec<DataFile>,
}

/// Whether a change can follow a snapshot.
enum Verdict {
    Ready,
    /// It would change nothing.
    Needless,
    /// No further try can succeed.
    Refused(Error),
}

impl<'a> Transaction<'a> {
    /// Starts from the snapshot that was read.
    pub fn new(table: &'a dyn TableFormat, base: Arc<dyn Snapshot>, operation: Operation) -> Self {
        Self {
            table,
            checked: base.version(),
            base,
            change: Change::new(operation),
            written: None,
            scope: None,
            step: None,
            guard: None,
            spare: Vec::new(),
        }
    }

    /// Adds files that were written in `layout`. The table gains the columns that it lacks of those.
    #[must_use]
    pub fn adding(mut self, layout: Arc<Layout>, files: Vec<DataFile>) -> Self {
        let mode = match self.change.operation {
            Operation::Create => WriteMode::Create,
            Operation::Overwrite => WriteMode::ReplacePartitions,
            Operation::Replace => WriteMode::Replace,
            _ => WriteMode::Append,
        };
        self.change.added = files;
        self.written = Some((layout, mode));
        self
    }

    /// Moves a stream in the same commit.
    #[must_use]
    pub fn moving(mut self, step: Option<Step>) -> Self {
        self.step = step;
        self
    }

    /// Makes it a conflict for a marker to have another value by the time of the commit.
    #[must_use]
    pub fn guarding(mut self, marker: &'static str, value: Option<u64>) -> Self {
        self.guard = Some((marker, value));
        self
    }

    /// Says in which partitions it removes rows, so that another overwrite of them is a conflict.
    #[must_use]
    pub fn within(mut self, scope: Arc<PartitionFilter>) -> Self {
        self.scope = Some(scope);
        self
    }

    /// Removes the rows that the base has in the partitions of `scope`. If that fails, it aborts.
    pub(crate) async fn clearing(mut self, scope: Arc<PartitionFilter>) -> Result<Self> {
        let (base, filter) = (Arc::clone(&self.base), Arc::clone(&scope));
        let files = match &self.written {
            Some((layout, _)) => base.files_to_replace(filter, Arc::clone(layout)),
            None => base.files(filter),
        };
        match files
            .try_concat()
            .await
            .and_then(|files| within_scope(files, &scope))
        {
            Ok(files) => self.change.removed = files,
            Err(error) => return self.abort().map(|()| Err(error)).await,
        }
        Ok(self.within(scope))
    }

    /// Of the rows that it removes, leaves those in other hidden partitions than its own files have. If that fails, it aborts.
    pub(crate) async fn sparing_hidden(mut self) -> Result<Self> {
        let Some((layout, _)) = &self.written else {
            return Ok(self);
        };
        let keys = layout.schema.keys().len();
        let Some(partitioning) = layout
            .partitioning
            .as_ref()
            .filter(|own| own.levels.len() > keys)
        else {
            return Ok(self);
        };
        if self
            .change
            .removed
            .iter()
            .any(|file| !partitioning.made(&file.partition, keys))
        {
            let refusal = Error::unsupported(format!("{} has files from when it was partitioned otherwise, whose rows may or may not be in the partitions to replace.", layout.root))
                .with_hint("DELETE the old rows and INSERT the new, or write the whole table with the mode replace.");
            return self.abort().map(|()| Err(refusal)).await;
        }
        let written: HashSet<_> = self
            .change
            .added
            .iter()
            .map(|file| &file.partition)
            .collect();
        self.change
            .removed
            .retain(|file| written.contains(&file.partition));
        Ok(self)
    }

    /// Makes the change the next version, and returns it as it was committed, with that version. It
    /// returns `None` if there was nothing left to change, or if its step shows it to be a repeat.
    pub async fn commit(mut self) -> Result<Option<(u64, Change)>> {
        let outcome = self.run().await;
        let location = self.table.location();
        location.discard(&self.spare).await;
        match outcome {
            Ok(Some(version)) => {
                tracing::info!(table = location.root, version, operation = ?self.change.operation, "committed");
                Ok(Some((version, self.change)))
            }
            Err(error) if error.is_outcome_unknown() => Err(error),
            outcome => self.abort().map(|()| outcome.map(|_| None)).await,
        }
    }

    /// Removes its files, except any that another process has committed for it. In doubt they stay.
    pub async fn abort(self) {
        let mut files: Vec<_> = self.change.new_files().cloned().collect();
        if files.is_empty() {
            return;
        }
        let everywhere = Arc::new(PartitionFilter::all(&Fields::empty()));
        let since = async {
            self.table
                .snapshot(At::Latest)
                .await?
                .commits_since(self.base.version(), &everywhere)
                .await
        };
        if let Ok(commits) = since.await {
            let named: HashSet<_> = commits
                .iter()
                .flat_map(|commit| commit.entering().chain(&commit.feed))
                .flat_map(DataFile::paths)
                .collect();
            files.retain(|file| !named.contains(&file.path));
            self.table.location().discard(&files).await;
        }
    }

    async fn run(&mut self) -> Result<Option<u64>> {
        let root = &self.table.location().root;
        let mut overtaken = None;
        for tries in 0..MAX_TRIES {
            pause(tries).await;
            let head = self.table.snapshot(At::Latest).await?;
            match self.prepare(&head).await {
                Ok(Verdict::Ready) => {}
                Ok(Verdict::Needless) => return Ok(None),
                Ok(Verdict::Refused(error)) => return Err(error),
                // Later commits have made the snapshot unreadable, unless it is still the latest.
                Err(error)
                    if *error.kind() == ErrorKind::Conflict
                        && overtaken.replace(head.version()) != Some(head.version()) =>
                {
                    continue;
                }
                Err(error) => return Err(error),
            }
            if attempt(head.as_ref(), &self.change).await? {
                if let Err(error) = head.after_commit(&self.change).await {
                    let warning = format!(
                        "the write to {root} is committed, and what follows a commit has failed: {error}"
                    );
                    self.table.location().cx.warn(warning);
                }
                return Ok(Some(head.next_version()));
            }
            tracing::debug!(table = root, tries, "another writer committed first");
        }
        Err(
            Error::conflict(format!("other writers kept committing to {root} first."))
                .with_hint("Try again."),
        )
    }

    /// Makes the change one that can follow `head`.
    async fn prepare(&mut self, head: &Arc<dyn Snapshot>) -> Result<Verdict> {
        let root = &self.table.location().root;
        if let Some(step) = &self.step {
            match step.take(head.positions().await?.get(step.stream()), root) {
                Ok(Some(position)) => {
                    self.change.positions = [(step.stream().to_owned(), position)].into()
                }
                Ok(None) => return Ok(Verdict::Needless),
                Err(error) => return Ok(Verdict::Refused(error)),
            }
        }
        if self
            .guard
            .is_some_and(|(marker, value)| head.marker(marker) != value)
        {
            return Ok(Verdict::Refused(self.conflict(head.version())));
        }
        let versioned = Arc::clone(head).versioned();
        // What a file's partition values mean depends on the partition columns.
        if let Some((now, then)) = versioned.as_ref().zip(Arc::clone(&self.base).versioned())
            && now.metadata().partitioning.is_some()
            && now.metadata().stored.keys() != then.metadata().stored.keys()
        {
            return Ok(Verdict::Refused(redefined(root)));
        }
        let goes_by_ids = versioned
            .as_ref()
            .is_some_and(|table| table.metadata().goes_by_ids());
        if let Some((table, alteration)) = versioned.as_ref().zip(self.change.alteration.as_ref())
            && let Err(error) = table.check_alteration(alteration)
        {
            return Ok(Verdict::Refused(error));
        }
        if let Some((written, mode)) = &self.written {
            let written = match versioned.filter(|_| *mode != WriteMode::Replace) {
                Some(table) => written.carried_to(table.as_ref())?,
                None => Arc::clone(written),
            };
            let schema = match head.version() {
                Some(_) => written.schema.clone(),
                None => written.as_requested()?,
            };
            let request = WriteRequest::new(schema, *mode);
            let current = Arc::clone(head).layout(&request).await?;
            if let Err(error) = current.check_takes(&written) {
                return Ok(Verdict::Refused(error));
            }
            // Another writer may have given the id of a new column to one of its own.
            if goes_by_ids
                && !self.change.added.is_empty()
                && !current.encoder.agrees_on_ids(&written.encoder)
            {
                return Ok(Verdict::Refused(redefined(root)));
            }
            self.change.redefines = current.redefines;
            self.change.layout = Some(Arc::new(Layout {
                encoder: written.encoder.clone(),
                is_inferred: written.is_inferred,
                ..current
            }));
        }
        if let Some(conflict) = self.rebase(head).await? {
            return Ok(Verdict::Refused(conflict));
        }
        if self
            .change
            .new_files()
            .filter_map(DataFile::started)
            .any(|started| started < ago(MAX_TASK_AGE))
        {
            return Err(Error::invalid(format!(
                "a task that wrote to {root} began about a day ago, and its files may have been taken for a dead one's."
            ))
            .with_hint("Nothing was written. Load less at a time."));
        }
        Ok(if self.is_needless(head) {
            Verdict::Needless
        } else {
            Verdict::Ready
        })
    }

    fn is_needless(&self, head: &Arc<dyn Snapshot>) -> bool {
        let Change {
            operation,
            layout,
            added,
            removed,
            rewrites,
            properties,
            positions,
            markers,
            alteration,
            expired,
            ..
        } = &self.change;
        let Some(head) = Arc::clone(head).versioned() else {
            return false;
        };
        let metadata = head.metadata();
        !matches!(operation, Operation::Restore(_))
            && alteration.is_none()
            && expired.is_empty()
            && added.len() + removed.len() + rewrites.len() + positions.len() + markers.len() == 0
            && layout
                .as_ref()
                .is_none_or(|layout| layout.schema == metadata.schema)
            && properties
                .iter()
                .all(|(name, value)| metadata.property(name) == Some(value))
    }
}

/// Tries once to make `change` the version after `head`, and returns whether it is. An error whose
/// outcome is not unknown means that it is not, and never will be.
pub async fn attempt(head: &dyn Snapshot, change: &Change) -> Result<bool> {
    let failure = match head.try_commit(change).await? {
        Attempt::Committed => return Ok(true),
        Attempt::Conflict => None,
        Attempt::Unknown(error) => Some(error),
    };
    let find_out = async {
        // The request may yet land. Taking its version with an empty commit rules that out.
        if failure.is_some()
            && let Attempt::Unknown(error) = head.try_commit(&Change::new(Operation::Fence)).await?
        {
            return Err(error);
        }
        head.is_followed_by(change).await
    };
    match (find_out.await, failure) {
        (Ok(false), Some(failure)) => Err(failure),
        (Ok(is_ours), _) => Ok(is_ours),
        (Err(error), failure) => Err(failure.unwrap_or(error).with_unknown_outcome()),
    }
}

/// Does `work` again from a new snapshot while it fails with a conflict, a bounded number of times.
pub async fn rerun<T, F: Future<Output = Result<T>>>(work: impl Fn() -> F) -> Result<T> {
    for tries in 1..MAX_RERUNS {
        match work().await {
            Err(error) if *error.kind() == ErrorKind::Conflict => pause(tries).await,
            outcome => return outcome,
        }
    }
    work().await
}

async fn pause(tries: u32) {
    if tries > 1 {
        let longest = MAX_PAUSE_MS.min(tries.into());
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..=longest))).await;
    }
}

/// Those of `files` whose partitions `scope` keeps.
fn within_scope(mut files: Vec<DataFile>, scope: &PartitionFilter) -> Result<Vec<DataFile>> {
    if scope.keeps_all() {
        return Ok(files);
    }
    let partitions: BTreeSet<_> = files.iter().map(|file| file.partition.clone()).collect();
    let kept = scope.retain(partitions.into_iter().map(Partition::new).collect())?;
    let kept: HashSet<_> = kept.into_iter().map(|partition| partition.values).collect();
    files.retain(|file| kept.contains(&file.partition));
    Ok(files)
}
