//! A table at a path commits by making its next metadata file, if that is absent.
//!
//! Old metadata files are removed, so a writer that has stalled may find its number free again. But the last few always stay. So a
//! file counts for certain if the table has not gone far past it once it is there, and otherwise the latest file tells whether it does.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use lakehead_connector::{Error, Result};
use lakehead_store::if_found;
use lakehead_table::{Attempt, Change, Operation};

use crate::locate::{FOLDER, HINT, Numbered, numbered};
use crate::note::Note;
use crate::properties::{REMOVES_METADATA, Settings};
use crate::table::Table;

/// Lakehead leaves this many metadata files before the latest, whatever the table says.
const LEAST_KEPT: u64 = 10;

impl Table {
    /// Sends the one request that commits `change`, which leaves the table with this metadata and these settings.
    pub(crate) async fn publish(
        &self,
        json: String,
        change: &Change,
        settings: Settings<'_>,
    ) -> Result<Attempt> {
        let mut bytes = json.into_bytes();
        if self.is_compressed() {
            let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
            bytes = gzip
                .write_all(&bytes)
                .and_then(|()| gzip.finish())
                .map_err(|error| {
                    Error::invalid(format!("the metadata cannot be compressed: {error}"))
                })?;
        }
        let outcome = async {
            let is_written = self
                .location()
                .store
                .put_if_absent(&self.path_of(self.next_number()), bytes.into())
                .await?;
            self.settle(change, is_written, settings).await
        };
        Ok(outcome.await.map_or_else(Attempt::Unknown, |is_ours| {
            if is_ours {
                Attempt::Committed
            } else {
                Attempt::Conflict
            }
        }))
    }

    /// Whether the next metadata file is that of `change`, for good. It `is_written` if this process has just made it.
    pub(crate) async fn settle(
        &self,
        change: &Change,
        is_written: bool,
        settings: Settings<'_>,
    ) -> Result<bool> {
        let (location, next) = (self.location(), self.next_number());
        if location.keeper.is_some() {
            return self.has_had(change).await;
        }
        let mut is_ours = is_written;
        if !is_written
            && let Some(file) = if_found(self.folder.read(&self.path_of(next), None).await)?
        {
            is_ours =
                Note::among(&file.metadata.properties)?.is_some_and(|note| note.id == change.id);
        }
        let mut files = numbered(location).await?;
        files.retain(|(_, name, _)| name.starts_with('v'));
        let highest = files.iter().map(|(number, ..)| *number).max().unwrap_or(0);
        if highest > next + LEAST_KEPT.min(self.settings().kept_metadata() as u64) {
            is_ours = self.has_had(change).await?;
            if is_written && !is_ours {
                location
                    .store
                    .remove(&[self.path_of(next)], &location.root)
                    .await?;
            }
        }
        if !is_written || highest > next {
            location.store.sync(&[self.metadata_folder()]).await?;
        }
        if is_ours && let Err(error) = self.tidy(highest.max(next), &files, settings).await {
            location.cx.warn(format!("the write to {} is committed, and other tools may not see it before the next: {error}", location.root));
        }
        Ok(is_ours)
    }

    /// Whether the table as it is now has the snapshot that `change` was to make.
    async fn has_had(&self, change: &Change) -> Result<bool> {
        let (latest, version) = (self.folder.latest().await?, self.next_version());
        // A vacuum may make none, and can be done again.
        if change.operation == Operation::Vacuum && self.location().keeper.is_none()
            || latest.metadata().table_uuid != self.metadata().table_uuid
        {
            return Ok(false);
        }
        if version < latest.first_version() {
            return Err(self.location().expired(version));
        }
        let note = latest
            .step(version)
            .await?
            .map(|step| step.entry.note())
            .transpose()?;
        Ok(note.flatten().is_some_and(|note| note.id == change.id))
    }

    /// Points other tools to the `latest` metadata file, and removes those of `files` that are too old.
    async fn tidy(
        &self,
        mut latest: u64,
        files: &[Numbered],
        settings: Settings<'_>,
    ) -> Result<()> {
        let (store, folder) = (&self.location().store, self.metadata_folder());
        loop {
            store
                .put(&format!("{folder}{HINT}"), latest.to_string().into())
                .await?;
            // A later writer's hint may have come first.
            if if_found(store.kind(&self.path_of(latest + 1)).await)?.is_none() {
                break;
            }
            store.sync(std::slice::from_ref(&folder)).await?;
            latest += 1;
        }
        let kept = LEAST_KEPT.max(settings.kept_metadata() as u64);
        let old = files.iter().filter(|(number, ..)| {
            settings.says(REMOVES_METADATA, "true") && number.saturating_add(kept) < latest
        });
        store
            .remove(
                &Vec::from_iter(old.map(|(_, name, _)| format!("{folder}{name}"))),
                &self.location().root,
            )
            .await
    }

    pub(crate) fn metadata_folder(&self) -> String {
        format!("{}{FOLDER}/", self.location().root)
    }

    fn next_number(&self) -> u64 {
        self.file.number.unwrap_or(0) + 1
    }

    /// Other writers go by the same property, so two never make files of one number under different names.
    fn is_compressed(&self) -> bool {
        self.settings()
            .says("write.metadata.compression-codec", "gzip")
    }

    fn path_of(&self, number: u64) -> String {
        format!(
            "{}v{number}{}.metadata.json",
            self.metadata_folder(),
            if self.is_compressed() { ".gz" } else { "" }
        )
    }
}
