//! What every store can do.

use std::ops::Range;

use bytes::Bytes;
use futures::future::BoxFuture;
use lakehead_connector::Result;
use serde::{Deserialize, Serialize};

/// Folders and files. Paths are absolute and use `/`, and a folder's path ends in one.
///
/// Every error names its path. One for a path with nothing at it is of the kind `NotFound`.
pub trait Store: Send + Sync {
    /// The entries of each folder, sorted by name. The folders are listed concurrently.
    fn list<'a>(&'a self, folders: &'a [String]) -> BoxFuture<'a, Vec<Result<Vec<Entry>>>>;

    /// What is at a path.
    fn kind<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Kind>>;

    /// Opens a file.
    fn open<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Box<dyn OpenFile>>>;
}

/// Something in a folder.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its name, with no `/`.
    pub name: String,
    /// What it is. A broken link is an error here, which matters only to those who need it.
    pub kind: Result<Kind>,
}

/// What is at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A folder.
    Folder,
    /// A file.
    File(Stamp),
}

/// Tells one content of a file from another without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    /// The size in bytes.
    pub size: u64,
    /// Changes when the file is rewritten or replaced. It has no order.
    pub version: u64,
}

/// A file that is open for reading.
pub trait OpenFile: Send + Sync {
    /// The file's stamp when it was opened.
    fn stamp(&self) -> Stamp;

    /// The bytes of each range. A range that runs past the end is an error.
    fn read<'a>(&'a self, ranges: &'a [Range<u64>]) -> BoxFuture<'a, Result<Vec<Bytes>>>;
}
