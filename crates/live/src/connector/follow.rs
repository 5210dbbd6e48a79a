//! A live table as a stream: the frames of its log, and the files that were loaded past that.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use arrow::datatypes::Fields;
use async_stream::try_stream;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{
    Error, ErrorKind, Lag, Latest, MicroBatches, Partition, ReadContext, Result, ScanRequest,
    Source, Splits, Start, StreamRequest, StreamSource, TableDefinition, TableSchema,
};
use lakehead_delta::{Commit, FileAction};
use lakehead_store::{blocking, is_url};
use serde::{Deserialize, Serialize};

use super::split::LiveSplit;
use crate::Live;
use crate::fresh::{Fresh, Values};
use crate::history::History;
use crate::log::Log;
use crate::seam::Seam;
use crate::site::Site;
use crate::upkeep::{TIERED, start_of};

/// How often S3 is asked for commits that no intent has announced, which are other writers'.
const REMOTE_POLL: Duration = Duration::from_secs(2);
/// How many commits back a recent start looks for rows.
const RECENT_COMMITS: u64 = 32;

/// The rows that are added to a live table. It gives an overwrite's new rows, and nothing for a delete.
pub struct LiveStream {
    log: Log,
    /// The newest snapshot that has been needed for its columns.
    history: Arc<Mutex<History>>,
    last_poll: Mutex<Option<Instant>>,
    end: AtomicU64,
}

/// The offset of a [`LiveStream`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LiveOffset {
    log: String,
    /// `None` is before the table's first row.
    at: Option<Point>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Point {
    version: u64,
    offset: u64,
}

impl LiveStream {
    fn history(&self) -> History {
        self.history
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    fn offset(&self, at: Option<Point>) -> LiveOffset {
        LiveOffset {
            log: self.log.identity.id.clone(),
            at,
        }
    }

    async fn now(&self) -> Result<Point> {
        let history = History::load(&self.history().site).await?;
        Ok(Point {
            version: history.version(),
            offset: Fresh::after(&history, &self.log).await?.end,
        })
    }

    /// Whether all that follows `point` is still stored.
    async fn reaches(&self, point: Point) -> Result<bool> {
        let (history, log) = (self.history(), self.log.clone());
        let first = blocking(move || Ok(log.segments()?.first().copied())).await?;
        let has_commits = point.version >= history.version()
            || history
                .site
                .commits
                .read(point.version + 1)
                .await?
                .is_some();
        Ok(has_commits && first.is_some_and(|it| it <= point.offset))
    }

    /// The point before the last commit that added rows, if what follows is still stored.
    async fn recent(&self) -> Result<Option<Point>> {
        let (history, mut has_rows) = (self.history(), false);
        for version in (history.version().saturating_sub(RECENT_COMMITS)..=history.version()).rev()
        {
            let Some(commit) = history.site.commits.read(version).await? else {
                break;
            };
            let is_rewritten = commit.removed.iter().any(FileAction::changes_data)
                || !commit.removed.is_empty() && !has_rows;
            match Seam::of(&commit) {
                Some(seam) if has_rows => {
                    let point = Point {
                        version,
                        offset: seam.offset,
                    };
                    return Ok(self.reaches(point).await?.then_some(point));
                }
                // Rows may have gone since, and their files with them.
                _ if is_rewritten || commit.operation == "DELETE" => break,
                _ => has_rows |= commit.added.iter().any(FileAction::changes_data),
            }
        }
        Ok(None)
    }

    /// The latest version, given one that exists. No power cut can take it back.
    async fn version_after(&self, known: u64) -> Result<u64> {
        let (commits, mut version) = (self.history().site.commits.clone(), known);
        while commits.read(version + 1).await?.is_some() {
            version += 1;
        }
        if version > known {
            commits.sync(known + 1..=version).await?;
        }
        Ok(version)
    }

    async fn survey(&self, from: u64, version: u64) -> Result<Fresh> {
        let log = self.log.clone();
        blocking(move || Fresh::survey(&log, from..log.end()?.max(from), version))
            .await
            .map_err(overtaken)
    }
}

impl StreamSource for LiveStream {
    const NAME: &str = Live::NAME;
    const OPTIONS: &[&str] = Live::OPTIONS;

    type Offset = LiveOffset;

    async fn recognizes(source: &TableDefinition, cx: &ReadContext) -> Result<bool> {
        Live::recognizes(source, cx).await
    }

    async fn open(source: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let history = History::load(&Site::new(source, cx)?).await?;
        history.delta.check_declared(source)?;
        let log = history.open_log().await?;
        Ok(Self {
            log,
            history: Arc::new(Mutex::new(history)),
            last_poll: Mutex::default(),
            end: 0.into(),
        })
    }

    fn identity(&self) -> Option<String> {
        Some(self.history().site.canonical())
    }

    async fn start(&self, stored: Option<LiveOffset>, start: Option<Start>) -> Result<LiveOffset> {
        if let Some(stored) = stored {
            let (root, mut problem) = (
                self.history().site.root.clone(),
                "has been made anew, or has had its log reset",
            );
            match stored.at {
                _ if stored.log != self.log.identity.id => {}
                Some(point) if !self.reaches(point).await? => {
                    problem = "has removed rows that were not read, its retention being over"
                }
                _ => return Ok(stored),
            }
            if start.is_none() {
                return Err(Error::invalid(format!(
                    "the source {root} {problem}. {CURE}"
                )));
            }
            self.history().site.cx.warn(format!(
                "the source {root} {problem}. The stream starts again where --start says."
            ));
        }
        Ok(self.offset(match start {
            Some(Start::Latest) => Some(self.now().await?),
            Some(Start::Recent) => self.recent().await?,
            _ => None,
        }))
    }

