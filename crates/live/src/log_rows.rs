//! The rows that a snapshot of history lacks: what the log holds of them, and how they become files.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use lakehead_connector::{Error, Result};
use lakehead_store::blocking;
use lakehead_table::{
    DataFile, Layout, PartitionedWriter, Positions, Purpose, Upsert, Values, converted,
};

use crate::history::History;
use crate::log::{Body, Frame, Group, Log, Seal};
use crate::part::{Columns, Part};
use crate::tiered_offset::LAST_ROW;

/// What a stretch of the log holds, without the rows themselves.
#[derive(Clone, Debug, Default)]
pub(crate) struct LogRows {
    /// Where it ends.
    pub(crate) end: u64,
    /// The frame that ends there.
    pub(crate) last: Option<Seal>,
    /// A part for each segment that has rows.
    pub(crate) parts: Vec<Part>,
    /// The streams that moved.
    pub(crate) positions: Positions,
    /// How many rows each partition has.
    pub(crate) counts: BTreeMap<Values, u64>,
    pub(crate) oldest: Option<SystemTime>,
    /// The hashes of the schemas that its rows have.
    pub(crate) schemas: BTreeSet<u64>,
    /// Whether it ends at an intent, whose change the snapshot does not have.
    pub(crate) meets_intent: bool,
}

impl LogRows {
    /// The log from the tiered offset of `history`, which was loaded before this call, to its end or
    /// `until` an offset.
    pub(crate) async fn after(history: &History, log: &Log, until: Option<u64>) -> Result<Self> {
        let (history, log) = (history.clone(), log.clone());
        blocking(move || {
            let end = match until {
                Some(end) => end,
                None => log
                    .end()
                    .and_then(|end| history.check_end(&log, end).map(|()| end))?,
            };
            Self::index(&log, history.tiered.offset..end, history.version())
        })
        .await
    }

    /// Writes its rows as files in `layout`, which has the columns of `history` or wider ones.
    pub(crate) async fn write_files(
        &self,
        history: &History,
        log: &Log,
        layout: &Arc<Layout>,
    ) -> Result<Vec<DataFile>> {
        let cx = &history.location().cx;
        let checker = layout.rules.checker(layout.schema.columns(), cx)?;
        let read = |part: Part| {
            let (log, columns, size) = (
                log.clone(),
                Columns::of(history.metadata()),
                cx.batch_size(),
            );
            blocking(move || part.upserts(&log, &columns, size))
                .map_ok(|upserts| stream::iter(upserts).map(Ok::<_, Error>))
        };
        let admit = |upsert: Result<Upsert>| {
            let Upsert { rows, deletes } = upsert?;
            let rows = converted(&rows, layout.schema.columns())?;
            // Another writer may have added a constraint since the rows were appended.
            let hint = "The row stays in the log. Drop the constraint, and delete the row once it is tiered.";
            let checked = if deletes {
                Ok(())
            } else {
                checker.check(&rows)
            };
            checked
                .map(|()| Upsert { rows, deletes })
                .map_err(|error| error.with_hint(hint))
        };
        let upserts = stream::iter(self.parts.clone())
            .then(read)
            .try_flatten()
            .map(admit)
            .boxed();
        PartitionedWriter::new(layout, Purpose::Tier, 0, cx)?
            .upsert_all(upserts)
            .await
    }

    /// The frames between two offsets, as far as they go with this `version` of history.
    pub(crate) fn index(log: &Log, offsets: Range<u64>, version: u64) -> Result<Self> {
        let mut found = Self {
            end: offsets.start,
            ..Self::default()
        };
        for frame in log.frames(offsets) {
            let Frame {
                offsets,
                seal,
                body,
            } = frame?;
            match body {
                Body::Intent(intended) if intended > version => {
                    return Ok(Self {
                        meets_intent: true,
                        ..found
                    });
                }
                Body::Intent(_) => {}
                Body::Rows {
                    written,
                    positions,
                    groups,
                } => {
                    found.oldest.get_or_insert(written);
                    found.positions.extend(positions);
                    found.add(groups, offsets.clone(), log.identity.span);
                }
            }
            (found.end, found.last) = (offsets.end, Some(seal));
        }
        Ok(found)
    }

    fn add(&mut self, groups: Vec<Group>, offsets: Range<u64>, span: u64) {
        for group in groups {
            match self.counts.get_mut(&group.values) {
                Some(count) => *count += group.lengths().len() as u64,
                None => {
                    _ = self
                        .counts
                        .insert(group.values.clone(), group.lengths().len() as u64)
                }
            }
            self.schemas.insert(group.schema);
            match self.parts.last_mut() {
                Some(part) if part.offsets.start / span == offsets.start / span => {
                    part.offsets.end = offsets.end;
                    part.partitions.insert(group.values);
                }
                _ => self.parts.push(Part {
                    offsets: offsets.clone(),
                    partitions: [group.values].into(),
                }),
            }
        }
    }

    /// The marker that a commit which tiers its rows sets, if there are any.
    pub(crate) fn last_row(&self) -> Option<(String, u64)> {
        Some((LAST_ROW.to_owned(), self.parts.last()?.offsets.end))
    }

    pub(crate) fn rows(&self) -> u64 {
        self.counts.values().sum()
    }
}
