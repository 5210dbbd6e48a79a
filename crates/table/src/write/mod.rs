//! Rows become files that no commit names yet.

mod buffer;
mod merge;
mod partitioned;
mod task;

pub(crate) use self::merge::merge_files;
pub use self::partitioned::PartitionedWriter;
pub use self::task::{TableWriter, TableWriters, Written};
