//! A table in one of its schemas: how the entries of its manifests become the table layer's files.

mod diff;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::Fields;
use async_stream::try_stream;
use futures::{StreamExt, TryStreamExt};
use lakehead_connector::{Counter, PartitionFilter, Result, Statistics, TableSchema, Value};
use lakehead_formats::normalize;
use lakehead_table::partitioning::{Level, Partitioning};
use lakehead_table::{Bounds, DataFile, FileStatistics, Files};

use crate::definition::Definition;
use crate::deletes::{DeleteFile, Index};
use crate::manifest::{Entry, Manifest};
use crate::schema::{Columns, Field, Schema, columns};
use crate::spec::{Slots, partition_columns};
use crate::table::Table;
use crate::values::Primitive;
use crate::zone::{Known, Sources, sources};

/// A listed file keeps the bounds of the whole numbers and times among this many columns, by which joins are ordered.
const BOUNDED_COLUMNS: usize = 16;

pub(crate) type Manifests = Arc<[Arc<Manifest>]>;

pub(crate) struct View {
    pub(crate) table: Arc<Table>,
    pub(crate) definition: Definition,
    pub(crate) columns: Columns,
    sources: Sources,
    /// The ids of its partition columns.
    pub(crate) keys: Vec<i32>,
    /// Those of each spec.
    pub(crate) slots: BTreeMap<i32, Slots>,
    /// The columns whose bounds a listed file keeps. Those of a primary key are among them.
    bounded: Vec<(i32, Primitive)>,
}

impl View {
    pub(crate) fn new(table: &Arc<Table>, schema: &Schema) -> Result<Arc<Self>> {
        let (definition, mut columns) = (
            Definition::new(table.metadata(), schema)?,
            Columns::new(schema.fields.clone(), &table.metadata().name_mapping()?)?,
        );
        definition.names.add_aliases(&mut columns.ids.names);
        let (keys, primary_key) = (
            Vec::from_iter(
                partition_columns(&table.specs, &schema.fields)
                    .iter()
                    .map(|key| key.id),
            ),
            definition.primary_key(),
        );
        let bounded = |(position, column): (usize, &Field)| {
            let kind = column.primitive()?;
            (position < BOUNDED_COLUMNS && kind.of_integer(0).is_some()
                || primary_key.contains(&column.name))
            .then_some((column.id, kind))
        };
        Ok(Arc::new(Self {
            table: Arc::clone(table),
            sources: sources(&schema.fields),
            slots: Slots::all(&table.specs, &keys),
            bounded: schema
                .fields
                .iter()
                .enumerate()
                .filter_map(bounded)
                .collect(),
            definition,
            columns,
            keys,
        }))
    }

    /// The table's columns with some `definition`, and the same under their stored names.
    pub(crate) fn schemas(&self, definition: &Definition) -> Result<(TableSchema, TableSchema)> {
        let fields = &definition.schema.fields;
        let names = self
            .keys
            .iter()
            .filter_map(|&key| Some(&fields.iter().find(|column| column.id == key)?.name));
        let stored = TableSchema::new(normalize(&definition.stored(Primitive::arrow)));
        Ok((
            TableSchema::new(normalize(&columns(fields)?)).partitioned_by(names)?,
            stored.partitioned_by(self.keys.iter().map(|&key| definition.names.stored(key)))?,
        ))
    }

    /// That of the spec which new files have.
    pub(crate) fn partitioning(&self) -> Partitioning {
        let id = self.table.metadata().default_spec_id;
        let Some((levels, slots)) = self.table.specs.get(&id).zip(self.slots.get(&id)) else {
            return Partitioning::default();
        };
        let levels = levels
            .iter()
            .zip(&slots.places)
            .filter_map(|(level, place)| {
                Some(Level {
                    name: level.name.clone(),
                    column: self.definition.names.stored(level.source?).to_owned(),
                    transform: level.transform?,
                    position: place.as_ref()?.0,
                })
            });
        Partitioning {
            mark: slots.mark.clone(),
            levels: levels.collect(),
        }
    }

