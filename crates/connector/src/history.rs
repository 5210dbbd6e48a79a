//! The ability of a table that keeps its versions.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use arrow::datatypes::{DataType, Fields};
use futures::future::BoxFuture;
use futures::stream::BoxStream;

use crate::{ChangeFeed, Result, Version};

/// A table's versions, and the maintenance that they need. Which version was opened makes
/// no difference to any call.
pub trait History: Send + Sync {
    /// The versions that it still knows of, newest first.
    fn versions(&self) -> BoxStream<'static, Result<VersionInfo>>;

    /// Makes a new version that has the rows and the columns of an earlier one.
    fn restore(&self, to: Version) -> BoxFuture<'_, Result<Restored>>;

    /// Makes a new version that has other columns or properties. It writes no row again.
    fn alter(&self, alteration: Alteration) -> BoxFuture<'_, Result<()>>;

    /// What the versions `from` one `to` another did to its rows. Both count. A time in `from` stands for
    /// the first version at or after it.
    fn changes(&self, from: Version, to: Version) -> BoxFuture<'_, Result<ChangeFeed>>;

    /// Merges each partition's small files.
    fn optimize(&self) -> BoxFuture<'_, Result<Compacted>>;

    /// Removes the files that no version within the retention period needs, and returns their paths.
    /// With a period of zero, no file is left with a value of a row that was deleted.
    fn vacuum(&self, request: Vacuum) -> BoxFuture<'_, Result<Vec<String>>>;
}

/// A change to a table's definition. A column is given by its name, followed by those of any fields on
/// the way down. The parts of a list and a map are called `element`, `key` and `value`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Alteration {
    /// Adds columns, which are null in the rows so far.
    AddColumns(Fields),
    /// Gives a column or a field another name.
    Rename(Vec<String>, String),
    /// Removes one.
    Drop(Vec<String>),
    /// Gives one a type that holds all values of its own.
    Widen(Vec<String>, DataType),
    /// Sets properties, or with `None` unsets them.
    SetProperties(BTreeMap<String, Option<String>>),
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
