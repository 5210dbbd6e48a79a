//! The trait that a connector's author implements.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{
    DeletePartitions, EditRows, Error, History, Partition, PartitionFilter, PartitionPushDown,
    Partitions, Predicate, ReadContext, ReaderFactory, Result, Splits, TableDefinition,
    TableSchema, Value,
};

/// A table that can be read. Each statement opens it afresh.
pub trait Source: Sized + Send + Sync + 'static {
    /// The connector's name in `STORED AS` and in the bytes of its splits, in lower case.
    const NAME: &str;
    /// Other names that `STORED AS` may use, in lower case.
    const ALIASES: &[&str] = &[];
    /// The URL schemes that lead to this connector, without `://`.
    const SCHEMES: &[&str] = &[];
    /// The options that it takes. A name that ends in `.` stands for all that start with it.
    /// Any other option is refused before [`Source::open`] is called.
    const OPTIONS: &[&str] = &[];

    /// Those of its options whose values are secrets. No catalog stores them.
    const SECRETS: &[&str] = &[];
    /// The connector of whose tables its own are a special kind. [`Source::recognizes`] is then
    /// asked only about those.
    const REFINES: Option<&str> = None;

    /// One share of a scan. It may be sent to another process, so it holds no credentials.
    type Split: ReaderFactory + Serialize + DeserializeOwned + 'static;

    /// Whether what lies at a table's location is this connector's to read. It is asked when
    /// neither a name nor a scheme chooses a connector.
    fn recognizes(
        _table: &TableDefinition,
        _cx: &ReadContext,
    ) -> impl Future<Output = Result<bool>> + Send {
        async { Ok(false) }
    }

    /// Opens a table, and learns its schema with as little I/O as it can.
    fn open(table: &TableDefinition, cx: &ReadContext)
    -> impl Future<Output = Result<Self>> + Send;

    /// The table's columns, and the partition columns among them.
    fn schema(&self) -> &TableSchema;

    /// How well a scan would apply `predicate`. It is asked repeatedly, and must be pure.
    fn support(&self, _predicate: &Predicate) -> Support {
        Support::Unsupported
    }

    /// Describes a scan, without I/O: the work starts when the splits are polled. The planner
    /// may drop a scan unread and ask for another.
    fn scan(&self, request: ScanRequest) -> Scan<Self::Split>;

    /// Facts that are at hand once it is open, each a label and a value.
    fn details(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    /// Further facts for `lakehead describe`, which take reading to find out.
    fn inspect(&self) -> impl Future<Output = Result<Vec<(String, String)>>> + Send {
        async { Ok(Vec::new()) }
    }

    /// Names what it reads, for a [write](crate::WriteRequest::read_snapshot) in another process.
    fn snapshot_id(&self) -> Option<String> {
        None
    }

    /// About how large the table is, by which an engine orders joins. It is asked before any
    /// partition is chosen, so it must list and read nothing that opening or any scan would not.
    fn estimate(&self, _cx: &ReadContext) -> impl Future<Output = Result<Option<Estimate>>> + Send {
        async { Ok(None) }
    }

    /// The ability to tell the size of partitions.
    fn measure(&self) -> Option<&dyn Measure> {
        None
    }

    /// The ability to remove partitions.
    fn delete(&self) -> Option<&dyn DeletePartitions> {
        None
    }

    /// The ability to update and delete rows, if it was opened [for that](TableDefinition::is_edited).
    fn edit(&self) -> Option<&dyn EditRows> {
        None
    }

    /// The ability to keep versions. A source that has it opens the [version](TableDefinition::version)
    /// that it is asked for.
    fn history(&self) -> Option<&dyn History> {
        None
    }
}

/// What a source can tell of its whole table without reading it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Estimate {
    /// About how many rows it has.
    pub rows: u64,
    /// For some columns, by name, values that none lies outside. Unlike `rows`, these must be true.
    pub bounds: BTreeMap<String, RangeInclusive<Value>>,
    /// For some columns, by name, about how many different values they have.
    pub distinct: BTreeMap<String, u64>,
}

impl Estimate {
    /// About this many rows, with nothing known of their columns.
    pub fn of_rows(rows: u64) -> Self {
        Self {
            rows,
            bounds: BTreeMap::new(),
            distinct: BTreeMap::new(),
        }
    }
}

