//! Keeps a primary key unique: the rows of a change take the place of those that have their keys.
//!
//! That is worked out for the very version that the change is to follow, so it meets no conflict. Files
//! never change, so a further try searches only those that are new.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{DataReader, Error, Result, ScanRequest};
use lakehead_store::cores;
use roaring::RoaringTreemap;

use super::SnapshotFiles;
use super::remove::Removal;
use crate::change::Displaced;
use crate::split::{read, with_row_id};
use crate::{
    Change, DataFile, FileStatistics, KeySet, Metadata, Pick, Purpose, TableLocation,
    VersionedSnapshot, all_files, splits_of,
};

/// About the most keys that are in memory at once. More take further passes over the table's keys.
const KEYS_AT_ONCE: u64 = 4 << 20;

/// A change as it can follow one version.
pub struct Resolved {
    /// It leaves one row for each key.
    pub change: Change,
    /// The files that were written for this try alone.
    own: Vec<DataFile>,
    /// The files of the change that it has no use for.
    spare: Vec<DataFile>,
}

impl Resolved {
    /// Removes the files that are not needed, once it is known whether it `is_committed`.
    pub async fn clean_up(&self, location: &TableLocation, is_committed: bool) {
        let files = if is_committed { &self.spare } else { &self.own };
        if !files.is_empty() {
            location.discard(files).await;
        }
    }
}

impl Change {
    /// Does the search that [`Change::resolve_keys`] needs, so that this has little left to do.
    pub async fn search_keys(
        &self,
        snapshot: &Arc<dyn VersionedSnapshot>,
    ) -> Result<Vec<DataFile>> {
        let is_new =
            |file: &&DataFile| file.spelling.is_none() && file.purpose() != Some(Purpose::Merge);
        let (new, kept): (Vec<_>, Vec<_>) = self.added.iter().partition(is_new);
        let metadata = snapshot.metadata();
        if new.is_empty() || metadata.primary_key.is_empty() {
            return Ok(Vec::new());
        }
        let mut files = all_files(snapshot).try_concat().await?;
        let removed: HashSet<_> = self.removed.iter().map(|file| &file.path).collect();
        files.retain(|file| !removed.contains(&file.path));
        files.extend(kept.into_iter().cloned());
        let old = files.len();
        if old == 0 && are_apart(&new, metadata) {
            return Ok(new.into_iter().cloned().collect());
        }
        files.extend(new.into_iter().cloned());
        self.displaced
            .lock()
            .await
            .search(snapshot, &files, old)
            .await
            .map(|()| files)
    }

    /// This change as it can follow `snapshot`, whose table may have a primary key. Its new files must be
    /// in the order in which they were written.
    pub async fn resolve_keys(&self, snapshot: &Arc<dyn VersionedSnapshot>) -> Result<Resolved> {
        let (mut files, mut change) = (self.search_keys(snapshot).await?, self.clone());
        let has_rows = |file: &DataFile| file.purpose() != Some(Purpose::Keys);
        files.retain(has_rows);
        change.added.retain(has_rows);
        let displaced = self.displaced.lock().await;
        let found = |file: DataFile| {
            displaced
                .rows
                .get(&file.path)
                .map(|rows| (file, rows.clone()))
        };
        let rows: Vec<_> = files.into_iter().filter_map(found).collect();
        if !rows.is_empty() {
            let (location, layout) = (
                snapshot.location(),
                snapshot.layout_of(&snapshot.metadata().schema)?,
            );
            snapshot.deletion_vectors().ok_or_else(|| {
                Error::unsupported(format!(
                    "{} has a primary key, and its deletion vectors are turned off.",
                    location.root
                ))
                .with_hint(
                    "Run ALTER TABLE … SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'true').",
                )
            })?;
            let files = SnapshotFiles(Arc::clone(snapshot));
            Removal::new(&files, rows, &Arc::new(layout), &location.cx)
                .await?
                .join(&mut change);
        }
        let lacking = |of: &Change, other: &Change| {
            let paths: HashSet<_> = other.new_files().map(|file| &file.path).collect();
            Vec::from_iter(
                of.new_files()
                    .filter(|file| !paths.contains(&file.path))
                    .cloned(),
            )
        };
        Ok(Resolved {
            own: lacking(&change, self),
            spare: lacking(self, &change),
            change,
        })
    }
}

