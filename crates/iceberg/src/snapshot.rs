//! One snapshot of a table, as the table layer sees it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use arrow::datatypes::Fields;
use async_stream::try_stream;
use futures::future::{self, BoxFuture};
use futures::{FutureExt, Stream, StreamExt, stream};
use lakehead_connector::{
    Alteration, Counter, Error, PartitionFilter, Result, Statistics, TableSchema, Value,
    VersionInfo, WriteRequest,
};
use lakehead_store::blocking;
use lakehead_table::{
    Attempt, Bounds, Change, Commit, DataFile, Deletes, FileStatistics, Files, Layout, Metadata,
    Positions, Snapshot, TableLocation, VersionedSnapshot,
};
use roaring::RoaringTreemap;

use crate::deletes::{DeleteFile, Deleted, Index};
use crate::error::{read_only, unreadable};
use crate::manifest::{Entry, Manifest, Specs};
use crate::metadata::{SnapshotEntry, TableMetadata};
use crate::paths::Paths;
use crate::schema::{Columns, Field, Schema};
use crate::transform::Transform;
use crate::values::Primitive;
use crate::zone::{Known, Level, Sources, sources};

/// How many manifests are read at once.
const READ_AHEAD: usize = 8;
/// A listed file keeps the bounds of this many columns, by which joins are ordered.
const BOUNDED_COLUMNS: usize = 16;

pub(crate) struct IcebergSnapshot {
    table: Arc<TableMetadata>,
    /// A new table has none.
    id: Option<i64>,
    paths: Paths,
    columns: Columns,
    sources: Sources,
    specs: Specs,
    /// The ids of its partition columns.
    keys: Vec<i32>,
    manifests: Vec<Manifest>,
    metadata: Metadata,
    /// Those of the files listed so far that have lost rows. The descriptor of their [`Deletes`] is the place here.
    deleted: Mutex<Vec<Arc<Deleted>>>,
}

impl IcebergSnapshot {
    /// It has no files until it has [loaded](Self::load) them.
    pub(crate) fn new(
        paths: Paths,
        table: &Arc<TableMetadata>,
        id: Option<i64>,
        schema: &Schema,
    ) -> Result<Self> {
        let columns = Columns::new(schema.fields.clone(), &table.name_mapping()?)?;
        let specs: Specs = table
            .partition_specs
            .iter()
            .map(|spec| (spec.spec_id, Level::all(spec, table).into()))
            .collect();
        let keys = partition_columns(table, &specs, &columns.fields);
        let schema = TableSchema::new(columns.arrow.clone())
            .partitioned_by(keys.iter().map(|key| &key.name))?;
        let metadata = Metadata {
            version: id.unwrap_or(0) as u64,
            id: table.table_uuid.clone(),
            stored: schema.clone(),
            schema,
            primary_key: Vec::new(),
            maps_columns: true,
            widens_types: true,
            dropped: BTreeSet::new(),
            field_ids: columns.ids.clone(),
            properties: table.properties.clone(),
            markers: Default::default(),
            file_retention: None,
            commit_retention: None,
        };
        Ok(Self {
            table: Arc::clone(table),
            id,
            paths,
            keys: keys.iter().map(|key| key.id).collect(),
            sources: sources(&columns.fields),
            columns,
            specs,
            manifests: Vec::new(),
            metadata,
            deleted: Mutex::default(),
        })
    }

    /// Reads the manifest list of its `entry` in the metadata file at `path`.
    pub(crate) async fn load(&mut self, entry: &SnapshotEntry, path: &str) -> Result<()> {
        self.manifests = match (&entry.manifest_list, &entry.manifests) {
            (Some(list), _) => {
                let path = self.paths.resolve(list)?;
                match Manifest::list(&self.paths.read(&path).await?, &self.specs) {
                    Ok(none) if none.is_empty() && entry.count("total-data-files") > 0 => {
                        Err(unreadable("it is empty, and its snapshot has files"))
                    }
                    outcome => outcome,
                }
                .map_err(|error| error.in_file(&path))?
            }
            (None, Some(manifests)) => manifests
                .iter()
                .map(|spelling| Manifest::unlisted(spelling))
                .collect(),
            (None, None) => return Err(unreadable("its snapshot has no manifests").in_file(path)),
        };
        Ok(())
    }

