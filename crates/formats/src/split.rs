//! A scan of files, and the one factory that reads a share of one.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{
    Counter, DataFormat, DataReader, Error, ErrorKind, PackedRows, Predicate, ReadContext, Reader,
    ReaderFactory, Result, ScanRequest, Statistics, TableSchema, Value,
};
use serde::{Deserialize, Serialize};

use crate::binding::Binding;
use crate::csv::Strays;
use crate::input::Input;
use crate::{DataFile, FileOptions, FileSchema, Format, Naming, guard, orc, parquet, text};

/// A split of a Parquet or ORC file covers at least this many bytes, to be worth its footer.
const MIN_SPLIT_BYTES: u64 = 8 << 20;
/// Enough splits of one file to keep every core busy to the end.
const MAX_SPLITS: u64 = 256;

/// What the files of a table have in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileTable {
    /// The table's columns and keys.
    pub schema: TableSchema,
    /// Whether the columns were inferred. A file that does not fit them then widens the schema,
    /// and otherwise is an error.
    pub inferred: bool,
    /// The format of the files. Parquet and ORC each stand for both.
    pub format: Format,
    /// How to reach and read them.
    pub options: FileOptions,
    /// The name of the column or field with each Parquet field id, if the table matches by id.
    pub names_by_id: BTreeMap<i32, String>,
}

/// One scan of a [`FileTable`]. Its parameters are prepared once, and all its splits share them.
#[derive(Debug, Serialize, Deserialize)]
pub struct FileScan {
    pub(crate) table: FileTable,
    pub(crate) columns: SchemaRef,
    pub(crate) predicates: Vec<Predicate>,
    pub(crate) limit: Option<usize>,
    pub(crate) every_column: bool,
    #[serde(skip)]
    pub(crate) strays: Mutex<HashMap<String, Strays>>,
}

impl FileScan {
    /// The scan that answers `request`. Its predicates are applied inexactly.
    pub fn new(table: FileTable, request: &ScanRequest) -> Arc<Self> {
        Arc::new(Self {
            every_column: request.every_column && table.inferred,
            table,
            columns: Arc::clone(&request.columns),
            predicates: request.predicates.clone(),
            limit: request.limit,
            strays: Mutex::default(),
        })
    }

    /// The splits of one file, in a partition whose keys have the values `keys`.
    pub fn splits(self: &Arc<Self>, file: DataFile, keys: &Arc<[Value]>) -> Vec<FileSplit> {
        let size = file.stamp.size.max(1);
        let step = match self.table.format.is_text() {
            true => size,
            false => size.div_ceil(MAX_SPLITS).max(MIN_SPLIT_BYTES),
        };
        let split = |index| FileSplit {
            scan: Arc::clone(self),
            file: file.clone(),
            keys: Arc::clone(keys),
            deleted: Arc::default(),
            counted: None,
            // The last one takes whatever a damaged footer places past the end.
            range: index * step..if (index + 1) * step < size {
                (index + 1) * step
            } else {
                u64::MAX
            },
        };
        (0..size.div_ceil(step)).map(split).collect()
    }

    /// Whether a count of a file's rows is all that it needs of the file.
    pub fn only_counts(&self) -> bool {
        self.columns
            .fields()
            .iter()
            .all(|it| self.table.schema.is_key(it.name()))
    }

    /// For a scan that [only counts](Self::only_counts), the split of a file that is known to have
    /// `rows` rows. It never opens the file.
    pub fn counted(self: &Arc<Self>, file: DataFile, keys: Arc<[Value]>, rows: usize) -> FileSplit {
        FileSplit {
            scan: Arc::clone(self),
            file,
            keys,
            range: 0..u64::MAX,
            deleted: Arc::default(),
            counted: Some(rows),
        }
    }

    /// `table`, widened to hold what this scan would read from a file with the schema `file`.
    pub fn widen(&self, table: TableSchema, file: &FileSchema) -> TableSchema {
        let read: HashSet<_> = self
            .columns
            .fields()
            .iter()
            .map(|column| column.name().as_str())
            .collect();
        file.widen(table, |name| self.every_column || read.contains(name))
    }

    /// How many rows to decode at once.
    pub(crate) fn batch_size(&self, cx: &ReadContext) -> usize {
        cx.batch_size().min(self.limit.unwrap_or(usize::MAX)).max(1)
    }
}

/// A batch of long rows ends early, at about this size.
pub(crate) const MAX_BATCH_BYTES: usize = 16 << 20;

