//! A scan of files, and the shares that it cuts them into.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::datatypes::SchemaRef;
use lakehead_connector::{
    Error, ErrorKind, Predicate, ReadContext, ScanRequest, Statistics, TableSchema, Value,
};
use serde::{Deserialize, Serialize};

use crate::strays::Strays;
use crate::{FieldIds, FileOptions, FileSchema, Format, ListedFile};

/// A split of a Parquet, ORC or Avro file covers at least this many bytes, to be worth its footer.
const MIN_SPLIT_BYTES: u64 = 8 << 20;
/// Enough splits of one file to keep every core busy to the end.
const MAX_SPLITS: u64 = 256;

/// What the files of a table have in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileTable {
    /// The table's columns, and the partition columns among them.
    pub schema: TableSchema,
    /// Whether the columns were inferred. A file that does not fit them then widens the schema,
    /// and otherwise is an error.
    pub inferred: bool,
    /// The format of the files. Parquet, ORC and Avro each stand for all three.
    pub format: Format,
    /// How to reach and read them.
    pub options: FileOptions,
    /// How its columns are found in Parquet.
    pub field_ids: FieldIds,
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

    /// The splits of one file, in a partition whose partition columns have the values `keys`.
    pub fn splits(self: &Arc<Self>, file: ListedFile, keys: &Arc<[Value]>) -> Vec<FileSplit> {
        let size = file.stamp.size.max(1);
        let step = match self.table.format.is_text() {
            true => size,
            false => size.div_ceil(MAX_SPLITS).max(MIN_SPLIT_BYTES),
        };
        let split = |index| FileSplit {
            scan: Arc::clone(self),
            file: file.clone(),
            keys: Arc::clone(keys),
            implied: Vec::new(),
            picked: Picked::default(),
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
            .all(|field| self.table.schema.is_key(field.name()))
    }

    /// For a scan that [only counts](Self::only_counts), the split of a file that is known to have
    /// `rows` rows. It never opens the file.
    pub fn counted(
        self: &Arc<Self>,
        file: ListedFile,
        keys: Arc<[Value]>,
        rows: usize,
    ) -> FileSplit {
        FileSplit {
            scan: Arc::clone(self),
            file,
            keys,
            range: 0..u64::MAX,
            implied: Vec::new(),
            picked: Picked::default(),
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

/// A share of one file: the row groups, stripes or blocks that start in a range of its bytes, or all of
/// its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileSplit {
    pub(crate) scan: Arc<FileScan>,
    pub(crate) file: ListedFile,
    pub(crate) keys: Arc<[Value]>,
    pub(crate) range: Range<u64>,
    /// The values of columns that the file may lack. The first for each counts.
    pub(crate) implied: Vec<(String, Value)>,
    pub(crate) picked: Picked,
    pub(crate) counted: Option<usize>,
}

/// Which rows of a Parquet file are read, by their positions in ascending order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Picked {
    pub(crate) only: Option<Arc<[u64]>>,
    pub(crate) deleted: Arc<[u64]>,
    /// What is added to a row's position to make its [`ROW_ID`](lakehead_connector::ROW_ID).
    pub(crate) first_id: i64,
}

impl FileSplit {
    /// The path of its file.
    pub fn path(&self) -> &str {
        &self.file.path
    }

    /// Gives these columns a value other than null if the file lacks them.
    #[must_use]
    pub fn implying(mut self, values: &[(String, Value)]) -> Self {
        self.implied = values.to_vec();
        self
    }

    /// The value of a column, if the file lacks it.
    pub(crate) fn implied(&self, column: &str) -> Option<&Value> {
        let named = self.implied.iter().find(|(name, _)| name == column);
        named.map(|(_, value)| value)
    }

    /// Leaves out the rows at these positions in a Parquet file, which are in ascending order.
    #[must_use]
    pub fn without_rows(mut self, positions: &Arc<[u64]>) -> Self {
        self.picked.deleted = Arc::clone(positions);
        self
    }

    /// Leaves out all the others.
    #[must_use]
    pub fn only_rows(mut self, positions: &Arc<[u64]>) -> Self {
        self.picked.only = Some(Arc::clone(positions));
        self
    }

    /// Has the [ids](lakehead_connector::ROW_ID) of a Parquet file's rows count from `first`, and not from zero.
    #[must_use]
    pub fn numbered_from(mut self, first: i64) -> Self {
        self.picked.first_id = first;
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
        let value = level.and_then(|level| self.keys.get(level).cloned());
        value.map(Statistics::constant).unwrap_or_default()
    }
}
