//! The rows between two points of a live table.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use async_stream::try_stream;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{Error, ErrorKind, Partition, Result, ScanRequest, Splits, StreamRequest};
use lakehead_store::blocking;
use lakehead_table::{
    Commit, OnChange, Operation, StreamSplit, VACUUMED, Values, commits_between, overtaken,
};
use serde::{Deserialize, Serialize};

use super::catch_up::{Piece, last_marker, loaded, pieces_of, without_tiered};
use super::split::LiveSplit;
use crate::history::History;
use crate::log::Log;
use crate::log_rows::LogRows;
use crate::tiered_offset::OFFSET;

/// A point counts the rows of up to this many partitions, since it is stored with every epoch.
const COUNTED_PARTITIONS: usize = 1000;

/// A place between a live table's rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Point {
    pub(super) version: u64,
    pub(super) offset: u64,
    /// Release 0.1 did not store it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) untiered: Option<Untiered>,
}

/// The rows before a point that its version lacks. With these, the point can be found in history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Untiered {
    /// The version's tiered offset.
    pub(super) start: u64,
    /// How many each partition has, unless those are too many.
    rows: Option<Vec<(Values, u64)>>,
}

impl Point {
    pub(super) fn new(
        version: u64,
        start: u64,
        offset: u64,
        counts: Option<BTreeMap<Values, u64>>,
    ) -> Self {
        let rows = counts
            .filter(|counts| counts.len() <= COUNTED_PARTITIONS)
            .map(Vec::from_iter);
        Self {
            version,
            offset,
            untiered: Some(Untiered { start, rows }),
        }
    }

    pub(super) fn counts(&self) -> Option<BTreeMap<Values, u64>> {
        Some(
            self.untiered
                .as_ref()?
                .rows
                .as_ref()?
                .iter()
                .cloned()
                .collect(),
        )
    }
}

pub(super) struct Epoch {
    /// `None` is before the table's first row.
    pub(super) from: Option<Point>,
    pub(super) to: Point,
    pub(super) history: History,
    pub(super) log: Log,
    pub(super) request: StreamRequest,
}

/// Some frames of the log, then some files, and then perhaps a commit that changes rows.
type Stretch = (Range<u64>, Vec<Piece>, Option<Commit>);

pub(super) type EpochSplits = Splits<StreamSplit<LiveSplit>>;

impl Epoch {
    /// Its splits, in order. If the table's columns have changed, it puts the new snapshot in `known`.
    pub(super) fn splits(mut self, known: Arc<Mutex<History>>) -> EpochSplits {
        let splits = try_stream! {
            let commits = commits_between(self.history.snapshot.as_ref(), self.from.as_ref().unwrap_or(&self.to).version + 1..=self.to.version).await.map_err(overtaken)?;
            let on_change = OnChange::of(&self.history.location().options, &self.request)?;
            commits.iter().try_for_each(|commit| on_change.check_columns(commit, &self.history.location().root, &self.request))?;
            if self.needs_its_snapshot(&commits).await? {
                self.history = History::load_at(&self.history.format, self.to.version).await.map_err(overtaken)?;
                self.history.check_current(&self.log)?;
                *known.lock().unwrap_or_else(PoisonError::into_inner) = self.history.clone();
            }
            if *self.history.schema() != self.request.schema {
                Err(Error::new(ErrorKind::NarrowSchema(Arc::new(self.history.schema().clone())), "the table's columns have changed"))?;
            }
            if self.history.has_primary_key() {
                for await split in self.upserts(commits, on_change).await.map_err(overtaken)? {
                    yield split?;
                }
                return;
            }
            for (frames, pieces, change) in self.stretches(&commits).await? {
                let inserted = self.splits_of(frames, pieces).await?.map_ok(StreamSplit::inserted(&self.request));
                let changed = change.map(|commit| on_change.of_commit(&self.history.snapshot, commit, &self.request));
                for await split in inserted.chain(stream::iter(changed).flatten()) {
                    yield split?;
                }
            }
        };
        splits.boxed()
    }

    /// Whether the snapshot that it has will not do: the epoch ends in other columns, or looks keys up.
    async fn needs_its_snapshot(&self, commits: &[Commit]) -> Result<bool> {
        let known = self.history.version();
        if self.history.has_primary_key() {
            return Ok(known != self.to.version);
        }
        let next = match self.to.version < known {
            true => self.history.snapshot.summary(self.to.version + 1).await?,
            false => None,
        };
        Ok(self.from.is_none()
            || next.as_ref().is_some_and(may_drop_columns)
            || commits
                .iter()
                .any(|commit| commit.alters_table && commit.version > known))
    }