/// How many rows keep a batch to that, if `rows` of them take `bytes`.
pub(crate) fn rows_per_batch(rows: u64, bytes: u64) -> usize {
    (MAX_BATCH_BYTES as u64 / (bytes / rows.max(1)).max(1)).max(1) as usize
}

/// The error that asks for a scan to be planned again with `wider`. `finding` is what did not fit.
pub fn narrow_schema(wider: TableSchema, finding: &str) -> Error {
    let message = format!(
        "{finding}. The table's columns were inferred from a sample: set the option \
         merge_schema to true, or declare them with CREATE EXTERNAL TABLE."
    );
    Error::new(ErrorKind::NarrowSchema(Arc::new(wider)), message)
}

/// A share of one file: the row groups or stripes that start in a range of its bytes, or all of
/// its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileSplit {
    pub(crate) scan: Arc<FileScan>,
    pub(crate) file: DataFile,
    pub(crate) keys: Arc<[Value]>,
    pub(crate) range: Range<u64>,
    pub(crate) deleted: Arc<[u64]>,
    counted: Option<usize>,
}

impl ReaderFactory for FileSplit {
    fn open(self: Arc<Self>, preferred: DataFormat, cx: &ReadContext) -> Reader {
        let schema = Arc::clone(&self.scan.columns);
        let packs = preferred == DataFormat::PackedRow
            && self.file.format == Some(Format::Orc)
            && PackedRows::can_hold(&schema);
        let path = self.file.path.clone();
        let batches = stream::once(self.start(cx.clone())).try_flatten();
        let columns: Reader = Reader::Columnar(guard::stream(path, batches).boxed());
        match packs {
            true => Reader::PackedRow(columns.into_packed_rows(schema)),
            false => columns,
        }
    }

    fn is_remote(&self) -> bool {
        self.counted.is_none() && lakehead_store::is_url(&self.file.path)
    }

    fn size(&self) -> Option<u64> {
        let end = self.range.end.min(self.file.stamp.size);
        Some(end.saturating_sub(self.range.start))
    }
}

impl FileSplit {
    /// Leaves out the rows at these positions in a Parquet file, which are in ascending order.
    #[must_use]
    pub fn without_rows(mut self, positions: &Arc<[u64]>) -> Self {
        self.deleted = Arc::clone(positions);
        self
    }

    /// What the path tells of a column.
    pub(crate) fn key_statistics(&self, column: &str) -> Statistics {
        let level = self
            .scan
            .table
            .schema
            .keys()
            .find(column)
            .map(|(level, _)| level);
        let value = level.and_then(|it| self.keys.get(it).cloned());
        value.map(Statistics::constant).unwrap_or_default()
    }

    async fn start(self: Arc<Self>, cx: ReadContext) -> Result<DataReader<RecordBatch>> {
        // The hints may have tightened since its partition was chosen.
        let keys = |column: &str| self.key_statistics(column);
        if !self.keys.is_empty() && !cx.hints().predicates().iter().all(|it| it.may_match(&keys)) {
            cx.metrics()
                .add(Counter::FilesSkipped, usize::from(self.range.start == 0));
            return Ok(stream::empty().boxed());
        }
        if let Some(rows) = self.counted {
            let binding = Arc::new(Binding::new(
                &self,
                &FileSchema::new(Format::Parquet, Default::default()),
                false,
                &cx,
            )?);
            return Ok(stream::iter(binding.count(rows, self.scan.batch_size(&cx))).boxed());
        }
        let input = Input::open(&self.file, &self.scan.table.options.access, &cx).await?;
        let expected = self.scan.table.format;
        let format = input
            .format()
            .await?
            .or(expected.is_text().then_some(expected));
        let Some(format) = format.filter(|it| it.mixes_with(expected)) else {
            let name = self.file.path.rsplit('/').next().unwrap_or_default();
            if format.is_some() || Naming::is_part(name) {
                return Err(Error::invalid(format!(
                    "it is not {expected}, as the table's other files are. Move it away, or choose files with a glob."
                )));
            }
            cx.warn(format!(
                "skipped {}, which is not {expected}",
                self.file.path
            ));
            return Ok(stream::empty().boxed());
        };
        cx.metrics()
            .add(Counter::FilesRead, usize::from(self.range.start == 0));
        Ok(match format {
            Format::Parquet => parquet::read(self, input, cx).boxed(),
            Format::Orc => orc::read(self, input, cx).boxed(),
            Format::Csv | Format::Json => text::read(self, input, cx).await?.boxed(),
        })
    }
}
