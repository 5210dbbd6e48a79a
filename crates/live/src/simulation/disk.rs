//! A disk that does all that `docs/internals/live-format.md` allows one to do.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::sync::Mutex;

use fastrand::Rng;
use tokio::runtime::Handle;

use super::machine::{Fate, Machine, Process};
use crate::log::disk::{Access, Disk, DiskFile, Locking};

/// Unsynced bytes survive or not in runs of this many.
const TORN_BYTES: usize = 24;

#[derive(Default)]
pub(super) struct Files {
    inodes: Vec<Inode>,
    names: BTreeMap<String, usize>,
    synced_names: BTreeMap<String, usize>,
}

#[derive(Default)]
struct Inode {
    cached: Vec<u8>,
    stored: Vec<u8>,
    /// The positions that the next sync writes.
    dirty: BTreeSet<usize>,
    is_locked: bool,
    sharers: usize,
}

impl Inode {
    /// Has some of the dirty bytes reach the disk, and some of those garbled. None is dirty after.
    fn tear(&mut self, rng: &mut Rng) {
        // Most cuts find the disk with all of a write, or with none of it.
        let tendency = rng.u8(..3);
        let mut fate = tendency;
        if tendency == 1 || tendency == 2 && rng.bool() {
            self.stored.resize(self.cached.len(), 0);
        }
        for (count, at) in std::mem::take(&mut self.dirty).into_iter().enumerate() {
            if tendency == 2 && count % TORN_BYTES == 0 {
                fate = rng.u8(..3);
            }
            match (self.stored.get_mut(at), self.cached.get(at)) {
                (Some(stored), Some(cached)) if fate == 1 => *stored = *cached,
                (Some(stored), Some(cached)) if fate == 2 && stored != cached => {
                    *stored = rng.u8(..)
                }
                _ => {}
            }
        }
    }
}

impl Files {
    pub(super) fn cut_power(&mut self, rng: &mut Rng) {
        for inode in &mut self.inodes {
            inode.tear(rng);
            *inode = Inode {
                cached: inode.stored.clone(),
                stored: inode.stored.clone(),
                ..Inode::default()
            };
        }
        let all: BTreeSet<_> = self
            .names
            .keys()
            .chain(self.synced_names.keys())
            .cloned()
            .collect();
        let surviving = |name: String| {
            let inode = *if rng.bool() {
                &self.names
            } else {
                &self.synced_names
            }
            .get(&name)?;
            Some((name, inode))
        };
        self.names = all.into_iter().filter_map(surviving).collect();
        self.synced_names = self.names.clone();
    }
}

impl Process {
    fn block<T>(&self, change: impl FnOnce(&mut Machine, Fate) -> io::Result<T>) -> io::Result<T> {
        Handle::current().block_on(self.step(change))
    }

    /// A step that has all of its effect or none.
    fn atomic(&self, change: impl FnOnce(&mut Machine) -> io::Result<()>) -> io::Result<()> {
        self.block(|machine, fate| {
            if fate == Fate::Done || machine.rng.bool() {
                change(machine)
            } else {
                Ok(())
            }
        })
    }
}

impl Disk for Process {
    fn open(&self, path: &str, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let find = || self.read(|machine| Ok(machine.files.names.get(path).copied()));
        if access == Access::Create && find()?.is_none() {
            self.atomic(|Machine { files, .. }| {
                files
                    .names
                    .entry(path.to_owned())
                    .or_insert(files.inodes.len());
                files.inodes.push(Inode::default());
                Ok(())
            })?;
        }
        let (inode, boot) = (find()?.ok_or(ErrorKind::NotFound)?, self.machine().boot);
        Ok(Box::new(File {
            process: self.clone(),
            path: path.to_owned(),
            inode,
            boot,
            held: Mutex::default(),
        }))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        self.read(|machine| {
            Ok(machine
                .files
                .names
                .keys()
                .filter_map(|name| name.strip_prefix(folder))
                .map(str::to_owned)
                .collect())
        })
    }

