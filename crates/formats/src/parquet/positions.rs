//! What depends on where in its file a decoded row lies: its id, and whether it is deleted.

use std::sync::Arc;

use arrow::array::{BooleanArray, BooleanBufferBuilder, Int64Array, RecordBatch};
use arrow::compute::filter_record_batch;
use lakehead_connector::{ROW_ID, Result};

use super::rows::{Rows, Window};
use crate::FileSplit;
use crate::guard::unreadable;

/// The last step for the batches of one row group, which come in order.
pub(super) struct Placer {
    /// The position of the row group's first row.
    first: u64,
    /// The row group's rows that are decoded.
    rows: Rows,
    done: usize,
    deleted: Arc<[u64]>,
    /// Which column holds the ids, and the id of the file's first row.
    ids: Option<(usize, i64)>,
}

impl Placer {
    /// `None` if the split has no use for positions.
    pub(super) fn new(split: &FileSplit, first: u64, rows: impl FnOnce() -> Rows) -> Option<Self> {
        let column = split.scan.columns.fields().find(ROW_ID);
        let ids = column.map(|(index, _)| (index, split.picked.first_id));
        (ids.is_some() || !split.picked.deleted.is_empty()).then(|| Self {
            first,
            rows: rows(),
            done: 0,
            deleted: Arc::clone(&split.picked.deleted),
            ids,
        })
    }

    /// Deleted rows are decoded with the others, since that is quicker than to skip them.
    pub(super) fn place(&mut self, mut batch: RecordBatch) -> Result<RecordBatch> {
        let window = self.rows.window(self.done, batch.num_rows());
        let window = window.ok_or_else(|| unreadable("a row group has more rows than it says"))?;
        self.done += batch.num_rows();
        if let Some((index, first_id)) = self.ids {
            let id = |row: u32| first_id + (self.first + u64::from(row)) as i64;
            let (schema, mut columns, _) = batch.into_parts();
            columns[index] = Arc::new(match &window {
                Window::Span(span) => Int64Array::from_iter_values(span.clone().map(id)),
                Window::List(list) => Int64Array::from_iter_values(list.iter().copied().map(id)),
            });
            batch = RecordBatch::try_new(schema, columns)?;
        }
        Ok(match self.undeleted(&window) {
            Some(kept) => filter_record_batch(&batch, &kept)?,
            None => batch,
        })
    }

    fn undeleted(&self, window: &Window<'_>) -> Option<BooleanArray> {
        let (start, end) = (window.first()?, window.last()?);
        let within = self.first + u64::from(start)..self.first + u64::from(end) + 1;
        let deleted = between(&self.deleted, within);
        deleted.first()?;
        let mut kept = BooleanBufferBuilder::new(window.len());
        kept.append_n(window.len(), true);
        for row in deleted
            .iter()
            .map(|position| (position - self.first) as u32)
        {
            match window {
                Window::Span(_) => kept.set_bit((row - start) as usize, false),
                Window::List(list) if let Ok(index) = list.binary_search(&row) => {
                    kept.set_bit(index, false)
                }
                Window::List(_) => {}
            }
        }
        Some(kept.finish().into())
    }
}

/// Those of some ascending `positions` that lie in `range`.
pub(super) fn between(positions: &[u64], range: std::ops::Range<u64>) -> &[u64] {
    let before = |limit| positions.partition_point(|&position| position < limit);
    &positions[before(range.start)..before(range.end)]
}
