//! One version of a table: its last checkpoint, and the commits since.

mod erase;
mod replay;
mod write;

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use arrow::datatypes::Fields;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakehead_connector::{
    Alteration, Error, PartitionFilter, Result, Statistics, TableSchema, WriteRequest,
};
use lakehead_formats::{FieldIds, normalize};
use lakehead_table::{
    Attempt, Change, Commit, DataFile, Deletes, DeletionVectors, Dropped, FileStatistics, Files,
    Layout, Metadata, Positions, Snapshot, TableLocation, VersionedSnapshot, commits_between,
    layout_for,
};
use roaring::RoaringTreemap;
use serde_json::Value as Json;

use self::erase::ERASED;
use crate::actions::{Actions, FileAction, unreadable};
use crate::checkpoint::{Checkpoint, Pruner};
use crate::commit::{commit_of, data_file, markers};
use crate::definition::Definition;
use crate::log::Log;
use crate::paths::{self, is_misspelt};
use crate::types::storable;
use crate::{deletion_vector, statistics, streams};

/// How many commits are fetched at once.
const READ_AHEAD: usize = 32;

pub(crate) struct DeltaSnapshot {
    log: Log,
    checkpoint: Checkpoint,
    /// The first version that the checkpoint lacks, and the commits from there.
    start: u64,
    commits: Vec<Actions>,
    definition: Definition,
    metadata: Metadata,
    /// That of its own columns, once it has been asked for.
    layout: OnceLock<Result<Layout>>,
}

impl DeltaSnapshot {
    /// That of a version, or of the latest. `None` is a table that has no commit.
    pub(crate) async fn load(log: &Log, wanted: Option<u64>) -> Result<Option<Self>> {
        let (listing, root) = (log.list_for(wanted).await?, &log.location.root);
        let Some(&latest) = listing
            .commits
            .last()
            .max(listing.checkpoints.keys().last())
        else {
            return Ok(None);
        };
        let version = wanted.unwrap_or(latest);
        let last_checkpoint = listing.checkpoints.range(..=version).next_back();
        let is_expired = last_checkpoint.is_none() && !listing.commits.contains(&0);
        if version > latest || wanted.is_some() && is_expired {
            let first = if listing.commits.contains(&0) {
                Some(&0)
            } else {
                listing.checkpoints.keys().next()
            };
            let known = first
                .filter(|_| version <= latest)
                .map_or(format!("Its latest is {latest}."), |first| {
                    format!("It has {first} to {latest}.")
                });
            return Err(
                Error::invalid(format!("{root} has no version {version}.")).with_hint(known)
            );
        }
        let (start, parts) =
            last_checkpoint.map_or((0, &[][..]), |(version, parts)| (version + 1, parts));
        let read = |version| async move {
            let missing = || {
                Error::damaged("it is missing.")
                    .in_file(&log.commit_path(version))
                    .with_hint("Restore it.")
            };
            log.read(version).await?.ok_or_else(missing)
        };
        let commits = stream::iter(start..version + 1)
            .map(read)
            .buffered(READ_AHEAD)
            .try_collect()
            .boxed();
        let (checkpoint, commits) = futures::try_join!(Checkpoint::open(log, parts), commits)?;
        let snapshot = Self::new(log, checkpoint, start, commits, version);
        snapshot
            .map(Some)
            .map_err(|error| error.at(format_args!("the Delta table {root}")))
    }

