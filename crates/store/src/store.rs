//! What every store can do.

use std::ops::Range;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, TryStreamExt};
use lakehead_connector::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

/// Folders and files. Paths are absolute and use `/`, and a folder's path ends in one.
///
/// Every error names its path. One for a path with nothing at it is of the kind `NotFound`, but a
/// store that has no real folders lists a missing one as empty. Every write is durable when it
/// returns, and makes the folders that it needs.
pub trait Store: Send + Sync {
    /// The entries of each folder, sorted by name. The folders are listed concurrently.
    fn list<'a>(&'a self, folders: &'a [String]) -> BoxFuture<'a, Vec<Result<Vec<Entry>>>>;

    /// The first files at any depth under a folder, where that costs no more than one listing.
    fn list_flat<'a>(&'a self, _folder: &'a str) -> Option<BoxFuture<'a, Result<FlatPage>>> {
        None
    }

    /// What is at a path.
    fn kind<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Kind>>;

    /// Opens a file that a listing found with the stamp `listed`.
    fn open<'a>(&'a self, path: &'a str, listed: Stamp)
    -> BoxFuture<'a, Result<Box<dyn OpenFile>>>;

    /// The whole of a small file, as it is now.
    fn read<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Bytes>>;

    /// Writes a file, in place of any that is there. No reader sees a part of it.
    fn put<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<()>>;

    /// The same for a file that comes in pieces. If one fails, nothing is written.
    fn put_pieces<'a>(
        &'a self,
        path: &'a str,
        pieces: BoxStream<'a, Result<Bytes>>,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            self.put(path, pieces.map_ok(Vec::from).try_concat().await?.into())
                .await
        }
        .boxed()
    }

    /// Writes a file unless one is there, in one step, and returns whether it did. After an error,
    /// or if a retry met its own first try, the file may have been written all the same.
    fn put_if_absent<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<bool>>;

    /// Writes a data file. It is an error if another has its path, which it never replaces.
    fn put_new<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<()>> {
        create(self, path, bytes).boxed()
    }

    /// Writes a new file that no reader will look for until it is moved. A crash may leave a part of it,
    /// and its name is durable only after a [`Store::sync`] of its folder, which many files can share.
    fn put_staged<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<()>> {
        self.put_new(path, bytes)
    }

    /// Moves each file to its second path. One that is gone counts as moved, so that the call can
    /// be repeated. At no moment is a file at neither path.
    fn rename<'a>(&'a self, moves: &'a [(String, String)]) -> BoxFuture<'a, Result<()>>;

    /// Removes those of the files that exist, and the folders below `root` that this empties.
    fn remove<'a>(&'a self, paths: &'a [String], root: &'a str) -> BoxFuture<'a, Result<()>>;

    /// Makes a file or a folder's entries durable, where they can be seen before they are: their
    /// writer may be under way, may have died, or may be a tool that never syncs.
    fn sync<'a>(&'a self, _paths: &'a [String]) -> BoxFuture<'a, Result<()>> {
        async { Ok(()) }.boxed()
    }

    /// The entries of a folder whose names sort after `start`. A store can skip the others unseen.
    fn list_after<'a>(
        &'a self,
        folder: &'a str,
        start: &'a str,
    ) -> BoxFuture<'a, Result<Vec<Entry>>> {
        async move {
            let mut entries = self.list_one(folder).await?;
            entries.retain(|entry| entry.name.as_str() > start);
            Ok(entries)
        }
        .boxed()
    }

    /// The entries of one folder.
    fn list_one<'a>(&'a self, folder: &'a str) -> BoxFuture<'a, Result<Vec<Entry>>> {
        async move {
            self.list(&[folder.to_owned()])
                .await
                .pop()
                .unwrap_or(Ok(Vec::new()))
        }
        .boxed()
    }
}

pub(crate) async fn create(store: &(impl Store + ?Sized), path: &str, bytes: Bytes) -> Result<()> {
    // A request that was repeated may have met its own first try.
    match store.put_if_absent(path, bytes.clone()).await? || store.read(path).await? == bytes {
        true => Ok(()),
        false => Err(taken(path)),
    }
}

pub(crate) fn taken(path: &str) -> Error {
    Error::new(
        ErrorKind::Io,
        format!("cannot write {path}: another file has that name. Try again."),
    )
    .about(path)
}

/// The outcome of a store's call, with `None` if nothing is at its path.
pub fn if_found<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if *error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Something in a folder.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its name, with no `/`.
    pub name: String,
    /// What it is. A broken link is an error here, which matters only to those who need it.
    pub kind: Result<Kind>,
}

/// The start of a flat listing.
pub struct FlatPage {
    /// Files, each by its path below the folder, in the order of those paths.
    pub files: Vec<(String, Stamp)>,
    /// Whether these are all.
    pub is_whole: bool,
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
    /// Changes when the file is rewritten or replaced, and has no order. A file that a table's log
    /// names is never rewritten, and has none.
    pub version: Option<u64>,
}

impl Stamp {
    /// The stamp of a file whose content goes with `tag`. Streams store stamps, so the hash is one
    /// that never changes.
    pub(crate) fn tagged(size: u64, tag: &[u8]) -> Self {
        Self {
            size,
            version: Some(XxHash64::oneshot(0, tag)),
        }
    }

    /// The stamp of a file that is never rewritten.
    pub fn of_size(size: u64) -> Self {
        Self {
            size,
            version: None,
        }
    }

    /// Whether a file that was listed with this stamp is the one that has the stamp `now`.
    pub fn holds_for(self, now: Self) -> bool {
        self.size == now.size
            && self
                .version
                .is_none_or(|version| Some(version) == now.version)
    }
}

/// A file that is open for reading.
pub trait OpenFile: Send + Sync {
    /// False if the file is known to have changed since it was listed.
    fn is_as_listed(&self) -> bool;

    /// The bytes of each range, all of which lie within the listed size. Ranges that lie close together may be fetched as one.
    fn read<'a>(&'a self, ranges: &'a [Range<u64>]) -> BoxFuture<'a, Result<Vec<Bytes>>>;
}
