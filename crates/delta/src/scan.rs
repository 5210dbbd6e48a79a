//! One scan: partitions from the snapshot, then the files that statistics leave, as splits.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_stream::try_stream;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{
    Counter, DataFormat, Error, Hints, Partition, PartitionFilter, PartitionPushDown, Partitions,
    ReadContext, Reader, ReaderFactory, Row, ScanRequest, Splits,
};
use lakehead_formats::{DataFile, FileScan, FileSplit, FileTable, Format};
use lakehead_store::Stamp;
use serde::{Deserialize, Serialize};

use crate::columns::relabel;
use crate::statistics::FileStatistics;
use crate::{Delta, FileAction};

pub(crate) struct DeltaScan {
    pub(crate) table: Delta,
    pub(crate) request: ScanRequest,
}

impl PartitionPushDown<DeltaSplit> for DeltaScan {
    fn list_partitions(&self, _: Arc<PartitionFilter>) -> Option<Partitions> {
        let table = self.table.clone();
        Some(stream::once(async move { table.partitions().await }).boxed())
    }

    fn apply_partitions(self: Box<Self>, remaining: Partitions) -> Splits<DeltaSplit> {
        let Self { table, request } = *self;
        let splits = move |partitions: Vec<Partition>| table.splits_in(partitions, &request);
        remaining.map_ok(splits).try_flatten().boxed()
    }
}

impl Delta {
    /// The splits of those of `partitions` that the snapshot has.
    pub fn splits_in(
        &self,
        partitions: Vec<Partition>,
        request: &ScanRequest,
    ) -> Splits<DeltaSplit> {
        let (table, request) = (self.clone(), request.clone());
        let splits = async move {
            let all = table.files().await?;
            let files = partitions
                .iter()
                .filter_map(|it| all.get(&it.values))
                .flatten();
            Ok::<_, Error>(table.splits_of(files.cloned().collect(), &request))
        };
        stream::once(splits).try_flatten().boxed()
    }

    /// The splits of files that are, or were, the table's.
    pub fn splits_of(&self, files: Vec<FileAction>, request: &ScanRequest) -> Splits<DeltaSplit> {
        let (table, mut request) = (self.clone(), request.clone());
        request
            .predicates
            .extend(request.context.hints().predicates());
        let splits = try_stream! {
            let (columns, physical) = (table.columns(), table.columns().physical_request(&request)?);
            let stored = FileTable {
                schema: columns.physical.clone(),
                inferred: false,
                format: Format::Parquet,
                options: table.options().clone(),
                names_by_id: columns.names_by_id.clone(),
            };
            let (scan, is_mapped) = (FileScan::new(stored, &physical), physical.columns != request.columns);
            let partition = |it: &FileAction| Partition::new(it.values(columns.physical.keys()));
            let partitions: Vec<_> = files.iter().map(partition).collect();
            let keys = Row::from_columns(&Partition::to_columns(&partitions, columns.logical.keys())?)?;
            for (file, Row(keys)) in files.into_iter().zip(keys) {
                let json = file.stats.as_deref().filter(|_| !physical.predicates.is_empty());
                let known = FileStatistics::new(json, &columns.physical, &keys);
                if !physical.predicates.iter().all(|it| it.may_match(&known)) {
                    request.context.metrics().add(Counter::FilesSkipped, 1);
                    continue;
                }
                let (path, stamp) = (file.path(table.root())?, Stamp::of_size(file.size()));
                let data = DataFile { path, stamp, format: Some(Format::Parquet), staged: None };
                let split = |file| DeltaSplit { file: Arc::new(file), logical: Arc::clone(&request.columns), is_mapped };
                if scan.only_counts() && let Some(rows) = file.rows() {
                    yield split(scan.counted(data, keys.into(), rows as usize));
                    continue;
                }
                let deleted = match &file.deletion_vector {
                    Some(vector) => table.log().deleted_rows(vector).await?,
                    None => Arc::default(),
                };
                for share in scan.splits(data, &keys.into()) {
                    yield split(share.without_rows(&deleted));
                }
            }
        };
        splits.boxed()
    }
}

/// A share of one Parquet file, with its columns under the table's names.
#[derive(Serialize, Deserialize)]
pub struct DeltaSplit {
    file: Arc<FileSplit>,
    logical: SchemaRef,
    /// Whether the file has other names for them, in which the hints mean nothing.
    is_mapped: bool,
}

impl ReaderFactory for DeltaSplit {
    fn open(self: Arc<Self>, _: DataFormat, cx: &ReadContext) -> Reader {
        let unhinted = self
            .is_mapped
            .then(|| cx.clone().with_hints(Hints::default()));
        let batches = Arc::clone(&self.file)
            .open(DataFormat::Columnar, unhinted.as_ref().unwrap_or(cx))
            .into_columns(Arc::clone(&self.logical));
        Reader::Columnar(
            batches
                .map(move |batch| relabel(&batch?, &self.logical))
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
