//! How far each file has been read.

use lakehead_store::Stamp;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

/// How many of the bytes before an offset must be as they were.
pub(super) const TAIL_BYTES: usize = 4096;
/// How many files are remembered after they have gone. A listing can miss one that is being renamed.
pub(super) const GONE_FILES: usize = 16;

/// The offset of a [`FileStream`](crate::FileStream).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// In the order of their paths.
    pub(super) files: Vec<Mark>,
    /// The latest is first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) gone: Vec<Mark>,
}

/// How far one file has been read. Offsets count bytes of text, whatever the compression.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    /// It stays with the file when that is renamed.
    pub(super) id: u64,
    /// Below the source's folder.
    pub(super) path: String,
    pub(super) stamp: Stamp,
    /// The hash of the text as far as the end of its first row.
    pub(super) head: u64,
    pub(super) offset: u64,
    /// The line that starts there.
    pub(super) line: u64,
    /// The hash of the last bytes before the offset.
    pub(super) tail: u64,
    /// Whether the file, as stamped, has text past the offset.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_rest: bool,
}

impl Position {
    pub(super) fn marks(&self) -> impl Iterator<Item = &Mark> {
        self.files.iter().chain(&self.gone)
    }
}

pub(super) fn hash(bytes: &[u8]) -> u64 {
    XxHash64::oneshot(0, bytes)
}
