//! What all table formats share.
//!
//! A format implements [`TableFormat`] and [`Snapshot`]: how to list a version's files, and how to
//! make one attempt at the next version. This crate does the rest.
//!
//! - [`PartitionedWriter`] turns rows into files, as the format's [`Layout`] says.
//! - [`Transaction`] commits them. It is the one loop that retries, checks for conflicts and
//!   recognises a commit whose answer was lost.
//! - [`TableSink`] joins the two into a sink of the connector API.
//!
//! A format that keeps its versions implements [`VersionedFormat`] and [`VersionedSnapshot`] too. It
//! then has a source, [`VersionedSource`], and time travel, restore, compaction and vacuum.
//!
//! # Isolation
//!
//! - A transaction removes only the rows of the snapshot that it started from. Rows that were
//!   appended meanwhile stay.
//! - Two that remove one file conflict, and so do two overwrites of one partition. The later one
//!   fails, and changes nothing.
//! - Compaction never makes another transaction fail.

mod change;
mod columns;
mod estimate;
mod file;
pub mod foreign;
mod format;
pub mod hive;
mod layout;
mod location;
mod maintenance;
mod positions;
mod rules;
mod scan;
mod sink;
mod source;
pub mod spark_schema;
mod transaction;
mod versions;
mod write;

pub use self::change::{Attempt, Change, Commit, Operation, Rewrite};
pub use self::columns::{
    INFERRED_TYPES, check_keys, converted, declared, has_rows, layout_for, new_schema, with_columns,
};
pub use self::estimate::estimate;
pub use self::file::{Bounds, DataFile, Deletes, FileStatistics, Purpose, Values};
pub use self::format::{
    At, Files, Metadata, OpenFormat, ROW_LOG, Snapshot, TableFormat, VersionedFormat,
    VersionedSnapshot,
};
pub use self::layout::{Layout, Placement, check_holds};
pub use self::location::TableLocation;
pub use self::maintenance::{
    DEFAULT_RETENTION, Effort, Maintenance, VACUUMED, VacuumPlan, compact, delete, restore,
    widen_columns,
};
pub use self::positions::{PositionRecords, Positions, Step};
pub use self::rules::{Check, Checker, Rules};
pub use self::scan::{SnapshotScan, TableSplit, sizes, splits_of};
pub use self::sink::{TableSink, WriteJob, declared_layout};
pub use self::source::{VersionedSource, check_declared};
pub use self::transaction::{Transaction, attempt, rerun};
pub use self::versions::{ago, commits, load_version, pinned, version_at};
pub use self::write::{PartitionedWriter, TableWriter, TableWriters, Written};
