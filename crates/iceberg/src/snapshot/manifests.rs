//! The manifests of the snapshot that follows one: those that can stay as they are, and new ones for all the other files.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{Result, Value};
use lakehead_store::blocking;
use lakehead_table::{
    Change, DataFile, FileStatistics, Operation, Purpose, Snapshot, TableLocation, keep_alike,
};

use super::IcebergSnapshot;
use super::summary::Tally;
use crate::definition::Definition;
use crate::manifest::{Content, Entry, Listed, Manifest, Measures, Status};
use crate::properties::Settings;
use crate::schema::FILE_PATH;
use crate::table::Table;
use crate::values::Primitive;

/// The most files in a manifest. One with half as many is not merged.
const MAX_ENTRIES: usize = 2048;
/// Manifests are merged once there are so many of like size, so that an entry is written again few times.
const MERGED_AT_ONCE: usize = 8;
const FILES_AT_ONCE: usize = 16;

/// The files that one try at a commit has made.
pub(super) struct Draft {
    folder: String,
    files: Vec<(String, Bytes)>,
}

/// What a commit takes out of manifests.
#[derive(Default)]
struct Removals {
    /// The spellings of the data files that go.
    gone: HashSet<String>,
    /// Those of the files whose own delete files go.
    changed: HashSet<String>,
    /// The paths of further delete files.
    dangling: HashSet<String>,
}

impl Draft {
    pub(super) fn new(folder: String) -> Self {
        Self {
            folder,
            files: Vec::new(),
        }
    }

    /// Returns the list's path.
    pub(super) fn add_list(&mut self, bytes: Vec<u8>) -> String {
        let path = format!("{}{}", self.folder, Purpose::ManifestList.new_name("avro"));
        self.files.push((path.clone(), bytes.into()));
        path
    }

    pub(super) async fn store(&self, location: &TableLocation) -> Result<()> {
        let puts = Vec::from_iter(
            self.files
                .iter()
                .map(|(path, bytes)| location.store.put_new(path, bytes.clone())),
        );
        stream::iter(puts)
            .buffer_unordered(FILES_AT_ONCE)
            .try_collect()
            .await
    }

    pub(super) async fn discard(&self, location: &TableLocation) {
        location
            .discard(&Vec::from_iter(self.files.iter().map(|(path, _)| {
                DataFile {
                    path: path.clone(),
                    ..DataFile::default()
                }
            })))
            .await;
    }
}

impl Removals {
    fn takes(&self, table: &Table, entry: &Entry<'_>) -> Result<bool> {
        Ok(match entry.content {
            _ if !entry.is_live() => false,
            Content::Data => self.gone.contains(entry.spelling),
            _ => {
                entry
                    .only_file()
                    .is_some_and(|file| self.changed.contains(&file))
                    || !self.dangling.is_empty()
                        && self
                            .dangling
                            .contains(&table.paths.resolve(entry.spelling)?)
            }
        })
    }

    fn may_touch(&self, manifest: &Manifest) -> bool {
        match manifest.has_deletes {
            true => self.changed.len() + self.dangling.len() > 0,
            false => !self.gone.is_empty(),
        }
    }
}

impl IcebergSnapshot {
    /// The manifests once the table has `change` and this `definition`, and what has come and gone. The new ones are added to `draft`.
    pub(super) async fn edit_manifests(
        &self,
        change: &Change,
        definition: &Definition,
        draft: &mut Draft,
    ) -> Result<(Vec<Arc<Manifest>>, Tally)> {
        let (table, version) = (self.table(), self.next_version() as i64);
        let leaving = change
            .removed
            .iter()
            .chain(change.rewrites.iter().flat_map(|rewrite| &rewrite.from));
        let entering = change
            .added
            .iter()
            .chain(change.rewrites.iter().flat_map(|rewrite| &rewrite.to));
        let mut removals = Removals {
            changed: leaving.map(|file| table.paths.spelling_of(file)).collect(),
            ..Removals::default()
        };
        removals.gone = &removals.changed
            - &entering
                .clone()
                .filter_map(|file| file.spelling.clone())
                .collect();
        let tidies = change.operation == Operation::Optimize && change.rewrites.is_empty();
        if tidies {
            removals.dangling = self.view.dangling(&self.manifests).await?;
        }

        let manifests = Vec::from_iter(
            self.manifests
                .iter()
                .filter(|manifest| manifest.files() != Some(0))
                .cloned(),
        );
        let mut due = to_merge(&manifests);
        let is_due = |manifest: &&Arc<Manifest>| {
            !manifest.is_counted() || tidies && manifest.may_have(Status::Deleted)
        };
        due.extend(
            manifests
                .iter()
                .filter(is_due)
                .map(|manifest| manifest.spelling.clone()),
        );
        let (opened, mut kept): (Vec<_>, Vec<_>) = manifests
            .into_iter()
            .partition(|manifest| due.contains(&manifest.spelling) || removals.may_touch(manifest));
        let (to_remove, mut entries) = (removals.gone.len(), Vec::new());
        let mut outcomes =
            table.each_manifest(opened.into_iter(), move |table, manifest, bytes| {
                let (mut is_rewritten, mut carried) =
                    (due.contains(&manifest.spelling), Vec::new());
                if !is_rewritten {
                    manifest.read(bytes, &table.specs, |entry| {
                        removals
                            .takes(table, &entry)
                            .map(|takes| is_rewritten |= takes)
                    })?;
                }
                if is_rewritten {
                    manifest.read(bytes, &table.specs, |entry| {
                        let removes = removals.takes(table, &entry)?.then_some(version);
                        carried.extend(entry.is_live().then(|| Listed::carried(entry, removes)));
                        Ok(())
                    })?;
                }
                Ok(((!is_rewritten).then(|| Arc::clone(manifest)), carried))
            });
        while let Some((stays, carried)) = outcomes.try_next().await? {
            kept.extend(stays);
            entries.extend(carried);
        }
        // A rollback takes no version, so the transaction has not seen it.
        if entries
            .iter()
            .filter(|entry| entry.status == Status::Deleted && entry.content == Content::Data)
            .count()
            < to_remove
        {
            return Err(self.overtaken());
        }
        let measured = measured_columns(definition);
        for file in entering {
            self.list(file, &measured, &mut entries)?;
        }

        let (tally, table, schema, folder) = (
            Tally::of(&entries),
            Arc::clone(table),
            definition.schema.clone(),
            draft.folder.clone(),
        );
        let encode = move || {
            let (mut groups, mut written) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
            entries.into_iter().for_each(|entry| {
                groups
                    .entry((entry.content != Content::Data, entry.spec))
                    .or_default()
                    .push(entry)
            });
            for ((_, spec), mut entries) in groups {
                // Each manifest then has a narrow range of partitions. The files of one keep their order.
                entries.sort_by(Listed::order);
                for entries in entries.chunks(MAX_ENTRIES) {
                    let path = format!("{folder}{}", Purpose::Manifest.new_name("avro"));
                    written.push((
                        Manifest::encode(
                            table.paths.spell(&path),
                            version,
                            &schema,
                            &table.specs[&spec],
                            entries,
                        )?,
                        path,
                    ));
                }
            }
            Ok(written)
        };
        for ((manifest, bytes), path) in blocking(encode).await? {
            kept.push(Arc::new(manifest));
            draft.files.push((path, bytes.into()));
        }
        Ok((kept, tally))
    }

