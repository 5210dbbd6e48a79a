//! All that the log asks of a disk, so that a simulated one can stand in. Every call blocks.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use lakehead_connector::ReadContext;

pub(crate) trait Disk: Send + Sync {
    fn open(&self, path: &str, access: Access) -> io::Result<Box<dyn DiskFile>>;
    /// The names in a folder, in any order.
    fn list(&self, folder: &str) -> io::Result<Vec<String>>;
    /// Makes a folder and those above it, durably.
    fn make_folder(&self, folder: &str) -> io::Result<()>;
    fn sync_folder(&self, folder: &str) -> io::Result<()>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, path: &str) -> io::Result<()>;
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
    /// To write, and to make the file if it is missing.
    Create,
}

pub(crate) trait DiskFile: Send + Sync {
    fn len(&self) -> io::Result<u64>;
    /// Fills `into`, unless the file ends first. Returns how much it filled.
    fn read_at(&self, into: &mut [u8], position: u64) -> io::Result<usize>;
    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()>;
    fn truncate(&self, length: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Returns whether it got the lock.
    fn lock(&self, locking: Locking) -> io::Result<bool>;
    fn unlock(&self);
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Locking {
    /// Alone, however long that takes.
    Wait,
    /// Alone, if nobody has it.
    Try,
    /// Beside others who share it, if nobody has it alone.
    TryShared,
}

/// The disk that a context lends, or else the real one.
pub(super) fn of(cx: &ReadContext) -> Arc<dyn Disk> {
    cx.resource::<Arc<dyn Disk>>()
        .cloned()
        .unwrap_or_else(|| Arc::new(RealDisk))
}

struct RealDisk;

impl Disk for RealDisk {
    fn open(&self, path: &str, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let mut options = File::options();
        options
            .read(true)
            .write(access != Access::Read)
            .create(access == Access::Create);
        Ok(Box::new(options.open(path)?))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        fs::read_dir(folder)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn make_folder(&self, folder: &str) -> io::Result<()> {
        let missing = Path::new(folder)
            .ancestors()
            .take_while(|ancestor| !ancestor.exists())
            .count();
        fs::create_dir_all(folder)?;
        let mut parents = Path::new(folder).ancestors().skip(1).take(missing.max(1));
        parents.try_for_each(|parent| File::open(parent)?.sync_all())
    }

    fn sync_folder(&self, folder: &str) -> io::Result<()> {
        File::open(folder)?.sync_all()
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        fs::remove_file(path)
    }
}

impl DiskFile for File {
    fn len(&self) -> io::Result<u64> {
        // Once a file's times have been asked for, Linux makes its next sync write the inode too.
        let mut file = self;
        file.seek(SeekFrom::End(0))
    }

    fn read_at(&self, into: &mut [u8], position: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < into.len() {
            match FileExt::read_at(self, &mut into[filled..], position + filled as u64) {
                Ok(0) => break,
                Ok(read) => filled += read,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }

    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.write_all_at(bytes, position)
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn lock(&self, locking: Locking) -> io::Result<bool> {
        loop {
            let outcome = match locking {
                Locking::Wait => File::lock(self).map_err(TryLockError::Error),
                Locking::Try => self.try_lock(),
                Locking::TryShared => self.try_lock_shared(),
            };
            match outcome {
                Ok(()) => return Ok(true),
                Err(TryLockError::WouldBlock) => return Ok(false),
                Err(TryLockError::Error(error)) if error.kind() == ErrorKind::Interrupted => {}
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    fn unlock(&self) {
        // Closing the file ends the lock too, unless a forked child has it open.
        let _ = File::unlock(self);
    }
}
