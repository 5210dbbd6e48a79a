//! Rows that say what has become of them.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use arrow::datatypes::{DataType, Field};
use futures::{StreamExt, TryStreamExt};

use crate::{DataReader, InlineRows, Splits, TableSchema};

/// The column that holds a row's [`ChangeType`], as text. A stream may have it as
/// [metadata](crate::StreamSource::metadata).
pub const CHANGE_TYPE: &str = "_change_type";

/// The [metadata](crate::StreamSource::metadata) column, a list of text, that names the columns which an update
/// has left as they were, and whose values it lacks. The engine takes those from the row that had its
/// [key](crate::StreamSource::primary_key), or the key of a preimage just before it.
///
/// A null in place of an empty list promises that no later row of the epoch needs this one's values.
pub const UNCHANGED: &str = "_unchanged";

/// What has become of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeType {
    /// It is new.
    Insert,
    /// It has gone.
    Delete,
    /// These were its values before an update.
    UpdatePreimage,
    /// These are its values after one.
    UpdatePostimage,
    /// It is no row, and every row before it has gone. Only a stream with a primary key may say so.
    Truncate,
}

impl ChangeType {
    const ALL: [Self; 5] = [
        Self::Insert,
        Self::Delete,
        Self::UpdatePreimage,
        Self::UpdatePostimage,
        Self::Truncate,
    ];

    /// Its name, as Delta's change feed has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Delete => "delete",
            Self::UpdatePreimage => "update_preimage",
            Self::UpdatePostimage => "update_postimage",
            Self::Truncate => "truncate",
        }
    }

    /// The one with this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.name() == name)
    }

    /// Whether the table no longer has the row.
    pub fn removes(self) -> bool {
        matches!(self, Self::Delete | Self::UpdatePreimage)
    }

    /// The column [`CHANGE_TYPE`].
    pub fn field() -> Field {
        Field::new(CHANGE_TYPE, DataType::Utf8View, true)
    }

    /// The column [`UNCHANGED`].
    pub fn unchanged_field() -> Field {
        Field::new(UNCHANGED, DataType::new_list(DataType::Utf8, true), true)
    }

    /// Its values in the column [`CHANGE_TYPE`], for so many `rows`.
    pub fn column(self, rows: usize) -> ArrayRef {
        let (one, buffers, _) = StringViewArray::from_iter_values([self.name()]).into_parts();
        Arc::new(StringViewArray::new(
            vec![one[0]; rows].into(),
            buffers,
            None,
        ))
    }
}

/// What some versions did to a table's rows, itself as a table.
#[derive(Clone)]
pub struct ChangeFeed {
    schema: TableSchema,
    read: Arc<dyn Fn() -> DataReader<RecordBatch> + Send + Sync>,
}

impl ChangeFeed {
    /// The rows that each call of `read` gives. They have the columns of `schema`.
    pub fn new(
        schema: TableSchema,
        read: impl Fn() -> DataReader<RecordBatch> + Send + Sync + 'static,
    ) -> Self {
        let read = Arc::new(read);
        Self { schema, read }
    }

    /// The table's columns, then [`CHANGE_TYPE`], `_commit_version` and `_commit_timestamp`.
    pub fn schema(&self) -> &TableSchema {
        &self.schema
    }

    /// Its rows, which are read as the splits are polled.
    pub fn splits(&self) -> Splits<InlineRows> {
        (self.read)().map_ok(InlineRows).boxed()
    }
}