    /// Adds to `entries` that of a file which is new, and that of the delete file which it has got.
    fn list(
        &self,
        file: &DataFile,
        measured: &Measured<'_>,
        entries: &mut Vec<Listed>,
    ) -> Result<()> {
        let (paths, version) = (&self.table().paths, self.next_version() as i64);
        let partition = self
            .view
            .slots
            .iter()
            .find_map(|(&spec, slots)| Some((spec, slots.parse(&file.partition)?)))
            .ok_or_else(|| self.overtaken())?;
        let spelling = paths.spelling_of(file);
        if let Some((deletes, path)) = file
            .deletes
            .as_ref()
            .and_then(|deletes| Some((deletes, deletes.path.as_ref()?)))
        {
            // Older readers tell the one data file by these bounds.
            let bounds = vec![(FILE_PATH, [(); 2].map(|()| spelling.clone().into_bytes()))];
            let measures = Measures {
                bounds,
                referenced: Some(spelling.clone()),
                ..Measures::default()
            };
            entries.push(Listed::new(
                version,
                paths.spell(path),
                partition.clone(),
                deletes.rows,
                deletes.size,
                &measures,
            ));
        }
        if file.spelling.is_none() {
            let rows = file.whole().rows.unwrap_or(0);
            entries.push(Listed::new(
                version,
                spelling,
                partition,
                rows,
                file.size,
                &measures(file, rows, measured),
            ));
        }
        Ok(())
    }
}

/// The id and the type of each column that manifests have counts of, and whether they have its bounds, by its stored name.
type Measured<'a> = HashMap<&'a str, (i32, Primitive, bool)>;

fn measured_columns(definition: &Definition) -> Measured<'_> {
    let columns = definition.schema.fields.iter().filter_map(|column| {
        let (counts, bounds) = Settings(&definition.properties).metrics(&column.name);
        Some((
            definition.names.stored(column.id),
            (column.id, column.primitive().filter(|_| counts)?, bounds),
        ))
    });
    columns.collect()
}

fn measures(file: &DataFile, rows: u64, measured: &Measured<'_>) -> Measures {
    let (mut measures, FileStatistics::Measured(columns)) = (Measures::default(), &file.statistics)
    else {
        return Measures::default();
    };
    for (column, &(id, kind, has_bounds)) in columns
        .iter()
        .filter_map(|column| Some((column, measured.get(column.column.as_str())?)))
    {
        measures.values.push((id, rows));
        measures.nulls.push((id, column.nulls));
        // A NaN is an extreme, and hides the one that it takes the place of.
        if column
            .extremes
            .iter()
            .flatten()
            .any(|value| matches!(value, Value::Float(float) if float.is_nan()))
        {
            continue;
        }
        measures
            .nans
            .extend(column.data_type.is_floating().then_some((id, 0)));
        let bounds = column
            .extremes
            .as_ref()
            .filter(|_| has_bounds)
            .and_then(|[least, greatest]| Some([kind.to_bytes(least)?, kind.to_bytes(greatest)?]));
        measures.bounds.extend(bounds.map(|bounds| (id, bounds)));
    }
    measures
}

/// The spellings of the manifests that are worth merging now.
fn to_merge(manifests: &[Arc<Manifest>]) -> HashSet<String> {
    let (mut groups, size) = (HashMap::<_, Vec<_>>::new(), |manifest: &&Arc<Manifest>| {
        manifest.files().unwrap_or(0)
    });
    for manifest in manifests
        .iter()
        .filter(|manifest| size(manifest) < MAX_ENTRIES as u64 / 2)
    {
        groups
            .entry((manifest.spec, manifest.has_deletes))
            .or_default()
            .push(manifest);
    }
    let alike = groups.into_values().map(|mut group| {
        keep_alike(&mut group, size);
        group
    });
    alike
        .filter(|group| group.len() >= MERGED_AT_ONCE)
        .flatten()
        .map(|manifest| manifest.spelling.clone())
        .collect()
}
