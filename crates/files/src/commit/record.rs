//! One commit, as it is stored.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use lakehead_connector::{Error, Result};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
/// Where tasks put their files, each task in a folder of its own.
pub(crate) const STAGING: &str = "_lakehead/staging/";
/// A task that started this long ago is taken for dead, and its staged files are cleared.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// Every path is relative to the table's folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    /// Tells a writer its own record from a rival's.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) id: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) added: Vec<Added>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) removed: Vec<String>,
    /// Staged files that will never be committed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) aborted: Vec<String>,
    /// Whether it is an overwrite.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) overwrites: bool,
    /// Whether it is one that may empty a partition.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) clears: bool,
    /// The position of every stream that has ever written here.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) streams: BTreeMap<String, String>,
    /// The folders of partitions that the table's catalog has yet to learn of, each with whether it was replaced.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) unlisted: BTreeMap<String, bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Added {
    pub(crate) staged: String,
    pub(crate) path: String,
    pub(crate) size: u64,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

impl Record {
    /// Whether it names steps that may not have been taken yet.
    pub(crate) fn is_pending(&self) -> bool {
        !self.id.is_empty()
    }

    /// What is left of it once its steps are taken.
    pub(crate) fn finished(&self) -> Self {
        Self {
            streams: self.streams.clone(),
            unlisted: self.unlisted.clone(),
            ..Self::default()
        }
    }

    /// With nothing to say it is an empty file, which tools that read every file of a folder skip.
    pub(super) fn to_bytes(&self) -> Result<Vec<u8>> {
        if *self == Self::default() {
            return Ok(Vec::new());
        }
        serde_json::to_vec(&Versioned {
            version: VERSION,
            record: self,
        })
        .map_err(|error| Error::invalid(format!("a commit record cannot be written: {error}")))
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Result<Self> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let damaged = |why: &dyn std::fmt::Display| {
            Error::damaged(format!(
                "this commit record is damaged ({why}). Restore it, or remove it to read the files as they lie."
            ))
        };
        let Versioned::<serde_json::Value> { version, record } =
            serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
        if version != VERSION {
            return Err(Error::unsupported(format!(
                "this commit record has version {version}, and this Lakehead reads {VERSION}. Upgrade Lakehead."
            )));
        }
        let record: Self = serde_json::from_value(record).map_err(|error| damaged(&error))?;
        let staged = record
            .added
            .iter()
            .map(|file| &file.staged)
            .chain(&record.aborted);
        let mut paths = record
            .added
            .iter()
            .map(|file| &file.path)
            .chain(&record.removed)
            .chain(staged);
        if let Some(path) =
            paths.find(|path| path.split('/').any(|name| matches!(name, "" | "." | "..")))
        {
            return Err(damaged(&format_args!("{path} is outside the table")));
        }
        Ok(record)
    }
}

/// Whether the task that has this staging folder, or a file in it, is taken for dead.
pub(crate) fn is_abandoned(staged: &str) -> bool {
    let seconds = staged
        .trim_start_matches(STAGING)
        .split('-')
        .next()
        .and_then(|digits| digits.parse().ok());
    let started = seconds
        .and_then(|seconds| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds)));
    started
        .and_then(|time| time.elapsed().ok())
        .is_some_and(|age| age > ABANDONED_AFTER)
}

/// What follows the number in the name of a file that an overwrite added.
const OVERWRITE: &str = "overwrite";

/// A published file's name starts with its commit's number, by which earlier snapshots ignore it.
pub(crate) fn final_name(commit: u64, overwrites: bool, staged: &str, extension: &str) -> String {
    let (attempt, numbers) = staged
        .trim_start_matches(STAGING)
        .split_once('/')
        .unwrap_or_default();
    let mark = if overwrites {
        format!("{OVERWRITE}-")
    } else {
        String::new()
    };
    format!("lakehead-{commit:010}-{mark}{numbers}-{attempt}.{extension}")
}

/// The commit that published a file with this name, and whether it was an overwrite.
pub(crate) fn commit_of(name: &str) -> Option<(u64, bool)> {
    let mut words = name.strip_prefix("lakehead-")?.split('-');
    Some((words.next()?.parse().ok()?, words.next() == Some(OVERWRITE)))
}
