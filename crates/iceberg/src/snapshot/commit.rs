//! A change becomes the next metadata file, after the manifests and the list that this names.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use futures::TryStreamExt;
use futures::future::try_join_all;
use lakehead_connector::{Alteration, Error, PartitionFilter, Result};
use lakehead_table::{
    Attempt, Change, DataFile, Operation, PositionRecords, Purpose, Snapshot, VACUUMED,
};
use serde_json::json;

use super::IcebergSnapshot;
use super::manifests::Draft;
use super::summary::summary;
use crate::definition::Definition;
use crate::manifest::Manifest;
use crate::metadata::MAIN;
use crate::note::{NOTE, Note, VERSION};
use crate::properties::{ARCHIVED, Properties, Settings};
use crate::table::BLOCK;
use crate::update::Update;

impl IcebergSnapshot {
    /// See [`Snapshot::try_commit`].
    pub(super) async fn commit_once(&self, change: &Change) -> Result<Attempt> {
        let (table, version) = (self.table(), self.next_version() as i64);
        table.paths.warn_if_moved();
        let restored = self.restored(change).await?;
        let definition = self.definition_after(change, restored.as_ref())?;
        let note = json!(self.note(change).await?).to_string();
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let mut update = Update {
            time: now.max(table.metadata().last_updated_ms.saturating_add(1)),
            schema: definition.schema.clone(),
            last_column_id: definition.last_id,
            properties: definition.clone().into_properties(),
            snapshot: None,
            unlisted: BTreeSet::new(),
        };
        update.properties.insert(NOTE.to_owned(), note.clone());
        let mut draft = Draft::new(table.manifest_folder(Settings(&update.properties)));
        let (is_vacuum, keeper) = (
            change.operation == Operation::Vacuum,
            &table.location().keeper,
        );
        if is_vacuum {
            update.unlisted = self.expire_listed(change, &mut update.properties)?;
        }
        // A REST catalog sees two commits clash only if both move the branch.
        if !is_vacuum || keeper.is_some() {
            // Engines remove the files that an expired ancestor deleted. So a restore descends from its target, as a rollback does.
            let parent = restored.as_ref().unwrap_or(self);
            let (manifests, tally) = match restored {
                Some(_) => {
                    parent
                        .edit_manifests(&Change::new(Operation::Fence), &definition, &mut draft)
                        .await?
                }
                None => self.edit_manifests(change, &definition, &mut draft).await?,
            };
            let parent_id = parent.entry.as_ref().map(|entry| entry.snapshot_id);
            let list = draft.add_list(Manifest::encode_list(&manifests, version, parent_id)?);
            let mut summary = summary(change, &tally, parent.entry.as_deref());
            summary.insert(NOTE.to_owned(), note);
            let snapshot = update.snapshot.insert(json!({
                "snapshot-id": version,
                "sequence-number": version,
                "timestamp-ms": update.time,
                "manifest-list": table.paths.spell(&list),
                "schema-id": update.schema.schema_id,
                "summary": summary,
            }));
            parent_id.inspect(|&id| snapshot["parent-snapshot-id"] = id.into());
        }
        if !is_vacuum {
            update.unlisted = self.archive(&mut update.properties).await?;
        }
        let properties = update.properties.clone();
        let send = async {
            let json = update.apply(table)?;
            draft.store(table.location()).await?;
            match keeper {
                Some(keeper) => {
                    table
                        .publish_in(
                            keeper,
                            &json,
                            self.view.schemas(&definition)?.0.columns().fields(),
                            Settings(&properties),
                        )
                        .await
                }
                None => table.publish(json, change, Settings(&properties)).await,
            }
        };
        let outcome = send.await;
        if !matches!(outcome, Ok(Attempt::Committed | Attempt::Unknown(_))) {
            draft.discard(table.location()).await;
        }
        outcome
    }

    /// The snapshot that `change` goes back to, if it is a restore. It is a conflict for that to have other files than the change would leave.
    async fn restored(&self, change: &Change) -> Result<Option<Self>> {
        let (table, Operation::Restore(version)) = (self.table(), &change.operation) else {
            return Ok(None);
        };
        let listed = table
            .metadata()
            .snapshots
            .iter()
            .rfind(|entry| entry.sequence_number == *version);
        let target = match listed {
            Some(entry) => Self::new(table, Some(Arc::clone(entry)), entry.schema_id).await?,
            None => Self::at(table, *version).await?,
        };
        let all = Arc::new(PartitionFilter::all(self.metadata.schema.keys()));
        let files = |snapshot: &Self| {
            Arc::clone(&snapshot.view)
                .files(Arc::clone(&snapshot.manifests), Arc::clone(&all))
                .try_concat()
        };
        let (wanted, current) = futures::try_join!(files(&target), files(self))?;
        let left = DataFile::lacking(&current, &change.removed);
        match HashSet::<_>::from_iter(left.iter().chain(&change.added).map(DataFile::identity))
            == wanted.iter().map(DataFile::identity).collect()
        {
            true => Ok(Some(target)),
            false if *version == 0 => Err(self.before_upgrade("only the last can be restored")),
            false => Err(self.overtaken()),
        }
    }

