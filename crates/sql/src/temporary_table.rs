//! A table that lives in memory, and ends with its session.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{BooleanArray, Int64Array, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field};
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use lakehead_connector::{
    DataReader, EditRows, Error, ROW_ID, Result, RowCounts, RowEdit, RowStatement, TableSchema,
    check_not_null,
};
use lakehead_planner::Table;

use crate::batches::{compacted_rows, held_bytes};
use crate::error::from_engine;

type Rows = Arc<[RecordBatch]>;

/// Clones share the rows. A `limit` is how many bytes one statement may add.
#[derive(Clone)]
pub(crate) struct TemporaryTable {
    schema: TableSchema,
    rows: Arc<Mutex<Rows>>,
}

impl TemporaryTable {
    pub(crate) fn new(schema: TableSchema) -> Self {
        Self {
            schema,
            rows: Arc::default(),
        }
    }

    /// Its rows as they are now. If it `is_edited`, each one's id is its position.
    pub(crate) fn open(&self, is_edited: bool, limit: usize) -> Result<Table> {
        let rows = Arc::clone(&self.rows());
        if !is_edited {
            return Ok(Table::of_rows(self.schema.clone(), rows.to_vec(), None));
        }
        let schema = self
            .schema
            .clone()
            .followed_by(Field::new(ROW_ID, DataType::Int64, true));
        let batches = with_ids(&rows).map(|(batch, ids)| {
            RecordBatch::try_new(
                Arc::clone(schema.columns()),
                [
                    batch.columns(),
                    &[Arc::new(Int64Array::from_iter_values(ids))],
                ]
                .concat(),
            )
        });
        let batches = batches.collect::<Result<_, _>>()?;
        Ok(Table::of_rows(
            schema,
            batches,
            Some(Box::new(Editor {
                table: self.clone(),
                seen: rows,
                limit,
            })),
        ))
    }

    /// Adds all of `rows` or none, in place of those that it has if it `overwrites`. Returns how many they are.
    pub(crate) async fn insert(
        &self,
        mut rows: DataReader<RecordBatch>,
        overwrites: bool,
        limit: usize,
    ) -> Result<u64> {
        let (mut added, mut room) = (Vec::new(), limit);
        while let Some(batch) = rows.try_next().await? {
            added.push(self.kept(&batch, &mut room)?);
        }
        let (count, mut own) = (
            added.iter().map(|batch| batch.num_rows() as u64).sum(),
            self.rows(),
        );
        *own = own
            .iter()
            .filter(|_| !overwrites)
            .cloned()
            .chain(added)
            .collect();
        Ok(count)
    }

    /// A batch as it is held. Its size is taken from `room`.
    fn kept(&self, batch: &RecordBatch, room: &mut usize) -> Result<RecordBatch> {
        let required = self
            .schema
            .columns()
            .fields()
            .iter()
            .filter(|column| !column.is_nullable());
        check_not_null(
            batch,
            &Vec::from_iter(required.map(|column| column.name().clone())),
        )?;
        let columns = compacted_rows(batch)
            .map_err(from_engine)?
            .columns()
            .to_vec();
        let bytes = columns.iter().map(held_bytes).sum();
        *room = room.checked_sub(bytes).ok_or_else(|| {
            Error::unsupported(
                "a temporary table is held in memory, and these rows pass the limit on that.",
            )
            .with_hint("Leave TEMP out, or raise the limit with SET lakehead.memory_limit.")
        })?;
        Ok(RecordBatch::try_new(
            Arc::clone(self.schema.columns()),
            columns,
        )?)
    }

    fn rows(&self) -> MutexGuard<'_, Rows> {
        self.rows.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn with_ids(rows: &[RecordBatch]) -> impl Iterator<Item = (&RecordBatch, std::ops::Range<i64>)> {
    rows.iter().scan(0, |next, batch| {
        let first = std::mem::replace(next, *next + batch.num_rows() as i64);
        Some((batch, first..*next))
    })
}

struct Editor {
    table: TemporaryTable,
    seen: Rows,
    limit: usize,
}

impl EditRows for Editor {
    fn edit(
        &self,
        statement: RowStatement,
        mut edits: DataReader<RowEdit>,
    ) -> BoxFuture<'_, Result<RowCounts>> {
        async move {
            let (mut gone, mut added, mut counts, mut room) =
                (HashSet::new(), Vec::new(), RowCounts::default(), self.limit);
            while let Some(edit) = edits.try_next().await? {
                let (ids, rows, count) = match edit {
                    RowEdit::Delete(ids) => (Some(ids), None, &mut counts.deleted),
                    RowEdit::Update(ids, rows) => (Some(ids), Some(rows), &mut counts.updated),
                    RowEdit::Insert(rows) => (None, Some(rows), &mut counts.inserted),
                };
                let new_ids = ids
                    .iter()
                    .flat_map(Int64Array::values)
                    .filter(|id| gone.insert(**id))
                    .count();
                if statement != RowStatement::Delete && ids.is_some_and(|ids| ids.len() > new_ids) {
                    return Err(Error::invalid(
                        "more than one source row matches the same row of the table.",
                    )
                    .with_hint("Keep one source row for each."));
                }
                *count += rows.as_ref().map_or(new_ids, RecordBatch::num_rows) as u64;
                added.extend(
                    rows.map(|rows| self.table.kept(&rows, &mut room))
                        .transpose()?,
                );
            }
            let kept = with_ids(&self.seen).map(|(batch, ids)| {
                filter_record_batch(
                    batch,
                    &ids.map(|id| Some(!gone.contains(&id)))
                        .collect::<BooleanArray>(),
                )
            });
            let (rows, mut own) = (
                kept.chain(added.into_iter().map(Ok))
                    .collect::<Result<_, _>>()?,
                self.table.rows(),
            );
            if !Arc::ptr_eq(&own, &self.seen) {
                return Err(Error::conflict("another statement has changed the table"));
            }
            *own = rows;
            Ok(counts)
        }
        .boxed()
    }
}
