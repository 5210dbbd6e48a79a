//! The ability to update and delete chosen rows.

use arrow::array::{Int64Array, RecordBatch};
use futures::future::BoxFuture;

use crate::{DataReader, Result};

/// The column of `BIGINT` that tells a table's rows apart. A source that can [edit](EditRows) them has
/// it if it is opened [for that](crate::TableDefinition::is_edited). An id holds for that one opening.
pub const ROW_ID: &str = "_lakehead_row";

/// The ability to change the rows that scans of this same source have delivered.
pub trait EditRows: Send + Sync {
    /// Makes all of `edits` in one atomic step. It is a conflict for another writer to have changed one
    /// of those rows since the source was opened. To edit a row twice is an error, except in a `DELETE`.
    fn edit(
        &self,
        statement: RowStatement,
        edits: DataReader<RowEdit>,
    ) -> BoxFuture<'_, Result<RowCounts>>;
}

/// The statement that edits rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RowStatement {
    /// `DELETE`
    Delete,
    /// `TRUNCATE`, or a `DELETE` with no condition
    Truncate,
    /// `UPDATE`
    Update,
    /// `MERGE`
    Merge,
}

/// What becomes of some rows. New rows have the table's columns, without [`ROW_ID`].
#[derive(Clone, Debug)]
pub enum RowEdit {
    /// The rows with these ids go.
    Delete(Int64Array),
    /// Those with these ids give way to these rows.
    Update(Int64Array, RecordBatch),
    /// These rows come.
    Insert(RecordBatch),
}

/// How many rows a statement has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RowCounts {
    /// Those that it added.
    pub inserted: u64,
    /// Those that it gave other values.
    pub updated: u64,
    /// Those that it removed.
    pub deleted: u64,
}
