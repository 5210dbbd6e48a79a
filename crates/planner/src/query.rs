//! What an engine asks of the planner.

use arrow::datatypes::Schema;
use lakehead_connector::{Condition, KeyOrder, Result};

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
    /// See [`ScanRequest::settle_first`](lakehead_connector::ScanRequest::settle_first).
    pub settle_first: bool,
    /// See [`ScanRequest::every_column`](lakehead_connector::ScanRequest::every_column).
    pub every_column: bool,
    /// The partitions to read first, since their rows will make the [`Hints`](lakehead_connector::Hints) rule
    /// out the others. It is a wish, and says nothing of the order of rows.
    pub order: Option<KeyOrder>,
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
    pub(crate) fn columns_with(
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
