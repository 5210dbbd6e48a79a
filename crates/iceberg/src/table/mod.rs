//! A table as one metadata file has it, with the archives that this names.

mod archives;
mod folder;

use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use lakehead_connector::{Error, Result};
use lakehead_store::blocking;
use lakehead_table::TableLocation;

pub(crate) use self::archives::BLOCK;
pub(crate) use self::folder::{Document, Folder, TRIES};
use crate::error::unreadable;
use crate::locate::FOLDER;
use crate::manifest::{Entry, Manifest};
use crate::metadata::{SnapshotEntry, TableMetadata};
use crate::paths::Paths;
use crate::properties::Settings;
use crate::spec::{Level, Specs};
use crate::timeline;

/// How many manifests or archives are read at once.
pub(crate) const READ_AHEAD: usize = 8;

pub(crate) struct Table {
    pub(crate) folder: Arc<Folder>,
    pub(crate) file: Arc<Document>,
    pub(crate) paths: Paths,
    pub(crate) specs: Specs,
}

impl Table {
    pub(crate) fn new(folder: &Arc<Folder>, file: Arc<Document>) -> Arc<Self> {
        Arc::new(Self {
            folder: Arc::clone(folder),
            paths: Paths::new(&folder.location, &file.metadata, &file.path),
            specs: Level::all(&file.metadata),
            file,
        })
    }

    pub(crate) fn location(&self) -> &TableLocation {
        &self.folder.location
    }

    pub(crate) fn metadata(&self) -> &TableMetadata {
        &self.file.metadata
    }

    pub(crate) fn settings(&self) -> Settings<'_> {
        Settings(&self.metadata().properties)
    }

    pub(crate) fn version(&self) -> u64 {
        self.file.timeline.last()
    }

    /// The version of the next snapshot, which is its id too. No snapshot has that id.
    pub(crate) fn next_version(&self) -> u64 {
        let last = self.metadata().last_sequence_number.max(self.version());
        (last + 1..)
            .find(|&number| self.file.timeline.snapshot(number as i64).is_none())
            .unwrap_or(last)
    }

    pub(crate) fn first_version(&self) -> u64 {
        self.archived()
            .map_or(self.file.timeline.first(), |versions| versions.start)
    }

    /// A snapshot that the metadata file names.
    pub(crate) fn snapshot(&self, id: i64) -> Result<timeline::Entry> {
        let lacking = || {
            unreadable(format_args!("it names the snapshot {id}, and lacks it"))
                .in_file(&self.file.path)
        };
        self.file.timeline.snapshot(id).cloned().ok_or_else(lacking)
    }

    pub(crate) fn current(&self) -> Result<Option<timeline::Entry>> {
        self.metadata()
            .current_id()
            .map(|id| self.snapshot(id))
            .transpose()
    }

    /// The folder of the manifests that Lakehead writes. A live table has so many that they would slow the search for its metadata file.
    pub(crate) fn manifest_folder(&self, settings: Settings<'_>) -> String {
        format!(
            "{}{FOLDER}/{}",
            self.location().root,
            if settings.is_live() && self.location().keeper.is_none() {
                "history/"
            } else {
                ""
            }
        )
    }

    /// The snapshot with an id that a user has given.
    pub(crate) async fn labelled(self: &Arc<Self>, label: u64) -> Result<timeline::Entry> {
        let found = match label
            .try_into()
            .ok()
            .and_then(|id| self.file.timeline.snapshot(id))
        {
            Some(listed) => Some(Arc::clone(listed)),
            None => {
                self.find_archived(|entry| entry.snapshot_id.try_into() == Ok(label))
                    .await?
            }
        };
        found.ok_or_else(|| {
            Error::invalid(format!("the table has no snapshot {label}."))
                .with_hint("DESCRIBE HISTORY lists its snapshots.")
                .at(&self.file.path)
        })
    }

    /// Those in a snapshot's manifest list.
    pub(crate) async fn manifests(&self, entry: &SnapshotEntry) -> Result<Vec<Arc<Manifest>>> {
        match (&entry.manifest_list, &entry.manifests) {
            (Some(list), _) => {
                let path = self.paths.resolve(list)?;
                match Manifest::list(&self.paths.read(&path).await?, &self.specs) {
                    Ok(none) if none.is_empty() && entry.count("total-data-files") > 0 => {
                        Err(unreadable("it is empty, and its snapshot has files"))
                    }
                    outcome => outcome,
                }
                .map_err(|error| error.in_file(&path))
            }
            (None, Some(manifests)) => Ok(manifests
                .iter()
                .map(|spelling| Manifest::unlisted(spelling).into())
                .collect()),
            (None, None) => {
                Err(unreadable("its snapshot has no manifests").in_file(&self.file.path))
            }
        }
    }

    /// What `work` makes of each of `manifests` and its bytes, in order, on every core.
    pub(crate) fn each_manifest<T: Send + 'static>(
        self: &Arc<Self>,
        manifests: impl Iterator<Item = Arc<Manifest>> + Send + 'static,
        work: impl Fn(&Self, &Arc<Manifest>, &[u8]) -> Result<T> + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<T>> {
        let (table, work) = (Arc::clone(self), Arc::new(work));
        let read = move |manifest: Arc<Manifest>| {
            let (table, work) = (Arc::clone(&table), Arc::clone(&work));
            async move {
                let path = table.paths.resolve(&manifest.spelling)?;
                let bytes = table.paths.read(&path).await?;
                blocking(move || {
                    work(&table, &manifest, &bytes).map_err(|error| error.in_file(&path))
                })
                .await
            }
        };
        stream::iter(manifests.map(read))
            .buffered(READ_AHEAD)
            .boxed()
    }

    /// What `convert` makes of the entries of `manifests`, a manifest at a time.
    pub(crate) fn entries<T: Send + 'static>(
        self: &Arc<Self>,
        manifests: impl Iterator<Item = Arc<Manifest>> + Send + 'static,
        convert: impl Fn(&Self, &Manifest, Entry<'_>) -> Result<Option<T>> + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<Vec<T>>> {
        self.each_manifest(manifests, move |table, manifest, bytes| {
            let mut all = Vec::new();
            manifest
                .read(bytes, &table.specs, |entry| {
                    convert(table, manifest, entry).map(|kept| all.extend(kept))
                })
                .map(|()| all)
        })
    }
}
