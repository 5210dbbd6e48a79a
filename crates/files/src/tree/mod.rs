//! The folders and files that belong to a table, as one scan sees them.

mod foreign;
mod frontier;
mod glob;
mod root;
mod spark_log;

use std::sync::Arc;

use lakehead_connector::{Counter, ReadContext, Result};
use lakehead_formats::{DataFile, Naming};
use lakehead_store::{Entry, Kind, Stamp, Store};
use tokio::sync::OnceCell;

pub(crate) use self::frontier::Frontier;
pub(crate) use self::root::Root;
use self::root::Scope;
use self::spark_log::SparkLog;
use crate::hive::Segment;

/// What counts in one folder. Each part is sorted by name.
#[derive(Default)]
pub(crate) struct Listing {
    /// The folders named `key=value`, each with its path.
    pub(crate) partitions: Vec<(Segment, String)>,
    /// The paths of the other folders.
    pub(crate) folders: Vec<String>,
    pub(crate) files: Vec<Candidate>,
}

/// A file that may hold data.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub(crate) path: String,
    pub(crate) stamp: Stamp,
    pub(crate) naming: Naming,
}

impl Candidate {
    pub(crate) fn into_file(self) -> DataFile {
        let format = match self.naming {
            Naming::Says(format) => Some(format),
            _ => None,
        };
        DataFile {
            path: self.path,
            stamp: self.stamp,
            format,
        }
    }
}

/// Lists a table's folders, and leaves out all that is not the table's.
pub(crate) struct Tree {
    pub(crate) root: Arc<Root>,
    pub(crate) cx: ReadContext,
    store: Arc<dyn Store>,
    top: OnceCell<Top>,
}

/// The root folder, which says how to read the rest.
struct Top {
    entries: Vec<Entry>,
    spark_log: Option<SparkLog>,
}

impl Tree {
    pub(crate) fn new(root: &Arc<Root>, cx: &ReadContext) -> Result<Self> {
        Ok(Self {
            store: lakehead_store::for_path(&root.folder, cx)?,
            root: Arc::clone(root),
            cx: cx.clone(),
            top: OnceCell::new(),
        })
    }

    /// Lists the folders concurrently.
    pub(crate) async fn list(&self, folders: &[String]) -> Result<Vec<Listing>> {
        let top = self.top.get_or_try_init(|| self.read_top()).await?;
        let below: Vec<_> = folders
            .iter()
            .filter(|it| **it != self.root.folder)
            .cloned()
            .collect();
        self.cx.metrics().add(Counter::FoldersListed, below.len());
        let mut listed = self.store.list(&below).await.into_iter();
        let mut listings = Vec::with_capacity(folders.len());
        for folder in folders {
            let entries = (*folder != self.root.folder)
                .then(|| listed.next())
                .flatten();
            let mut entries = entries.unwrap_or_else(|| Ok(top.entries.clone()))?;
            foreign::check_folder(self.store.as_ref(), folder, &entries).await?;
            if let Some(log) = &top.spark_log {
                entries = log.committed(folder, entries);
            }
            listings.push(self.sort(folder, entries)?);
        }
        Ok(listings)
    }

    /// The file at `path`, or `None` if that is a folder.
    pub(crate) async fn file(&self, path: &str) -> Result<Option<Candidate>> {
        let Kind::File(stamp) = self.store.kind(path).await? else {
            return Ok(None);
        };
        let naming = self.root.naming(path.rsplit('/').next().unwrap_or(path));
        Ok(Some(Candidate {
            path: path.to_owned(),
            stamp,
            naming,
        }))
    }

    async fn read_top(&self) -> Result<Top> {
        let (store, folder) = (self.store.as_ref(), &self.root.folder);
        if let Scope::File(name) = &self.root.scope {
            let kind = Ok(store.kind(&format!("{folder}{name}")).await?);
            let entries = vec![Entry {
                name: name.clone(),
                kind,
            }];
            return Ok(Top {
                entries,
                spark_log: None,
            });
        }
        self.cx.metrics().add(Counter::FoldersListed, 1);
        let entries = list_one(store, folder).await?;
        foreign::check_above(store, folder).await?;
        let spark_log = SparkLog::read(store, folder, &entries).await?;
        Ok(Top { entries, spark_log })
    }

    fn sort(&self, folder: &str, entries: Vec<Entry>) -> Result<Listing> {
        let mut listing = Listing::default();
        let scope = self.root.within(folder);
        for Entry { name, kind } in entries {
            let path = format!("{folder}{name}");
            let segment = Segment::parse(&name).filter(|_| !name.starts_with('.'));
            let wanted_folder =
                scope.admits_folder(&name) && (segment.is_some() || !is_hidden(&name));
            let naming = Some(self.root.naming(&name))
                .filter(|it| *it != Naming::Other && scope.admits_file(&name));
            match (kind, naming) {
                (Ok(Kind::Folder), _) if wanted_folder => match segment {
                    Some(segment) => listing.partitions.push((segment, path + "/")),
                    None => listing.folders.push(path + "/"),
                },
                (Ok(Kind::File(stamp)), Some(naming)) if stamp.size > 0 => {
                    listing.files.push(Candidate {
                        path,
                        stamp,
                        naming,
                    });
                }
                (Err(error), _) if naming.is_some() || wanted_folder && segment.is_some() => {
                    return Err(error);
                }
                _ => {}
            }
        }
        Ok(listing)
    }
}

/// Markers, checksums and the staging folders of writers have such names.
fn is_hidden(name: &str) -> bool {
    name.starts_with(['_', '.'])
}

async fn list_one(store: &dyn Store, folder: &str) -> Result<Vec<Entry>> {
    store
        .list(&[folder.to_owned()])
        .await
        .pop()
        .unwrap_or(Ok(Vec::new()))
}
