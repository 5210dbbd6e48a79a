//! Any table that keeps versions, as a stream of its commits.

use std::marker::PhantomData;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use arrow::datatypes::Fields;
use async_stream::try_stream;
use futures::{StreamExt, TryStreamExt};
use lakehead_connector::{
    ChangeType, Error, ErrorKind, Latest, MicroBatches, ReadContext, Result, ScanRequest, Splits,
    Start, StreamRequest, StreamSource, TableDefinition, TableSchema,
};
use lakehead_store::{Access, canonical, is_url};
use serde::{Deserialize, Serialize};

use super::{OnChange, START_HINT, StreamSplit, is_readable, overtaken};
use crate::versions::check_declared;
use crate::{
    Commit, OpenFormat, Operation, ROW_LOG, TableSplit, VersionedFormat, VersionedSnapshot,
    all_files, commits, commits_between, splits_of,
};

/// How often a store that is not a disk is asked for commits.
const REMOTE_POLL: Duration = Duration::from_secs(2);
/// The most commits in an epoch.
const EPOCH_COMMITS: u64 = 64;

/// The rows of a table in the format `F`, and then what each commit does to them.
pub struct VersionedStream<F> {
    table: Arc<dyn VersionedFormat>,
    /// The snapshot that was opened, or the last one whose columns have been needed since.
    known: Arc<Mutex<Arc<dyn VersionedSnapshot>>>,
    /// When it last found no commit.
    quiet_since: Mutex<Option<Instant>>,
    format: PhantomData<F>,
}

/// The offset of a [`VersionedStream`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VersionOffset {
    /// The table's id.
    table: String,
    /// The last version that was read. `None` is before the table's first row.
    version: Option<u64>,
    /// Whether it starts with the rows of the first version, and not of the latest.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    replays: bool,
}