    async fn stretches(&self, commits: &[Commit]) -> Result<Vec<Stretch>> {
        let last = |start: u64| (start..self.to.offset.max(start), Vec::new(), None);
        let Some(from) = &self.from else {
            let mut files = self.history.files().await?;
            files.sort_by(|a, b| a.age().cmp(&b.age()));
            return Ok(vec![
                (0..0, files.into_iter().map(Piece::whole).collect(), None),
                last(self.history.tiered.offset),
            ]);
        };
        if !commits.is_empty()
            && let Some(had) = from.counts()
            && is_behind(&self.log, from, commits).await?
        {
            let runs = pieces_of(commits, from.offset, had).map_err(overtaken)?;
            let stretches = runs
                .into_iter()
                .map(|(pieces, change)| (0..0, pieces, change));
            return Ok(stretches
                .chain([last(
                    last_marker(commits, OFFSET).unwrap_or(0).max(from.offset),
                )])
                .collect());
        }
        // A load follows the frames that its commit tiered.
        let (mut offset, mut stretches) = (from.offset, Vec::new());
        for (commit, files) in commits
            .iter()
            .map(|commit| (commit, loaded(commit)))
            .filter(|(commit, files)| !files.is_empty() || commit.changes_rows())
        {
            let end = commit
                .markers
                .get(OFFSET)
                .copied()
                .unwrap_or(offset)
                .clamp(offset, self.to.offset.max(offset));
            stretches.push((
                std::mem::replace(&mut offset, end)..end,
                files,
                commit.changes_rows().then(|| without_tiered(commit)),
            ));
        }
        stretches.push(last(offset));
        Ok(stretches)
    }

    /// The splits of a stretch, in the partitions that the filter leaves.
    async fn splits_of(
        &self,
        frames: Range<u64>,
        mut pieces: Vec<Piece>,
    ) -> Result<Splits<LiveSplit>> {
        let (log, schema) = (self.log.clone(), self.history.schema());
        let rows = blocking(move || LogRows::index(&log, frames, u64::MAX))
            .await
            .map_err(overtaken)?;
        let all: BTreeSet<_> = pieces
            .iter()
            .map(|piece| &piece.file.partition)
            .chain(rows.counts.keys())
            .cloned()
            .collect();
        let wanted = self.request.filter.retain_prefixes(
            all.into_iter().map(Partition::new).collect(),
            schema.keys().len(),
        )?;
        let wanted = wanted
            .into_iter()
            .map(|partition| partition.values)
            .collect();
        let frames = LiveSplit::of_log(&self.log, self.history.metadata(), &rows.parts, &wanted);
        pieces.retain(|piece| wanted.contains(&piece.file.partition));
        let (snapshot, request) = (
            Arc::clone(&self.history.snapshot),
            ScanRequest::new(Arc::clone(schema.columns()), &self.request.context),
        );
        let read = move |piece: Piece| piece.pick().splits(&snapshot, &piece.file, &request);
        let files = stream::iter(pieces)
            .flat_map(read)
            .map_ok(LiveSplit::of_file);
        Ok(stream::iter(frames).map(Ok).chain(files).boxed())
    }
}

/// Whether the log has lost frames that follow `point`, or the table a file that `commits` have loaded since.
pub(super) async fn is_behind(log: &Log, point: &Point, commits: &[Commit]) -> Result<bool> {
    let vacuumed = last_marker(commits, VACUUMED);
    let expired = commits
        .iter()
        .filter(|commit| Some(commit.version) <= vacuumed);
    let gone: HashSet<_> = expired.flat_map(Commit::gone).collect();
    if commits
        .iter()
        .flat_map(loaded)
        .any(|piece| gone.contains(&piece.file.path))
    {
        return Ok(true);
    }
    has_lost(log, point.offset).await
}

/// Whether the segment with this offset has been removed.
pub(super) async fn has_lost(log: &Log, offset: u64) -> Result<bool> {
    let log = log.clone();
    blocking(move || Ok(log.segments()?.first().is_none_or(|&first| first > offset))).await
}

/// The rows before such a commit are read in an epoch of their own, with the columns that they had.
pub(super) fn may_drop_columns(commit: &Commit) -> bool {
    commit.alteration.is_some()
        || commit.alters_table
            && matches!(
                commit.operation,
                Operation::Overwrite | Operation::Replace | Operation::Restore(_)
            )
}