    /// What `convert` makes of the entries in the manifests of data or of `deletes` that `filter` leaves, a manifest at a time.
    fn entries<T: Send + 'static>(
        self: &Arc<Self>,
        deletes: bool,
        filter: &Arc<PartitionFilter>,
        convert: impl Fn(&Self, Entry<'_>) -> Result<Option<T>> + Send + Sync + 'static,
    ) -> impl Stream<Item = Result<Vec<T>>> + Send + 'static {
        let (snapshot, filter, convert) = (Arc::clone(self), Arc::clone(filter), Arc::new(convert));
        let read = move |index: usize| {
            let manifest = &snapshot.manifests[index];
            let levels = manifest
                .spec
                .and_then(|spec| snapshot.specs.get(&spec))
                .map_or(&[][..], Arc::as_ref);
            let known = Known {
                sources: &snapshot.sources,
                levels,
                partitions: &manifest.partitions,
                metrics: None,
            };
            if manifest.has_deletes != deletes || manifest.files == Some(0) {
                return None;
            }
            if !filter.may_match(&known) {
                filter.metrics().add(
                    Counter::FilesSkipped,
                    manifest.files.filter(|_| !deletes).unwrap_or(0) as usize,
                );
                return None;
            }
            let (snapshot, convert) = (Arc::clone(&snapshot), Arc::clone(&convert));
            Some(async move {
                let path = snapshot
                    .paths
                    .resolve(&snapshot.manifests[index].spelling)?;
                let bytes = snapshot.paths.read(&path).await?;
                blocking(move || {
                    let mut all = Vec::new();
                    let each =
                        |entry: Entry<'_>| convert(&snapshot, entry).map(|kept| all.extend(kept));
                    snapshot.manifests[index]
                        .read(&bytes, &snapshot.specs, each)
                        .map_err(|error| error.in_file(&path))?;
                    Ok(all)
                })
                .await
            })
        };
        stream::iter((0..self.manifests.len()).filter_map(read))
            .buffered(READ_AHEAD)
            .boxed()
    }

    /// The file of an entry, unless `filter` rules it out.
    fn data_file(
        &self,
        entry: &Entry<'_>,
        filter: &PartitionFilter,
        deletes: &Index,
    ) -> Result<Option<DataFile>> {
        let partitions = Vec::from_iter(
            entry
                .partition
                .iter()
                .map(|value| value.clone().map(Statistics::constant).unwrap_or_default()),
        );
        let known = Known {
            sources: &self.sources,
            levels: entry.levels,
            partitions: &partitions,
            metrics: Some(entry.metrics),
        };
        if !filter.may_match(&known) {
            filter.metrics().add(Counter::FilesSkipped, 1);
            return Ok(None);
        }
        entry.check()?;
        let spell = |key: &i32| {
            entry
                .identities()
                .find(|(id, _)| id == key)
                .and_then(|(_, value)| spelled(value))
        };
        let mut file = DataFile {
            path: self.paths.resolve(entry.spelling)?,
            size: entry.size,
            partition: self.keys.iter().map(spell).collect(),
            rows: Some(entry.metrics.rows),
            statistics: self.bounds(entry),
            spelling: Some(entry.spelling.to_owned()),
            implied: self
                .columns
                .implied(entry.identities().filter(|(id, _)| !self.keys.contains(id))),
            deletes: None,
        };
        if let Some(deleted) = deletes.find(entry, &file) {
            let (count, mut all) = (
                deleted.count(),
                self.deleted.lock().unwrap_or_else(PoisonError::into_inner),
            );
            file.rows = count.and_then(|count| entry.metrics.rows.checked_sub(count));
            file.deletes = Some(Deletes {
                descriptor: all.len().to_string(),
                rows: count.unwrap_or(0),
                path: None,
            });
            all.push(Arc::new(deleted));
        }
        Ok(Some(file))
    }

    fn bounds(&self, entry: &Entry<'_>) -> FileStatistics {
        let bounds = |column: &Field| {
            let kind = column
                .primitive()
                .filter(|kind| kind.of_integer(0).is_some())?;
            let known = entry.metrics.of(column.id, kind);
            let extremes =
                Some([known.min, known.max]).filter(|both| !both.iter().any(Value::is_null))?;
            Some(Bounds {
                column: column.name.clone(),
                data_type: kind.arrow(),
                nulls: known.may_hold_null.into(),
                extremes: Some(extremes),
            })
        };
        FileStatistics::Measured(
            self.columns
                .fields
                .iter()
                .take(BOUNDED_COLUMNS)
                .filter_map(bounds)
                .collect(),
        )
    }

    fn refusal<T>(&self) -> Result<T> {
        Err(read_only(&self.paths.location))
    }
}

/// The columns that every spec has as they are, and whose values have one spelling as text. Others prune by their bounds.
fn partition_columns<'a>(
    table: &TableMetadata,
    specs: &Specs,
    columns: &'a [Field],
) -> Vec<&'a Field> {
    use Primitive::*;
    let is_key = |column: &&Field| {
        let is_identity = |level: &Level| {
            level.source == Some(column.id) && level.transform == Transform::Identity
        };
        matches!(
            column.primitive(),
            Some(Boolean | Int | Long | Date | String)
        ) && specs.values().all(|levels| levels.iter().any(is_identity))
    };
    let (levels, mut seen) = (
        table.partition_specs.iter().flat_map(|spec| &spec.fields),
        BTreeSet::new(),
    );
    let ids = levels
        .filter_map(|level| level.source_id)
        .filter(|&id| seen.insert(id));
    ids.filter_map(|id| columns.iter().find(|column| column.id == id))
        .filter(is_key)
        .collect()
}

