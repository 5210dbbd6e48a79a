//! The local disk.

use std::fs::{self, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{self, BoxFuture};
use lakehead_connector::{Error, ErrorKind, Result};

use crate::{Entry, Kind, OpenFile, Stamp, Store};

/// How many threads list at once. More than there are cores, since a cold disk makes them wait.
const LISTING_THREADS: usize = 8;

/// The local file system. Symbolic links are followed.
#[derive(Clone, Copy, Debug, Default)]
pub struct LocalDisk;

impl Store for LocalDisk {
    fn list<'a>(&'a self, folders: &'a [String]) -> BoxFuture<'a, Vec<Result<Vec<Entry>>>> {
        // A warm listing costs less than handing it to a thread, so each thread takes a share.
        let shares = folders.chunks(folders.len().div_ceil(LISTING_THREADS).max(1));
        let listings = shares.map(|share| async move {
            let owned = share.to_vec();
            let work = move || owned.iter().map(|folder| list(folder)).collect();
            tokio::task::spawn_blocking(work)
                .await
                .unwrap_or_else(|error| {
                    let failure =
                        |folder: &String| Err(failed(folder, &io::Error::other(error.to_string())));
                    share.iter().map(failure).collect::<Vec<_>>()
                })
        });
        future::join_all(listings)
            .map(|it| it.into_iter().flatten().collect())
            .boxed()
    }

    fn kind<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Kind>> {
        async move { kind(path, fs::metadata(path)) }.boxed()
    }

    fn open<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Box<dyn OpenFile>>> {
        let open = move || -> io::Result<Box<dyn OpenFile>> {
            let file = File::open(path)?;
            let (stamp, path) = (stamp(&file.metadata()?), path.to_owned());
            Ok(Box::new(LocalFile { file, path, stamp }))
        };
        async move { open().map_err(|error| failed(path, &error)) }.boxed()
    }
}

struct LocalFile {
    file: File,
    path: String,
    stamp: Stamp,
}

impl LocalFile {
    fn read_one(&self, range: &Range<u64>) -> Result<Bytes> {
        if range.start > range.end || range.end > self.stamp.size {
            return Err(Error::damaged(format!(
                "{} is cut short: it has {} bytes, and refers to bytes {range:?}. Rewrite it.",
                self.path, self.stamp.size
            )));
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let read = self.file.read_exact_at(&mut bytes, range.start);
        read.map_err(|error| failed(&self.path, &error))?;
        Ok(bytes.into())
    }
}

impl OpenFile for LocalFile {
    fn stamp(&self) -> Stamp {
        self.stamp
    }

    /// Reads on the calling thread, which is about to decode the bytes and has nothing else to do.
    fn read<'a>(&'a self, ranges: &'a [Range<u64>]) -> BoxFuture<'a, Result<Vec<Bytes>>> {
        async move { ranges.iter().map(|range| self.read_one(range)).collect() }.boxed()
    }
}

fn list(folder: &str) -> Result<Vec<Entry>> {
    let entry = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        // The folder itself tells which entries are folders, so those cost no further call.
        let kind = match entry.file_type()? {
            it if it.is_dir() => Ok(Kind::Folder),
            it if it.is_symlink() => kind(&format!("{folder}{name}"), fs::metadata(entry.path())),
            _ => kind(&format!("{folder}{name}"), entry.metadata()),
        };
        Ok(Entry { name, kind })
    };
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(entry).collect());
    let mut entries: Vec<Entry> = entries.map_err(|error| failed(folder, &error))?;
    entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(entries)
}

fn kind(path: &str, metadata: io::Result<Metadata>) -> Result<Kind> {
    match metadata.map_err(|error| failed(path, &error))? {
        it if it.is_dir() => Ok(Kind::Folder),
        it if it.is_file() => Ok(Kind::File(stamp(&it))),
        _ => Err(Error::unsupported(format!(
            "{path} is a pipe or a device, and a table is read more than once. Save it as a file."
        ))),
    }
}

fn stamp(metadata: &Metadata) -> Stamp {
    let mut version = DefaultHasher::new();
    (metadata.mtime(), metadata.mtime_nsec(), metadata.ino()).hash(&mut version);
    Stamp {
        size: metadata.len(),
        version: version.finish(),
    }
}

fn failed(path: &str, error: &io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound if path.contains(char::REPLACEMENT_CHARACTER) => {
            Error::invalid(format!("the name of {path} is not UTF-8. Rename it."))
        }
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Error::not_found(format!(
            "{path} does not exist. Check the path, or run the query again if it was just removed."
        )),
        _ => Error::new(ErrorKind::Io, format!("cannot read {path}: {error}")),
    }
}
