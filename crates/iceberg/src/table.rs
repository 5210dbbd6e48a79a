//! A table as one metadata file has it, with the archives that this names.
//!
//! Every commit writes the whole list of snapshots again. So a live table's latest metadata file lists only the last few, and the
//! others that its retention keeps are in archives: copies of earlier metadata files, one for each block of versions.

use std::io::Read;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use futures::future::try_join_all;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{Error, ErrorKind, Result};
use lakehead_store::{Stamp, blocking};
use lakehead_table::TableLocation;

use crate::error::{if_gone, unreadable};
use crate::locate::{self, Candidate, FOLDER};
use crate::manifest::{Entry, Manifest};
use crate::metadata::{SnapshotEntry, TableMetadata};
use crate::paths::Paths;
use crate::properties::Settings;
use crate::spec::{Level, Specs};
use crate::timeline::{self, Step, Timeline};

/// How many versions an archive is for.
pub(crate) const BLOCK: u64 = 32;
/// How many manifests or archives are read at once.
pub(crate) const READ_AHEAD: usize = 8;
/// How often the latest metadata file is sought, if writers remove each before it is read.
pub(crate) const TRIES: usize = 8;

const GZIP: [u8; 2] = [0x1f, 0x8b];

/// Where a table's metadata files are found.
pub(crate) struct Folder {
    pub(crate) location: TableLocation,
    /// The one file, if the path named one.
    pub(crate) file: Option<String>,
    /// The last that was the latest.
    pub(crate) known: Mutex<Option<(Stamp, Arc<Document>)>>,
}

/// A metadata file.
pub(crate) struct Document {
    pub(crate) path: String,
    /// Its number, if a commit by path can follow it.
    pub(crate) number: Option<u64>,
    pub(crate) json: Bytes,
    pub(crate) metadata: TableMetadata,
    pub(crate) timeline: Timeline,
}

pub(crate) struct Table {
    pub(crate) folder: Arc<Folder>,
    pub(crate) file: Arc<Document>,
    pub(crate) paths: Paths,
    pub(crate) specs: Specs,
}

impl Document {
    pub(crate) fn parse(path: &str, number: Option<u64>, mut json: Bytes) -> Result<Arc<Self>> {
        let mut parse = || {
            if json.starts_with(&GZIP) {
                let mut plain = Vec::new();
                flate2::bufread::GzDecoder::new(&json[..])
                    .read_to_end(&mut plain)
                    .map_err(unreadable)?;
                json = plain.into();
            }
            TableMetadata::parse(&json)
        };
        let metadata = parse().map_err(|error| error.in_file(path))?;
        Ok(Arc::new(Self {
            path: path.to_owned(),
            number,
            json,
            timeline: Timeline::new(&metadata),
            metadata,
        }))
    }
}

impl Folder {
    pub(crate) fn new(location: TableLocation, file: Option<String>) -> Arc<Self> {
        Arc::new(Self {
            location,
            file,
            known: Mutex::default(),
        })
    }

    pub(crate) async fn read(&self, path: &str, number: Option<u64>) -> Result<Arc<Document>> {
        let (bytes, path) = (self.location.store.read(path).await?, path.to_owned());
        blocking(move || Document::parse(&path, number, bytes)).await
    }

    /// The table as it is now. One that is missing is `NotFound`.
    pub(crate) async fn latest(self: &Arc<Self>) -> Result<Arc<Table>> {
        if let Some(path) = &self.file {
            return Ok(Table::new(self, self.read(path, None).await?));
        }
        if let Some(keeper) = &self.location.keeper {
            return Ok(Table::new(self, self.ask(keeper).await?));
        }
        let mut tries = 1..TRIES;
        let (
            Candidate {
                path,
                stamp,
                is_hinted,
                ..
            },
            file,
        ) = loop {
            let candidates = locate::candidates(&self.location).await?;
            let files = match try_join_all(
                candidates
                    .iter()
                    .map(|candidate| self.read_candidate(candidate)),
            )
            .await
            {
                Err(error) if *error.kind() == ErrorKind::Conflict && tries.next().is_some() => {
                    continue;
                }
                outcome => outcome?,
            };
            let latest = candidates
                .into_iter()
                .zip(files)
                .max_by_key(|(_, file)| file.metadata.last_updated_ms);
            break latest.ok_or_else(|| {
                Error::not_found(format!(
                    "{} has no metadata file, so it is not an Iceberg table.",
                    self.location.root
                ))
                .with_hint("Check the path.")
            })?;
        };
        if !is_hinted {
            self.location.cx.warn(format!("reading {path}, which has the highest number. Only the table's catalog knows that it was committed."));
        }
        *self.known.lock().unwrap_or_else(PoisonError::into_inner) =
            Some((stamp, Arc::clone(&file)));
        Ok(Table::new(self, file))
    }

