//! One scan of a snapshot: its partitions, and then as splits the files that statistics leave.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::datatypes::{Fields, Schema, SchemaRef};
use async_stream::try_stream;
use futures::{StreamExt, TryStreamExt};
use lakehead_connector::{
    Counter, DataFormat, FieldIndex, Hints, Partition, PartitionFilter, PartitionPushDown,
    Partitions, Predicate, ReadContext, Reader, ReaderFactory, Result, Row, ScanRequest, Size,
    Splits, Statistics, Value,
};
use lakehead_formats::{FileScan, FileSplit, FileTable, Format, ListedFile, relabel};
use lakehead_store::Stamp;
use serde::{Deserialize, Serialize};

use crate::{DataFile, Metadata, Values, VersionedSnapshot};

/// How many files are listed before any is read, unless the table has fewer.
const LISTED_FILES: usize = 8192;

/// A scan of one snapshot. It holds only the files that are listed and not yet read. Clones are
/// the same scan.
#[derive(Clone)]
pub struct SnapshotScan {
    snapshot: Arc<dyn VersionedSnapshot>,
    request: ScanRequest,
    listed: Arc<Mutex<Listed>>,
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
        splits_of(&self.snapshot, files, &self.request)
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
    fn note(&self, mut files: Vec<DataFile>, mut new: BTreeSet<Values>) -> Vec<Partition> {
        let Listed { waiting, ready } = &mut *self.listed();
        waiting.extend(new.iter().map(|values| (values.clone(), Some(Vec::new()))));
        files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        for file in files {
            match waiting.get_mut(&file.partition) {
                Some(Some(earlier)) => earlier.push(file),
                Some(None) => ready.push(file),
                None => {
                    new.insert(file.partition.clone());
                    waiting.insert(file.partition.clone(), Some(vec![file]));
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

/// The splits of files that are, or were, those of a snapshot's table.
pub fn splits_of(
    snapshot: &Arc<dyn VersionedSnapshot>,
    files: Vec<DataFile>,
    request: &ScanRequest,
) -> Splits<TableSplit> {
    let (snapshot, mut request) = (Arc::clone(snapshot), request.clone());
    request
        .predicates
        .extend(request.context.hints().predicates());
    let splits = try_stream! {
        let (metadata, cx) = (snapshot.metadata(), &request.context);
        let stored = in_stored_names(&request, metadata);
        let table = FileTable {
            schema: metadata.stored.clone(),
            inferred: false,
            format: Format::Parquet,
            options: snapshot.location().files.clone(),
            names_by_id: metadata.names_by_id.clone(),
        };
        let (scan, is_mapped) = (FileScan::new(table, &stored), metadata.stored != metadata.schema);
        let split = |file| TableSplit { file: Arc::new(file), columns: Arc::clone(&request.columns), is_mapped };
        let partitions: Vec<_> = files.iter().map(|file| Partition::new(file.partition.clone())).collect();
        let keys = Row::from_columns(&Partition::to_columns(&partitions, metadata.schema.keys())?)?;
        for (file, Row(keys)) in files.into_iter().zip(keys) {
            if !may_match(snapshot.as_ref(), &file, &keys, &request.predicates) {
                cx.metrics().add(Counter::FilesSkipped, 1);
                continue;
            }
            let listed = ListedFile { path: file.path, stamp: Stamp::of_size(file.size), format: Some(Format::Parquet), staged: None };
            if scan.only_counts() && let Some(rows) = file.rows {
                yield split(scan.counted(listed, keys.into(), rows as usize));
                continue;
            }
            let deleted = match &file.deletes {
                Some(deletes) => snapshot.deleted_rows(deletes).await?,
                None => Arc::default(),
            };
            for share in scan.splits(listed, &keys.into()) {
                yield split(share.without_rows(&deleted));
            }
        }
    };
    splits.boxed()
}

fn may_match(
    snapshot: &dyn VersionedSnapshot,
    file: &DataFile,
    keys: &[Value],
    predicates: &[Predicate],
) -> bool {
    let measured = LazyCell::new(|| snapshot.statistics(file));
    let known = |column: &str| match snapshot.metadata().schema.keys().find(column) {
        Some((level, _)) => Statistics::constant(keys[level].clone()),
        None => measured(column),
    };
    predicates
        .iter()
        .all(|predicate| predicate.may_match(&known))
}

fn in_stored_names(request: &ScanRequest, metadata: &Metadata) -> ScanRequest {
    let mut stored = request.clone();
    if metadata.stored != metadata.schema {
        let index = FieldIndex::new(metadata.schema.columns().fields());
        let field = |name: &str| Some(metadata.stored.columns().field(index.find(name)?.0).clone());
        let columns: Fields = request
            .columns
            .fields()
            .iter()
            .filter_map(|column| field(column.name()))
            .collect();
        stored.columns = Arc::new(Schema::new(columns));
        let rename = |name: &str| field(name).map_or(name.to_owned(), |field| field.name().clone());
        stored
            .predicates
            .iter_mut()
            .for_each(|predicate| predicate.rename_columns(&rename));
    }
    stored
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
        some.into_iter()
            .for_each(|file| *sizes.entry(file.partition).or_default() += Size::of_file(file.size));
    }
    Ok(partitions
        .iter()
        .map(|partition| sizes.remove(&partition.values).unwrap_or_default())
        .collect())
}

/// A share of one Parquet file, with its columns under the table's names.
#[derive(Serialize, Deserialize)]
pub struct TableSplit {
    file: Arc<FileSplit>,
    columns: SchemaRef,
    /// Whether the file has other names for them, in which the hints mean nothing.
    is_mapped: bool,
}

impl TableSplit {
    /// Leaves out the rows at these positions, which are in ascending order. The file must have no
    /// deleted rows of its own.
    #[must_use]
    pub fn without_rows(self, positions: &Arc<[u64]>) -> Self {
        let file = Arc::new(Arc::unwrap_or_clone(self.file).without_rows(positions));
        Self { file, ..self }
    }
}

impl ReaderFactory for TableSplit {
    fn open(self: Arc<Self>, _: DataFormat, cx: &ReadContext) -> Reader {
        let unhinted = self
            .is_mapped
            .then(|| cx.clone().with_hints(Hints::default()));
        let reader =
            Arc::clone(&self.file).open(DataFormat::Columnar, unhinted.as_ref().unwrap_or(cx));
        if !self.is_mapped {
            return reader;
        }
        let batches = reader.into_columns(Arc::clone(&self.columns));
        Reader::Columnar(
            batches
                .map(move |batch| relabel(&batch?, &self.columns))
                .boxed(),
        )
    }

    fn is_remote(&self) -> bool {
        self.file.is_remote()
    }

    fn size(&self) -> Option<u64> {
        self.file.size()
    }
}
