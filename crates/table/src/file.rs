//! A data file, as a table's metadata knows it.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use arrow::datatypes::DataType;
use futures::future::BoxFuture;
use lakehead_connector::{Result, Value};
use lakehead_store::{Entry, Kind, if_found, is_hidden, unique_id};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::TableLocation;

/// The value of each partition column as text, outermost first, with `None` for null. Any [hidden](crate::partitioning) ones follow.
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
    #[serde(skip)]
    pub deletes: Option<Deletes>,
    /// What is known of its values.
    pub statistics: FileStatistics,
    /// Its path as the metadata spells it. A file that no commit has named has none.
    pub spelling: Option<String>,
    /// The values of columns that it may lack, by their stored names.
    pub implied: Vec<(String, Value)>,
}

/// The rows of a file that a deletion vector hides.
#[derive(Clone)]
pub struct Deletes {
    /// Which vector it is, in the format's own words.
    pub descriptor: String,
    /// How many rows it hides.
    pub rows: u64,
    /// The file that holds it, if there is one such.
    pub path: Option<String>,
    /// The bytes that it takes there.
    pub size: u64,
    /// Reads it.
    pub source: Arc<dyn DeletedRows>,
}

/// The means to find the rows that are deleted from one file.
pub trait DeletedRows: Send + Sync {
    /// Their positions. It is a conflict for what holds them to have gone.
    fn positions<'a>(&'a self, table: &'a TableLocation) -> BoxFuture<'a, Result<RoaringTreemap>>;
}

impl PartialEq for Deletes {
    fn eq(&self, other: &Self) -> bool {
        self.descriptor == other.descriptor
    }
}

impl fmt::Debug for Deletes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Deletes").field(&self.descriptor).finish()
    }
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
    /// How many of its rows are null. In a file that is read from a table, it may tell only whether any is.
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
    /// It has the positions of deleted rows.
    Deletes,
    /// It lists data files.
    Manifest,
    /// It lists manifests.
    ManifestList,
    /// It has Delta's deletion vectors, and is named by a UUID.
    Vectors,
}

/// What starts the UUID in the name of a manifest, a list or a deletion vector. Some stores take only the forms of name that other engines use.
const UUID_MARK: &str = "1a4e4ead-";

impl Purpose {
    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::Load => "lakehead-load-",
            Self::Tier => "lakehead-tier-",
            Self::Merge => "lakehead-merge-",
            Self::Update => "lakehead-update-",
            Self::Keys => "lakehead-keys-",
            Self::Feed => "lakehead-feed-",
            Self::Deletes => "lakehead-deletes-",
            Self::Manifest => UUID_MARK,
            Self::ManifestList => "snap-",
            Self::Vectors => "deletion_vector_",
        }
    }

    /// A name that no file has, for one that a format writes itself. A vacuum knows it for an orphan's.
    pub fn new_name(self, extension: &str) -> String {
        let (seconds, id) = (
            UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            unique_id(),
        );
        let id = format!("{UUID_MARK}{}", &id[UUID_MARK.len()..]);
        match self {
            Self::Manifest => format!("{id}-m{seconds}.{extension}"),
            Self::ManifestList => format!("{}{seconds}-0-{id}.{extension}", self.prefix()),
            _ => format!("{}{}.{extension}", self.prefix(), attempt_name()),
        }
    }

    /// The UUID for a file of [`Purpose::Vectors`]. Its second and third parts are the time.
    pub fn vectors_id() -> String {
        let seconds = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as u32;
        let start = format!("{UUID_MARK}{:04x}-{:04x}", seconds >> 16, seconds as u16);
        format!("{start}{}", &unique_id()[start.len()..])
    }

    /// What a file's name says of its purpose, and of when its task began.
    pub(crate) fn of(name: &str) -> Option<(Self, SystemTime)> {
        if let Some(rest) = name.strip_prefix(Self::Vectors.prefix()) {
            let time = rest.strip_prefix(UUID_MARK)?.get(..9)?;
            let seconds = u32::from_str_radix(&time.replace('-', ""), 16).ok()?;
            return Some((
                Self::Vectors,
                UNIX_EPOCH + Duration::from_secs(seconds.into()),
            ));
        }
        [
            Self::Load,
            Self::Tier,
            Self::Merge,
            Self::Update,
            Self::Keys,
            Self::Feed,
            Self::Deletes,
            Self::Manifest,
            Self::ManifestList,
        ]
        .into_iter()
        .find_map(|purpose| {
            let rest = name
                .strip_prefix(purpose.prefix())
                .filter(|rest| rest.contains(".parquet") || rest.contains(".avro"))?;
            let seconds = match purpose {
                Self::Manifest => rest.rsplit_once("-m")?.1.split('.').next(),
                Self::ManifestList if !rest.contains(UUID_MARK) => None,
                _ => rest.split('-').next(),
            };
            let seconds = seconds?.parse().ok()?;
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
    pub fn identity(&self) -> (&str, Option<&str>) {
        (
            &self.path,
            self.deletes
                .as_ref()
                .map(|deletes| deletes.descriptor.as_str()),
        )
    }

    /// The positions of its rows that are deleted. It is one of this `table`'s files, or was.
    pub(crate) async fn deleted_rows(&self, table: &TableLocation) -> Result<RoaringTreemap> {
        match &self.deletes {
            Some(deletes) => deletes.source.positions(table).await,
            None => Ok(RoaringTreemap::new()),
        }
    }

    /// Those of `files` that are not among the `others`.
    pub fn lacking(files: &[Self], others: &[Self]) -> Vec<Self> {
        let others: HashSet<_> = others.iter().map(Self::identity).collect();
        files
            .iter()
            .filter(|file| !others.contains(&file.identity()))
            .cloned()
            .collect()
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

impl TableLocation {
    /// Removes files that no commit names. What cannot be removed now goes once it is an orphan.
    pub async fn discard(&self, files: &[DataFile]) {
        let paths: Vec<_> = files.iter().map(|file| file.path.clone()).collect();
        if let Err(error) = self.store.remove(&paths, &self.root).await {
            tracing::debug!(table = self.root, %error, "unused files stay");
        }
    }

    /// Something in the folder that is not hidden, and is no file of a load that is to make a table. Such a table has the folders `own`.
    pub async fn stray_entry(&self, own: &[&str]) -> Result<Option<String>> {
        use Purpose::*;
        let mut folders = vec![String::new()];
        while let Some(folder) = folders.pop() {
            let entries = if_found(self.store.list_one(&format!("{}{folder}", self.root)).await)?;
            for Entry { name, kind } in entries.unwrap_or_default() {
                let within = format!("{folder}{name}/");
                if matches!(kind, Ok(Kind::Folder))
                    && (name.contains('=') || own.contains(&within.as_str()))
                {
                    folders.push(within);
                } else if !is_hidden(&name)
                    && !matches!(
                        Purpose::of(&name),
                        Some((Load | Keys | Manifest | ManifestList, _))
                    )
                {
                    return Ok(Some(folder + &name));
                }
            }
        }
        Ok(None)
    }
}
