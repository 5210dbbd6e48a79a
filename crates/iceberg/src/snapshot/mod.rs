//! One snapshot of a table, as the table layer sees it.

mod commit;
mod layout;
mod manifests;
mod past;
mod summary;

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use arrow::datatypes::Fields;
use futures::FutureExt;
use futures::future::{self, BoxFuture};
use futures::stream::BoxStream;
use lakehead_connector::{
    Alteration, Error, PartitionFilter, Result, Statistics, TableSchema, VersionInfo, WriteRequest,
};
use lakehead_table::{
    Attempt, Change, Commit, DataFile, Deletes, DeletionVectors, Dropped, Expiry, FileStatistics,
    Files, Layout, Ledger, Metadata, Operation, PositionRecords, Positions, Snapshot,
    TableLocation, VersionedSnapshot, attempt, commits_between, layout_for,
};
use roaring::RoaringTreemap;

use crate::definition::storable;
use crate::deletes;
use crate::manifest::Status;
use crate::note::Note;
use crate::properties::KEPT_SNAPSHOTS;
use crate::table::Table;
use crate::timeline::Entry;
use crate::view::{Manifests, View};

pub(crate) struct IcebergSnapshot {
    view: Arc<View>,
    /// A table that is yet to have rows may have none.
    entry: Option<Entry>,
    manifests: Manifests,
    metadata: Metadata,
    /// That of its own columns, once it has been asked for.
    layout: OnceLock<Result<Layout>>,
}

impl IcebergSnapshot {
    /// The table as its metadata file leaves it.
    pub(crate) async fn latest(table: &Arc<Table>) -> Result<Self> {
        let mut snapshot = Self::new(table, table.current()?, None).await?;
        let (metadata, last) = (&mut snapshot.metadata, table.file.timeline.entries.last());
        if last.is_some_and(|last| last.snapshot_id as u64 != metadata.label) {
            metadata.rolled_back_to = Some(metadata.version);
        }
        metadata.version = table.version();
        let note = Note::among(&table.metadata().properties)
            .map_err(|error| error.in_file(&table.file.path))?;
        metadata.markers = note.map(|note| note.markers).unwrap_or_default();
        Ok(snapshot)
    }

    /// The table as of a version.
    pub(crate) async fn at(table: &Arc<Table>, version: u64) -> Result<Self> {
        if version == table.version() {
            return Self::latest(table).await;
        }
        if !(table.first_version()..table.version()).contains(&version) {
            return Err(table.location().expired(version));
        }
        let entry = table.step(version).await?.map(|step| step.entry);
        let first = if entry.is_some() {
            None
        } else {
            table.step(1).await?.map(|step| step.entry)
        };
        let schema = entry
            .as_ref()
            .or(first.as_ref())
            .and_then(|entry| entry.schema_id);
        let mut snapshot = Self::new(table, entry, schema).await?;
        snapshot.metadata.version = version;
        Ok(snapshot)
    }

    /// Any snapshot of `table`, in the schema with this id or else in today's.
    pub(crate) async fn new(
        table: &Arc<Table>,
        entry: Option<Entry>,
        schema: Option<i32>,
    ) -> Result<Self> {
        let described = || {
            let view = View::new(table, table.metadata().schema(schema)?)?;
            Ok((metadata(&view, entry.as_ref())?, view))
        };
        let (metadata, view) = described().map_err(|error: Error| error.at(&table.file.path))?;
        let manifests = match &entry {
            Some(entry) => table.manifests(entry).await?,
            None => Vec::new(),
        };
        Ok(Self {
            view,
            entry,
            manifests: manifests.into(),
            metadata,
            layout: OnceLock::new(),
        })
    }

    fn table(&self) -> &Arc<Table> {
        &self.view.table
    }
}

fn metadata(view: &View, entry: Option<&Entry>) -> Result<Metadata> {
    let (definition, table) = (&view.definition, &view.table);
    let (schema, stored) = view.schemas(definition)?;
    let note = entry.map(|entry| entry.note()).transpose()?.flatten();
    Ok(Metadata {
        version: entry.map_or(0, |entry| entry.sequence_number),
        label: entry.map_or(0, |entry| entry.snapshot_id as u64),
        rolled_back_to: None,
        id: table.metadata().table_uuid.clone(),
        schema,
        stored,
        partitioning: Some(view.partitioning()),
        primary_key: definition.primary_key(),
        maps_columns: true,
        widens_types: true,
        dropped: definition.names.dropped(&definition.schema),
        field_ids: view.columns.ids.clone(),
        properties: definition.properties.clone(),
        markers: note.map(|note| note.markers).unwrap_or_default(),
        file_retention: table.settings().retention(),
        commit_retention: None,
    })
}

