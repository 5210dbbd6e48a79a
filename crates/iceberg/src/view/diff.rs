//! The files that a snapshot has brought and taken away. One whose deletes have changed is among both.

use std::collections::HashMap;
use std::sync::Arc;

use futures::TryStreamExt;
use lakehead_connector::Result;
use lakehead_table::DataFile;

use super::View;
use crate::deletes::{DeleteFile, Index};
use crate::manifest::{Entry, Manifest, Status};
use crate::metadata::SnapshotEntry;
use crate::table::Table;

/// Which of the table's two states have a manifest's files.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Before,
    After,
    Both,
    /// The snapshot wrote it, so each entry's status tells.
    Own,
}

impl Side {
    /// Whether the table had the file before, and whether it has it after.
    fn has(self, entry: &Entry<'_>) -> [bool; 2] {
        match self {
            Self::Own => [entry.status != Status::Added, entry.is_live()],
            _ => [self != Self::After, self != Self::Before].map(|has| has && entry.is_live()),
        }
    }
}

impl View {
    /// The files that came with `snapshot`, and those that went. It is compared with `previous`, or else taken at its word.
    pub(crate) async fn difference(
        self: &Arc<Self>,
        snapshot: &SnapshotEntry,
        previous: Option<&SnapshotEntry>,
    ) -> Result<[Vec<DataFile>; 2]> {
        let (mut manifests, mut sides) = (self.table.manifests(snapshot).await?, HashMap::new());
        for manifest in &manifests {
            let is_own = manifest.snapshot == Some(snapshot.snapshot_id)
                && (manifest.may_have(Status::Added) || manifest.may_have(Status::Deleted));
            let side = if previous.is_some() {
                Side::After
            } else if is_own {
                Side::Own
            } else {
                Side::Both
            };
            sides.insert(manifest.spelling.clone(), side);
        }
        if let Some(previous) = previous {
            for manifest in self.table.manifests(previous).await? {
                let side = sides
                    .entry(manifest.spelling.clone())
                    .and_modify(|side| *side = Side::Both)
                    .or_insert(Side::Before);
                manifests.extend((*side == Side::Before).then_some(manifest));
            }
        }
        let (mut deletes, mut data): (Vec<_>, Vec<_>) = manifests
            .into_iter()
            .partition(|manifest| manifest.has_deletes);
        let (sides, only_adds) = (Arc::new(sides), |side, manifest: &Manifest| {
            side == Side::Own && !manifest.may_have(Status::Deleted)
        });
        if deletes
            .iter()
            .all(|manifest| sides[&manifest.spelling] == Side::Both)
        {
            data.retain(|manifest| sides[&manifest.spelling] != Side::Both);
            // No earlier delete applies to a new file.
            if data
                .iter()
                .all(|manifest| only_adds(sides[&manifest.spelling], manifest))
            {
                deletes.clear();
            }
        }

        let known = Arc::clone(&sides);
        let convert = move |table: &Table, manifest: &Manifest, entry: Entry<'_>| {
            Ok(Some((
                known[&manifest.spelling].has(&entry),
                DeleteFile::new(&entry, &table.paths)?,
            )))
        };
        let deletes = self
            .table
            .entries(deletes.into_iter(), convert)
            .try_concat()
            .await?;
        let indexes = [0, 1].map(|state| {
            Index::from_iter(
                deletes
                    .iter()
                    .filter(|(has, _)| has[state])
                    .map(|(_, file)| Arc::clone(file)),
            )
        });
        let view = Arc::clone(self);
        let convert = move |_: &Table, manifest: &Manifest, entry: Entry<'_>| {
            let (has, file) = (
                sides[&manifest.spelling].has(&entry),
                view.data_file(&entry)?,
            );
            let [before, after] = [0, 1].map(|state| {
                has[state].then(|| indexes[state].apply(&view.table, &entry, file.clone()))
            });
            Ok(
                (before.as_ref().map(DataFile::identity) != after.as_ref().map(DataFile::identity))
                    .then_some((before, after)),
            )
        };
        let (before, after): (Vec<_>, Vec<_>) = self
            .table
            .entries(data.into_iter(), convert)
            .try_concat()
            .await?
            .into_iter()
            .unzip();
        let [before, after] =
            [before, after].map(|files| Vec::from_iter(files.into_iter().flatten()));
        Ok([
            DataFile::lacking(&after, &before),
            DataFile::lacking(&before, &after),
        ])
    }
}
