//! Delete files of every kind, and the rows of a data file that they come to.

mod write;

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{Int64Type, Schema};
use arrow::row::{RowConverter, SortField};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakehead_connector::{
    DataFormat, DataReader, Hints, ReaderFactory, Result, ScanRequest, TableSchema, Value,
};
use lakehead_formats::{FileScan, FileTable, Format, ListedFile};
use lakehead_store::Stamp;
use lakehead_table::{DataFile, DeletedRows, Deletes, Purpose, TableLocation, vector};
use roaring::RoaringTreemap;
use tokio::sync::OnceCell;

pub(crate) use self::write::write;
use crate::error::{unreadable, unsupported};
use crate::manifest::{Content, Entry, PartitionKey};
use crate::metadata::TableMetadata;
use crate::paths::Paths;
use crate::schema::Columns;
use crate::table::Table;

/// Its content is read when a data file first needs it.
pub(crate) struct DeleteFile {
    pub(crate) file: DataFile,
    scope: Scope,
    sequence: i64,
    kind: Kind,
}

enum Kind {
    Vector {
        offset: u64,
        length: u64,
    },
    /// The positions, by the spelling of their data file.
    Positions(OnceCell<HashMap<String, RoaringTreemap>>),
    /// The ids of some columns, and the values that no row may have in those.
    Equalities(Vec<i32>, OnceCell<HashSet<Box<[u8]>>>),
}

/// Which data files a delete file is for.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Scope {
    File(String),
    Partition(PartitionKey),
    Table,
}

impl DeleteFile {
    pub(crate) fn new(entry: &Entry<'_>, paths: &Paths) -> Result<Arc<Self>> {
        entry.check()?;
        let partition = || Scope::Partition(entry.partition_key());
        let ids: Option<Vec<_>> = entry.equality_ids.items().map(|id| id.integer()).collect();
        let (scope, kind) = match (entry.content, entry.vector, entry.only_file(), ids) {
            (Content::Positions, Some((offset, length)), Some(only), _) => {
                (Scope::File(only), Kind::Vector { offset, length })
            }
            (Content::Positions, None, only, _) => (
                only.map_or_else(partition, Scope::File),
                Kind::Positions(OnceCell::new()),
            ),
            (Content::Equalities, None, _, Some(ids)) if !ids.is_empty() => {
                let is_global = entry.levels.iter().all(|level| level.is_void);
                (
                    if is_global { Scope::Table } else { partition() },
                    Kind::Equalities(ids, OnceCell::new()),
                )
            }
            _ => {
                return Err(unreadable(format_args!(
                    "it does not say what {} deletes",
                    entry.spelling
                )));
            }
        };
        let file = DataFile {
            path: paths.resolve(entry.spelling)?,
            size: entry.size,
            rows: Some(entry.metrics.rows),
            ..DataFile::default()
        };
        Ok(Arc::new(Self {
            file,
            scope,
            sequence: entry.sequence,
            kind,
        }))
    }

    /// Whether it is sure to name each of its rows once, and all in one data file.
    fn is_exact(&self) -> bool {
        matches!(self.kind, Kind::Vector { .. }) || self.file.purpose() == Some(Purpose::Deletes)
    }
}

/// The delete files of a snapshot, or of some of its partitions.
#[derive(Default)]
pub(crate) struct Index(HashMap<Scope, Vec<Arc<DeleteFile>>>);

impl FromIterator<Arc<DeleteFile>> for Index {
    fn from_iter<I: IntoIterator<Item = Arc<DeleteFile>>>(files: I) -> Self {
        let mut index = Self::default();
        files
            .into_iter()
            .for_each(|file| index.0.entry(file.scope.clone()).or_default().push(file));
        index
    }
}

