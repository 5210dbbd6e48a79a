//! The connector for Delta tables.
//!
//! `delta_kernel` replays the log. The files that it names become partitions for the planner, are
//! skipped by their statistics, and are read by Lakehead's own Parquet splits.
//!
//! ```
//! let connectors = lakehead_connector::Connectors::new().with::<lakehead_delta::Delta>();
//! ```

mod columns;
mod log;
mod scan;
mod source;
mod statistics;

pub use self::source::Delta;
