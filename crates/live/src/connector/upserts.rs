//! The stream of a table that has a primary key. Each key's old row is looked up, so that an upsert is an
//! insert or an update, and a delete has all its columns.
//!
//! An epoch is either one commit that changes rows, or a stretch of the log. Tiering is no change.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{ChangeType, InlineRows, Result, ScanRequest};
use lakehead_store::blocking;
use lakehead_table::{
    Changes, Commit, KeySet, OnChange, Operation, StreamSplit, VACUUMED, changes_of, find_rows,
    labelled, splits_of,
};

use super::epoch::{Epoch, EpochSplits, Point, has_lost};
use super::split::LiveSplit;
use crate::history::History;
use crate::log::Log;
use crate::log_rows::LogRows;
use crate::overlay::Overlay;
use crate::tiered_offset::{LAST_ROW, OFFSET};

/// Whether a follower is told of the rows of this commit. Those that are tiered it has had from the log.
fn is_news(commit: &Commit) -> bool {
    commit.alteration.is_some()
        || !matches!(
            commit.operation,
            Operation::Tier | Operation::DeletePartitions
        ) && commit.added.len() + commit.removed.len() > 0
}

impl Point {
    /// The tiered offset of its version.
    fn tiered(&self) -> u64 {
        self.untiered
            .as_ref()
            .map_or(self.offset, |untiered| untiered.start)
    }

    /// The same place among the rows, as of the next version.
    fn past(&self, commit: &Commit) -> Self {
        let tiered = commit.markers.get(OFFSET).copied().unwrap_or(self.tiered());
        Self::new(self.version + 1, tiered, self.offset.max(tiered), None)
    }

    /// The same place, past the commits that tell it nothing. Also returns the one that follows those.
    async fn past_quiet(&self, history: &History) -> Result<(Self, Option<Commit>)> {
        let mut point = self.clone();
        while let Some(commit) = history.snapshot.commit(point.version + 1).await? {
            if is_news(&commit) || commit.markers.get(LAST_ROW) > Some(&point.offset) {
                return Ok((point, Some(commit)));
            }
            point = point.past(&commit);
        }
        Ok((point, None))
    }

    /// Whether all that follows it is still stored, and the rows that this has replaced.
    pub(super) async fn reaches_upserts(&self, history: &History, log: &Log) -> Result<bool> {
        let (point, next) = self.past_quiet(history).await?;
        Ok((next.is_some() || point.version >= history.version())
            && history.snapshot.marker(VACUUMED) <= Some(point.version)
            && !has_lost(log, point.tiered()).await?)
    }

    /// The end of the epoch that starts here, and whether more follows. Commits are looked for if it `polls`.
    pub(super) async fn after_upserts(
        &self,
        history: &History,
        log: &Log,
        polls: bool,
    ) -> Result<(Self, bool)> {
        let (point, next) = match polls {
            true => self.past_quiet(history).await?,
            false => (self.clone(), None),
        };
        if point.version > self.version || next.is_some() {
            history
                .snapshot
                .sync(self.version + 1..point.version + 1 + u64::from(next.is_some()))
                .await?;
        }
        let limit = match &next {
            Some(commit) if is_news(commit) && point.version == self.version => {
                return Ok((point.past(commit), true));
            }
            Some(commit) if is_news(commit) => return Ok((point, true)),
            Some(commit) => commit.markers.get(OFFSET).copied(),
            None => None,
        };
        let (log, version, offset) = (log.clone(), point.version, point.offset);
        let rows = blocking(move || {
            LogRows::index(
                &log,
                offset..limit.map_or_else(|| log.end(), Ok)?.max(offset),
                version,
            )
        })
        .await?;
        Ok((
            Self::new(version, point.tiered(), rows.end, None),
            next.is_some(),
        ))
    }
}

impl Epoch {
    /// Its splits. Its snapshot must be that of its end, up to which it has these `commits`.
    pub(super) async fn upserts(
        &self,
        mut commits: Vec<Commit>,
        on_change: OnChange,
    ) -> Result<EpochSplits> {
        let (snapshot, tiered) = (&self.history.snapshot, self.to.tiered());
        let Some(from) = &self.from else {
            return self.all_rows().await;
        };
        let (start, root) = (from.offset.max(tiered), &self.history.location().root);
        let (changes, place) = match commits.pop().filter(is_news) {
            // A statement counts as earlier than the upserts that were in the log by its end.
            Some(commit) => {
                let (later, place) = (
                    self.overlay(tiered..start).await?.keys,
                    format!(
                        "version {} of {root} ({})",
                        commit.info.version, commit.info.operation
                    ),
                );
                let visible = move |change: Result<_>| {
                    change.and_then(|(label, rows)| Ok((label, later.filter(&rows, false)?)))
                };
                (changes_of(snapshot, commit).map(visible).boxed(), place)
            }
            None => (
                self.changes_in_log(start).await?,
                format!("an upsert or a delete in {root}"),
            ),
        };
        Ok(on_change.of_changes(changes, place, &self.request))
    }

    async fn all_rows(&self) -> Result<EpochSplits> {
        let Overlay { keys, rows } = self.overlay(self.to.tiered()..self.to.offset).await?;
        let request = ScanRequest::new(
            Arc::clone(self.history.schema().columns()),
            &self.request.context,
        );
        let files = splits_of(
            &self.history.snapshot,
            self.history.files().await?,
            &request,
        );
        let files =
            files.map_ok(move |split| LiveSplit::Without(Arc::new(split), Arc::clone(&keys)));
        let latest = rows
            .into_iter()
            .map(|(_, rows)| Ok(LiveSplit::Latest(Arc::new(InlineRows(rows)))));
        Ok(files
            .chain(stream::iter(latest))
            .map_ok(StreamSplit::inserted(&self.request))
            .boxed())
    }

    /// What the frames from `start` on have come to, for each of their keys.
    async fn changes_in_log(&self, start: u64) -> Result<Changes> {
        use ChangeType::*;
        let new = self.overlay(start..self.to.offset).await?;
        if new.keys.is_empty() {
            return Ok(stream::empty().boxed());
        }
        let earlier = self.overlay(self.to.tiered()..start).await?;
        let tiered = find_rows(&self.history.snapshot, &new.keys)
            .map(|rows| earlier.keys.filter(&rows?, false));
        let untiered = earlier
            .rows
            .iter()
            .map(|(_, rows)| new.keys.filter(rows, true));
        let mut before: Vec<_> = tiered.try_collect().await?;
        before.extend(untiered.collect::<Result<Vec<_>>>()?);
        let (after, mut changes) = (
            Vec::from_iter(new.rows.into_iter().map(|(_, rows)| rows)),
            Vec::new(),
        );
        for (own, others, labels) in [
            (&before, &after, [UpdatePreimage, Delete]),
            (&after, &before, [UpdatePostimage, Insert]),
        ] {
            let mut keys = KeySet::new(
                Arc::clone(new.keys.columns()),
                others.iter().map(RecordBatch::num_rows).sum(),
            )?;
            others
                .iter()
                .try_for_each(|rows| keys.insert(rows).map(drop))?;
            for rows in own {
                changes.extend(labelled(rows, keys.contains(rows)?, labels)?);
            }
        }
        Ok(stream::iter(changes).map(Ok).boxed())
    }

    async fn overlay(&self, offsets: Range<u64>) -> Result<Overlay> {
        let log = self.log.clone();
        let rows = blocking(move || LogRows::index(&log, offsets, u64::MAX)).await?;
        Overlay::read(&self.history, &self.log, rows).await
    }
}
