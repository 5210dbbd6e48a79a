//! What a table's snapshots did, whoever wrote them, as the table layer's commits.

use std::collections::HashSet;
use std::sync::Arc;

use async_stream::try_stream;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use lakehead_connector::{Error, Result, VersionInfo};
use lakehead_table::{Commit, Operation, Purpose, Rewrite};

use super::IcebergSnapshot;
use crate::definition::alteration_between;
use crate::metadata::moment_of;
use crate::note::Note;
use crate::table::Table;
use crate::timeline::{Step, is_origin};
use crate::view::View;

impl IcebergSnapshot {
    /// Its own snapshot, and those that it came from. For a restore, that is the one that it replaced.
    pub(super) fn ancestors(&self) -> BoxStream<'static, Result<VersionInfo>> {
        let (table, mut next) = (Arc::clone(self.table()), self.entry.clone());
        let ancestors = try_stream! {
            let (mut archived, mut seen) = (table.archived_entries(), HashSet::new());
            while let Some(entry) = next.take().filter(|entry| seen.insert(entry.snapshot_id)) {
                let note = entry.note()?;
                yield entry.info(note.as_ref());
                let Some(id) = note.and_then(|note| note.replaced).or(entry.parent_snapshot_id) else { return };
                next = table.file.timeline.snapshot(id).cloned();
                while next.is_none() {
                    let Some(older) = archived.try_next().await? else { return };
                    next = Some(older).filter(|older| older.snapshot_id == id);
                }
            }
        };
        ancestors.boxed()
    }

    pub(super) fn check_has_versions(&self) -> Result<()> {
        match self.table().metadata().format_version {
            1 => Err(Error::unsupported(format!("{} has version 1 of Iceberg's format, whose snapshots have no sequence numbers, so its changes cannot be followed.", self.table().location().root))
                .with_hint("Upgrade it to version 2 with the tool that wrote it.")),
            _ => Ok(()),
        }
    }

    /// The refusal of snapshots from when the table had version 1 of the format.
    pub(super) fn before_upgrade(&self, consequence: &str) -> Error {
        Error::unsupported(format!("the first snapshots of {} are from version 1 of Iceberg's format, and have no sequence numbers, so {consequence}.", self.table().location().root))
            .with_hint("Choose a later one. VERSION AS OF still reads them.")
    }

    /// The commit of a version, `with_files` or without.
    pub(super) async fn read_commit(
        &self,
        version: u64,
        with_files: bool,
    ) -> Result<Option<Commit>> {
        self.check_has_versions()?;
        let (own, is_later) = (self.table(), version > self.metadata.version);
        let table = &if version > own.version() {
            own.folder.latest().await?
        } else {
            Arc::clone(own)
        };
        let gone = || {
            if is_later {
                Err(table.location().expired(version))
            } else {
                Ok(None)
            }
        };
        if table.metadata().table_uuid != self.metadata.id {
            return gone();
        }
        if version < table.first_version() {
            return forgotten(table, version)
                .await?
                .map_or_else(gone, |commit| Ok(Some(commit)));
        }
        if version > table.version() {
            return Ok(None);
        }
        let mut commit = Commit {
            version,
            operation: Operation::Fence,
            ..Commit::default()
        };
        let Some(step) = table.step(version).await? else {
            let first = table.step(1).await?.map(|step| step.entry.time());
            commit.info.time = first.or(Some(moment_of(table.metadata().last_updated_ms)));
            return Ok(Some(commit));
        };
        let note = step.entry.note()?;
        commit.info = step.entry.info(note.as_ref());
        if version == 0 && with_files {
            return Err(self.before_upgrade("their changes cannot be followed"));
        }
        if step.entry.sequence_number != version || version == 0 {
            return Ok(Some(commit));
        }
        describe(&mut commit, table, &step, note.as_ref())?;
        if !with_files {
            return Ok(Some(commit));
        }
        // Without the snapshot before it, only one that was made from that can tell what it has changed.
        let follows = step.entry.parent_snapshot_id.is_some()
            && !matches!(commit.operation, Operation::Restore(_));
        if step.previous.is_none() && !follows && !is_origin(&step.entry) {
            return gone();
        }
        let view = match Arc::ptr_eq(table, own) {
            true => Arc::clone(&self.view),
            false => View::new(table, table.metadata().schema(None)?)?,
        };
        let previous = step
            .previous
            .as_deref()
            .filter(|_| note.is_none() || step.goes_back());
        [commit.added, commit.removed] = view.difference(&step.entry, previous).await?;
        if matches!(commit.operation, Operation::Optimize | Operation::Retype) {
            let to = commit
                .added
                .extract_if(.., |file| {
                    file.purpose() != Some(Purpose::Tier) || note.is_none()
                })
                .collect();
            commit.moved = Rewrite {
                from: std::mem::take(&mut commit.removed),
                to,
            };
        }
        Ok(Some(commit))
    }
}

/// The commit of a version that has expired, if the oldest snapshot that is left says enough of it.
async fn forgotten(table: &Table, version: u64) -> Result<Option<Commit>> {
    let oldest = table
        .step(table.first_version())
        .await?
        .map(|step| step.entry.note())
        .transpose()?
        .flatten();
    let oldest = oldest.filter(|note| note.quiet_since.is_some_and(|since| since < version));
    Ok(oldest.map(|note| Commit {
        version,
        operation: Operation::Fence,
        markers: note.markers,
        is_forgotten: true,
        ..Commit::default()
    }))
}

/// Says in `commit` what the metadata file tells of a snapshot, which has this `note` if Lakehead wrote it.
fn describe(commit: &mut Commit, table: &Table, step: &Step, note: Option<&Note>) -> Result<()> {
    let (entry, says) = (&step.entry, |name: &str| {
        step.entry.summary.get(name).map_or("", String::as_str)
    });
    commit.operation = match (note.map(|note| &note.operation), says("operation")) {
        (Some(restore @ Operation::Restore(_)), _) => restore.clone(),
        _ if step.goes_back() => {
            let parent = entry
                .parent_snapshot_id
                .and_then(|id| table.file.timeline.snapshot(id));
            Operation::Restore(parent.map_or(0, |parent| parent.sequence_number))
        }
        (Some(own), _) => own.clone(),
        (None, "append") => Operation::Append,
        (None, "replace") => Operation::Optimize,
        (None, "delete") => Operation::Delete,
        (None, _) if says("replace-partitions") == "true" => Operation::Overwrite,
        (None, other) => Operation::Other(other.to_owned()),
    };
    if let Some(note) = note {
        (commit.deletes_rows, commit.markers) = (note.deletes_rows, note.markers.clone());
    }
    let before = step.previous.as_ref().map(|previous| previous.schema_id);
    commit.alters_table = before != Some(entry.schema_id)
        || note
            .is_some_and(|note| matches!(note.operation, Operation::Alter | Operation::Other(_)));
    let redefines = note.is_some_and(|note| {
        matches!(
            note.operation,
            Operation::Replace | Operation::Retype | Operation::Restore(_)
        )
    });
    if commit.alters_table
        && !redefines
        && let Some(before) = before
            .flatten()
            .and_then(|id| table.metadata().schema(Some(id)).ok())
    {
        commit.alteration = alteration_between(
            &before.fields,
            &table.metadata().schema(entry.schema_id)?.fields,
        );
    }
    Ok(())
}
