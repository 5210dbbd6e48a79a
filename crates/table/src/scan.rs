//! One scan of a snapshot: its partitions, and then as splits the files that statistics leave.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_stream::try_stream;
use futures::{StreamExt, TryStreamExt};
use lakehead_connector::{
    Partition, PartitionFilter, PartitionPushDown, Partitions, Result, ScanRequest, Size, Splits,
};

use crate::partitioning::visible;
use crate::{DataFile, RowIds, TableSplit, Values, VersionedSnapshot, splits_of};

/// How many files are listed before any is read, unless the table has fewer.
const LISTED_FILES: usize = 8192;

/// A scan of one snapshot. It holds only the files that are listed and not yet read. Clones are
/// the same scan.
#[derive(Clone)]
pub struct SnapshotScan {
    snapshot: Arc<dyn VersionedSnapshot>,
    request: ScanRequest,
    listed: Arc<Mutex<Listed>>,
    ids: Option<RowIds>,
}

#[derive(Default)]
struct Listed {
    /// The files of each partition that the planner has been told of, until it chooses that one.
    waiting: HashMap<Values, Option<Vec<DataFile>>>,
    /// Further files of partitions that it has chosen.
    ready: Vec<DataFile>,
}

impl SnapshotScan {
    /// The scan that answers `request`.
    pub fn new(snapshot: Arc<dyn VersionedSnapshot>, request: ScanRequest) -> Self {
        Self {
            snapshot,
            request,
            listed: Arc::default(),
            ids: None,
        }
    }

    /// Has `ids` number its rows, if they are to be edited.
    #[must_use]
    pub fn with_ids(self, ids: Option<&RowIds>) -> Self {
        Self {
            ids: ids.cloned(),
            ..self
        }
    }

    /// The partitions that have files, and these `others`. Each is given once.
    pub fn partitions(
        &self,
        filter: Arc<PartitionFilter>,
        mut others: BTreeSet<Values>,
    ) -> Partitions {
        // An order is worth something only among all of them.
        let enough = if filter.is_ordered() {
            usize::MAX
        } else {
            LISTED_FILES
        };
        let (scan, mut files) = (self.clone(), Arc::clone(&self.snapshot).files(filter));
        let partitions = try_stream! {
            let mut gathered = Vec::new();
            while let Some(some) = files.try_next().await? {
                gathered.extend(some);
                if gathered.len() >= enough {
                    yield scan.note(std::mem::take(&mut gathered), std::mem::take(&mut others));
                }
            }
            yield scan.note(gathered, others);
        };
        partitions.boxed()
    }

    /// The splits of these partitions, and of any files that were listed since their own was chosen.
    pub fn splits(&self, chosen: &[Partition]) -> Splits<TableSplit> {
        let Listed { waiting, ready } = &mut *self.listed();
        let mut files = std::mem::take(ready);
        files.extend(
            chosen
                .iter()
                .filter_map(|partition| waiting.get_mut(&partition.values)?.take())
                .flatten(),
        );
        let Some(ids) = &self.ids else {
            return splits_of(&self.snapshot, files, &self.request);
        };
        let firsts: HashMap<_, _> = files
            .iter()
            .map(|file| (file.path.clone(), ids.first_of(file)))
            .collect();
        let number = move |split: TableSplit| {
            let first = firsts[split.path()].clone()?;
            Ok(split.numbered_from(first))
        };
        splits_of(&self.snapshot, files, &self.request)
            .map(move |split| number(split?))
            .boxed()
    }

    /// If the scan only counts rows, the splits for partitions that have so many `rows` outside any file.
    pub fn counted(&self, rows: impl Iterator<Item = (Values, u64)>) -> Option<Splits<TableSplit>> {
        let schema = &self.snapshot.metadata().schema;
        let only_counts = self
            .request
            .columns
            .fields()
            .iter()
            .all(|column| schema.is_key(column.name()));
        let unstored = rows.map(|(partition, rows)| DataFile {
            partition,
            rows: Some(rows),
            ..DataFile::default()
        });
        only_counts.then(|| splits_of(&self.snapshot, unstored.collect(), &self.request))
    }

    /// Returns the partitions that are new.
    fn note(&self, mut files: Vec<DataFile>, others: BTreeSet<Values>) -> Vec<Partition> {
        let Listed { waiting, ready } = &mut *self.listed();
        let schema = &self.snapshot.metadata().schema;
        let mut new: BTreeSet<_> = others
            .iter()
            .map(|values| visible(values, schema).to_vec())
            .collect();
        waiting.extend(new.iter().map(|values| (values.clone(), Some(Vec::new()))));
        files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        for file in files {
            let values = visible(&file.partition, schema);
            match waiting.get_mut(values) {
                Some(Some(earlier)) => earlier.push(file),
                Some(None) => ready.push(file),
                None => {
                    new.insert(values.to_vec());
                    waiting.insert(values.to_vec(), Some(vec![file]));
                }
            }
        }
        new.into_iter().map(Partition::new).collect()
    }

    fn listed(&self) -> MutexGuard<'_, Listed> {
        self.listed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PartitionPushDown<TableSplit> for SnapshotScan {
    fn list_partitions(&self, filter: Arc<PartitionFilter>) -> Option<Partitions> {
        Some(self.partitions(filter, BTreeSet::new()))
    }

    fn apply_partitions(self: Box<Self>, remaining: Partitions) -> Splits<TableSplit> {
        remaining
            .map_ok(move |chosen| self.splits(&chosen))
            .try_flatten()
            .boxed()
    }
}

/// The size of each of a snapshot's `partitions`.
pub async fn sizes(
    snapshot: &Arc<dyn VersionedSnapshot>,
    partitions: &[Partition],
) -> Result<Vec<Size>> {
    let filter = PartitionFilter::only(snapshot.metadata().schema.keys(), partitions)?;
    let (mut files, mut sizes) = (
        Arc::clone(snapshot).files(Arc::new(filter)),
        HashMap::<_, Size>::new(),
    );
    while let Some(some) = files.try_next().await? {
        some.into_iter().for_each(|file| {
            *sizes
                .entry(visible(&file.partition, &snapshot.metadata().schema).to_vec())
                .or_default() += Size::of_file(file.size)
        });
    }
    Ok(partitions
        .iter()
        .map(|partition| sizes.remove(&partition.values).unwrap_or_default())
        .collect())
}
