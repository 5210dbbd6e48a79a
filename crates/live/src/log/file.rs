//! The log's folder and its files, with errors that name them.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use lakehead_connector::{Error, ErrorKind, ReadContext, Result};
use lakehead_store::if_found;

use super::disk::{self, Access, Disk, DiskFile, Locking};

#[derive(Clone)]
pub(crate) struct Folder {
    /// It ends in `/`.
    pub(crate) path: String,
    disk: Arc<dyn Disk>,
}

impl Folder {
    pub(crate) fn new(path: &str, cx: &ReadContext) -> Self {
        Self {
            path: path.to_owned(),
            disk: disk::of(cx),
        }
    }

    pub(super) fn make(&self) -> Result<()> {
        self.disk
            .make_folder(&self.path)
            .map_err(|error| failed("make", &self.path, &error))
    }

    pub(crate) fn sync(&self) -> Result<()> {
        self.disk
            .sync_folder(&self.path)
            .map_err(|error| failed("sync", &self.path, &error))
    }

    pub(crate) fn names(&self) -> Result<Vec<String>> {
        self.disk
            .list(&self.path)
            .map_err(|error| failed("list", &self.path, &error))
    }

    pub(super) fn open(&self, name: &str, access: Access) -> Result<LogFile> {
        let path = format!("{}{name}", self.path);
        let file = self
            .disk
            .open(&path, access)
            .map_err(|error| failed("open", &path, &error))?;
        Ok(LogFile {
            file,
            path,
            is_locked: false,
        })
    }

    /// The whole of a small file, if it is there.
    pub(super) fn read(&self, name: &str) -> Result<Option<Bytes>> {
        if_found(self.open(name, Access::Read))?
            .map(|file| file.read(0, u64::MAX))
            .transpose()
    }

    /// Writes a small file durably, in place of any that is there. No reader sees a part of it.
    pub(super) fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let draft = self.open(
            &format!(".{name}.{}", lakehead_store::unique_id()),
            Access::Create,
        )?;
        let named = draft
            .write(bytes, 0)
            .and_then(|()| draft.sync())
            .and_then(|()| {
                let path = format!("{}{name}", self.path);
                self.disk
                    .rename(&draft.path, &path)
                    .map_err(|error| failed("write", &path, &error))
            });
        if named.is_err() {
            // A draft that stays is hidden, and small.
            let _ = self.disk.remove(&draft.path);
        }
        named.and_then(|()| self.sync())
    }

    pub(super) fn remove(&self, name: &str) -> Result<()> {
        let path = format!("{}{name}", self.path);
        if_found(
            self.disk
                .remove(&path)
                .map_err(|error| failed("remove", &path, &error)),
        )
        .map(drop)
    }

    /// Renames the folder by adding `suffix`, and returns its new path.
    pub(crate) fn set_aside(&self, suffix: &str) -> Result<String> {
        let from = self.path.trim_end_matches('/');
        let to = format!("{from}{suffix}");
        self.disk
            .rename(from, &to)
            .map_err(|error| failed("rename", from, &error))
            .map(|()| to)
    }
}

/// An open file. Dropping it ends its lock.
pub(crate) struct LogFile {
    file: Box<dyn DiskFile>,
    pub(super) path: String,
    is_locked: bool,
}

impl LogFile {
    pub(super) fn len(&self) -> Result<u64> {
        self.file
            .len()
            .map_err(|error| failed("read", &self.path, &error))
    }

    /// The bytes between two positions, or as many as there are.
    pub(super) fn read(&self, start: u64, end: u64) -> Result<Bytes> {
        let mut bytes = vec![0; end.min(self.len()?).saturating_sub(start) as usize];
        let filled = self.fill(&mut bytes, start)?;
        bytes.truncate(filled);
        Ok(bytes.into())
    }

    pub(super) fn fill(&self, into: &mut [u8], position: u64) -> Result<usize> {
        self.file
            .read_at(into, position)
            .map_err(|error| failed("read", &self.path, &error))
    }

    pub(super) fn write(&self, bytes: &[u8], position: u64) -> Result<()> {
        self.file
            .write_at(bytes, position)
            .map_err(|error| failed("write", &self.path, &error))
    }

    pub(super) fn truncate(&self, length: u64) -> Result<()> {
        self.file
            .truncate(length)
            .map_err(|error| failed("write", &self.path, &error))
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.file
            .sync()
            .map_err(|error| failed("sync", &self.path, &error))
    }

    /// Returns whether it got the lock.
    pub(super) fn lock(&mut self, locking: Locking) -> Result<bool> {
        self.is_locked = self
            .file
            .lock(locking)
            .map_err(|error| failed("lock", &self.path, &error))?;
        Ok(self.is_locked)
    }

    pub(super) fn is_locked(&self) -> bool {
        self.is_locked
    }

    pub(super) fn unlock(&mut self) {
        if std::mem::take(&mut self.is_locked) {
            self.file.unlock();
        }
    }
}

impl Drop for LogFile {
    fn drop(&mut self) {
        self.unlock();
    }
}

fn failed(verb: &str, path: &str, error: &io::Error) -> Error {
    use io::ErrorKind::{
        NotADirectory, NotFound, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull,
    };
    let (kind, hint) = match error.kind() {
        NotFound | NotADirectory => (ErrorKind::NotFound, ""),
        PermissionDenied | ReadOnlyFilesystem => (ErrorKind::Unsupported, ""),
        StorageFull | QuotaExceeded => (ErrorKind::Io, " Free some space, and try again."),
        _ => (ErrorKind::Io, ""),
    };
    Error::new(kind, format!("cannot {verb} {path}: {error}.{hint}"))
}
