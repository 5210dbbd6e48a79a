//! The engine gathers rows into batches by their number alone, so long rows would fill memory.
//! A scan that meets them before any row has left the query has it planned anew, with fewer to a batch.

use std::sync::OnceLock;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use lakehead_connector::{Error, Result};

/// What a batch should hold. One is left alone until it would hold four times as much.
const BATCH_BYTES: usize = 8 << 20;

/// How many rows one run of a query has to a batch.
#[derive(Debug)]
pub(crate) struct Pace {
    rows: usize,
    /// The first word counts: a scan's, for fewer rows, or the query's, for these.
    verdict: OnceLock<usize>,
}

impl Pace {
    pub(crate) fn new(rows: usize) -> Self {
        Self {
            rows,
            verdict: OnceLock::new(),
        }
    }

    /// Ends the time in which the query can start again. Gives the rows that a batch should have.
    pub(crate) fn decide(&self) -> usize {
        *self.verdict.get_or_init(|| self.rows)
    }

    /// Whether many rows like these may be gathered. Fails if the query should start again.
    pub(super) fn admits(&self, batch: &RecordBatch) -> Result<bool> {
        if batch.get_array_memory_size() < BATCH_BYTES / 32 {
            return Ok(true);
        }
        let bytes: usize = batch.columns().iter().map(used_bytes).sum();
        let fitting = (BATCH_BYTES * batch.num_rows()).div_ceil(bytes.max(1));
        if fitting == 0 || fitting * 4 >= self.rows {
            return Ok(true);
        }
        match *self.verdict.get_or_init(|| fitting) == self.rows {
            true => Ok(false),
            false => Err(Error::invalid(
                "these rows are too long for the query's batches",
            )),
        }
    }
}

/// A few views or a slice may keep whole pages alive, which gathering does not copy.
fn used_bytes(column: &ArrayRef) -> usize {
    match column.data_type() {
        DataType::Utf8View => column.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => column.as_binary_view().total_buffer_bytes_used(),
        DataType::Utf8 | DataType::Binary => column.to_data().get_slice_memory_size().unwrap_or(0),
        other => match other.primitive_width() {
            Some(width) => width * column.len(),
            None => column.get_buffer_memory_size(),
        },
    }
}
