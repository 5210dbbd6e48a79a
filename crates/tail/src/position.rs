//! How far each file has been read.

use lakehead_store::Stamp;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

/// How many of the bytes before an offset must be as they were.
pub(crate) const TAIL_BYTES: usize = 4096;
/// How many files are remembered after they have gone. A listing can miss one that is being renamed.
pub(crate) const GONE_FILES: usize = 16;

/// The offset of a [`FileStream`](crate::FileStream).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// In the order of their paths.
    pub(crate) files: Vec<Mark>,
    /// The latest is first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) gone: Vec<Mark>,
    /// The segments that have the marks of all other files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) ledger: Vec<SegmentName>,
}

/// One segment of a ledger.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SegmentName {
    /// The id of the job that wrote it, which names its folder.
    pub(crate) job: String,
    /// Higher than that of any before it.
    pub(crate) number: u64,
    /// That of its bytes.
    pub(crate) hash: u64,
    pub(crate) entries: usize,
    /// When it was written, since 1970.
    pub(crate) seconds: u64,
}

/// How far one file has been read. Offsets count bytes of text, whatever the compression.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mark {
    /// It stays with the file when that is renamed.
    pub(crate) id: u64,
    /// Below the source's folder.
    pub(crate) path: String,
    pub(crate) stamp: Stamp,
    /// The hash of the text as far as the end of its first row.
    pub(crate) head: u64,
    pub(crate) offset: u64,
    /// The line that starts there.
    pub(crate) line: u64,
    /// The hash of the last bytes before the offset.
    pub(crate) tail: u64,
    /// Whether the file, as stamped, has text past the offset.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_rest: bool,
    /// Whether the file has been moved out of sight, and only a job that has it open can read the rest.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_draining: bool,
}

impl Mark {
    /// That of a file of which nothing has been read.
    pub(crate) fn unread(id: u64, path: String, stamp: Stamp, head: u64) -> Self {
        Self {
            id,
            path,
            stamp,
            head,
            offset: 0,
            line: 1,
            tail: hash(&[]),
            has_rest: true,
            is_draining: false,
        }
    }
}

impl Position {
    /// Its own marks and `others`, with no ledger.
    pub(crate) fn with(&self, others: impl Iterator<Item = Mark>) -> Self {
        let mut files = Vec::from_iter(self.files.iter().cloned().chain(others));
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Self {
            files,
            gone: self.gone.clone(),
            ledger: Vec::new(),
        }
    }

    pub(crate) fn marks(&self) -> impl Iterator<Item = &Mark> {
        self.files.iter().chain(&self.gone)
    }
}

pub(crate) fn hash(bytes: &[u8]) -> u64 {
    XxHash64::oneshot(0, bytes)
}
