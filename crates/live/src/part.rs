//! Reads the rows of one segment, in the columns that the table has now.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BinaryArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::compute::interleave_record_batch;
use arrow::datatypes::SchemaRef;
use lakehead_connector::{Error, PackedRows, Result, TableSchema};
use lakehead_formats::relabel;
use lakehead_table::{KeySet, Metadata, Upsert, Values, columns_named, converted};
use serde::{Deserialize, Serialize};

use crate::log::{Body, Group, Log};
use crate::rows::GroupSchema;

/// Some partitions' rows, in frames of one segment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Part {
    pub(crate) offsets: Range<u64>,
    pub(crate) partitions: BTreeSet<Values>,
}

/// What it takes to give a table's columns to rows that were appended with others.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Columns {
    schema: TableSchema,
    stored: TableSchema,
    primary_key: Vec<String>,
    /// Whether a column that the table lacks was dropped for good, and not lost by mistake.
    drops: bool,
}

/// The last upsert or delete of some keys.
#[derive(Default)]
pub(crate) struct Latest {
    /// Rows in the table's columns. Those of a batch share a partition.
    pub(crate) rows: Vec<(Values, RecordBatch)>,
    /// Rows that are null but for their keys.
    pub(crate) deleted: Vec<RecordBatch>,
}

impl Columns {
    pub(crate) fn of(table: &Metadata) -> Self {
        Self {
            schema: table.schema.clone(),
            stored: table.stored.clone(),
            primary_key: table.primary_key.clone(),
            drops: table.maps_columns,
        }
    }

    /// The rows of `groups`, which were written with the columns `own`. They have nulls for those that are new.
    fn unpack<'a>(
        &self,
        groups: impl Iterator<Item = &'a Group> + Clone,
        own: &GroupSchema,
        log: &Log,
    ) -> Result<RecordBatch> {
        let unpack = || {
            if !own.deletes && own.columns.keys() != self.stored.keys() {
                return Err(Error::invalid(
                    "their partition columns are not the table's",
                ));
            }
            let (stored, mut columns) =
                (self.stored.columns(), own.columns.columns().fields().iter());
            if let Some(lost) =
                columns.find(|column| !self.drops && stored.index_of(column.name()).is_err())
            {
                return Err(Error::invalid(format!(
                    "the table has lost their column {}",
                    lost.name()
                )));
            }
            let rows = converted(&joined(groups, own.columns.columns()).to_columns()?, stored)?;
            match self.stored == self.schema {
                true => Ok(rows),
                false => relabel(&rows, self.schema.columns()),
            }
        };
        unpack().map_err(|error| unfit(&error, log))
    }
}