impl Index {
    /// Those that apply to a data file.
    pub(crate) fn find(&self, data: &Entry<'_>) -> Vec<Arc<DeleteFile>> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let scopes = [
            Scope::File(data.spelling.to_owned()),
            Scope::Partition(data.partition_key()),
            Scope::Table,
        ];
        // An upsert's new rows have the number of its delete file, and must outlive it.
        let applies = |delete: &&Arc<DeleteFile>| match delete.kind {
            Kind::Equalities(..) => delete.sequence > data.sequence,
            _ => delete.sequence >= data.sequence,
        };
        let mut deletes = Vec::from_iter(
            scopes
                .iter()
                .filter_map(|scope| self.0.get(scope))
                .flatten()
                .filter(applies)
                .cloned(),
        );
        // A vector has all the positions that were deleted before it.
        if deletes
            .iter()
            .any(|delete| matches!(delete.kind, Kind::Vector { .. }))
        {
            deletes.retain(|delete| !matches!(delete.kind, Kind::Positions(_)));
        }
        deletes
    }

    /// The `file` of an entry of `table`, less the rows that they delete.
    pub(crate) fn apply(&self, table: &Arc<Table>, data: &Entry<'_>, file: DataFile) -> DataFile {
        let deletes = self.find(data);
        let exact = match &deletes[..] {
            [] => return file,
            [only] if only.is_exact() => Some(only.file.clone()),
            _ => None,
        };
        let hash = |delete: &Arc<DeleteFile>| {
            BuildHasherDefault::<DefaultHasher>::new().hash_one(&delete.file.path)
        };
        let (descriptor, count) = (
            deletes
                .iter()
                .map(hash)
                .fold(0, u64::wrapping_add)
                .to_string(),
            exact.as_ref().and_then(|only| only.rows),
        );
        let identities = data
            .identities()
            .map(|(id, value)| (id, value.clone()))
            .collect();
        let source = Arc::new(Deleted {
            table: Arc::clone(table),
            file: file.clone(),
            identities,
            deletes,
        });
        DataFile {
            rows: count.and_then(|count| data.metrics.rows.checked_sub(count)),
            deletes: Some(Deletes {
                descriptor,
                rows: count.unwrap_or(0),
                size: exact.as_ref().map_or(0, |only| only.size),
                path: exact.map(|only| only.path),
                source,
            }),
            ..file
        }
    }
}

/// A data file, and the delete files that apply to it.
struct Deleted {
    table: Arc<Table>,
    file: DataFile,
    /// The values that its partition gives columns, by their ids.
    identities: Vec<(i32, Value)>,
    deletes: Vec<Arc<DeleteFile>>,
}

impl DeletedRows for Deleted {
    fn positions<'a>(&'a self, _: &'a TableLocation) -> BoxFuture<'a, Result<RoaringTreemap>> {
        self.find(self.table.metadata(), &self.table.paths).boxed()
    }
}

impl Deleted {
    async fn find(&self, table: &TableMetadata, paths: &Paths) -> Result<RoaringTreemap> {
        let (mut deleted, mut equalities) = (RoaringTreemap::new(), HashMap::<_, Vec<_>>::new());
        for delete in &self.deletes {
            let DeleteFile { file, kind, .. } = delete.as_ref();
            match kind {
                Kind::Vector { offset, length } => {
                    let framed = paths
                        .read_part(
                            &file.path,
                            file.size,
                            *offset..offset.saturating_add(*length),
                        )
                        .await?;
                    let positions = vector::unframed(&framed)
                        .and_then(|bitmap| vector::positions(bitmap, file.rows.unwrap_or(0)));
                    deleted |= positions.map_err(|error| error.in_file(&file.path))?;
                }
                Kind::Positions(_) if matches!(delete.scope, Scope::File(_)) => {
                    deleted |= read_own_positions(delete, paths).await?
                }
                Kind::Positions(known) => {
                    let known = known
                        .get_or_try_init(|| read_positions(file, paths))
                        .await?;
                    deleted.extend(
                        self.file
                            .spelling
                            .as_ref()
                            .and_then(|own| known.get(own))
                            .into_iter()
                            .flatten(),
                    );
                }
                Kind::Equalities(ids, known) => {
                    equalities.entry(ids).or_default().push((file, known))
                }
            }
        }
        for (ids, files) in equalities {
            let (keys, mut sets) = (Keys::new(ids, table)?, Vec::new());
            for (file, known) in files {
                sets.push(known.get_or_try_init(|| keys.all_in(file, paths)).await?);
            }
            let (mut batches, mut position) =
                (read(&self.file, &keys.columns, &self.identities, paths), 0);
            while let Some(batch) = batches.try_next().await? {
                for key in &keys.converter.convert_columns(batch.columns())? {
                    deleted.extend(
                        sets.iter()
                            .any(|set| set.contains(key.data()))
                            .then_some(position),
                    );
                    position += 1;
                }
            }
        }
        Ok(deleted)
    }
}

