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
}

impl Position {
    pub(crate) fn marks(&self) -> impl Iterator<Item = &Mark> {
        self.files.iter().chain(&self.gone)
    }
}

pub(crate) fn hash(bytes: &[u8]) -> u64 {
    XxHash64::oneshot(0, bytes)
}
