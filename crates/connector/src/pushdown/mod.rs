//! Partition pushdown: what a source offers, and the planner that every engine shares.

mod condition;
mod filter;
mod hints;
mod partition;
mod plan;
mod read;
mod table;

pub use self::condition::{Condition, Leaf};
pub use self::filter::PartitionFilter;
pub use self::hints::{Hints, Sieve};
pub use self::partition::{
    DeletePartitions, Partition, PartitionCatalog, PartitionPushDown, Partitions,
};
pub use self::plan::{KeyOrder, Plan, Query};
pub use self::read::SplitReader;
pub use self::table::Table;