impl Snapshot for IcebergSnapshot {
    fn version(&self) -> Option<u64> {
        Some(self.metadata.version)
    }

    fn next_version(&self) -> u64 {
        self.table().next_version()
    }

    fn files(self: Arc<Self>, filter: Arc<PartitionFilter>) -> Files {
        Arc::clone(&self.view).files(Arc::clone(&self.manifests), filter)
    }

    fn positions(&self) -> BoxFuture<'_, Result<Positions>> {
        match self.marker(PositionRecords::STREAMS.marker) {
            Some(number) => PositionRecords::STREAMS
                .read(self.location(), number)
                .boxed(),
            None => future::ok(Positions::new()).boxed(),
        }
    }

    fn layout(self: Arc<Self>, request: &WriteRequest) -> BoxFuture<'_, Result<Layout>> {
        layout_for(self, request).boxed()
    }

    fn commits_since<'a>(
        &'a self,
        version: Option<u64>,
        _: &'a Arc<PartitionFilter>,
    ) -> BoxFuture<'a, Result<Vec<Commit>>> {
        match version.map_or(0, |version| version + 1) {
            first if first < self.table().first_version() => {
                future::err(self.location().expired(first)).boxed()
            }
            first => commits_between(self, first..=self.metadata.version),
        }
    }

    fn try_commit<'a>(&'a self, change: &'a Change) -> BoxFuture<'a, Result<Attempt>> {
        self.commit_once(change).boxed()
    }

    fn is_followed_by<'a>(&'a self, change: &'a Change) -> BoxFuture<'a, Result<bool>> {
        self.table()
            .settle(change, false, self.table().settings())
            .boxed()
    }

    fn after_commit<'a>(&'a self, change: &'a Change) -> BoxFuture<'a, Result<()>> {
        /// A writer that is so many records behind finds its own gone, and tries again.
        const KEPT_RECORDS: u64 = 16;
        match self.marker(PositionRecords::STREAMS.marker) {
            Some(number) if !change.positions.is_empty() && number % KEPT_RECORDS == 0 => {
                PositionRecords::STREAMS
                    .remove_before(self.location(), number.saturating_sub(KEPT_RECORDS))
                    .boxed()
            }
            _ => future::ok(()).boxed(),
        }
    }

    fn marker(&self, name: &str) -> Option<u64> {
        self.metadata.markers.get(name).copied()
    }

    fn versioned(self: Arc<Self>) -> Option<Arc<dyn VersionedSnapshot>> {
        Some(self)
    }
}

