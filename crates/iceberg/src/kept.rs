//! A table that a catalog keeps: the catalog says which metadata is current, and makes each commit.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError};

use arrow::datatypes::Fields;
use futures::FutureExt;
use lakehead_connector::{CatalogEntry, Error, ErrorKind, IcebergCommit, Result};
use lakehead_store::{Stamp, absolute, blocking, from_hadoop, unique_id};
use lakehead_table::Attempt;
use serde_json::Value as Json;

use crate::error::{if_gone, unreadable};
use crate::locate;
use crate::properties::{REMOVES_METADATA, Settings};
use crate::table::{Document, Folder, TRIES, Table};

impl Folder {
    /// The current metadata, whose path is as the catalog spells it.
    pub(crate) async fn ask(&self, keeper: &CatalogEntry) -> Result<Arc<Document>> {
        let mut tries = 1..TRIES;
        loop {
            match self.ask_once(keeper).await {
                Err(error) if *error.kind() == ErrorKind::Conflict && tries.next().is_some() => {}
                outcome => return outcome,
            }
        }
    }

    async fn ask_once(&self, keeper: &CatalogEntry) -> Result<Arc<Document>> {
        let Some(current) = keeper.catalog.iceberg_metadata(&keeper.name).await? else {
            return Err(Error::not_found(format!(
                "the catalog has no table {}",
                keeper.name
            )));
        };
        let known = self
            .known
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        let bytes = match (current.json, known) {
            (Some(json), _) => json.into(),
            (None, Some((_, file))) if file.path == current.location => return Ok(file),
            (None, _) => {
                let path = absolute(&from_hadoop(&current.location))?;
                let store = self.location.files.access.store(&path, &self.location.cx)?;
                store
                    .read(&path)
                    .await
                    .map_err(|error| if_gone(error, &path))?
            }
        };
        let file = blocking(move || Document::parse(&current.location, None, bytes)).await?;
        *self.known.lock().unwrap_or_else(PoisonError::into_inner) =
            Some((Stamp::of_size(0), Arc::clone(&file)));
        Ok(file)
    }
}

impl Table {
    /// Asks the catalog to make `json` the metadata, which has these `columns` and `settings`.
    pub(crate) async fn publish_in(
        &self,
        keeper: &CatalogEntry,
        json: &str,
        columns: &Fields,
        settings: Settings<'_>,
    ) -> Result<Attempt> {
        let (location, is_first) = (self.location(), self.file.number == Some(0));
        let last = self
            .file
            .path
            .rsplit('/')
            .next()
            .and_then(locate::stem)
            .and_then(locate::number);
        let number = last
            .filter(|_| !is_first)
            .map_or(0, |last| last.saturating_add(1));
        let path = format!(
            "{}{number:05}-{}.metadata.json",
            self.metadata_folder(),
            unique_id()
        );
        let is_written = AtomicBool::new(false);
        let write = || {
            is_written.store(true, Ordering::SeqCst);
            location
                .store
                .put_new(&path, json.to_owned().into())
                .map(|done| done.map(|()| self.paths.spell(&path)))
                .boxed()
        };
        let base = (!is_first).then(|| (self.file.path.as_str(), &self.file.json[..]));
        let commit = IcebergCommit::new(base, json.as_bytes(), &location.root, columns, &write);
        let (attempt, needless) = match keeper.catalog.commit_iceberg(&keeper.name, &commit).await {
            // The transaction may yet find the outcome out.
            Err(error) if error.is_outcome_unknown() => {
                return Ok(Attempt::Unknown(
                    Error::new(ErrorKind::Io, error.problem()).with_hint("Try again."),
                ));
            }
            Ok(true) if settings.says(REMOVES_METADATA, "true") => (
                Ok(Attempt::Committed),
                self.forgotten_by(json).unwrap_or_default(),
            ),
            Ok(true) => (Ok(Attempt::Committed), Vec::new()),
            other => (other.map(|_| Attempt::Conflict), vec![path.clone()]),
        };
        // A catalog that writes its own files removes them too. One that stays does no harm.
        if is_written.load(Ordering::SeqCst) {
            let _ = location.store.remove(&needless, &location.root).await;
        }
        attempt
    }

    /// Those of its earlier metadata files that the `next` no longer names.
    fn forgotten_by(&self, next: &str) -> Result<Vec<String>> {
        let logged = |json: &[u8]| {
            let file: Json = serde_json::from_slice(json).map_err(unreadable)?;
            let entries = file["metadata-log"].as_array().into_iter().flatten();
            entries
                .filter_map(|entry| entry["metadata-file"].as_str())
                .map(|path| self.paths.resolve(path))
                .collect::<Result<Vec<_>>>()
        };
        let (mut old, kept) = (logged(&self.file.json)?, logged(next.as_bytes())?);
        old.retain(|path| !kept.contains(path) && path.starts_with(&self.metadata_folder()));
        Ok(old)
    }
}
