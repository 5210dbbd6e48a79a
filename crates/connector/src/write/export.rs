//! Rows that are written as one file, and not to a table.

use arrow::array::RecordBatch;
use arrow::datatypes::Fields;
use futures::future::BoxFuture;

use crate::{DataReader, Result};

/// A file that is about to be written.
#[doc(hidden)]
pub trait Export: Send + Sync {
    /// Puts all of `rows` in the place of any file that is there, in one step. If it fails, that file stays.
    fn write<'a>(
        &'a self,
        columns: &'a Fields,
        rows: DataReader<RecordBatch>,
    ) -> BoxFuture<'a, Result<()>>;
}