impl VersionedSnapshot for IcebergSnapshot {
    fn location(&self) -> &TableLocation {
        self.table().location()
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
            manifest.files().unwrap_or(1).saturating_add(all)
        })
    }

    fn statistics<'a>(&'a self, file: &DataFile) -> Box<dyn Fn(&str) -> Statistics + 'a> {
        let measured = match &file.statistics {
            FileStatistics::Measured(columns) => columns.clone(),
            _ => Vec::new(),
        };
        let extremes = move |column: &str| {
            let stored = self
                .metadata
                .stored
                .columns()
                .field(self.metadata.schema.columns().index_of(column).ok()?)
                .name();
            measured
                .iter()
                .find(|bounds| bounds.column == *stored && !bounds.data_type.is_floating())?
                .extremes
                .clone()
        };
        Box::new(move |column| {
            extremes(column)
                .map(|[min, max]| Statistics::between(min, max))
                .unwrap_or_default()
        })
    }

    fn lineage(&self) -> Option<BoxStream<'static, Result<VersionInfo>>> {
        Some(self.ancestors())
    }

    fn version_labelled(&self, label: u64) -> BoxFuture<'_, Result<u64>> {
        async move {
            self.check_has_versions()?;
            match self.table().labelled(label).await {
                // Before the first snapshot, and after the last.
                Err(_) if label == 0 || label == self.metadata.version + 1 => Ok(label),
                outcome => Ok(outcome?.sequence_number),
            }
        }
        .boxed()
    }

    fn expiry(&self) -> Option<&dyn Expiry> {
        Some(self)
    }

    fn deletion_vectors(&self) -> Option<&dyn DeletionVectors> {
        self.table()
            .settings()
            .writes_delete_files()
            .then_some(self)
    }

    fn check_alteration(&self, alteration: &Alteration) -> Result<()> {
        self.altered(alteration).map(drop)
    }

    fn storable(&self, columns: &Fields) -> Result<Fields> {
        storable(columns)
    }

    fn layout_of(&self, schema: &TableSchema) -> Result<Layout> {
        let definition = &self.view.definition;
        match *schema == self.metadata.schema {
            true => self
                .layout
                .get_or_init(|| self.layout_in(definition))
                .clone(),
            false => self.layout_in(&definition.with_columns(schema.columns().fields())),
        }
    }

    fn commit(&self, version: u64) -> BoxFuture<'_, Result<Option<Commit>>> {
        self.read_commit(version, true).boxed()
    }

    fn summary(&self, version: u64) -> BoxFuture<'_, Result<Option<Commit>>> {
        self.read_commit(version, false).boxed()
    }

    fn first_version(&self) -> BoxFuture<'_, Result<u64>> {
        future::ready(
            self.check_has_versions()
                .map(|()| self.table().first_version()),
        )
        .boxed()
    }

    fn sync(&self, _: Range<u64>) -> BoxFuture<'_, Result<()>> {
        async {
            self.location()
                .store
                .sync(&[self.table().metadata_folder()])
                .await
        }
        .boxed()
    }

    /// Each commit merges manifests. What is left to do is to drop delete files that compaction has made idle, since some readers refuse those.
    fn checkpoint(self: Arc<Self>, even_early: bool) -> BoxFuture<'static, Result<()>> {
        async move {
            if even_early && !self.view.dangling(&self.manifests).await?.is_empty() {
                attempt(self.as_ref(), &Change::new(Operation::Optimize)).await?;
            }
            Ok(())
        }
        .boxed()
    }

    fn dropped(&self) -> Dropped {
        let schema = &self.view.definition.schema;
        Dropped::Named(&self.metadata.dropped | &self.table().metadata().former_names(schema))
    }

    /// The purge has left no [traces](Expiry::has_traces), so only the snapshots that the vacuum has spared can have any.
    fn erase(self: Arc<Self>) -> BoxFuture<'static, Result<()>> {
        async move {
            let (latest, location) = (self.table().folder.latest().await?, self.location());
            let is_old = |id: i64| id as u64 != self.metadata.label && self.table().file.timeline.snapshot(id).is_some();
            let named = latest.metadata().references().filter(|(_, reference)| is_old(reference.snapshot_id));
            let names = Vec::from_iter(named.map(|(name, _)| name));
            let spared = latest.metadata().snapshots.iter().filter(|entry| is_old(entry.snapshot_id)).count();
            if !names.is_empty() {
                location.cx.warn(format!("these branches or tags of {} keep their rows, which may be deleted ones: {}.", location.root, names.join(", ")));
            }
            if spared > names.len() {
                location.cx.warn(format!("{} keeps earlier snapshots, which may have deleted rows: {KEPT_SNAPSHOTS} or a branch's own limits spare them.", location.root));
            }
            Ok(())
        }
        .boxed()
    }
}

impl DeletionVectors for IcebergSnapshot {
    fn write<'a>(
        &'a self,
        rows: &'a [(DataFile, RoaringTreemap)],
    ) -> BoxFuture<'a, Result<Vec<Deletes>>> {
        deletes::write(&self.table().paths, rows).boxed()
    }
}

impl Expiry for IcebergSnapshot {
    fn ledger(&self, cutoff: SystemTime) -> BoxFuture<'_, Result<Ledger>> {
        self.table().ledger(cutoff).boxed()
    }

    fn has_traces(&self) -> BoxFuture<'_, Result<bool>> {
        async {
            Ok(self.metadata.rolled_back_to.is_some()
                || self
                    .manifests
                    .iter()
                    .any(|manifest| manifest.may_have(Status::Deleted))
                || !self.view.dangling(&self.manifests).await?.is_empty())
        }
        .boxed()
    }
}
