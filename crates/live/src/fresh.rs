//! The rows that a snapshot of history lacks: what the log holds of them, and how they are read.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use arrow::array::{BinaryArray, RecordBatch, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{FieldRef, SchemaRef};
use lakehead_connector::{Error, PackedRows, Result, TableSchema};
use lakehead_formats::conform;
use lakehead_store::blocking;
use serde::{Deserialize, Serialize};

use crate::history::History;
use crate::log::{Body, Frame, Group, Log};
use crate::positions::Positions;
use crate::rows::Shape;

/// The values of a partition's keys.
pub(crate) type Values = Vec<Option<String>>;

/// A survey of a stretch of the log, without its rows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Fresh {
    /// Where it ends.
    pub(crate) end: u64,
    /// A part for each segment that has rows.
    pub(crate) parts: Vec<Part>,
    /// The streams that moved.
    pub(crate) positions: Positions,
    pub(crate) rows: u64,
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

impl Fresh {
    /// The log from the seam of `history`, which was loaded before this call, to its end.
    pub(crate) async fn after(history: &History, log: &Log) -> Result<Self> {
        let (history, log) = (history.clone(), log.clone());
        blocking(move || {
            let end = log.end()?;
            history.check_end(&log, end)?;
            Self::survey(&log, history.seam.offset..end, history.version())
        })
        .await
    }

    /// The frames between two offsets, as far as they go with this `version` of history.
    pub(crate) fn survey(log: &Log, offsets: Range<u64>, version: u64) -> Result<Self> {
        let mut fresh = Self {
            end: offsets.start,
            ..Self::default()
        };
        for frame in log.frames(offsets) {
            let Frame { offsets, body } = frame?;
            match body {
                Body::Intent(intended) if intended > version => {
                    return Ok(Self {
                        meets_intent: true,
                        ..fresh
                    });
                }
                Body::Intent(_) => {}
                Body::Rows {
                    written,
                    positions,
                    groups,
                } => {
                    fresh.oldest.get_or_insert(written);
                    fresh.positions.extend(positions);
                    fresh.add(groups, offsets.clone(), log.identity.span);
                }
            }
            fresh.end = offsets.end;
        }
        Ok(fresh)
    }

    fn add(&mut self, groups: Vec<Group>, offsets: Range<u64>, span: u64) {
        for group in groups {
            self.rows += group.lengths().len() as u64;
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

    pub(crate) fn partitions(&self) -> BTreeSet<&Values> {
        self.parts.iter().flat_map(|it| &it.partitions).collect()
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
            .filter(|it| self.partitions.contains(&it.values))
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
                let is_full = |it: &Group| {
                    rows += it.lengths().len();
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
    let data: Vec<_> = groups.iter().map(|it| &it.data[..]).collect();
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
        return Err(Error::invalid("their partition keys are not the table's"));
    }
    let columns = table.columns();
    if let Some(lost) = stored
        .columns()
        .fields()
        .iter()
        .find(|it| columns.index_of(it.name()).is_err())
    {
        return Err(Error::invalid(format!(
            "the table has lost their column {}",
            lost.name()
        )));
    }
    let batch = rows.to_columns()?;
    let column = |field: &FieldRef| match batch.column_by_name(field.name()) {
        Some(values) => conform(values, field.data_type()).map_err(|error| error.at(field.name())),
        None => Ok(new_null_array(field.data_type(), batch.num_rows())),
    };
    let values = columns.fields().iter().map(column).collect::<Result<_>>()?;
    PackedRows::from_columns(&RecordBatch::try_new(Arc::clone(columns), values)?)
}

fn unfit(error: &Error, log: &Log) -> Error {
    Error::damaged(format!(
        "rows in the log {} no longer fit history, which another writer has changed ({error}). \
         Undo that change. A lost column comes back with `lakehead check --accept-history`.",
        log.folder.path
    ))
}