fn spelled(value: &Value) -> Option<String> {
    match value {
        Value::Bool(truth) => Some(truth.to_string()),
        Value::Int(number) => Some(number.to_string()),
        Value::Text(text) => Some(text.clone()),
        // A day that has no spelling must not pass for null.
        Value::Date(day) => Some(
            arrow::temporal_conversions::date32_to_datetime(*day)
                .map_or(format!("day {day}"), |time| time.date().to_string()),
        ),
        _ => None,
    }
}

impl Snapshot for IcebergSnapshot {
    fn version(&self) -> Option<u64> {
        Some(self.metadata.version)
    }

    fn files(self: Arc<Self>, filter: Arc<PartitionFilter>) -> Files {
        let files = try_stream! {
            let mut index = Index::default();
            for await deletes in self.entries(true, &filter, |snapshot, entry| DeleteFile::new(&entry, &snapshot.paths).map(Some)) {
                deletes?.into_iter().for_each(|(scope, file)| index.add(scope, file));
            }
            let own = Arc::clone(&filter);
            for await files in self.entries(false, &filter, move |snapshot, entry| snapshot.data_file(&entry, &own, &index)) {
                yield files?;
            }
        };
        files.boxed()
    }

    fn positions(&self) -> BoxFuture<'_, Result<Positions>> {
        future::ready(self.refusal()).boxed()
    }

    fn layout(self: Arc<Self>, _: &WriteRequest) -> BoxFuture<'_, Result<Layout>> {
        future::ready(self.refusal()).boxed()
    }

    fn commits_since<'a>(
        &'a self,
        _: Option<u64>,
        _: &'a Arc<PartitionFilter>,
    ) -> BoxFuture<'a, Result<Vec<Commit>>> {
        future::ready(self.refusal()).boxed()
    }

    fn try_commit<'a>(&'a self, _: &'a Change) -> BoxFuture<'a, Result<Attempt>> {
        future::ready(self.refusal()).boxed()
    }

    fn is_followed_by<'a>(&'a self, _: &'a Change) -> BoxFuture<'a, Result<bool>> {
        future::ready(self.refusal()).boxed()
    }

    fn versioned(self: Arc<Self>) -> Option<Arc<dyn VersionedSnapshot>> {
        Some(self)
    }
}

impl VersionedSnapshot for IcebergSnapshot {
    fn location(&self) -> &TableLocation {
        &self.paths.location
    }

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn file_count(&self) -> u64 {
        let of_data = self
            .manifests
            .iter()
            .filter(|manifest| !manifest.has_deletes);
        of_data.fold(0, |all, manifest| {
            manifest.files.unwrap_or(1).saturating_add(all)
        })
    }

    fn statistics<'a>(&'a self, file: &DataFile) -> Box<dyn Fn(&str) -> Statistics + 'a> {
        let measured = match &file.statistics {
            FileStatistics::Measured(columns) => columns.clone(),
            _ => Vec::new(),
        };
        Box::new(move |column| {
            let extremes = measured
                .iter()
                .find(|bounds| bounds.column == column)
                .and_then(|bounds| bounds.extremes.clone());
            extremes
                .map(|[min, max]| Statistics::between(min, max))
                .unwrap_or_default()
        })
    }

    fn deleted_rows<'a>(&'a self, deletes: &'a Deletes) -> BoxFuture<'a, Result<RoaringTreemap>> {
        let all = self.deleted.lock().unwrap_or_else(PoisonError::into_inner);
        let deleted = deletes
            .descriptor
            .parse()
            .ok()
            .and_then(|place: usize| all.get(place).cloned());
        async move {
            let deleted =
                deleted.ok_or_else(|| Error::invalid("the file is not one of this snapshot's"))?;
            deleted.positions(&self.table, &self.paths).await
        }
        .boxed()
    }

    fn lineage(&self) -> Option<Vec<VersionInfo>> {
        Some(self.table.lineage(self.id))
    }

    fn check_alteration(&self, _: &Alteration) -> Result<()> {
        self.refusal()
    }

    fn storable(&self, _: &Fields) -> Result<Fields> {
        self.refusal()
    }

    fn layout_of(&self, _: &TableSchema) -> Result<Layout> {
        self.refusal()
    }

    fn commit(&self, _: u64) -> BoxFuture<'_, Result<Option<Commit>>> {
        future::ready(self.refusal()).boxed()
    }

    fn removed_since(&self, _: SystemTime) -> BoxFuture<'_, Result<Vec<String>>> {
        future::ready(self.refusal()).boxed()
    }

    fn first_version(&self) -> BoxFuture<'_, Result<u64>> {
        future::ready(self.refusal()).boxed()
    }

    fn sync(&self, _: Range<u64>) -> BoxFuture<'_, Result<()>> {
        future::ready(self.refusal()).boxed()
    }

    fn checkpoint(self: Arc<Self>, _: bool) -> BoxFuture<'static, Result<()>> {
        future::ready(self.refusal()).boxed()
    }

    fn expire(&self, _: u64, _: SystemTime) -> BoxFuture<'_, Result<()>> {
        future::ready(self.refusal()).boxed()
    }

    fn erase(self: Arc<Self>) -> BoxFuture<'static, Result<()>> {
        future::ready(self.refusal()).boxed()
    }
}
