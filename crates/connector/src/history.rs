//! The ability of a table that keeps its versions.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use arrow::datatypes::Fields;
use futures::future::BoxFuture;
use futures::stream::BoxStream;

use crate::{Result, Version};

/// A table's versions, and the maintenance that they need. Which version was opened makes
/// no difference to any call.
pub trait History: Send + Sync {
    /// The versions that it still knows of, newest first.
    fn versions(&self) -> BoxStream<'static, Result<VersionInfo>>;

    /// Makes a new version that has the rows and the columns of an earlier one.
    fn restore(&self, to: Version) -> BoxFuture<'_, Result<Restored>>;

    /// Makes a new version that has these columns too, and nulls in them.
    fn add_columns(&self, columns: Fields) -> BoxFuture<'_, Result<()>>;

    /// Merges each partition's small files.
    fn optimize(&self) -> BoxFuture<'_, Result<Compacted>>;

    /// Removes the files that no version within the retention period needs, and returns their paths.
    fn vacuum(&self, request: Vacuum) -> BoxFuture<'_, Result<Vec<String>>>;
}

/// What one commit did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct VersionInfo {
    /// The version that it made.
    pub version: u64,
    /// When, if it says.
    pub time: Option<SystemTime>,
    /// Its name, such as `WRITE`.
    pub operation: String,
    /// What its writer noted of it, such as the mode.
    pub parameters: BTreeMap<String, String>,
    /// How many data files it added.
    pub added_files: u64,
    /// How many it removed.
    pub removed_files: u64,
    /// The program that wrote it, if it says.
    pub engine: Option<String>,
}

/// What a restore did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Restored {
    /// The version that it went back to.
    pub target: u64,
    /// The version that has every row which it took away.
    pub replaced: u64,
    /// The version that it made.
    pub version: u64,
    /// The rows that were only in a log, and that it first made a part of the version `replaced`.
    pub tiered_rows: u64,
    /// The streams that write the table. Their positions stay, so they land no row again.
    pub streams: Vec<String>,
}

/// What compaction did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compacted {
    /// The small files that were merged.
    pub merged: u64,
    /// The files that they became.
    pub written: u64,
    /// The files and segments that were removed, their retention being over.
    pub removed: u64,
}

/// What a vacuum is to do. The default obeys the table's own retention period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Vacuum {
    /// How long a replaced file stays, in place of that period.
    pub retention: Option<Duration>,
    /// Whether it only finds the files.
    pub is_dry_run: bool,
}
