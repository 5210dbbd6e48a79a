//! The connector for Delta tables.
//!
//! `delta_kernel` replays the log. The files that it names become partitions for the planner, are
//! skipped by their statistics, and are read by Lakehead's own Parquet splits.
//!
//! ```
//! let connectors = lakehead_connector::Connectors::new().with::<lakehead_delta::Delta>();
//! ```
//!
//! The connector only reads. A connector that keeps its data in Delta, as live tables do, writes
//! [`DataFiles`] and names them in a [`Commit`].

mod actions;
mod check;
mod columns;
mod commits;
mod log;
mod properties;
mod scan;
mod source;
mod statistics;
mod write;

pub use self::actions::{Commit, FileAction};
pub use self::commits::Commits;
pub use self::scan::DeltaSplit;
pub use self::source::{Delta, LIVE_LOG, PartitionedFiles};
pub use self::write::{
    DataFiles, columns_from_json, columns_to_json, partition_of, retyped, started, storable,
    widened,
};
