//! What a table's location names: a folder, a file, or whatever matches a glob.

use std::sync::Arc;

use lakehead_connector::{Error, ReadContext, Result};
use lakehead_formats::{Format, Naming};
use lakehead_store::{Access, Glob, GlobProgress, Kind, Stamp, Store, if_found, is_hidden};

pub(crate) struct Root {
    /// The location, as an absolute path.
    pub(crate) location: String,
    /// The folder that holds the whole table. No `key=value` above it is a partition column.
    pub(crate) folder: String,
    /// False for a folder that has yet to be written.
    pub(crate) exists: bool,
    /// Whether a catalog lists the partitions, which may then lie anywhere.
    pub(crate) in_catalog: bool,
    pub(super) scope: Scope,
    access: Access,
    pub(super) store: Arc<dyn Store>,
    /// The format that the user named.
    pub(crate) format: Option<Format>,
}

/// What belongs to the table, of all that lies in its folder.
pub(super) enum Scope {
    Everything,
    File(String, Stamp),
    Matching(Glob),
}

impl Root {
    pub(crate) async fn find(
        location: &str,
        format: Option<Format>,
        access: &Access,
        cx: &ReadContext,
    ) -> Result<Self> {
        let path = lakehead_store::absolute(location)?;
        let kind = if_found(access.store(&path, cx)?.kind(&path).await)?;
        Self::of_kind(location, kind, format, access, cx)
    }

    /// A location is a glob only if nothing has that very name.
    pub(super) fn of_kind(
        location: &str,
        kind: Option<Kind>,
        format: Option<Format>,
        access: &Access,
        cx: &ReadContext,
    ) -> Result<Self> {
        let path = lakehead_store::absolute(location)?;
        let store = access.store(&path, cx)?;
        let (folder, scope) = match (kind, Glob::split(location)) {
            (Some(Kind::File(stamp)), _) => {
                let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
                (folder.to_owned(), Scope::File(name.to_owned(), stamp))
            }
            (None, Some((folder, pattern))) => (
                lakehead_store::absolute(folder)?,
                Scope::Matching(Glob::new(pattern)?),
            ),
            _ => (path.clone(), Scope::Everything),
        };
        let exists = kind.is_some() || matches!(scope, Scope::Matching(_));
        let folder = format!("{}/", folder.trim_end_matches('/'));
        Ok(Self {
            location: path,
            folder,
            exists,
            in_catalog: false,
            access: access.clone(),
            scope,
            store,
            format,
        })
    }

    /// A folder, which need not exist.
    pub(crate) async fn for_writing(
        location: &str,
        access: &Access,
        cx: &ReadContext,
    ) -> Result<Self> {
        let root = Self::find(location, None, access, cx).await?;
        let looks_like_a_file = matches!(
            Naming::of(location.rsplit('/').next().unwrap_or_default()),
            Naming::Says(_)
        );
        match root.scope {
            Scope::Everything if root.exists || !looks_like_a_file => Ok(root),
            _ => Err(Error::invalid(format!(
                "{location} names a file or a glob, and a table is written as a folder, such as 'out/'"
            ))),
        }
    }

    /// The store of a path, which may be a partition's that lies elsewhere.
    pub(super) fn store_of(&self, path: &str, cx: &ReadContext) -> Result<Arc<dyn Store>> {
        match path.starts_with(&self.folder) {
            true => Ok(Arc::clone(&self.store)),
            false => self.access.store(path, cx),
        }
    }

    pub(crate) fn is_file(&self) -> bool {
        matches!(self.scope, Scope::File(..))
    }

    /// What a file's name says. A file that the user picked out is data, whatever its name.
    pub(super) fn naming(&self, name: &str) -> Naming {
        let is_picked = match &self.scope {
            Scope::Everything => false,
            Scope::File(..) => true,
            Scope::Matching(glob) => glob.picks(name),
        };
        match Naming::of(name) {
            Naming::Says(said) if self.format.is_none_or(|format| format.mixes_with(said)) => {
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
            (Scope::File(..), _) => Within::File,
            _ => Within::Everything,
        }
    }
}

pub(super) enum Within<'a> {
    Everything,
    File,
    Glob(GlobProgress<'a>),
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
