//! One scan: partitions from the snapshot, then the files that statistics leave, as splits.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_stream::try_stream;
use futures::{StreamExt, stream};
use lakehead_connector::{
    Counter, DataFormat, Partition, PartitionFilter, PartitionPushDown, Partitions, ReadContext,
    Reader, ReaderFactory, Row, ScanRequest, Splits, Value,
};
use lakehead_formats::{DataFile, FileScan, FileSplit, FileTable, Format};
use lakehead_store::Stamp;
use serde::{Deserialize, Serialize};

use crate::columns::relabel;
use crate::source::Table;
use crate::statistics::FileStatistics;

pub(crate) struct DeltaScan {
    pub(crate) table: Arc<Table>,
    pub(crate) request: ScanRequest,
}

impl PartitionPushDown<DeltaSplit> for DeltaScan {
    fn list_partitions(&self, _: Arc<PartitionFilter>) -> Option<Partitions> {
        let table = Arc::clone(&self.table);
        let partition = |values: &Vec<_>| Partition {
            values: values.clone(),
            location: None,
        };
        Some(
            stream::once(
                async move { Ok(table.partitions().await?.keys().map(partition).collect()) },
            )
            .boxed(),
        )
    }

    fn apply_partitions(self: Box<Self>, remaining: Partitions) -> Splits<DeltaSplit> {
        let Self { table, request } = *self;
        let splits = try_stream! {
            let (columns, physical) = (&table.columns, table.columns.physical_request(&request)?);
            let files = FileTable {
                schema: columns.physical.clone(),
                inferred: false,
                format: Format::Parquet,
                options: table.options.clone(),
                names_by_id: columns.names_by_id.clone(),
            };
            let scan = FileScan::new(files, &physical);
            for await partitions in remaining {
                let partitions = partitions?;
                let keys = Row::from_columns(&Partition::to_columns(&partitions, columns.logical.keys())?)?;
                for (partition, Row(keys)) in partitions.into_iter().zip(keys) {
                    let keys = Arc::<[Value]>::from(keys);
                    let files = table.partitions().await?.get(&partition.values).map_or(&[][..], Vec::as_slice);
                    for file in files {
                        let json = file.statistics.as_deref().filter(|_| !physical.predicates.is_empty());
                        let known = FileStatistics::new(json, &columns.physical, &keys);
                        if !physical.predicates.iter().all(|it| it.may_match(&known)) {
                            request.context.metrics().add(Counter::FilesSkipped, 1);
                            continue;
                        }
                        let deleted = match &file.deletions {
                            Some(vector) => table.log.deleted_rows(vector).await?,
                            None => Arc::default(),
                        };
                        let (path, stamp) = (file.path.clone(), Stamp::of_size(file.size));
                        let file = DataFile { path, stamp, format: Some(Format::Parquet), staged: None };
                        for split in scan.splits(file, &keys) {
                            let file = Arc::new(split.without_rows(&deleted));
                            yield DeltaSplit { file, logical: Arc::clone(&request.columns) };
                        }
                    }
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
}

impl ReaderFactory for DeltaSplit {
    fn open(self: Arc<Self>, _: DataFormat, cx: &ReadContext) -> Reader {
        let batches = Arc::clone(&self.file)
            .open(DataFormat::Columnar, cx)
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
}
