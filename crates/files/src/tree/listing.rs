//! Sorts a folder's entries into partitions, plain folders, files and clutter.

use lakehead_connector::Result;
use lakehead_formats::{ListedFile, Naming};
use lakehead_store::{Entry, Kind, Stamp, is_hidden};
use lakehead_table::hive::Segment;

use super::Tree;

/// What counts in one folder. Each part is sorted by name.
#[derive(Default)]
pub(crate) struct Listing {
    /// The folders named `key=value`, each with its path.
    pub(crate) partitions: Vec<(Segment, String)>,
    /// The paths of the other folders.
    pub(crate) folders: Vec<String>,
    pub(crate) files: Vec<Candidate>,
}

impl Listing {
    pub(super) fn new(tree: &Tree, folder: &str, entries: Vec<Entry>) -> Result<Self> {
        let mut listing = Self::default();
        let scope = tree.root.within(folder);
        for Entry { name, kind } in entries {
            let path = format!("{folder}{name}");
            let segment = Segment::parse(&name).filter(|_| !name.starts_with('.'));
            let is_wanted = scope.admits_folder(&name) && (segment.is_some() || !is_hidden(&name));
            let naming = Some(tree.root.naming(&name))
                .filter(|naming| *naming != Naming::Other && scope.admits_file(&name));
            match (kind, naming) {
                (Ok(Kind::Folder), _) if is_wanted => match segment {
                    Some(segment) => listing.partitions.push((segment, path + "/")),
                    None => listing.folders.push(path + "/"),
                },
                (Ok(Kind::File(stamp)), Some(naming)) if stamp.size > 0 => {
                    let staged = tree.view.staged(&path).cloned();
                    listing.files.push(Candidate {
                        path,
                        staged,
                        stamp,
                        naming,
                    });
                }
                (Err(error), _) if naming.is_some() || is_wanted && segment.is_some() => {
                    return Err(error);
                }
                _ => {}
            }
        }
        Ok(listing)
    }
}

/// A file that may hold data.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub(crate) path: String,
    /// Where it lies until its commit has published it.
    pub(super) staged: Option<String>,
    pub(crate) stamp: Stamp,
    pub(crate) naming: Naming,
}

impl Candidate {
    pub(crate) fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or(&self.path)
    }

    pub(crate) fn into_file(self) -> ListedFile {
        let format = match self.naming {
            Naming::Says(format) => Some(format),
            _ => None,
        };
        ListedFile {
            path: self.path,
            staged: self.staged,
            stamp: self.stamp,
            format,
        }
    }
}