impl<F> VersionedStream<F> {
    fn known(&self) -> Arc<dyn VersionedSnapshot> {
        Arc::clone(&self.known.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn offset(&self, version: Option<u64>) -> VersionOffset {
        let table = self.known().metadata().id.clone();
        VersionOffset {
            table,
            version,
            replays: false,
        }
    }

    /// Whether a commit may have brought rows from a log, and no longer says which.
    fn hides_rows(&self, commit: &Commit) -> bool {
        commit.is_forgotten && self.known().metadata().property(ROW_LOG).is_some()
    }

    /// Whether all is still stored from this `version` on.
    async fn reaches(&self, version: u64) -> Result<bool> {
        let snapshot = self.known();
        let mut later = commits(Arc::clone(&snapshot), version..=snapshot.metadata().version);
        while let Some((_, commit)) = later.try_next().await? {
            match commit {
                Some(commit)
                    if !self.hides_rows(&commit)
                        && is_readable(snapshot.as_ref(), &commit).await? => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }
}

impl<F: OpenFormat + VersionedFormat> StreamSource for VersionedStream<F> {
    const NAME: &str = F::NAME;
    const OPTIONS: &[&str] = F::OPTIONS;
    const SECRETS: &[&str] = &Access::SECRETS;

    type Offset = VersionOffset;

    async fn recognizes(source: &TableDefinition, cx: &ReadContext) -> Result<bool> {
        F::open(source, cx).await?.exists().await
    }

    async fn open(source: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        OnChange::chosen(&source.options)?;
        let table = F::open(source, cx).await?;
        let snapshot = table.load(None).await?;
        check_declared(snapshot.as_ref(), source)?;
        Ok(Self {
            table: Arc::new(table),
            known: Arc::new(Mutex::new(snapshot)),
            quiet_since: Mutex::default(),
            format: PhantomData,
        })
    }

    fn identity(&self) -> Option<String> {
        Some(canonical(&self.table.location().root))
    }

    async fn start(
        &self,
        stored: Option<VersionOffset>,
        start: Option<Start>,
    ) -> Result<VersionOffset> {
        let (snapshot, location) = (self.known(), self.table.location());
        let latest = snapshot.metadata().version;
        if let Some(stored) = stored {
            let problem = match stored.version {
                _ if stored.table != snapshot.metadata().id || stored.version > Some(latest) => {
                    "has been made anew"
                }
                // Without `start`, the epoch that needs a missing file says so.
                Some(version) if start.is_some() && !self.reaches(version + 1).await? => {
                    "has removed rows that were not read, its retention being over"
                }
                _ => return Ok(stored),
            };
            let problem = format!("the source {} {problem}.", location.root);
            start.ok_or_else(|| Error::invalid(&problem).with_hint(START_HINT))?;
            location.cx.warn(format!(
                "{problem} The stream starts again where --start says."
            ));
        }
        Ok(VersionOffset {
            replays: start == Some(Start::FirstChange) && self.reaches(0).await?,
            ..self.offset((start == Some(Start::Latest)).then_some(latest))
        })
    }

    async fn schema(&self, _: &VersionOffset, _: &Fields) -> Result<TableSchema> {
        Ok(self.known().metadata().schema.clone())
    }

    fn metadata(&self) -> Fields {
        vec![ChangeType::field()].into()
    }
}

impl<F: OpenFormat + VersionedFormat> MicroBatches for VersionedStream<F> {
    type Split = StreamSplit<TableSplit>;

    async fn latest(&self, from: &VersionOffset) -> Result<Latest<VersionOffset>> {
        let Some(start) = from.version else {
            let first = self
                .table
                .load(from.replays.then_some(0))
                .await?
                .metadata()
                .version;
            let mut latest = Latest::at(self.offset(Some(first)));
            latest.has_more = from.replays;
            return Ok(latest);
        };
        let quiet_since = || {
            self.quiet_since
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        if is_url(&self.table.location().root)
            && quiet_since().is_some_and(|time| time.elapsed() < REMOTE_POLL)
        {
            return Ok(Latest::at(from.clone()));
        }
        // An epoch cannot end at a version that has expired.
        let (snapshot, mut version, mut may_end) = (self.known(), start, false);
        let has_more = loop {
            match snapshot.summary(version + 1).await.map_err(overtaken)? {
                // The rows before a change of columns are read with the columns that they had.
                Some(commit)
                    if may_end && (commit.alters_table || version - start >= EPOCH_COMMITS) =>
                {
                    break true;
                }
                Some(commit) if !self.hides_rows(&commit) => {
                    (version, may_end) = (version + 1, !commit.is_forgotten)
                }
                None if version >= snapshot.metadata().version => break false,
                _ => return Err(overtaken(snapshot.location().expired(version + 1))),
            }
        };
        *quiet_since() = (!has_more).then(Instant::now);
        if version > start {
            snapshot.sync(start + 1..version + 1).await?;
        }
        let mut latest = Latest::at(self.offset(Some(version)));
        latest.has_more = has_more;
        Ok(latest)
    }

    fn splits(
        &self,
        from: &VersionOffset,
        to: &VersionOffset,
        request: &StreamRequest,
    ) -> Splits<Self::Split> {
        let (from, to, request) = (from.version, to.version, request.clone());
        let (table, known, mut snapshot) = (
            Arc::clone(&self.table),
            Arc::clone(&self.known),
            self.known(),
        );
        let splits = try_stream! {
            let Some(to) = to.filter(|_| to != from) else { return };
            let epoch = commits_between(snapshot.as_ref(), from.unwrap_or(to) + 1..=to).await.map_err(overtaken)?;
            if from.is_none() || to < snapshot.metadata().version || epoch.iter().any(|commit| commit.alters_table) {
                snapshot = table.load(Some(to)).await.map_err(overtaken)?;
                *known.lock().unwrap_or_else(PoisonError::into_inner) = Arc::clone(&snapshot);
            }
            let (schema, on_change) = (&snapshot.metadata().schema, OnChange::of(&table.location().options, &request)?);
            epoch.iter().try_for_each(|commit| on_change.check_columns(commit, &table.location().root, &request))?;
            if *schema != request.schema {
                Err(Error::new(ErrorKind::NarrowSchema(Arc::new(schema.clone())), "the table's columns have changed"))?;
            }
            let scan = ScanRequest::new(Arc::clone(schema.columns()), &request.context);
            let inserted = |files| splits_of(&snapshot, files, &scan).map_ok(StreamSplit::inserted(&request)).boxed();
            if from.is_none() {
                let mut files = all_files(&snapshot).try_concat().await?;
                files.sort_by(|a, b| a.age().cmp(&b.age()));
                for await split in inserted(files) {
                    yield split?;
                }
            }
            for commit in epoch {
                let splits = match commit.operation {
                    _ if commit.changes_rows() => on_change.of_commit(&snapshot, commit, &request),
                    Operation::DeletePartitions => continue,
                    _ => inserted(commit.added),
                };
                for await split in splits {
                    yield split?;
                }
            }
        };
        splits.boxed()
    }
}