    fn definition_after(&self, change: &Change, restored: Option<&Self>) -> Result<Definition> {
        let own = &self.view.definition;
        let mut definition = match (&change.alteration, restored, &change.layout) {
            (Some(alteration), ..) => self.altered(alteration)?,
            (_, Some(target), _) => target.view.definition.clone(),
            (.., Some(layout)) if layout.schema != self.metadata.schema => {
                own.with_columns(layout.schema.columns().fields())
            }
            _ => own.clone(),
        };
        match definition.schema == own.schema {
            true => self.check_writable()?,
            false => _ = self.layout_in(&definition)?,
        }
        definition.properties.extend(change.properties.clone());
        let (known, new) = (&self.table().metadata().schemas, &mut definition.schema);
        if !known.contains(new) {
            let same = known.iter().find(|known| {
                (&known.fields, &known.identifier_field_ids)
                    == (&new.fields, &new.identifier_field_ids)
            });
            new.schema_id = same.map_or_else(
                || {
                    known
                        .iter()
                        .map(|known| known.schema_id + 1)
                        .max()
                        .unwrap_or(0)
                },
                |same| same.schema_id,
            );
        }
        Ok(definition)
    }

    /// What to say of `change`. If that moves a stream, every position is stored first.
    async fn note(&self, change: &Change) -> Result<Note> {
        let (mut markers, streams) = (self.metadata.markers.clone(), PositionRecords::STREAMS);
        markers.extend(change.markers.clone());
        if !change.positions.is_empty() {
            let record = streams
                .put_after(
                    self.table().location(),
                    self.marker(streams.marker),
                    self.positions().await?,
                    &change.positions,
                )
                .await?;
            markers.insert(streams.marker.to_owned(), record);
        }
        let is_quiet = match (&change.operation, &change.alteration) {
            (_, Some(Alteration::Rename(..) | Alteration::Drop(_))) => false,
            (
                Operation::Optimize
                | Operation::Fence
                | Operation::Alter
                | Operation::Tier
                | Operation::Vacuum,
                _,
            ) => true,
            (operation, _) => {
                *operation == Operation::Append
                    && change.removed.is_empty()
                    && change
                        .added
                        .iter()
                        .all(|file| file.purpose() == Some(Purpose::Tier))
            }
        };
        let last = self
            .entry
            .as_ref()
            .map(|entry| entry.note())
            .transpose()?
            .flatten();
        Ok(Note {
            quiet_since: (is_quiet && self.metadata.rolled_back_to.is_none()).then(|| {
                last.and_then(|note| note.quiet_since)
                    .unwrap_or(self.metadata.version)
            }),
            version: VERSION,
            id: change.id.clone(),
            operation: change.operation.clone(),
            replaced: self
                .entry
                .as_ref()
                .filter(|_| matches!(change.operation, Operation::Restore(_)))
                .map(|entry| entry.snapshot_id),
            deletes_rows: change.counts.map(|counts| counts.deleted > 0),
            markers,
        })
    }

    /// The listed snapshots that a vacuum gives up. Its `properties` then say which archived ones are left.
    fn expire_listed(&self, change: &Change, properties: &mut Properties) -> Result<BTreeSet<i64>> {
        let (table, expired) = (
            self.table(),
            BTreeSet::from_iter(change.expired.iter().map(|&label| label as i64)),
        );
        let mut named = table
            .metadata()
            .references()
            .map(|(_, reference)| reference.snapshot_id)
            .chain(table.metadata().current_id());
        if named.any(|id| expired.contains(&id)) {
            return Err(self.overtaken());
        }
        let horizon = change.markers.get(VACUUMED).copied().unwrap_or(0);
        properties.remove(ARCHIVED);
        if let Some(versions) = table.archived().filter(|versions| horizon < versions.end) {
            properties.insert(
                ARCHIVED.to_owned(),
                format!("{}..{}", versions.start.max(horizon), versions.end),
            );
        }
        Ok(expired)
    }

    /// Copies a live table's metadata file for each block of versions that it has left behind, and returns the snapshots that the next
    /// need not list. The last before the newest blocks stays, to show what the first of those has changed.
    async fn archive(&self, properties: &mut Properties) -> Result<BTreeSet<i64>> {
        let (table, first) = (self.table(), self.table().first_version());
        let (start, end) = (
            table.archived().map_or(first, |versions| versions.end),
            table.version().saturating_sub(BLOCK) / BLOCK * BLOCK,
        );
        if !table.settings().is_live() || end <= start {
            return Ok(BTreeSet::new());
        }
        let store = &table.location().store;
        let copy = |block| async move {
            store
                .put_if_absent(&table.archive_path(block * BLOCK), table.file.json.clone())
                .await
        };
        try_join_all((start / BLOCK..end / BLOCK).map(copy)).await?;
        // Another writer may have made them, and died before its sync.
        store.sync(&[table.archives().0]).await?;
        properties.insert(ARCHIVED.to_owned(), format!("{first}..{end}"));
        let named: HashSet<_> = table
            .metadata()
            .references()
            .filter(|(name, _)| *name != MAIN)
            .map(|(_, reference)| reference.snapshot_id)
            .collect();
        let mut old = Vec::from_iter(
            table
                .file
                .timeline
                .entries
                .iter()
                .take_while(|entry| entry.sequence_number < end)
                .map(|entry| entry.snapshot_id),
        );
        old.pop();
        Ok(old.into_iter().filter(|id| !named.contains(id)).collect())
    }

    pub(super) fn overtaken(&self) -> Error {
        let root = &self.table().location().root;
        Error::conflict(format!(
            "another writer has changed the files or the snapshots of {root}."
        ))
        .about(root)
        .with_hint("Nothing was written. Run it again.")
    }
}
