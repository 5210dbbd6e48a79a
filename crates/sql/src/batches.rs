//! Makes batches, and measures and copies those that are held.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, make_array,
};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::error::Result;

/// It may have no columns.
pub(crate) fn batch_of(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        Arc::clone(schema),
        columns,
        &options,
    )?)
}

/// A slice counts for its own rows, which are all that stay of it once it is copied.
pub(crate) fn held_bytes(column: &ArrayRef) -> usize {
    if let Some(width) = column.data_type().primitive_width() {
        return width * column.len();
    }
    let data = column.to_data();
    let own = data
        .get_slice_memory_size()
        .ok()
        .filter(|_| !has_views(&data));
    own.unwrap_or_else(|| column.get_buffer_memory_size())
}

pub(crate) fn is_view(of: &DataType) -> bool {
    matches!(of, DataType::Utf8View | DataType::BinaryView)
}

fn has_views(data: &ArrayData) -> bool {
    is_view(data.data_type()) || data.child_data().iter().any(has_views)
}

/// The same values, which keep no other texts alive, as views of a page do.
pub(crate) fn compacted(column: &ArrayRef) -> Result<ArrayRef> {
    Ok(match column.data_type() {
        DataType::Utf8View => Arc::new(column.as_string_view().gc()),
        DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
        nested if nested.is_nested() && has_views(&column.to_data()) => {
            let data = column.to_data();
            let child = |child: &ArrayData| Ok(compacted(&make_array(child.clone()))?.to_data());
            let children = data.child_data().iter().map(child).collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => Arc::clone(column),
    })
}

/// A batch that can be held without holding more than its own rows.
pub(crate) fn compacted_rows(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = batch
        .columns()
        .iter()
        .map(compacted)
        .collect::<Result<_>>()?;
    batch_of(batch.schema_ref(), columns, batch.num_rows())
}
