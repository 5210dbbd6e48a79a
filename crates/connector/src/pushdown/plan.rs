//! What an engine asks of the planner, and what it gets back.

use arrow::datatypes::Schema;

use crate::{Condition, Result, Split, SplitReader, Splits};

/// What an engine wants from a table.
#[derive(Clone)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Query {
    /// The positions in the table of the columns to deliver, in the order wanted.
    pub columns: Vec<usize>,
    /// Conditions that all must hold. The plan applies those that [`Table::support`](crate::Table::support)
    /// calls exact.
    pub conditions: Vec<Condition>,
    /// Any this many matching rows are enough. The plan may deliver more.
    pub limit: Option<usize>,
    /// See [`ScanRequest::settle_first`](crate::ScanRequest::settle_first).
    pub settle_first: bool,
    /// See [`ScanRequest::every_column`](crate::ScanRequest::every_column).
    pub every_column: bool,
    /// The partitions to read first, since their rows will make the [`Hints`](crate::Hints) rule
    /// out the others. It is a wish, and says nothing of the order of rows.
    pub order: Option<KeyOrder>,
}

/// An order of partitions, by one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct KeyOrder {
    /// The key's position among the keys.
    pub level: usize,
    /// Whether the greatest value comes first.
    pub descending: bool,
}

impl KeyOrder {
    /// The order of the key at `level`.
    pub fn new(level: usize, descending: bool) -> Self {
        Self { level, descending }
    }
}

impl Query {
    /// Every row of the columns at these positions.
    pub fn new(columns: Vec<usize>) -> Self {
        Self {
            columns,
            conditions: Vec::new(),
            limit: None,
            settle_first: false,
            every_column: false,
            order: None,
        }
    }

    /// The positions of its columns and of those that `conditions` name, in the table's order.
    pub(super) fn columns_with(
        &self,
        conditions: &[Condition],
        table: &Schema,
    ) -> Result<Vec<usize>> {
        let mut columns = self.columns.clone();
        for name in conditions.iter().flat_map(Condition::columns) {
            columns.push(table.index_of(name)?);
        }
        columns.sort_unstable();
        columns.dedup();
        Ok(columns)
    }
}

/// A planned scan: splits to share among workers, and the way to read them.
#[non_exhaustive]
#[doc(hidden)]
pub struct Plan {
    /// The splits, planned as they are polled.
    pub splits: Splits<Split>,
    /// Reads any of them.
    pub reader: SplitReader,
}

impl Plan {
    pub(super) fn new(splits: Splits<Split>, reader: SplitReader) -> Self {
        Self { splits, reader }
    }
}
