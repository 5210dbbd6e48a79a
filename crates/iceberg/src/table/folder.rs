//! Finds and reads a table's metadata files.

use std::io::Read;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use futures::future::try_join_all;
use lakehead_connector::{Error, ErrorKind, Result};
use lakehead_store::{Stamp, blocking};
use lakehead_table::TableLocation;

use super::Table;
use crate::error::{if_gone, unreadable};
use crate::locate::{self, Candidate};
use crate::metadata::TableMetadata;
use crate::properties::Settings;
use crate::timeline::Timeline;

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
            let metadata = TableMetadata::parse(&json)?;
            Settings(&metadata.properties).check().map(|()| metadata)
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