/// How well a source applies a predicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// It delivers the matching rows and no others.
    Exact,
    /// It delivers the matching rows, and perhaps others, which the engine removes.
    Inexact,
    /// It has no use for the predicate, and is not sent it.
    Unsupported,
}

/// What the engine wants from a scan. Only predicates answered [`Support::Exact`] are binding:
/// the engine makes up for whatever else a source ignores.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ScanRequest {
    /// The columns that are needed, in the table's order. There are none if rows are only counted.
    pub columns: SchemaRef,
    /// Rows that fail any of these are not wanted.
    pub predicates: Vec<Predicate>,
    /// Any this many rows are enough.
    pub limit: Option<usize>,
    /// Rows cannot be taken back once they are delivered. A source with a provisional schema
    /// should find out that it is too narrow before its first split, where that is cheap.
    pub settle_first: bool,
    /// The user asked for every column, so one that the schema lacks is reason to widen it.
    pub every_column: bool,
    /// The context of the planning.
    pub context: ReadContext,
}

impl ScanRequest {
    /// A request for every row of these columns.
    pub fn new(columns: SchemaRef, cx: &ReadContext) -> Self {
        Self {
            columns,
            predicates: Vec::new(),
            limit: None,
            settle_first: false,
            every_column: false,
            context: cx.clone(),
        }
    }
}

/// A source's answer to a [`ScanRequest`].
pub enum Scan<S> {
    /// Splits that cover the whole table.
    Whole(Splits<S>),
    /// Splits to come, once the planner has chosen the partitions.
    Partitioned(Box<dyn PartitionPushDown<S>>),
}

impl<S: Send + 'static> Scan<S> {
    /// A scan of the whole table as these splits.
    pub fn of(splits: impl IntoIterator<Item = S, IntoIter: Send + 'static>) -> Self {
        Self::Whole(stream::iter(splits).map(Ok).boxed())
    }

    /// A scan of a table whose `partitions` are at hand. `splits` is asked about those that remain.
    pub fn of_partitions<I: IntoIterator<Item = S, IntoIter: Send + 'static>>(
        partitions: Vec<Partition>,
        splits: impl FnMut(Partition) -> I + Send + 'static,
    ) -> Self {
        Self::Partitioned(Box::new(Listed { partitions, splits }))
    }
}

struct Listed<F> {
    partitions: Vec<Partition>,
    splits: F,
}

impl<S: Send + 'static, I, F> PartitionPushDown<S> for Listed<F>
where
    I: IntoIterator<Item = S, IntoIter: Send + 'static>,
    F: FnMut(Partition) -> I + Send + 'static,
{
    fn list_partitions(&self, _: Arc<PartitionFilter>) -> Option<Partitions> {
        Some(stream::iter([Ok(self.partitions.clone())]).boxed())
    }

    fn apply_partitions(mut self: Box<Self>, remaining: Partitions) -> Splits<S> {
        let each = remaining
            .map_ok(|chosen| stream::iter(chosen).map(Ok::<_, Error>))
            .try_flatten();
        each.map_ok(move |partition| stream::iter((self.splits)(partition)).map(Ok))
            .try_flatten()
            .boxed()
    }
}

/// The ability to tell how much is stored in partitions, without reading it.
pub trait Measure: Send + Sync {
    /// The size of each of `partitions`, in their order.
    fn sizes<'a>(
        &'a self,
        partitions: &'a [Partition],
        cx: &'a ReadContext,
    ) -> BoxFuture<'a, Result<Vec<Size>>>;
}

/// How much is stored somewhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Size {
    /// The number of data files.
    pub files: u64,
    /// Their bytes.
    pub bytes: u64,
}

impl Size {
    /// One file of this many bytes. Sizes add up.
    pub fn of_file(bytes: u64) -> Self {
        Self { files: 1, bytes }
    }
}

impl std::ops::AddAssign for Size {
    fn add_assign(&mut self, other: Self) {
        self.files += other.files;
        self.bytes += other.bytes;
    }
}

impl std::iter::Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        let mut total = Self::default();
        sizes.for_each(|size| total += size);
        total
    }
}