impl Part {
    /// The rows of its partitions, in a table with no primary key, at least `batch_size` at a time.
    pub(crate) fn read(
        &self,
        log: &Log,
        table: &Columns,
        batch_size: usize,
    ) -> Result<Vec<PackedRows>> {
        let (wanted, mut schemas, mut batches) = (self.groups(log)?, HashMap::new(), Vec::new());
        for run in wanted.chunk_by(|a, b| a.schema == b.schema) {
            let own = match schemas.entry(run[0].schema) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(group_schema(log, run[0].schema)?),
            };
            let mut rows = 0;
            let is_full = |group: &Group| {
                rows += group.lengths().len();
                let is_full = rows >= batch_size;
                rows *= usize::from(!is_full);
                is_full
            };
            for groups in run.split_inclusive(is_full) {
                batches.push(match own.columns == table.stored {
                    true => joined(groups.iter(), table.schema.columns()),
                    false => PackedRows::from_columns(&table.unpack(groups.iter(), own, log)?)?,
                });
            }
        }
        Ok(batches)
    }

    /// What it does to a table of either kind.
    pub(crate) fn upserts(
        &self,
        log: &Log,
        table: &Columns,
        batch_size: usize,
    ) -> Result<Vec<Upsert>> {
        if table.primary_key.is_empty() {
            let batches = self.read(log, table, batch_size)?;
            return batches
                .iter()
                .map(|rows| rows.to_columns().map(Upsert::of))
                .collect();
        }
        let (mut latest, key) = (
            Latest::default(),
            columns_named(table.schema.columns(), &table.primary_key)?,
        );
        self.add_latest(
            log,
            table,
            batch_size,
            &mut KeySet::new(key, batch_size)?,
            &mut latest,
        )?;
        let deleted = latest.deleted.into_iter().map(|rows| Upsert {
            rows,
            deletes: true,
        });
        Ok(deleted
            .chain(latest.rows.into_iter().map(|(_, rows)| Upsert::of(rows)))
            .collect())
    }

    /// Adds to `latest` the last that it does to each key which is not `seen` yet. Those keys then are.
    pub(crate) fn add_latest(
        &self,
        log: &Log,
        table: &Columns,
        batch_size: usize,
        seen: &mut KeySet,
        latest: &mut Latest,
    ) -> Result<()> {
        let groups = self.groups(log)?;
        let hashes = Vec::from_iter(BTreeSet::from_iter(groups.iter().map(|group| group.schema)));
        let schemas: Vec<_> = hashes
            .iter()
            .map(|&hash| group_schema(log, hash))
            .collect::<Result<_>>()?;
        // Upserts and deletes may take turns frame by frame, so all rows of one schema are unpacked at once.
        let unpack = |(&hash, own)| {
            table.unpack(groups.iter().filter(|group| group.schema == hash), own, log)
        };
        let batches: Vec<_> = hashes
            .iter()
            .zip(&schemas)
            .map(unpack)
            .collect::<Result<_>>()?;
        let (mut counts, mut places, mut owners) = (vec![0; batches.len()], Vec::new(), Vec::new());
        for (number, group) in groups.iter().enumerate() {
            let (batch, rows) = (
                hashes.partition_point(|&hash| hash < group.schema),
                group.lengths().len(),
            );
            places.extend((counts[batch]..counts[batch] + rows).map(|row| (batch, row)));
            owners.resize(places.len(), number);
            counts[batch] += rows;
        }
        let keys: Vec<_> = batches
            .iter()
            .map(|batch| seen.keys_of(batch))
            .collect::<Result<_>>()?;
        let is_last = match &keys[..] {
            [] => return Ok(()),
            [only] => seen.insert(only)?,
            all => seen.insert(&interleave_record_batch(&Vec::from_iter(all), &places)?)?,
        };
        let (mut partitions, mut last) = (HashMap::<_, usize>::new(), None);
        let mut members = Vec::<(Option<&Values>, Vec<_>)>::new();
        for row in is_last.set_indices() {
            let (owner, position) = match last {
                Some((owner, position)) if owner == owners[row] => (owner, position),
                _ => {
                    let values = Some(&groups[owners[row]].values)
                        .filter(|_| !schemas[places[row].0].deletes);
                    let position = *partitions.entry(values).or_insert(members.len());
                    members.extend((position == members.len()).then(|| (values, Vec::new())));
                    (owners[row], position)
                }
            };
            last = Some((owner, position));
            members[position].1.push(places[row]);
        }
        let batches = Vec::from_iter(&batches);
        for (values, places) in members {
            for rows in places
                .chunks(batch_size)
                .map(|places| interleave_record_batch(&batches, places))
            {
                match values {
                    Some(values) => latest.rows.push((values.clone(), rows?)),
                    None => latest.deleted.push(rows?),
                }
            }
        }
        Ok(())
    }

    fn groups(&self, log: &Log) -> Result<Vec<Group>> {
        let groups = log
            .read(self.offsets.clone())?
            .into_iter()
            .flat_map(|frame| match frame.body {
                Body::Rows { groups, .. } => groups,
                Body::Intent(_) => Vec::new(),
            });
        Ok(groups
            .filter(|group| self.partitions.contains(&group.values))
            .collect())
    }
}

pub(crate) fn group_schema(log: &Log, hash: u64) -> Result<GroupSchema> {
    log.schema(hash, |json| GroupSchema::parse(json, hash))
}

/// The rows of groups that all have these columns.
pub(crate) fn joined<'a>(
    groups: impl Iterator<Item = &'a Group> + Clone,
    columns: &SchemaRef,
) -> PackedRows {
    let offsets = OffsetBuffer::from_lengths(groups.clone().flat_map(Group::lengths));
    let data: Vec<_> = groups.map(|group| &group.data[..]).collect();
    PackedRows::new(
        Arc::clone(columns),
        BinaryArray::new(offsets, data.concat().into(), None),
    )
}

fn unfit(error: &Error, log: &Log) -> Error {
    Error::damaged(format!(
        "rows in the log {} no longer fit history, which another writer has changed ({error}). \
         Undo that change. A lost column comes back with `lakehead check --accept-history`.",
        log.folder.path
    ))
}
