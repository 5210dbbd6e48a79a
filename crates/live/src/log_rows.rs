//! The rows that a snapshot of history lacks: what the log holds of them, and how they are read.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use arrow::array::{BinaryArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use lakehead_connector::{Error, PackedRows, Result, TableSchema};
use lakehead_store::blocking;
use lakehead_table::{DataFile, Layout, PartitionedWriter, Positions, Purpose, Values, converted};
use serde::{Deserialize, Serialize};

use crate::history::History;
use crate::log::{Body, Frame, Group, Log};
use crate::rows::Shape;

/// What a stretch of the log holds, without the rows themselves.
#[derive(Clone, Debug, Default)]
pub(crate) struct LogRows {
    /// Where it ends.
    pub(crate) end: u64,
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Part {
    pub(crate) offsets: Range<u64>,
    pub(crate) partitions: BTreeSet<Values>,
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
            let (log, schema, size) = (log.clone(), history.schema().clone(), cx.batch_size());
            let unpack = move || {
                part.read(&log, &schema, size)?
                    .iter()
                    .map(PackedRows::to_columns)
                    .collect()
            };
            blocking::<Vec<_>>(unpack).map_ok(|batches| stream::iter(batches).map(Ok))
        };
        let admit = |batch: Result<RecordBatch>| {
            let batch = converted(&batch?, layout.schema.columns())?;
            // Another writer may have added a constraint since the rows were appended.
            let hint = "The row stays in the log. Drop the constraint, and delete the row once it is tiered.";
            checker
                .check(&batch)
                .map(|()| batch)
                .map_err(|error| error.with_hint(hint))
        };
        let batches = stream::iter(self.parts.clone())
            .then(read)
            .try_flatten()
            .map(admit)
            .boxed();
        PartitionedWriter::new(layout, Purpose::Tier, 0, cx)?
            .write_all(batches)
            .await
    }

    /// The frames between two offsets, as far as they go with this `version` of history.
    pub(crate) fn index(log: &Log, offsets: Range<u64>, version: u64) -> Result<Self> {
        let mut found = Self {
            end: offsets.start,
            ..Self::default()
        };
        for frame in log.frames(offsets) {
            let Frame { offsets, body } = frame?;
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
            found.end = offsets.end;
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

    pub(crate) fn rows(&self) -> u64 {
        self.counts.values().sum()
    }
}

impl Part {
    /// The rows of its partitions, with the columns of `table`, at least `batch_size` at a time.
    pub(crate) fn read(
        &self,
        log: &Log,
        table: &TableSchema,
        batch_size: usize,
    ) -> Result<Vec<PackedRows>> {
        let groups = log
            .read(self.offsets.clone())?
            .into_iter()
            .flat_map(|frame| match frame.body {
                Body::Rows { groups, .. } => groups,
                Body::Intent(_) => Vec::new(),
            });
        let wanted: Vec<_> = groups
            .filter(|group| self.partitions.contains(&group.values))
            .collect();
        let (mut schemas, mut batches) = (HashMap::new(), Vec::new());
        for run in wanted.chunk_by(|a, b| a.schema == b.schema) {
            let stored = match schemas.entry(run[0].schema) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(stored_schema(log, run[0].schema)?),
            };
            let mut rest = run;
            while !rest.is_empty() {
                let mut rows = 0;
                let is_full = |group: &Group| {
                    rows += group.lengths().len();
                    rows >= batch_size
                };
                let taken;
                (taken, rest) = rest.split_at(
                    rest.iter()
                        .position(is_full)
                        .map_or(rest.len(), |last| last + 1),
                );
                let rows = upgraded(joined(taken, stored.columns()), stored, table);
                batches.push(rows.map_err(|error| unfit(&error, log))?);
            }
        }
        Ok(batches)
    }
}

pub(crate) fn stored_schema(log: &Log, hash: u64) -> Result<TableSchema> {
    log.schema(hash, |json| Shape::parse(json, hash))
}

/// The rows of groups that all have these columns.
pub(crate) fn joined(groups: &[Group], columns: &SchemaRef) -> PackedRows {
    let offsets = OffsetBuffer::from_lengths(groups.iter().flat_map(Group::lengths));
    let data: Vec<_> = groups.iter().map(|group| &group.data[..]).collect();
    PackedRows::new(
        Arc::clone(columns),
        BinaryArray::new(offsets, data.concat().into(), None),
    )
}

/// Rows that were appended before the table gained some columns, with nulls for those.
fn upgraded(rows: PackedRows, stored: &TableSchema, table: &TableSchema) -> Result<PackedRows> {
    if stored == table {
        return Ok(rows);
    }
    if stored.keys() != table.keys() {
        return Err(Error::invalid(
            "their partition columns are not the table's",
        ));
    }
    let columns = table.columns();
    if let Some(lost) = stored
        .columns()
        .fields()
        .iter()
        .find(|column| columns.index_of(column.name()).is_err())
    {
        return Err(Error::invalid(format!(
            "the table has lost their column {}",
            lost.name()
        )));
    }
    PackedRows::from_columns(&converted(&rows.to_columns()?, columns)?)
}

fn unfit(error: &Error, log: &Log) -> Error {
    Error::damaged(format!(
        "rows in the log {} no longer fit history, which another writer has changed ({error}). \
         Undo that change. A lost column comes back with `lakehead check --accept-history`.",
        log.folder.path
    ))
}