    async fn read_candidate(
        &self,
        Candidate {
            path,
            stamp,
            number,
            ..
        }: &Candidate,
    ) -> Result<Arc<Document>> {
        let known = self
            .known
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        match known.filter(|(own, file)| own == stamp && file.path == *path) {
            Some((_, file)) => Ok(file),
            None => self
                .read(path, *number)
                .await
                .map_err(|error| if_gone(error, path)),
        }
    }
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

    /// The versions to look for in archives. The file lists the last of them too, or another engine has expired them all.
    pub(crate) fn archived(&self) -> Option<Range<u64>> {
        self.settings()
            .archived()
            .filter(|versions| self.file.timeline.first() < versions.end)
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

    /// The folder of a live table's archives, and how their names end.
    pub(crate) fn archives(&self) -> (String, &'static str) {
        let location = self.location();
        let (folder, ending) = location.own_records(if location.keeper.is_some() {
            "_lakehead/history/"
        } else {
            "metadata/history/"
        });
        (format!("{}{folder}", location.root), ending)
    }

    /// The archive of the block that has this version.
    pub(crate) fn archive_path(&self, version: u64) -> String {
        let (folder, ending) = self.archives();
        format!("{folder}{:020}{ending}", version / BLOCK * BLOCK)
    }

    async fn archive(&self, version: u64) -> Result<Arc<Document>> {
        let path = self.archive_path(version);
        self.folder
            .read(&path, None)
            .await
            .map_err(|error| if_gone(error, &path))
    }

    /// That of a version which has not expired.
    pub(crate) async fn step(&self, version: u64) -> Result<Option<Step>> {
        Ok(
            match self
                .archived()
                .is_some_and(|versions| versions.contains(&version))
            {
                true => self.archive(version).await?.timeline.step(version),
                false => self.file.timeline.step(version),
            },
        )
    }

    /// The snapshots that only archives list, newest first.
    pub(crate) fn archived_entries(
        self: &Arc<Self>,
    ) -> BoxStream<'static, Result<timeline::Entry>> {
        let (table, versions) = (Arc::clone(self), self.archived().unwrap_or_default());
        let blocks = (versions.start / BLOCK..versions.end / BLOCK).rev();
        let read = move |block| {
            let (table, first) = (Arc::clone(&table), versions.start);
            async move {
                let is_its = |entry: &&timeline::Entry| {
                    entry.sequence_number / BLOCK == block
                        && entry.sequence_number >= first
                        && table.file.timeline.snapshot(entry.snapshot_id).is_none()
                };
                let archive = table.archive(block * BLOCK).await?;
                Ok::<_, Error>(
                    stream::iter(Vec::from_iter(
                        archive
                            .timeline
                            .entries
                            .iter()
                            .rev()
                            .filter(is_its)
                            .cloned(),
                    ))
                    .map(Ok),
                )
            }
        };
        stream::iter(blocks)
            .map(read)
            .buffered(READ_AHEAD)
            .try_flatten()
            .boxed()
    }

    /// The newest of those that is `wanted`.
    pub(crate) async fn find_archived(
        self: &Arc<Self>,
        wanted: impl Fn(&SnapshotEntry) -> bool,
    ) -> Result<Option<timeline::Entry>> {
        let mut entries = self.archived_entries();
        while let Some(entry) = entries.try_next().await? {
            if wanted(&entry) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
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
