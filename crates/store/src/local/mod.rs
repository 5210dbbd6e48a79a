//! The local disk.

mod write;

use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

use bytes::Bytes;
use futures::future::{self, BoxFuture};
use futures::stream::BoxStream;
use futures::{FutureExt, TryStreamExt};
use lakehead_connector::{Error, ErrorKind, Result};
use rustix::buffer::spare_capacity;
use rustix::io::{pread, retry_on_intr};

use crate::{Entry, Kind, OpenFile, Stamp, Store, blocking};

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
            let listed =
                blocking(move || Ok(owned.iter().map(|folder| list(folder, "")).collect()));
            listed
                .await
                .unwrap_or_else(|error| vec![Err(error); share.len()])
        });
        future::join_all(listings)
            .map(|listed| listed.into_iter().flatten().collect())
            .boxed()
    }

    fn kind<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Kind>> {
        async move { kind(path, fs::metadata(path)) }.boxed()
    }

    fn open<'a>(
        &'a self,
        path: &'a str,
        listed: Stamp,
    ) -> BoxFuture<'a, Result<Box<dyn OpenFile>>> {
        let open = move || -> io::Result<Box<dyn OpenFile>> {
            let file = File::open(path)?;
            let is_as_listed = listed.holds_for(stamp(&file.metadata()?));
            Ok(Box::new(LocalFile {
                file,
                path: path.to_owned(),
                is_as_listed,
            }))
        };
        async move { open().map_err(|error| failed(path, &error)) }.boxed()
    }

    fn read<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Bytes>> {
        async move {
            fs::read(path)
                .map(Bytes::from)
                .map_err(|error| failed(path, &error))
        }
        .boxed()
    }

    fn put_pieces<'a>(
        &'a self,
        path: &'a str,
        mut pieces: BoxStream<'a, Result<Bytes>>,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            let mut file = write::Unnamed::beside(path)?;
            while let Some(piece) = pieces.try_next().await? {
                file = blocking(move || file.append(&piece)).await?;
            }
            blocking(move || file.name(true).map(drop)).await
        }
        .boxed()
    }

    fn put<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<()>> {
        let path = path.to_owned();
        blocking(move || write::put(&path, &bytes, true).map(drop)).boxed()
    }

    fn put_if_absent<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<bool>> {
        let path = path.to_owned();
        blocking(move || write::put(&path, &bytes, false)).boxed()
    }

    fn rename<'a>(&'a self, moves: &'a [(String, String)]) -> BoxFuture<'a, Result<()>> {
        let moves = moves.to_vec();
        blocking(move || write::rename(&moves)).boxed()
    }

    fn remove<'a>(&'a self, paths: &'a [String], root: &'a str) -> BoxFuture<'a, Result<()>> {
        let (paths, root) = (paths.to_vec(), root.to_owned());
        blocking(move || write::remove(&paths, &root)).boxed()
    }

    fn put_staged<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<()>> {
        let path = path.to_owned();
        blocking(move || write::put_staged(&path, &bytes)).boxed()
    }

    fn sync<'a>(&'a self, paths: &'a [String]) -> BoxFuture<'a, Result<()>> {
        let paths = paths.to_vec();
        blocking(move || paths.iter().try_for_each(|path| write::sync(path))).boxed()
    }

    fn list_after<'a>(
        &'a self,
        folder: &'a str,
        start: &'a str,
    ) -> BoxFuture<'a, Result<Vec<Entry>>> {
        let (folder, start) = (folder.to_owned(), start.to_owned());
        blocking(move || list(&folder, &start)).boxed()
    }
}

struct LocalFile {
    file: File,
    path: String,
    is_as_listed: bool,
}

impl OpenFile for LocalFile {
    fn is_as_listed(&self) -> bool {
        self.is_as_listed
    }

    /// Reads on the calling thread, which is about to decode the bytes and has nothing else to do.
    fn read<'a>(&'a self, ranges: &'a [Range<u64>]) -> BoxFuture<'a, Result<Vec<Bytes>>> {
        let read =
            |range| read_range(&self.file, range).map_err(|error| failed(&self.path, &error));
        async move { ranges.iter().map(read).collect() }.boxed()
    }
}

/// The standard library would first fill the memory with zeros, which takes as long as the read.
pub(crate) fn read_range(file: &File, range: &Range<u64>) -> io::Result<Bytes> {
    let length = (range.end - range.start) as usize;
    let mut bytes = Vec::with_capacity(length);
    while bytes.len() < length {
        let at = range.start + bytes.len() as u64;
        if retry_on_intr(|| pread(file, spare_capacity(&mut bytes), at))? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    bytes.truncate(length);
    Ok(bytes.into())
}

/// The entries whose names sort after `start`.
fn list(folder: &str, start: &str) -> Result<Vec<Entry>> {
    let entry = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.as_str() <= start {
            return Ok(None);
        }
        // The folder itself tells which entries are folders, so those cost no further call.
        let kind = match entry.file_type()? {
            found if found.is_dir() => Ok(Kind::Folder),
            found if found.is_symlink() => {
                kind(&format!("{folder}{name}"), fs::metadata(entry.path()))
            }
            _ => match entry.metadata() {
                // It was removed just now, and a listing a moment later would not have shown it.
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                metadata => kind(&format!("{folder}{name}"), metadata),
            },
        };
        Ok(Some(Entry { name, kind }))
    };
    let entries = fs::read_dir(folder).and_then(|entries| {
        entries
            .filter_map(|other| entry(other).transpose())
            .collect()
    });
    let mut entries: Vec<Entry> = entries.map_err(|error| failed(folder, &error))?;
    entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(entries)
}

fn kind(path: &str, metadata: io::Result<Metadata>) -> Result<Kind> {
    match metadata.map_err(|error| failed(path, &error))? {
        found if found.is_dir() => Ok(Kind::Folder),
        found if found.is_file() => Ok(Kind::File(stamp(&found))),
        _ => Err(Error::unsupported(format!(
            "{path} is a pipe or a device, and a table is read more than once. Save it as a file."
        ))
        .about(path)),
    }
}

fn stamp(metadata: &Metadata) -> Stamp {
    let (seconds, nanoseconds) = (metadata.mtime(), metadata.mtime_nsec());
    let tag = [seconds, nanoseconds, metadata.ino().cast_signed()].map(i64::to_le_bytes);
    Stamp::tagged(metadata.len(), tag.as_flattened())
}

fn failed(path: &str, error: &io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound if path.contains(char::REPLACEMENT_CHARACTER) => {
            Error::invalid(format!("the name of {path} is not UTF-8. Rename it."))
        }
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
            Error::not_found(format!("{path} does not exist. Check the path."))
        }
        _ => Error::new(ErrorKind::Io, format!("cannot read {path}: {error}")),
    }
    .about(path)
}
