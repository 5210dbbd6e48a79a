//! Writes that survive a power cut: a file is synced before it gets its name, and its folder after.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use lakehead_connector::{Error, Result};
use tempfile::NamedTempFile;

use crate::each_on_a_thread;

/// How often a folder is made again, if another writer keeps removing it for being empty.
const FOLDER_TRIES: usize = 10;
const SYNCING_THREADS: usize = 16;
/// So few syncs are not worth a thread.
const SYNCS_IN_TURN: usize = 4;

pub(super) fn put(path: &str, bytes: &[u8], may_replace: bool) -> Result<bool> {
    Unnamed::beside(path)?.append(bytes)?.name(may_replace)
}

/// A file that is to be at `path`. Until then it is hidden, and named after it, so that one that a crash leaves
/// can be recognised.
pub(super) struct Unnamed {
    file: NamedTempFile,
    path: String,
    changed: Vec<PathBuf>,
}

impl Unnamed {
    pub(super) fn beside(path: &str) -> Result<Self> {
        let prefix = format!(".{:.100}.", path.rsplit('/').next().unwrap_or_default());
        let mut changed = Folders::default();
        // As for any new file, the umask decides who may read it.
        let create = |folder: &Path| {
            tempfile::Builder::new()
                .prefix(&prefix)
                .permissions(Permissions::from_mode(0o666))
                .tempfile_in(folder)
        };
        let file = changed
            .within(Path::new(path), create)
            .map_err(|error| failed(path, &error))?;
        Ok(Self {
            file,
            path: path.to_owned(),
            changed: changed.0.into_iter().map(Path::to_owned).collect(),
        })
    }

    pub(super) fn append(mut self, bytes: &[u8]) -> Result<Self> {
        self.file
            .as_file_mut()
            .write_all(bytes)
            .map_err(|error| failed(&self.path, &error))?;
        Ok(self)
    }

    /// Returns false if another has the name, and may keep it.
    pub(super) fn name(self, may_replace: bool) -> Result<bool> {
        let Self {
            file,
            path,
            changed,
        } = self;
        let name = || {
            file.as_file().sync_all()?;
            let named = if may_replace {
                file.persist(&path)
            } else {
                file.persist_noclobber(&path)
            };
            match named.map_err(io::Error::from) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
                named => named
                    .and_then(|_| Folders(changed.iter().map(PathBuf::as_path).collect()).sync())
                    .map(|()| true),
            }
        };
        name().map_err(|error| failed(&path, &error))
    }
}

pub(super) fn put_staged(path: &str, bytes: &[u8]) -> Result<()> {
    /// A folder takes one new file at a time. In the kernel the others would spin while they wait.
    static CREATING: Mutex<()> = Mutex::new(());
    let put = || {
        let mut changed = Folders::default();
        let mut file = changed.within(Path::new(path), |_| {
            let _turn = CREATING.lock();
            File::create_new(path)
        })?;
        file.write_all(bytes)?;
        file.sync_all()?;
        changed
            .0
            .retain(|&folder| Some(folder) != Path::new(path).parent());
        changed.sync()
    };
    put().map_err(|error| failed(path, &error))
}

pub(super) fn rename(moves: &[(String, String)]) -> Result<()> {
    /// One makes a folder while another moves a file. More would wait for the same locks.
    const THREADS: usize = 2;
    const LEAST_SHARE: usize = 64;
    each_on_a_thread(
        moves.chunks(moves.len().div_ceil(THREADS).max(LEAST_SHARE)),
        rename_in_turn,
    )
}

fn rename_in_turn(moves: &[(String, String)]) -> Result<()> {
    let mut changed = Folders::default();
    for (from, to) in moves {
        let rename = |_: &Path| match fs::rename(from, to) {
            Err(error) if error.kind() == ErrorKind::NotFound && !fs::exists(from)? => Ok(()),
            outcome => outcome,
        };
        changed
            .within(Path::new(to), rename)
            .map_err(|error| failed(to, &error))?;
    }
    changed.sync().map_err(|error| failed(&moves[0].1, &error))
}

pub(super) fn remove(paths: &[String], root: &str) -> Result<()> {
    let mut changed = Folders::default();
    for path in paths {
        unless_gone(fs::remove_file(path)).map_err(|error| failed(path, &error))?;
        let mut folders = Path::new(path).ancestors().skip(1);
        let stays = |folder: &&Path| {
            *folder == Path::new(root)
                || !folder.starts_with(root)
                || unless_gone(fs::remove_dir(folder)).is_err()
        };
        changed.0.extend(folders.find(stays));
    }
    changed.sync().map_err(|error| failed(root, &error))
}

pub(super) fn sync(path: &str) -> Result<()> {
    match unless_gone(File::open(path).and_then(|file| file.sync_all())) {
        // A file system that cannot be written has nothing to sync.
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::ReadOnlyFilesystem | ErrorKind::InvalidInput
            ) =>
        {
            Ok(())
        }
        outcome => outcome.map_err(|error| failed(path, &error)),
    }
}

/// Folders whose entries have changed. Each is synced once, however many did.
#[derive(Default)]
struct Folders<'a>(BTreeSet<&'a Path>);

impl<'a> Folders<'a> {
    /// Runs `work` on the folder of `file`, which is made if `work` misses it.
    fn within<T>(
        &mut self,
        file: &'a Path,
        work: impl Fn(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        let folder = file.parent().unwrap_or(file);
        self.0.insert(folder);
        for _ in 0..FOLDER_TRIES {
            match work(folder) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    let missing = folder.ancestors().take_while(|ancestor| !ancestor.exists());
                    self.0.extend(missing.filter_map(Path::parent));
                    unless_gone(fs::create_dir_all(folder))?;
                }
                outcome => return outcome,
            }
        }
        work(folder)
    }

    /// A disk serves syncs that come together for the price of one.
    fn sync(&self) -> io::Result<()> {
        let folders = Vec::from_iter(&self.0);
        let share = folders.len().div_ceil(SYNCING_THREADS).max(SYNCS_IN_TURN);
        each_on_a_thread(folders.chunks(share), |share| {
            share.iter().try_for_each(|folder| {
                unless_gone(File::open(folder).and_then(|file| file.sync_all()))
            })
        })
    }
}

fn unless_gone(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| {
        if error.kind() == ErrorKind::NotFound {
            Ok(())
        } else {
            Err(error)
        }
    })
}

fn failed(path: &str, error: &io::Error) -> Error {
    let hint = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => " Free some space, and try again.",
        _ => "",
    };
    Error::new(
        lakehead_connector::ErrorKind::Io,
        format!("cannot write {path}: {error}.{hint}"),
    )
}
