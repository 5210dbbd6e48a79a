//! A data file, as a table's metadata knows it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use arrow::datatypes::DataType;
use lakehead_connector::Value;
use lakehead_store::unique_id;
use serde::{Deserialize, Serialize};

/// The value of each partition column as text, outermost first, with `None` for null.
pub type Values = Vec<Option<String>>;

/// A data file that a snapshot has, or that a commit is to add.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    /// Its absolute path.
    pub path: String,
    /// Its bytes.
    pub size: u64,
    /// Its partition. It is empty where a commit removes a file, and does not say from which.
    pub partition: Values,
    /// Its rows that are not deleted, if that is known.
    pub rows: Option<u64>,
    /// Its rows that are.
    pub deletes: Option<Deletes>,
    /// What is known of its values.
    pub statistics: FileStatistics,
    /// Its path as the metadata spells it. A file that no commit has named has none.
    pub spelling: Option<String>,
    /// The values of columns that it may lack, by their stored names.
    pub implied: Vec<(String, Value)>,
}

/// The rows of a file that a deletion vector hides.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Deletes {
    /// Where the vector is, in the format's own words.
    pub descriptor: String,
    /// How many rows it hides.
    pub rows: u64,
    /// The file that holds it, unless the metadata does.
    pub path: Option<String>,
}

/// What is known of a file's values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum FileStatistics {
    /// Nothing.
    #[default]
    Unknown,
    /// What its writer saw in some of its columns.
    Measured(Vec<Bounds>),
    /// The format's own text, which is parsed only if a query has a use for it.
    Stored(String),
}

/// One column of a file that was just written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    /// Its name in the file.
    pub column: String,
    /// Its type there.
    pub data_type: DataType,
    /// How many of its rows are null.
    pub nulls: u64,
    /// Two values that none lies outside.
    pub extremes: Option<[Value; 2]>,
}

/// Why Lakehead wrote a file, which the start of its name tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It has the rows of a write.
    Load,
    /// It has rows that were in a log.
    Tier,
    /// It has rows that were in other files.
    Merge,
    /// It has the rows that a statement has updated.
    Update,
    /// It has the primary keys that a write deletes. No commit names it.
    Keys,
    /// It belongs to a change feed.
    Feed,
}

impl Purpose {
    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::Load => "lakehead-load-",
            Self::Tier => "lakehead-tier-",
            Self::Merge => "lakehead-merge-",
            Self::Update => "lakehead-update-",
            Self::Keys => "lakehead-keys-",
            Self::Feed => "lakehead-feed-",
        }
    }

    /// What a file's name says of its purpose, and of when its task began.
    pub(crate) fn of(name: &str) -> Option<(Self, SystemTime)> {
        [
            Self::Load,
            Self::Tier,
            Self::Merge,
            Self::Update,
            Self::Keys,
            Self::Feed,
        ]
        .into_iter()
        .find_map(|purpose| {
            let rest = name
                .strip_prefix(purpose.prefix())
                .filter(|rest| rest.contains(".parquet"))?;
            let seconds = rest.split('-').next()?.parse().ok()?;
            Some((
                purpose,
                UNIX_EPOCH.checked_add(Duration::from_secs(seconds))?,
            ))
        })
    }
}

impl DataFile {
    /// The last part of its path.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Why it was written, if Lakehead wrote it.
    pub fn purpose(&self) -> Option<Purpose> {
        Some(Purpose::of(self.name())?.0)
    }

    /// When the task began that wrote it, if that was Lakehead's.
    pub fn started(&self) -> Option<SystemTime> {
        Some(Purpose::of(self.name())?.1)
    }

    /// Sorts the files that Lakehead wrote from the oldest to the newest, after those of other writers.
    pub fn age(&self) -> (bool, &str) {
        let own = self
            .purpose()
            .and_then(|purpose| self.name().strip_prefix(purpose.prefix()));
        (own.is_some(), own.unwrap_or(&self.path))
    }

    /// Its own path, and that of its deletion vector.
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        let vector = self
            .deletes
            .as_ref()
            .and_then(|deletes| deletes.path.as_ref());
        [&self.path].into_iter().chain(vector)
    }

    /// The same file with no row deleted.
    #[must_use]
    pub fn whole(&self) -> Self {
        let deleted = self.deletes.as_ref().map_or(0, |deletes| deletes.rows);
        Self {
            rows: self.rows.map(|rows| rows + deleted),
            deletes: None,
            ..self.clone()
        }
    }

    /// Equal for one file with one deletion vector, and so for the same rows.
    pub fn identity(&self) -> (&str, Option<&Deletes>) {
        (&self.path, self.deletes.as_ref())
    }
}

/// A name for one try of a task, unique to it. It starts with the time in seconds, and names sort by time.
pub(crate) fn attempt_name() -> String {
    let (started, id) = (UNIX_EPOCH.elapsed().unwrap_or_default(), unique_id());
    let random = id.rsplit('-').next().unwrap_or(&id);
    format!(
        "{}-{:05x}{random}",
        started.as_secs(),
        started.subsec_micros()
    )
}