    fn new(
        log: &Log,
        checkpoint: Checkpoint,
        start: u64,
        commits: Vec<Actions>,
        version: u64,
    ) -> Result<Self> {
        let all = || [&checkpoint.actions].into_iter().chain(&commits);
        let protocol = all().rev().find_map(|actions| actions.protocol.clone());
        let table = all().rev().find_map(|actions| actions.metadata.clone());
        let (protocol, table) = protocol
            .zip(table)
            .ok_or_else(|| unreadable("its log has no protocol, or no metadata"))?;
        let definition = Definition::new(protocol, table)?;
        let (schema, table) = (definition.schema()?, &definition.metadata);
        let labelled = definition.stored(&schema)?;
        let stored = TableSchema::new(normalize(labelled.columns().fields()));
        let metadata = Metadata {
            version,
            label: version,
            rolled_back_to: None,
            partitioning: None,
            id: table.id.clone(),
            stored: stored.partitioned_by(labelled.keys().iter().map(|key| key.name()))?,
            schema,
            primary_key: definition.primary_key(),
            maps_columns: definition.maps_columns(),
            widens_types: definition.widens_types(),
            dropped: definition.dropped().into_iter().collect(),
            field_ids: FieldIds {
                names: definition.names_by_id(),
                ..FieldIds::default()
            },
            properties: table
                .configuration
                .iter()
                .filter_map(|(name, value)| Some((name.clone(), value.clone()?)))
                .collect(),
            markers: markers(all().flat_map(|actions| &actions.transactions)),
            file_retention: table.file_retention(),
            commit_retention: table.commit_retention(),
        };
        Ok(Self {
            log: log.clone(),
            checkpoint,
            start,
            commits,
            definition,
            metadata,
            layout: OnceLock::new(),
        })
    }
}

impl Snapshot for DeltaSnapshot {
    fn version(&self) -> Option<u64> {
        Some(self.metadata.version)
    }

    fn files(self: Arc<Self>, filter: Arc<PartitionFilter>) -> Files {
        // With no partition values, such a file would be pruned by any filter.
        if self.has_erased_file() {
            let (root, version) = (&self.log.location.root, self.metadata.version);
            let error = Error::conflict(format!(
                "a vacuum has erased rows that version {version} of {root} had."
            ))
            .about(root);
            return stream::iter([Err(error)]).boxed();
        }
        let pruner = Pruner::new(filter, self.metadata.stored.keys());
        let actions = Arc::clone(&self).added(pruner);
        let file = move |mut action: FileAction| {
            action.partition_values.get_or_insert_default();
            match action.size {
                Some(_) => data_file(action, &self.log.location.root, self.metadata.stored.keys()),
                None => Err(
                    unreadable(format_args!("it adds {} with no size", action.path))
                        .at(&self.log.folder),
                ),
            }
        };
        actions
            .map(move |actions| actions?.into_iter().map(&file).collect())
            .boxed()
    }

    fn positions(&self) -> BoxFuture<'_, Result<Positions>> {
        streams::positions(&self.log.location, &self.metadata).boxed()
    }

    fn layout(self: Arc<Self>, request: &WriteRequest) -> BoxFuture<'_, Result<Layout>> {
        async move {
            let layout = layout_for(Arc::clone(&self) as _, request).await?;
            self.check_keeps_protocol(&layout.schema).map(|()| layout)
        }
        .boxed()
    }

    fn commits_since<'a>(
        &'a self,
        version: Option<u64>,
        _: &'a Arc<PartitionFilter>,
    ) -> BoxFuture<'a, Result<Vec<Commit>>> {
        // What an erasure has left of a commit no longer says which files it changed.
        let is_erased = |commit: &&Commit| {
            let mut files = commit.entering().chain(commit.leaving());
            files.any(|file| {
                file.spelling
                    .as_ref()
                    .is_some_and(|path| path.starts_with(ERASED))
            })
        };
        async move {
            let commits = commits_between(
                self,
                version.map_or(0, |version| version + 1)..=self.metadata.version,
            )
            .await?;
            match commits.iter().find(is_erased) {
                Some(erased) => Err(self.log.location.expired(erased.version)),
                None => Ok(commits),
            }
        }
        .boxed()
    }

    fn try_commit<'a>(&'a self, change: &'a Change) -> BoxFuture<'a, Result<Attempt>> {
        async {
            Ok(self
                .log
                .write(self.metadata.version + 1, &self.actions_of(change).await?)
                .await)
        }
        .boxed()
    }

    fn is_followed_by<'a>(&'a self, change: &'a Change) -> BoxFuture<'a, Result<bool>> {
        self.log.holds(self.metadata.version + 1, change).boxed()
    }

    fn after_commit<'a>(&'a self, _: &'a Change) -> BoxFuture<'a, Result<()>> {
        self.checkpoint_next().boxed()
    }

    fn marker(&self, name: &str) -> Option<u64> {
        self.metadata.markers.get(name).copied()
    }

    fn versioned(self: Arc<Self>) -> Option<Arc<dyn VersionedSnapshot>> {
        Some(self)
    }
}

