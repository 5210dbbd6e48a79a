//! The Delta table format.
//!
//! [`Delta`] reads a table's log and adds to it. [`TableSink`](lakehead_table::TableSink) makes a
//! connector of that.
//!
//! A snapshot holds the commits since the last checkpoint, and the footers of that checkpoint. Its
//! files are read from the checkpoint as a scan asks for them, and only in the partitions that remain.

mod actions;
mod checkpoint;
mod cleanup;
mod commit;
mod definition;
mod deletion_vector;
mod features;
mod format;
mod log;
mod new_table;
mod paths;
mod properties;
mod snapshot;
mod statistics;
mod streams;
mod types;

pub use self::format::Delta;
