//! One job: it checks the table, and commits its tasks' files with one record.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lakehead_connector::{
    Advance, Committed, Error, ErrorKind, Partition, ReadContext, Result, Sink, Size,
    TableDefinition, WriteMode, WriteRequest,
};
use lakehead_formats::{FileEncoder, FileOptions, Format};
use lakehead_store::Access;

use super::existing::Existing;
use super::task::{FileWriters, StagedFile};
use crate::Files;
use crate::commit::{Added, Claim, Log, Record, STAGING, Snapshot, final_name, is_abandoned};
use crate::source::named_format;
use crate::tree::{Root, Tree};

/// Each try that fails means that another writer committed, so this is reached only under a flood.
const MAX_TRIES: usize = 500;

/// A job that writes a folder of Parquet, ORC, CSV or JSON files.
pub struct FileSink {
    root: Arc<Root>,
    log: Log,
    request: WriteRequest,
    format: Format,
    options: FileOptions,
    writers: FileWriters,
    /// Whether a record of this job's may name its staged files.
    may_have_committed: AtomicBool,
    is_declared: bool,
    cx: ReadContext,
}

impl Sink for FileSink {
    type Source = Files;
    type Factory = FileWriters;

    /// Each commit makes a file in each partition, and nothing merges them.
    const INTERVAL: Duration = Duration::from_secs(5);

    async fn begin(
        table: &TableDefinition,
        request: &WriteRequest,
        cx: &ReadContext,
    ) -> Result<Self> {
        let (options, named) = (FileOptions::new(&table.options)?, named_format(table)?);
        let root = Arc::new(Root::for_writing(&table.location, &options.access, cx).await?);
        let schema = &request.schema;
        let stored = schema.data_columns();
        if stored.is_empty() {
            return Err(Error::invalid(
                "every column is a partition key, and a file needs one that is not",
            ));
        }
        let (tree, existing) = retrying(async || {
            let tree = Tree::open(&root).await?;
            let existing = Existing::check(&tree, request, named, &options, cx).await?;
            Ok(Some((tree, existing)))
        })
        .await?;
        let format = named.or(existing.format()).unwrap_or(Format::Parquet);
        let writers = FileWriters {
            root: root.folder.clone(),
            access: options.access.clone(),
            schema: schema.clone(),
            encoder: FileEncoder::new(format, &existing.ordered(&stored), &options)?,
            keeps_columns: schema.keys().is_empty() && request.mode != WriteMode::Append,
        };
        let (request, cx) = (request.clone(), cx.clone());
        Ok(Self {
            root,
            log: tree.log,
            request,
            format,
            options,
            writers,
            may_have_committed: false.into(),
            is_declared: !table.columns.is_empty(),
            cx,
        })
    }

    fn factory(&self) -> FileWriters {
        self.writers.clone()
    }

    async fn commit(
        &self,
        messages: Vec<Vec<StagedFile>>,
        advance: Option<&Advance>,
    ) -> Result<Committed> {
        let files = messages.concat();
        self.may_have_committed.store(false, Ordering::SeqCst);
        let (number, record) = match retrying(async || self.try_commit(&files, advance).await).await
        {
            Ok(Ok(committed)) => committed,
            Ok(Err(error)) | Err(error) => {
                // What cannot be removed now is cleared once it counts as abandoned.
                let _ = self.abort(messages).await;
                return Err(error);
            }
        };
        if let Err(error) = self.log.finish(number, &record).await {
            self.cx.warn(format!(
                "the write is committed, and not all of its files are in place ({error}). Lakehead \
                 reads the table whole. Other tools will once it is next written."
            ));
        }
        Ok(self.summary(&files))
    }

    async fn abort(&self, messages: Vec<Vec<StagedFile>>) -> Result<()> {
        if self.may_have_committed.load(Ordering::SeqCst) {
            return Ok(());
        }
        // Another process may have committed these for the job, and not have published them yet.
        let pending = Snapshot::take(&self.log).await?.record.added;
        let pending: HashSet<_> = pending.iter().map(|it| &it.staged).collect();
        let ours = messages
            .iter()
            .flatten()
            .filter(|it| !pending.contains(&it.staged));
        let paths: Vec<_> = ours
            .map(|it| format!("{}{}", self.root.folder, it.staged))
            .collect();
        self.log.store.remove(&paths, &self.root.folder).await
    }

    async fn position(
        table: &TableDefinition,
        stream: &str,
        cx: &ReadContext,
    ) -> Result<Option<String>> {
        Ok(Self::positions(table, cx).await?.remove(stream))
    }

    async fn positions(
        table: &TableDefinition,
        cx: &ReadContext,
    ) -> Result<BTreeMap<String, String>> {
        let root =
            Arc::new(Root::for_writing(&table.location, &Access::new(&table.options)?, cx).await?);
        let tree = retrying(async || Tree::open(&root).await.map(Some)).await?;
        Ok(tree.snapshot.record.streams)
    }