impl Displaced {
    /// Finds the rows of `files` whose keys a later one has, of which all from the position `first_new` on are new.
    async fn search(
        &mut self,
        snapshot: &Arc<dyn VersionedSnapshot>,
        files: &[DataFile],
        first_new: usize,
    ) -> Result<()> {
        let (columns, cx) = (snapshot.metadata().key_columns()?, &snapshot.location().cx);
        let request = ScanRequest::new(with_row_id(&columns), cx);
        let mut end = files.len();
        while end > first_new
            && files[..end]
                .iter()
                .any(|file| !self.searched.contains(&file.path))
        {
            let (mut start, mut count) = (end, 0);
            while start > first_new && count < KEYS_AT_ONCE {
                start -= 1;
                count += files[start].rows.unwrap_or(0);
            }
            let mut keys = KeySet::new(Arc::clone(&columns), count as usize)?;
            for file in files[start..end].iter().rev() {
                let mut batches = read(snapshot, file, Pick::Live, &request);
                while let Some(batch) = batches.try_next().await? {
                    self.note(file, positions(&batch, &!&keys.insert(&batch)?));
                }
            }
            let (keys, earlier) = (Arc::new(keys), files[..start].iter());
            let earlier = earlier.filter(|file| !self.searched.contains(&file.path));
            let searches =
                Vec::from_iter(earlier.map(|file| holders(snapshot, file, &keys, &request)));
            let mut found = stream::iter(searches)
                .map(spawned)
                .buffer_unordered(cores());
            while let Some(outcome) = found.next().await {
                let (file, rows) = outcome?;
                self.note(&file, rows);
            }
            end = start;
        }
        self.searched
            .extend(files.iter().map(|file| file.path.clone()));
        Ok(())
    }

    fn note(&mut self, file: &DataFile, rows: RoaringTreemap) {
        if !rows.is_empty() {
            *self.rows.entry(file.path.clone()).or_default() |= rows;
        }
    }
}

/// Whether the bounds of some files that a load has just written show that no two share a key. Each has a key once.
fn are_apart(files: &[&DataFile], table: &Metadata) -> bool {
    let Ok(position) = table.schema.columns().index_of(&table.primary_key[0]) else {
        return false;
    };
    let column = table.stored.columns().field(position);
    let bounds = |file: &&DataFile| match &file.statistics {
        FileStatistics::Measured(all)
            if file.purpose() == Some(Purpose::Load) && !column.data_type().is_floating() =>
        {
            all.iter()
                .find(|bounds| bounds.column == *column.name())?
                .extremes
                .clone()
        }
        _ => None,
    };
    let all: Option<Vec<_>> = files.iter().map(bounds).collect();
    all.is_some_and(|all| {
        all.windows(2)
            .all(|pair| pair[0][1].compare(&pair[1][0]) == Some(Ordering::Less))
    })
}

/// The positions of the rows in `file` that have one of `keys`, deleted or not.
fn holders(
    snapshot: &Arc<dyn VersionedSnapshot>,
    file: &DataFile,
    keys: &Arc<KeySet>,
    request: &ScanRequest,
) -> impl Future<Output = Result<(DataFile, RoaringTreemap)>> + use<> {
    let (snapshot, file, keys, mut request) = (
        Arc::clone(snapshot),
        file.whole(),
        Arc::clone(keys),
        request.clone(),
    );
    async move {
        request.predicates = keys.predicates().to_vec();
        let (mut batches, mut rows) = (
            read(&snapshot, &file, Pick::Live, &request),
            RoaringTreemap::new(),
        );
        while let Some(batch) = batches.try_next().await? {
            rows |= positions(&batch, &keys.contains(&batch)?);
        }
        Ok((file, rows))
    }
}

/// The positions of the `chosen` rows of a batch, which has those as its last column.
fn positions(batch: &RecordBatch, chosen: &BooleanBuffer) -> RoaringTreemap {
    let all = batch
        .column(batch.num_columns() - 1)
        .as_primitive::<Int64Type>()
        .values();
    RoaringTreemap::from_sorted_iter(chosen.set_indices().map(|row| all[row] as u64))
        .unwrap_or_default()
}

/// The rows of a snapshot that have one of `keys`.
pub fn find_rows(
    snapshot: &Arc<dyn VersionedSnapshot>,
    keys: &Arc<KeySet>,
) -> DataReader<RecordBatch> {
    let (schema, cx) = (&snapshot.metadata().schema, snapshot.location().cx.clone());
    let mut request = ScanRequest::new(Arc::clone(schema.columns()), &cx);
    request.predicates = keys.predicates().to_vec();
    let (files, snapshot, keys) = (all_files(snapshot), Arc::clone(snapshot), Arc::clone(keys));
    let splits = files
        .map_ok(move |files| splits_of(&snapshot, files, &request))
        .try_flatten();
    let batches = splits
        .map_ok(move |split| Arc::new(split).read(&cx))
        .try_flatten();
    batches.map(move |batch| keys.filter(&batch?, true)).boxed()
}

/// Runs `work` on any core, until it ends or is dropped.
async fn spawned<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let mut task = tokio::task::JoinSet::new();
    task.spawn(work);
    let outcome = task.join_next().await.and_then(Result::ok);
    outcome.unwrap_or_else(|| Err(Error::invalid("a search for keys was cut off")))
}
