//! A live table as a stream: the frames of its log, and the files that were loaded past that.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use arrow::datatypes::Fields;
use futures::{StreamExt, stream};
use lakehead_connector::{
    ChangeType, Error, Lag, Latest, MicroBatches, ReadContext, Result, Source, Splits, Start,
    StreamRequest, StreamSource, TableDefinition, TableSchema,
};
use lakehead_store::{Access, blocking, canonical, is_url};
use lakehead_table::{
    OnChange, Operation, START_HINT, StreamSplit, TableLocation, VACUUMED, check_declared,
    commits_between, is_readable, overtaken,
};
use serde::{Deserialize, Serialize};

use super::catch_up::pieces_of;
use super::epoch::{Epoch, Point, is_behind, may_drop_columns};
use super::source::Live;
use super::split::LiveSplit;
use super::{NAME, OPTIONS};
use crate::HistoryFormat;
use crate::formats::find_format;
use crate::history::History;
use crate::log::Log;
use crate::log_rows::LogRows;
use crate::tiered_offset::{OFFSET, TieredOffset};

/// How often S3 is asked for commits that no intent has announced, which are other writers'.
const REMOTE_POLL: Duration = Duration::from_secs(2);
/// How many commits back a recent start looks for rows.
const RECENT_COMMITS: u64 = 32;

/// The rows of a live table, and then what becomes of them. Whole partitions that are deleted are not passed on.
pub struct LiveStream<F> {
    log: Log,
    /// The newest snapshot that has been needed for its columns.
    history: Arc<Mutex<History>>,
    last_poll: Mutex<Option<Instant>>,
    end: AtomicU64,
    format: PhantomData<F>,
}

/// The offset of a [`LiveStream`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LiveOffset {
    log: String,
    /// `None` is before the table's first row.
    at: Option<Point>,
}

impl<F> LiveStream<F> {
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
        let history = History::load(&self.history().format).await?;
        let rows = LogRows::after(&history, &self.log, None).await?;
        Ok(Point::new(
            history.version(),
            history.tiered.offset,
            rows.end,
            Some(rows.counts),
        ))
    }

    /// Whether all that follows `point` is still stored. If it `mirrors`, so must the rows be that were changed.
    async fn reaches(&self, point: &Point, mirrors: bool) -> Result<bool> {
        let history = self.history();
        if history.has_primary_key() {
            return point.reaches_upserts(&history, &self.log).await;
        }
        if point.version < history.version()
            && history.snapshot.summary(point.version + 1).await?.is_none()
        {
            return Ok(false);
        }
        let commits = match history.snapshot.marker(VACUUMED) > Some(point.version) {
            true => {
                commits_between(
                    history.snapshot.as_ref(),
                    point.version + 1..=history.version(),
                )
                .await?
            }
            false => Vec::new(),
        };
        for commit in commits
            .iter()
            .filter(|commit| mirrors && commit.changes_rows())
        {
            if !is_readable(history.snapshot.as_ref(), commit).await? {
                return Ok(false);
            }
        }
        Ok(!is_behind(&self.log, point, &commits).await?
            || point
                .counts()
                .is_some_and(|had| pieces_of(&commits, point.offset, had).is_ok()))
    }

    /// The point before the last commit that added rows, if what follows is still stored.
    async fn recent(&self) -> Result<Option<Point>> {
        let (history, mut has_rows) = (self.history(), false);
        for version in (history.version().saturating_sub(RECENT_COMMITS)..=history.version()).rev()
        {
            let Some(commit) = history
                .snapshot
                .commit(version)
                .await?
                .filter(|commit| !commit.is_forgotten)
            else {
                break;
            };
            let is_rewritten =
                !commit.removed.is_empty() || !commit.moved.from.is_empty() && !has_rows;
            match TieredOffset::of(&commit.markers) {
                Some(TieredOffset { offset, .. }) if has_rows => {
                    let point = Point::new(version, offset, offset, Some(BTreeMap::new()));
                    return Ok(self.reaches(&point, false).await?.then_some(point));
                }
                // Rows may have gone since, and their files with them.
                _ if is_rewritten
                    || matches!(
                        commit.operation,
                        Operation::DeletePartitions | Operation::Restore(_)
                    ) =>
                {
                    break;
                }
                _ => has_rows |= !commit.added.is_empty(),
            }
        }
        Ok(None)
    }

    /// The latest version and its tiered offset, given those of one that exists. No power cut can take
    /// it back. It stops before a commit that may drop columns, and then says that there are more.
    async fn version_after(&self, known: u64, mut tiered: u64) -> Result<(u64, u64, bool)> {
        let (snapshot, mut version, mut has_more) = (self.history().snapshot, known, false);
        while let Some(commit) = snapshot.summary(version + 1).await? {
            has_more = version > known && may_drop_columns(&commit);
            if has_more {
                break;
            }
            (version, tiered) = (
                version + 1,
                commit.markers.get(OFFSET).copied().unwrap_or(tiered),
            );
        }
        if version > known {
            snapshot.sync(known + 1..version + 1).await?;
        }
        Ok((version, tiered, has_more))
    }

    async fn rows_from(&self, start: u64, version: u64) -> Result<LogRows> {
        let log = self.log.clone();
        blocking(move || LogRows::index(&log, start..log.end()?.max(start), version)).await
    }

    fn is_poll_due(&self) -> bool {
        let mut last = self
            .last_poll
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        last.take_if(|polled| {
            polled.elapsed() >= REMOTE_POLL || !is_url(&self.history().location().root)
        });
        last.is_none() && last.insert(Instant::now()).elapsed() < REMOTE_POLL
    }

    async fn point_after(&self, from: &Point) -> Result<(Point, bool)> {
        if self.history().has_primary_key() {
            let polls = self.is_poll_due()
                || !self
                    .rows_from(from.offset, from.version)
                    .await
                    .is_ok_and(|rows| !rows.meets_intent);
            return from.after_upserts(&self.history(), &self.log, polls).await;
        }
        let known = match &from.untiered {
            Some(untiered) => untiered.start,
            None => {
                History::load_at(&self.history().format, from.version)
                    .await?
                    .tiered
                    .offset
            }
        };
        let (mut version, mut tiered, mut has_more) = (from.version, known, false);
        // The version is fixed before the log's end is, so that its tiered offset lies before that end.
        if self.is_poll_due()
            || !self
                .rows_from(from.offset, version)
                .await
                .is_ok_and(|rows| !rows.meets_intent)
        {
            (version, tiered, has_more) = self.version_after(version, tiered).await?;
        }
        let goes_on = from.untiered.is_some() && tiered == known;
        let rows = self
            .rows_from(if goes_on { from.offset } else { tiered }, version)
            .await?;
        let mut counts = if goes_on {
            from.counts()
        } else {
            Some(BTreeMap::new())
        };
        if let Some(counts) = &mut counts {
            rows.counts
                .into_iter()
                .for_each(|(values, count)| *counts.entry(values).or_default() += count);
        }
        Ok((Point::new(version, tiered, rows.end, counts), has_more))
    }
}

