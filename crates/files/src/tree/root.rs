//! What a table's location names: a folder, a file, or whatever matches a glob.

use lakehead_connector::{ErrorKind, ReadContext, Result};
use lakehead_formats::{Format, Naming};
use lakehead_store::Kind;

use super::glob::{Glob, Progress};
use super::is_hidden;

pub(crate) struct Root {
    /// The location, as an absolute path.
    pub(crate) location: String,
    /// The folder that holds the whole table. No `key=value` above it is a key.
    pub(crate) folder: String,
    pub(super) scope: Scope,
    /// The format that the user named.
    pub(crate) format: Option<Format>,
}

/// What belongs to the table, of all that lies in its folder.
pub(super) enum Scope {
    Everything,
    File(String),
    Matching(Glob),
}

impl Root {
    /// A location is a glob only if nothing has that very name.
    pub(crate) async fn find(
        location: &str,
        format: Option<Format>,
        cx: &ReadContext,
    ) -> Result<Self> {
        let path = lakehead_store::absolute(location)?;
        let (folder, scope) = match lakehead_store::for_path(&path, cx)?.kind(&path).await {
            Ok(Kind::Folder) => (
                format!("{}/", path.trim_end_matches('/')),
                Scope::Everything,
            ),
            Ok(Kind::File(_)) => {
                let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
                (format!("{folder}/"), Scope::File(name.to_owned()))
            }
            Err(error) => match Glob::split(location) {
                Some((folder, pattern)) if *error.kind() == ErrorKind::NotFound => {
                    let folder = lakehead_store::absolute(folder)?;
                    (
                        format!("{}/", folder.trim_end_matches('/')),
                        Scope::Matching(Glob::new(pattern)?),
                    )
                }
                _ => return Err(error),
            },
        };
        Ok(Self {
            location: path,
            folder,
            scope,
            format,
        })
    }

    /// What a file's name says. A file that the user picked out is data, whatever its name.
    pub(super) fn naming(&self, name: &str) -> Naming {
        let is_picked = match &self.scope {
            Scope::Everything => false,
            Scope::File(_) => true,
            Scope::Matching(glob) => glob.picks(name),
        };
        match Naming::of(name) {
            Naming::Says(said) if self.format.is_none_or(|it| it.mixes_with(said)) => {
                Naming::Says(said)
            }
            _ if is_picked => Naming::Silent,
            naming => naming,
        }
    }

    /// The scope as it bears on the entries of `folder`.
    pub(super) fn within(&self, folder: &str) -> Within<'_> {
        match (&self.scope, folder.strip_prefix(&self.folder)) {
            (Scope::Matching(glob), Some(below)) => Within::Glob(glob.after(below)),
            (Scope::File(_), _) => Within::File,
            _ => Within::Everything,
        }
    }
}

pub(super) enum Within<'a> {
    Everything,
    File,
    Glob(Progress<'a>),
}

impl Within<'_> {
    pub(super) fn admits_folder(&self, name: &str) -> bool {
        !matches!(self, Self::Glob(progress) if !progress.step(name).is_alive())
    }

    pub(super) fn admits_file(&self, name: &str) -> bool {
        match self {
            Self::Everything => !is_hidden(name),
            Self::File => true,
            Self::Glob(progress) => !is_hidden(name) && progress.step(name).is_complete(),
        }
    }
}