impl VersionedSnapshot for DeltaSnapshot {
    fn location(&self) -> &TableLocation {
        &self.log.location
    }

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn file_count(&self) -> u64 {
        let change = |count: u64, commit: &Actions| {
            (count + commit.added.len() as u64).saturating_sub(commit.removed.len() as u64)
        };
        self.commits
            .iter()
            .fold(self.checkpoint.file_count(), change)
    }

    fn statistics<'a>(&'a self, file: &DataFile) -> Box<dyn Fn(&str) -> Statistics + 'a> {
        let json = match &file.statistics {
            FileStatistics::Stored(text) => serde_json::from_str(text).unwrap_or_default(),
            _ => Json::Null,
        };
        let Metadata { schema, stored, .. } = &self.metadata;
        Box::new(move |column| match schema.columns().index_of(column) {
            Ok(position) => statistics::of_column(&json, stored.columns().field(position)),
            Err(_) => Statistics::default(),
        })
    }

    fn deletion_vectors(&self) -> Option<&dyn DeletionVectors> {
        self.definition.writes_vectors().then_some(self)
    }

    fn feed_layout(&self) -> Option<Result<Layout>> {
        self.has_feed().then(|| self.layout_of_feed())
    }

    fn check_alteration(&self, alteration: &Alteration) -> Result<()> {
        self.altered(alteration).map(drop)
    }

    fn storable(&self, columns: &Fields) -> Result<Fields> {
        storable(columns)
    }

    fn layout_of(&self, schema: &TableSchema) -> Result<Layout> {
        match *schema == self.metadata.schema {
            true => self
                .layout
                .get_or_init(|| self.layout_in(&self.definition, schema))
                .clone(),
            false => self.layout_in(
                &self.definition.with_columns(schema.columns().fields()),
                schema,
            ),
        }
    }

    fn commit(&self, version: u64) -> BoxFuture<'_, Result<Option<Commit>>> {
        let convert = move |actions: &Actions| {
            commit_of(
                version,
                actions,
                &self.log.location.root,
                self.metadata.stored.keys(),
            )
        };
        async move {
            match version
                .checked_sub(self.start)
                .and_then(|index| self.commits.get(index as usize))
            {
                Some(held) => convert(held).map(Some),
                None => self
                    .log
                    .read(version)
                    .await?
                    .as_ref()
                    .map(convert)
                    .transpose(),
            }
        }
        .boxed()
    }

    fn removed_since(&self, cutoff: SystemTime) -> BoxFuture<'_, Result<Vec<String>>> {
        let path = |file: &FileAction| paths::resolve(&file.path, &self.log.location.root);
        async move { self.tombstones(cutoff).await?.iter().map(path).collect() }.boxed()
    }

    fn first_version(&self) -> BoxFuture<'_, Result<u64>> {
        async {
            Ok(self
                .log
                .list(0)
                .await?
                .commits
                .first()
                .copied()
                .unwrap_or(self.metadata.version))
        }
        .boxed()
    }

    fn sync(&self, foreign: Range<u64>) -> BoxFuture<'_, Result<()>> {
        self.log.sync(foreign).boxed()
    }

    fn must_rewrite(&self, file: &DataFile) -> bool {
        is_misspelt(file)
    }

    fn checkpoint(self: Arc<Self>, even_early: bool) -> BoxFuture<'static, Result<()>> {
        self.checkpoint_if_due(even_early).boxed()
    }

    fn expire(&self, version: u64, cutoff: SystemTime) -> BoxFuture<'_, Result<()>> {
        self.log.expire(version, cutoff).boxed()
    }

    fn dropped(&self) -> Dropped {
        match self.definition.has_dropped_unnamed() {
            true => Dropped::Unnamed,
            false => Dropped::Named(self.metadata.dropped.clone()),
        }
    }

    fn erase(self: Arc<Self>) -> BoxFuture<'static, Result<()>> {
        self.erase_others().boxed()
    }
}

impl DeletionVectors for DeltaSnapshot {
    fn write<'a>(
        &'a self,
        rows: &'a [(DataFile, RoaringTreemap)],
    ) -> BoxFuture<'a, Result<Vec<Deletes>>> {
        deletion_vector::write(&self.log.location, rows).boxed()
    }
}