impl<F: HistoryFormat> StreamSource for LiveStream<F> {
    const NAME: &str = NAME;
    const OPTIONS: &[&str] = OPTIONS;
    const SECRETS: &[&str] = &Access::SECRETS;

    type Offset = LiveOffset;

    async fn recognizes(source: &TableDefinition, cx: &ReadContext) -> Result<bool> {
        <Live<F> as Source>::recognizes(source, cx).await
    }

    async fn open(source: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        OnChange::chosen(&source.options)?;
        let history = History::load(&find_format::<F>(source, cx).await?).await?;
        check_declared(history.snapshot.as_ref(), source)?;
        let log = history.open_log().await?;
        Ok(Self {
            log,
            history: Arc::new(Mutex::new(history)),
            last_poll: Mutex::default(),
            end: 0.into(),
            format: PhantomData,
        })
    }

    fn identity(&self) -> Option<String> {
        Some(canonical(&self.history().location().root))
    }

    async fn start(&self, stored: Option<LiveOffset>, start: Option<Start>) -> Result<LiveOffset> {
        if let Some(stored) = stored {
            let mirrors =
                start.is_some() && OnChange::chosen(&self.history().location().options)?.is_none();
            let problem = match &stored.at {
                _ if stored.log != self.log.identity.id => {
                    "has been made anew, or has had its log reset"
                }
                Some(point) if !self.reaches(point, mirrors).await? => {
                    "has removed rows that were not read, its retention being over"
                }
                _ => return Ok(stored),
            };
            let history = self.history();
            let TableLocation { root, cx, .. } = history.location();
            if start.is_none() {
                return Err(
                    Error::invalid(format!("the source {root} {problem}.")).with_hint(START_HINT)
                );
            }
            cx.warn(format!(
                "the source {root} {problem}. The stream starts again where --start says."
            ));
        }
        Ok(self.offset(match start {
            Some(Start::Latest) => Some(self.now().await?),
            Some(Start::Recent) if !self.history().has_primary_key() => self.recent().await?,
            Some(Start::FirstChange) => {
                let first = Point::new(0, 0, 0, Some(BTreeMap::new()));
                self.reaches(&first, true).await?.then_some(first)
            }
            _ => None,
        }))
    }

    async fn schema(&self, _: &LiveOffset, _: &Fields) -> Result<TableSchema> {
        Ok(self.history().schema().clone())
    }

    fn metadata(&self) -> Fields {
        vec![ChangeType::field()].into()
    }

    fn lag(&self, at: &LiveOffset) -> Option<Lag> {
        Some(Lag::Bytes(
            self.end
                .load(Ordering::Relaxed)
                .saturating_sub(at.at.as_ref()?.offset),
        ))
    }
}

impl<F: HistoryFormat> MicroBatches for LiveStream<F> {
    type Split = StreamSplit<LiveSplit>;

    async fn latest(&self, from: &LiveOffset) -> Result<Latest<LiveOffset>> {
        let (point, has_more) = match &from.at {
            Some(from) => self.point_after(from).await.map_err(overtaken)?,
            None => (self.now().await?, false),
        };
        self.end.store(point.offset, Ordering::Relaxed);
        let mut latest = Latest::at(self.offset(Some(point)));
        latest.has_more = has_more;
        Ok(latest)
    }

    fn splits(
        &self,
        from: &LiveOffset,
        to: &LiveOffset,
        request: &StreamRequest,
    ) -> Splits<Self::Split> {
        let Some(to) = to.at.clone() else {
            return stream::empty().boxed();
        };
        let epoch = Epoch {
            from: from.at.clone(),
            to,
            history: self.history(),
            log: self.log.clone(),
            request: request.clone(),
        };
        epoch.splits(Arc::clone(&self.history))
    }
}
