//! Of several writes to one key, the last wins.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::compute::kernels::cmp::lt;
use lakehead_connector::Result;

use super::KeySet;

/// Rows in a table's columns, and what is to become of the rows that have their primary keys.
#[derive(Clone, Debug)]
pub struct Upsert {
    /// If it deletes, they are null but for their keys.
    pub rows: RecordBatch,
    /// Whether those rows go, or give way to these.
    pub deletes: bool,
}

impl Upsert {
    /// Rows that are to be the table's.
    pub fn of(rows: RecordBatch) -> Self {
        Self {
            rows,
            deletes: false,
        }
    }
}

/// What remains of `upserts`, in their order, once each key has only its last. `key` are the positions of its columns.
pub fn latest(mut upserts: Vec<Upsert>, key: &[usize]) -> Result<Vec<Upsert>> {
    let Some(first) = upserts.first() else {
        return Ok(upserts);
    };
    if is_ascending(&upserts, key[0])? {
        upserts.retain(|upsert| upsert.rows.num_rows() > 0);
        return Ok(upserts);
    }
    let count = upserts.iter().map(|upsert| upsert.rows.num_rows()).sum();
    let mut seen = KeySet::new(Arc::new(first.rows.schema_ref().project(key)?), count)?;
    for Upsert { rows, .. } in upserts.iter_mut().rev() {
        *rows = filter_record_batch(rows, &seen.insert(rows)?.into())?;
    }
    upserts.retain(|upsert| upsert.rows.num_rows() > 0);
    Ok(upserts)
}

/// Whether the values of the column at `position` rise from each row to the next, as those of a table's copy mostly do.
fn is_ascending(upserts: &[Upsert], position: usize) -> Result<bool> {
    let mut last = None;
    for values in upserts
        .iter()
        .map(|upsert| upsert.rows.column(position))
        .filter(|values| !values.is_empty())
    {
        let count = values.len() - 1;
        // Floats have values that differ here, and are one key.
        if values.data_type().is_nested()
            || values.data_type().is_floating()
            || lt(&values.slice(0, count), &values.slice(1, count))?.true_count() < count
        {
            return Ok(false);
        }
        if let Some(before) = last.replace(values.slice(count, 1))
            && lt(&before, &values.slice(0, 1))?.true_count() == 0
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// About how many bytes some rows take by themselves, in memory or packed.
pub fn approximate_size(batch: &RecordBatch) -> usize {
    let variable = |column: &ArrayRef| match column.as_string_view_opt() {
        Some(texts) => texts
            .lengths()
            .map(|length| (length as usize).next_multiple_of(8))
            .sum(),
        None if column.data_type().is_primitive() => 0,
        None => column.to_data().get_slice_memory_size().unwrap_or(0),
    };
    batch.num_rows() * (12 + 8 * batch.num_columns())
        + batch.columns().iter().map(variable).sum::<usize>()
}