    /// The files in `manifests` that `filter` leaves.
    pub(crate) fn files(
        self: Arc<Self>,
        manifests: Manifests,
        filter: Arc<PartitionFilter>,
    ) -> Files {
        let files = try_stream! {
            let index = Index::from_iter(self.delete_files(self.chosen(&manifests, true, &filter)).await?);
            let (view, chosen) = (Arc::clone(&self), self.chosen(&manifests, false, &filter));
            let convert = move |_: &Table, _: &Manifest, entry: Entry<'_>| match entry.is_live() && view.may_match(&entry, &filter) {
                true => Ok(Some(index.apply(&view.table, &entry, view.data_file(&entry)?))),
                false => Ok(None),
            };
            for await files in self.table.entries(chosen, convert) {
                yield files?;
            }
        };
        files.boxed()
    }

    /// The paths of the delete files in `manifests` that apply to no data file.
    pub(crate) async fn dangling(
        self: &Arc<Self>,
        manifests: &Manifests,
    ) -> Result<HashSet<String>> {
        let all = Arc::new(PartitionFilter::all(&Fields::empty()));
        let deletes = self
            .delete_files(self.chosen(manifests, true, &all))
            .await?;
        let mut paths: HashSet<_> = deletes
            .iter()
            .map(|delete| delete.file.path.clone())
            .collect();
        if paths.is_empty() {
            return Ok(paths);
        }
        let index = Index::from_iter(deletes);
        let mut applied = self
            .table
            .entries(self.chosen(manifests, false, &all), move |_, _, entry| {
                Ok(entry.is_live().then(|| index.find(&entry)))
            });
        while let Some(some) = applied.try_next().await? {
            some.iter()
                .flatten()
                .for_each(|delete| _ = paths.remove(&delete.file.path));
        }
        Ok(paths)
    }

    async fn delete_files(
        &self,
        manifests: impl Iterator<Item = Arc<Manifest>> + Send + 'static,
    ) -> Result<Vec<Arc<DeleteFile>>> {
        let convert = |table: &Table, _: &Manifest, entry: Entry<'_>| {
            entry
                .is_live()
                .then(|| DeleteFile::new(&entry, &table.paths))
                .transpose()
        };
        self.table.entries(manifests, convert).try_concat().await
    }

    /// The manifests of data or of `deletes` that `filter` leaves. Each is judged as it is asked for, since a filter may learn more.
    fn chosen(
        self: &Arc<Self>,
        manifests: &Manifests,
        deletes: bool,
        filter: &Arc<PartitionFilter>,
    ) -> impl Iterator<Item = Arc<Manifest>> + use<> {
        let (view, filter) = (Arc::clone(self), Arc::clone(filter));
        let own = Vec::from_iter(
            manifests
                .iter()
                .filter(|manifest| manifest.has_deletes == deletes && manifest.files() != Some(0))
                .cloned(),
        );
        own.into_iter().filter(move |manifest| {
            let levels = manifest
                .spec
                .and_then(|spec| view.table.specs.get(&spec))
                .map_or(&[][..], Vec::as_slice);
            let may_match = filter.may_match(&Known {
                sources: &view.sources,
                levels,
                partitions: &manifest.partitions,
                metrics: None,
            });
            filter.metrics().add(
                Counter::FilesSkipped,
                manifest
                    .files()
                    .filter(|_| !may_match && !deletes)
                    .unwrap_or(0) as usize,
            );
            may_match
        })
    }

    fn may_match(&self, entry: &Entry<'_>, filter: &PartitionFilter) -> bool {
        let partitions = Vec::from_iter(
            entry
                .partition
                .iter()
                .map(|value| value.clone().map(Statistics::constant).unwrap_or_default()),
        );
        let may_match = filter.may_match(&Known {
            sources: &self.sources,
            levels: entry.levels,
            partitions: &partitions,
            metrics: Some(entry.metrics),
        });
        if !may_match {
            filter.metrics().add(Counter::FilesSkipped, 1);
        }
        may_match
    }

    /// The file of an entry, with no row deleted.
    fn data_file(&self, entry: &Entry<'_>) -> Result<DataFile> {
        entry.check()?;
        let bounds = |&(id, kind): &(i32, Primitive)| {
            let known = entry.metrics.of(id, kind);
            let extremes =
                Some([known.min, known.max]).filter(|both| !both.iter().any(Value::is_null))?;
            Some(Bounds {
                column: self.definition.names.stored(id).to_owned(),
                data_type: kind.arrow(),
                nulls: known.may_hold_null.into(),
                extremes: Some(extremes),
            })
        };
        Ok(DataFile {
            path: self.table.paths.resolve(entry.spelling)?,
            size: entry.size,
            partition: self
                .slots
                .get(&entry.spec)
                .map(|slots| slots.spell(&entry.partition))
                .unwrap_or_default(),
            rows: Some(entry.metrics.rows),
            statistics: FileStatistics::Measured(self.bounded.iter().filter_map(bounds).collect()),
            spelling: Some(entry.spelling.to_owned()),
            implied: self
                .columns
                .implied(entry.identities().filter(|(id, _)| !self.keys.contains(id))),
            deletes: None,
        })
    }
}