    fn make_folder(&self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn sync_folder(&self, folder: &str) -> io::Result<()> {
        self.atomic(|machine| {
            if machine.syncs(folder) {
                machine.files.synced_names = machine.files.names.clone();
            }
            Ok(())
        })
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.atomic(|Machine { files, .. }| {
            let inode = files.names.remove(from).ok_or(ErrorKind::NotFound)?;
            files.names.insert(to.to_owned(), inode);
            Ok(())
        })
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.atomic(|machine| {
            machine
                .files
                .names
                .remove(path)
                .map(drop)
                .ok_or(ErrorKind::NotFound.into())
        })
    }
}

struct File {
    process: Process,
    path: String,
    inode: usize,
    boot: u64,
    held: Mutex<Option<Locking>>,
}

impl DiskFile for File {
    fn len(&self) -> io::Result<u64> {
        self.process
            .read(|machine| Ok(machine.files.inodes[self.inode].cached.len() as u64))
    }

    fn read_at(&self, into: &mut [u8], position: u64) -> io::Result<usize> {
        // It is a step, so that others get to write between a reader's looks.
        self.process.block(|_, _| Ok(()))?;
        self.process.read(|machine| {
            let mut bytes = machine.files.inodes[self.inode]
                .cached
                .get(position as usize..)
                .unwrap_or_default();
            io::Read::read(&mut bytes, into)
        })
    }

    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.process.block(|Machine { files, rng, .. }, fate| {
            let length = if fate == Fate::Done || rng.bool() {
                bytes.len()
            } else {
                rng.usize(..=bytes.len().min(100))
            };
            let (inode, range) = (
                &mut files.inodes[self.inode],
                position as usize..position as usize + length,
            );
            inode.cached.resize(inode.cached.len().max(range.end), 0);
            inode.cached[range.clone()].copy_from_slice(&bytes[..length]);
            inode.dirty.extend(range);
            Ok(())
        })
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.process.atomic(|machine| {
            let inode = &mut machine.files.inodes[self.inode];
            inode.dirty.extend(length as usize..inode.cached.len());
            inode.cached.resize(length as usize, 0);
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.process.block(|machine, fate| {
            let syncs = machine.syncs(&self.path)
                && (fate == Fate::Done || fate == Fate::Dies && machine.rng.bool());
            let inode = &mut machine.files.inodes[self.inode];
            if fate == Fate::Fails {
                inode.tear(&mut machine.rng);
            } else if syncs {
                inode.stored.resize(inode.cached.len(), 0);
                for at in std::mem::take(&mut inode.dirty).range(..inode.cached.len()) {
                    inode.stored[*at] = inode.cached[*at];
                }
            }
            Ok(())
        })
    }

    fn lock(&self, locking: Locking) -> io::Result<bool> {
        self.process.block(|machine, fate| {
            let inode = &mut machine.files.inodes[self.inode];
            let is_free = fate == Fate::Done
                && !inode.is_locked
                && (locking == Locking::TryShared || inode.sharers == 0);
            match (is_free, locking) {
                // Its holder is waiting for this process to finish an interlude.
                (false, Locking::Wait) => return Err(ErrorKind::WouldBlock.into()),
                (false, _) => return Ok(false),
                (true, Locking::TryShared) => inode.sharers += 1,
                (true, _) => inode.is_locked = true,
            }
            *self.held.lock().unwrap() = Some(locking);
            Ok(true)
        })
    }

    fn unlock(&self) {
        let mut machine = self.process.machine();
        let held = self
            .held
            .lock()
            .unwrap()
            .take()
            .filter(|_| machine.boot == self.boot);
        match held {
            Some(Locking::TryShared) => machine.files.inodes[self.inode].sharers -= 1,
            Some(_) => machine.files.inodes[self.inode].is_locked = false,
            None => {}
        }
    }
}