    async fn schema(&self, _: &LiveOffset, _: &Fields) -> Result<TableSchema> {
        Ok(self.history().schema().clone())
    }

    fn lag(&self, at: &LiveOffset) -> Option<Lag> {
        Some(Lag::Bytes(
            self.end
                .load(Ordering::Relaxed)
                .saturating_sub(at.at?.offset),
        ))
    }
}

impl MicroBatches for LiveStream {
    type Split = LiveSplit;

    async fn latest(&self, from: &LiveOffset) -> Result<Latest<LiveOffset>> {
        let Some(Point {
            mut version,
            offset,
        }) = from.at
        else {
            return Ok(Latest::at(self.offset(Some(self.now().await?))));
        };
        let is_due = {
            let mut last = self
                .last_poll
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            last.take_if(|it| it.elapsed() >= REMOTE_POLL || !is_url(&self.history().site.root));
            last.is_none() && last.insert(Instant::now()).elapsed() < REMOTE_POLL
        };
        // The version is fixed before the log's end is, so that its seam lies before that end.
        if is_due || self.survey(offset, version).await?.meets_intent {
            version = self.version_after(version).await?;
        }
        let offset = self.survey(offset, version).await?.end;
        self.end.store(offset, Ordering::Relaxed);
        Ok(Latest::at(self.offset(Some(Point { version, offset }))))
    }

    fn splits(
        &self,
        from: &LiveOffset,
        to: &LiveOffset,
        request: &StreamRequest,
    ) -> Splits<LiveSplit> {
        let Some(to) = to.at else {
            return stream::empty().boxed();
        };
        let (from, log, request, known) = (
            from.at,
            self.log.clone(),
            request.clone(),
            Arc::clone(&self.history),
        );
        let mut history = self.history();
        let splits = try_stream! {
            let (site, mut loads) = (Arc::clone(&history.site), Vec::new());
            let mut is_altered = from.is_none();
            for version in from.map_or(to.version, |it| it.version) + 1..=to.version {
                let commit = site.commits.read(version).await?.ok_or_else(|| overtaken(Error::conflict(format!("version {version} of {} is gone", site.root))))?;
                is_altered |= commit.alters_table() && version > history.version();
                loads.push((Seam::of(&commit).map(|it| it.offset), loaded(commit, version, &site)));
            }
            if is_altered {
                history = History::load_at(&site, Some(to.version)).await?;
                history.check_current(&log)?;
                *known.lock().unwrap_or_else(PoisonError::into_inner) = history.clone();
            }
            if *history.schema() != request.schema {
                Err(Error::new(ErrorKind::NarrowSchema(Arc::new(history.schema().clone())), "the table has a new column"))?;
            }
            let mut offset = from.map_or(history.seam.offset, |it| it.offset);
            if from.is_none() {
                let mut files: Vec<_> = history.delta.files().await?.values().flatten().cloned().collect();
                files.sort_by_key(start_of);
                loads.push((None, files));
            }
            loads.retain(|(_, files)| !files.is_empty());
            // A load follows the frames that its commit tiered.
            for (seam, files) in loads.into_iter().chain([(Some(to.offset), Vec::new())]) {
                let frames = offset..seam.unwrap_or(offset).clamp(offset, to.offset.max(offset));
                offset = frames.end;
                for await split in chosen(&history, &log, frames, files, &request).await? {
                    yield split?;
                }
            }
        };
        splits.boxed()
    }
}

const CURE: &str =
    "Go on from its newest row with --start latest, or read all of it again with --start earliest.";

/// The files in which a commit added rows that were never in the log.
fn loaded(commit: Commit, version: u64, site: &Site) -> Vec<FileAction> {
    let is_new = |it: &FileAction| it.changes_data() && !it.name().starts_with(TIERED);
    let rewrites =
        Seam::of(&commit).is_none() && commit.removed.iter().any(FileAction::changes_data);
    if rewrites && commit.added.iter().any(is_new) {
        site.cx.warn(format!(
            "another writer rewrote rows of {} in version {version} ({}). Its new rows cannot be told from \
             its old ones, so the stream has none of them.",
            site.root, commit.operation
        ));
    }
    commit
        .added
        .into_iter()
        .filter(|it| is_new(it) && !rewrites)
        .collect()
}

/// The splits of some frames and then of some files, in the partitions that the filter leaves.
async fn chosen(
    history: &History,
    log: &Log,
    frames: std::ops::Range<u64>,
    mut files: Vec<FileAction>,
    request: &StreamRequest,
) -> Result<Splits<LiveSplit>> {
    let (surveyed, schema) = (log.clone(), history.schema());
    let fresh = blocking(move || Fresh::survey(&surveyed, frames, u64::MAX))
        .await
        .map_err(overtaken)?;
    let all: std::collections::BTreeSet<Values> = files
        .iter()
        .map(|it| it.values(schema.keys()))
        .chain(fresh.partitions().into_iter().cloned())
        .collect();
    let partitions = all.into_iter().map(Partition::new).collect();
    let wanted = request
        .filter
        .retain_prefixes(partitions, schema.keys().len())?
        .into_iter()
        .map(|it| it.values)
        .collect();
    let rows = LiveSplit::of_log(log, schema, &fresh.parts, &wanted);
    files.retain(|it| wanted.contains(&it.values(schema.keys())));
    let files = history.delta.splits_of(
        files,
        &ScanRequest::new(Arc::clone(&request.columns), &request.context),
    );
    Ok(stream::iter(rows)
        .map(Ok)
        .chain(files.map_ok(LiveSplit::of_file))
        .boxed())
}

fn overtaken(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Conflict => Error::invalid(format!(
            "the stream fell behind its source's retention ({error}) {CURE}"
        )),
        _ => error,
    }
}