/// Those in a file that is for one data file.
async fn read_own_positions(delete: &DeleteFile, paths: &Paths) -> Result<RoaringTreemap> {
    let (file, mut all) = (&delete.file, RoaringTreemap::new());
    let mut batches = read(file, &Columns::of_positions(false)?, &[], paths);
    while let Some(batch) = batches.try_next().await? {
        let positions = batch.column(0).as_primitive::<Int64Type>();
        if positions.null_count() > 0 || positions.values().iter().any(|&position| position < 0) {
            return Err(unreadable("a row has no position").in_file(&file.path));
        }
        all.extend(positions.values().iter().map(|&position| position as u64));
    }
    match delete.is_exact() && Some(all.len()) != file.rows {
        true => Err(
            unreadable("it does not have as many positions as its manifest says")
                .in_file(&file.path),
        ),
        false => Ok(all),
    }
}

async fn read_positions(file: &DataFile, paths: &Paths) -> Result<HashMap<String, RoaringTreemap>> {
    let (mut batches, mut all) = (
        read(file, &Columns::of_positions(true)?, &[], paths),
        HashMap::<String, RoaringTreemap>::new(),
    );
    while let Some(batch) = batches.try_next().await? {
        for (spelling, position) in batch
            .column(0)
            .as_string_view()
            .iter()
            .zip(batch.column(1).as_primitive::<Int64Type>())
        {
            let Some((spelling, Ok(position))) = spelling.zip(position.map(u64::try_from)) else {
                return Err(unreadable("a row has no file or no position").in_file(&file.path));
            };
            match all.get_mut(spelling) {
                Some(known) => _ = known.insert(position),
                None => _ = all.insert(spelling.to_owned(), [position].into()),
            }
        }
    }
    Ok(all)
}

/// The columns that equality deletes compare. Null equals null in them.
struct Keys {
    columns: Columns,
    converter: RowConverter,
}

impl Keys {
    /// A delete holds even after its column is dropped.
    fn new(ids: &[i32], table: &TableMetadata) -> Result<Self> {
        let field = |&id: &i32| {
            let mut field = table.column(id).cloned().ok_or_else(|| {
                unsupported(format_args!(
                    "an equality delete compares the field {id}, and that is nested or unknown"
                ))
            })?;
            // A dropped column and a later one may share a name.
            field.name = format!("{} ({id})", field.name);
            Ok(field)
        };
        let columns = Columns::new(
            ids.iter().map(field).collect::<Result<_>>()?,
            &table.name_mapping()?,
        )?;
        let fields = columns
            .arrow
            .iter()
            .map(|column| SortField::new(column.data_type().clone()));
        Ok(Self {
            converter: RowConverter::new(fields.collect())?,
            columns,
        })
    }

    async fn all_in(&self, file: &DataFile, paths: &Paths) -> Result<HashSet<Box<[u8]>>> {
        let (mut batches, mut all) = (read(file, &self.columns, &[], paths), HashSet::new());
        while let Some(batch) = batches.try_next().await? {
            all.extend(
                self.converter
                    .convert_columns(batch.columns())?
                    .iter()
                    .map(|key| key.data().into()),
            );
        }
        Ok(all)
    }
}

/// Every row of a Parquet file, in order.
fn read(
    file: &DataFile,
    columns: &Columns,
    identities: &[(i32, Value)],
    paths: &Paths,
) -> DataReader<RecordBatch> {
    let (cx, schema) = (
        paths.location.cx.clone().with_hints(Hints::default()),
        Arc::new(Schema::new(columns.arrow.clone())),
    );
    let table = FileTable {
        schema: TableSchema::new(columns.arrow.clone()),
        inferred: false,
        format: Format::Parquet,
        options: paths.location.files.clone(),
        field_ids: columns.ids.clone(),
    };
    let listed = ListedFile {
        path: file.path.clone(),
        stamp: Stamp::of_size(file.size),
        format: Some(Format::Parquet),
        staged: None,
    };
    let splits = FileScan::new(table, &ScanRequest::new(Arc::clone(&schema), &cx))
        .splits(listed, &Arc::default());
    let implied = columns.implied(identities.iter().map(|(id, value)| (*id, value)));
    let open = move |split: lakehead_formats::FileSplit| {
        Arc::new(split.implying(&implied))
            .open(DataFormat::Columnar, &cx)
            .into_columns(Arc::clone(&schema))
    };
    stream::iter(splits).flat_map(open).boxed()
}
