//! What all table formats share.
//!
//! A format implements [`TableFormat`] and [`Snapshot`]: how to list a version's files, and how to
//! make one attempt at the next version. This crate does the rest.
//!
//! - [`PartitionedWriter`] turns rows into files, as the format's [`Layout`] says.
//! - [`Transaction`] commits them. It is the one loop that retries, checks for conflicts and
//!   recognises a commit whose answer was lost.
//! - [`TableSink`] joins the two into a sink of the connector API.
//! - [`Editor`] makes a transaction of `UPDATE`, `DELETE` and `MERGE`.
//!
//! A format that keeps its versions implements [`VersionedFormat`] and [`VersionedSnapshot`] too. It
//! then has a source, [`VersionedSource`], a stream, [`VersionedStream`], and time travel, a change feed, restore,
//! compaction and vacuum.
//!
//! # Isolation
//!
//! - A transaction removes only the rows of the snapshot that it started from. Rows that were
//!   appended meanwhile stay.
//! - Two that remove one file conflict, and so do two overwrites of one partition. The later one
//!   fails, and changes nothing.
//! - Compaction never makes another transaction fail.

mod bounds;
mod change;
mod columns;
mod edit;
mod estimate;
mod feed;
mod file;
pub mod foreign;
mod format;
pub mod hive;
mod keys;
mod layout;
mod location;
mod maintenance;
mod metadata;
pub mod partitioning;
mod positions;
mod row_ids;
mod rules;
mod scan;
mod sink;
mod source;
pub mod spark_schema;
mod split;
mod transaction;
mod vacant;
pub mod vector;
mod versions;
mod write;

pub use self::change::{Attempt, Change, Commit, Operation, Rewrite};
pub use self::columns::{
    INFERRED_TYPES, Refusal, check_partitioning, converted, declared, has_rows, is_widening,
    layout_for, new_schema, storable, with_columns,
};
pub use self::edit::{Editor, ReadFiles, Resolved, SnapshotFiles, find_rows};
pub use self::estimate::estimate;
pub use self::feed::{
    Changes, ON_CHANGE, OnChange, START_HINT, StreamSplit, VersionedStream, changes_of,
    is_readable, labelled, overtaken,
};
pub use self::file::{Bounds, DataFile, DeletedRows, Deletes, FileStatistics, Purpose, Values};
pub use self::format::{
    At, DeletionVectors, Dropped, Expiry, Files, Ledger, OpenFormat, ROW_LOG, Snapshot,
    TableFormat, VersionedFormat, VersionedSnapshot,
};
pub use self::keys::{KeySet, Upsert, approximate_size, latest};
pub use self::layout::{Layout, Placement, check_holds, columns_named};
pub use self::location::TableLocation;
pub use self::maintenance::{
    DEFAULT_RETENTION, Effort, Maintenance, VACUUMED, VacuumPlan, alter, compact, delete,
    keep_alike, purge, restore,
};
pub use self::metadata::Metadata;
pub use self::positions::{PositionRecords, Positions, Step};
pub use self::row_ids::RowIds;
pub use self::rules::{Check, Checker, Rules};
pub use self::scan::{SnapshotScan, sizes};
pub use self::sink::{TableSink, WriteJob, declared_layout};
pub use self::source::VersionedSource;
pub use self::split::{Pick, TableSplit, splits_of};
pub use self::transaction::{Transaction, attempt, rerun};
pub use self::vacant::{NewTable, Vacant};
pub use self::versions::{
    ago, all_files, check_declared, commits, commits_between, numbered, pinned, summaries,
    version_at,
};
pub use self::write::{PartitionedWriter, TableWriter, TableWriters, Written};
