//! A snapshot's files become splits, with their columns under the table's names.

use std::cell::LazyCell;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use async_stream::try_stream;
use futures::{StreamExt, TryStreamExt};
use lakehead_connector::{
    CHANGE_TYPE, ChangeType, Counter, DataFormat, DataReader, FieldIndex, Hints, Partition,
    Predicate, ROW_ID, ReadContext, Reader, ReaderFactory, Row, ScanRequest, Splits, Statistics,
    TableSchema, Value,
};
use lakehead_formats::{FileScan, FileSplit, FileTable, Format, ListedFile, relabel};
use lakehead_store::Stamp;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::{DataFile, Metadata, VersionedSnapshot};

/// Which rows of a file to read. Positions are in ascending order.
#[derive(Clone)]
pub enum Pick {
    /// Those that are not deleted.
    Live,
    /// Those at these positions, deleted or not.
    Only(Arc<[u64]>),
    /// All the others, deleted or not.
    Except(Arc<[u64]>),
}

impl Pick {
    pub(crate) fn only(positions: &RoaringTreemap) -> Self {
        Self::Only(positions.iter().collect())
    }

    /// Narrows a split of the [whole](DataFile::whole) file.
    pub fn apply(&self, split: FileSplit) -> FileSplit {
        match self {
            Self::Live => split,
            Self::Only(positions) => split.only_rows(positions),
            Self::Except(positions) => split.without_rows(positions),
        }
    }

    /// The splits of those rows of a file that is, or was, one of a snapshot's table.
    pub fn splits(
        self,
        snapshot: &Arc<dyn VersionedSnapshot>,
        file: &DataFile,
        request: &ScanRequest,
    ) -> Splits<TableSplit> {
        let file = match self {
            Self::Live => file.clone(),
            // With its count, it might not be opened.
            _ => DataFile {
                rows: None,
                ..file.whole()
            },
        };
        let splits = splits_of(snapshot, vec![file], request);
        splits
            .map_ok(move |split| split.with_file(|file| self.apply(file)))
            .boxed()
    }
}

/// Reads some rows of one file, in order. A row's [`ROW_ID`] is its position.
pub(crate) fn read(
    snapshot: &Arc<dyn VersionedSnapshot>,
    file: &DataFile,
    pick: Pick,
    request: &ScanRequest,
) -> DataReader<RecordBatch> {
    let cx = request.context.clone();
    pick.splits(snapshot, file, request)
        .map_ok(move |split| Arc::new(split).read(&cx))
        .try_flatten()
        .boxed()
}

/// `columns`, and then [`ROW_ID`].
pub(crate) fn with_row_id(columns: &Schema) -> SchemaRef {
    let columns = columns.fields().iter().cloned();
    Arc::new(Schema::new(Fields::from_iter(
        columns.chain([row_id().into()]),
    )))
}

/// The column [`ROW_ID`].
pub(crate) fn row_id() -> Field {
    Field::new(ROW_ID, DataType::Int64, true)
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
            schema: columns_of_files(&request, metadata),
            inferred: false,
            format: Format::Parquet,
            options: snapshot.location().files.clone(),
            field_ids: metadata.field_ids.clone(),
        };
        let (scan, is_mapped) = (FileScan::new(table, &stored), *metadata.in_files() != metadata.schema);
        let split = |file| TableSplit { file: Arc::new(file), columns: Arc::clone(&request.columns), is_mapped };
        let partitions: Vec<_> = files.iter().map(|file| Partition::new(file.partition.clone())).collect();
        let keys = Row::from_columns(&Partition::to_columns(&partitions, metadata.schema.keys())?)?;
        for (file, Row(keys)) in files.into_iter().zip(keys) {
            if !may_match(snapshot.as_ref(), &file, &keys, &request.predicates) {
                cx.metrics().add(Counter::FilesSkipped, 1);
                continue;
            }
            let listed = ListedFile { path: file.path.clone(), stamp: Stamp::of_size(file.size), format: Some(Format::Parquet), staged: None };
            if scan.only_counts() && let Some(rows) = file.rows {
                yield split(scan.counted(listed, keys.into(), rows as usize));
                continue;
            }
            let deleted = file.deleted_rows(snapshot.location()).await?.iter().collect();
            for share in scan.splits(listed, &keys.into()) {
                yield split(share.without_rows(&deleted).implying(&file.implied));
            }
        }
    };
    splits.boxed()
}

/// The table's stored columns, and the further one that the files of its change feed have if that is asked for.
fn columns_of_files(request: &ScanRequest, metadata: &Metadata) -> TableSchema {
    let has_label = |columns: &Schema| columns.fields().find(CHANGE_TYPE).is_some();
    match has_label(&request.columns) && !has_label(metadata.schema.columns()) {
        true => metadata.in_files().clone().followed_by(ChangeType::field()),
        false => metadata.in_files().clone(),
    }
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
    if *metadata.in_files() != metadata.schema {
        let index = FieldIndex::new(metadata.schema.columns().fields());
        let field = |name: &str| {
            Some(
                metadata
                    .in_files()
                    .columns()
                    .field(index.find(name)?.0)
                    .clone(),
            )
        };
        let columns: Fields = request
            .columns
            .fields()
            .iter()
            .map(|column| field(column.name()).map_or_else(|| FieldRef::clone(column), Arc::new))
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

/// A share of one Parquet file, with its columns under the table's names.
#[derive(Serialize, Deserialize)]
pub struct TableSplit {
    file: Arc<FileSplit>,
    columns: SchemaRef,
    /// Whether the file has other names for them, in which the hints mean nothing.
    is_mapped: bool,
}

impl TableSplit {
    pub(crate) fn path(&self) -> &str {
        self.file.path()
    }

    pub(crate) fn numbered_from(self, first: i64) -> Self {
        self.with_file(|file| file.numbered_from(first))
    }

    /// Reads it in this process.
    pub fn read(self: Arc<Self>, cx: &ReadContext) -> DataReader<RecordBatch> {
        let columns = Arc::clone(&self.columns);
        self.open(DataFormat::Columnar, cx).into_columns(columns)
    }

    fn with_file(self, change: impl FnOnce(FileSplit) -> FileSplit) -> Self {
        let file = Arc::new(change(Arc::unwrap_or_clone(self.file)));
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

    fn file(&self) -> Option<&str> {
        self.file.file()
    }

    fn size(&self) -> Option<u64> {
        self.file.size()
    }
}