    /// Each file has its own types, and a reader takes the widest.
    fn widens_columns(&self) -> bool {
        !self.is_declared
    }
}

/// Runs `attempt` until it gives something. A conflict is a reason to run it again.
async fn retrying<T, F: Future<Output = Result<Option<T>>>>(attempt: impl Fn() -> F) -> Result<T> {
    let mut last = Error::conflict("other writers kept committing first. Try again.");
    for _ in 0..MAX_TRIES {
        match attempt().await {
            Ok(Some(outcome)) => return Ok(outcome),
            Ok(None) => {}
            Err(error) if *error.kind() == ErrorKind::Conflict => last = error,
            Err(error) => return Err(error),
        }
    }
    Err(last)
}

impl FileSink {
    /// Gives the record that was committed, or a conflict that no further try would mend.
    async fn try_commit(
        &self,
        files: &[StagedFile],
        advance: Option<&Advance>,
    ) -> Result<Option<Result<(u64, Record)>>> {
        let tree = Tree::open(&self.root).await?;
        let Snapshot {
            number,
            record: last,
            ..
        } = &tree.snapshot;
        if last.is_pending() {
            return self.log.finish(*number, last).await.map(|()| None);
        }
        let mut streams = last.streams.clone();
        if let Some(Advance {
            stream, from, to, ..
        }) = advance
            && streams.insert(stream.clone(), to.clone()) != *from
        {
            let message = format!(
                "another job has written the stream {stream} to {}. Run only one.",
                self.root.folder
            );
            return Ok(Some(Err(Error::conflict(message))));
        }
        let record = self.draft(&tree, files, streams).await?;
        // It is set first, since this future may be dropped with the request under way.
        self.may_have_committed.store(true, Ordering::SeqCst);
        let claim = self.log.claim(number + 1, &record, last).await;
        self.may_have_committed.store(
            matches!(claim, Claim::Won | Claim::Unknown(_)),
            Ordering::SeqCst,
        );
        match claim {
            Claim::Won => Ok(Some(Ok((number + 1, record)))),
            Claim::Lost => Ok(None),
            Claim::Failed(error) | Claim::Unknown(error) => Err(error),
        }
    }

    async fn draft(
        &self,
        tree: &Tree,
        files: &[StagedFile],
        streams: BTreeMap<String, String>,
    ) -> Result<Record> {
        let Self {
            request,
            format,
            cx,
            ..
        } = self;
        let existing = Existing::check(tree, request, Some(*format), &self.options, cx).await?;
        let relative = |path: String| path[self.root.folder.len()..].to_owned();
        let added = |file: &StagedFile| Added {
            staged: file.staged.clone(),
            path: format!(
                "{}{}",
                file.place.folder,
                final_name(tree.snapshot.number + 1, &file.name)
            ),
            size: file.size,
        };
        Ok(Record {
            id: lakehead_store::unique_id(),
            added: files.iter().map(added).collect(),
            removed: existing
                .replaced(tree, request, files, *format, &self.options, cx)
                .await?
                .into_iter()
                .map(relative)
                .collect(),
            aborted: self.survey_staging(files).await?,
            streams,
        })
    }

    /// Checks that `files` are still staged, and returns the files that dead tasks left.
    async fn survey_staging(&self, files: &[StagedFile]) -> Result<Vec<String>> {
        let folder_of =
            |it: &StagedFile| format!("{}/", it.staged.rsplit_once('/').unwrap_or_default().0);
        let ours: BTreeSet<_> = files.iter().map(folder_of).collect();
        let tasks = self
            .log
            .entries(STAGING)
            .await?
            .into_iter()
            .map(|it| format!("{STAGING}{}/", it.name));
        let (mut found, mut abandoned) = (HashSet::new(), Vec::new());
        for folder in tasks.filter(|it| ours.contains(it) || is_abandoned(it)) {
            let paths = self
                .log
                .entries(&folder)
                .await?
                .into_iter()
                .map(|it| format!("{folder}{}", it.name));
            if ours.contains(&folder) {
                found.extend(paths)
            } else {
                abandoned.extend(paths)
            }
        }
        match files.iter().find(|it| !found.contains(&it.staged)) {
            None => Ok(abandoned),
            Some(lost) => Err(Error::invalid(format!(
                "{}{} is no longer staged: its task was committed or aborted already, or ran for \
                 over a day. Nothing was written.",
                self.root.folder, lost.staged
            ))),
        }
    }

    fn summary(&self, files: &[StagedFile]) -> Committed {
        let places: BTreeMap<_, _> = files
            .iter()
            .map(|it| (&it.place.folder, &it.place.values))
            .collect();
        let partition = |(folder, values): (&String, &Vec<_>)| {
            Partition::new(values.clone()).with_location(format!("{}{folder}", self.root.folder))
        };
        let mut committed = Committed::default();
        committed.partitions = places.into_iter().map(partition).collect();
        committed.size = files.iter().map(|it| Size::of_file(it.size)).sum();
        committed
    }
}
