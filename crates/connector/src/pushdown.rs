//! Partition pushdown: what a source offers, so that it touches only the partitions that remain.

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::stream::BoxStream;

use crate::{Partition, PartitionFilter, Result};

/// The splits of a scan. They are planned as they are polled, so a limit stops the planning.
pub type Splits<S> = BoxStream<'static, Result<S>>;

/// Partitions, some at a time. They are listed as they are polled, so a limit stops the listing.
pub type Partitions = BoxStream<'static, Result<Vec<Partition>>>;

/// The ability to read chosen partitions alone. There is one for each scan, so that both of its
/// methods see one snapshot of the table.
pub trait PartitionPushDown<S>: Send {
    /// Lists the partitions. `None` sends the planner to the catalog.
    ///
    /// `filter` is there to spare listing. A source may leave out what it rules out, and need
    /// not: the planner applies it again.
    fn list_partitions(&self, _filter: Arc<PartitionFilter>) -> Option<Partitions> {
        None
    }

    /// The splits of the partitions that remain, which may be none. They deliver every row of
    /// those, and touch neither data nor metadata of any other.
    fn apply_partitions(self: Box<Self>, remaining: Partitions) -> Splits<S>;
}

/// The ability to remove whole partitions.
pub trait DeletePartitions: Send + Sync {
    /// Removes, in one atomic step, the partitions that [`PartitionFilter::retain`] keeps, and
    /// returns them.
    fn delete(&self, filter: Arc<PartitionFilter>) -> BoxFuture<'_, Result<Vec<Partition>>>;
}
