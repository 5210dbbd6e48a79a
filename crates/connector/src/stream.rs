//! The traits that the author of a streaming connector implements.

use std::sync::Arc;
use std::time::SystemTime;

use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, Schema, SchemaRef};
use arrow::json::LineDelimitedWriter;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use crate::{
    Condition, PartitionFilter, ReadContext, ReaderFactory, Result, Row, Splits, Streaming,
    TableDefinition, TableSchema,
};

/// The [metadata](StreamSource::metadata) column, of text, that says why a record could not be
/// read. Such a record is delivered as a row of nulls, so that it keeps its place among the others.
pub const BAD_REASON: &str = "_error";
/// The metadata column that holds the bytes of such a record.
pub const BAD_RECORD: &str = "_record";

/// The metadata column that says how to read those bytes again, in JSON.
#[doc(hidden)]
pub const BAD_FORMAT: &str = "_record_format";

/// The [record](BAD_RECORD) and the [format](BAD_FORMAT) of one that got as far as being a `row`.
#[doc(hidden)]
pub fn row_as_record(row: &RecordBatch) -> Result<(Vec<u8>, Json)> {
    let mut writer = LineDelimitedWriter::new(Vec::new());
    writer.write(row)?;
    let columns = row.schema_ref().fields().iter();
    let types =
        Json::from_iter(columns.map(|column| (column.name(), column.data_type().to_string())));
    Ok((
        writer.into_inner().trim_ascii_end().to_vec(),
        json!({"row": types}),
    ))
}

/// Rows that keep coming. It is read as [`MicroBatches`], as [`Continuous`], or as either.
///
/// The source keeps no position. The sink stores one with the rows, and hands it back.
pub trait StreamSource: Sized + Send + Sync + 'static {
    /// Its name in stored positions, in lower case.
    const NAME: &str;
    /// See [`Source::ALIASES`](crate::Source::ALIASES).
    const ALIASES: &[&str] = &[];
    /// See [`Source::SCHEMES`](crate::Source::SCHEMES).
    const SCHEMES: &[&str] = &[];
    /// See [`Source::OPTIONS`](crate::Source::OPTIONS).
    const OPTIONS: &[&str] = &[];

    /// See [`Source::SECRETS`](crate::Source::SECRETS).
    const SECRETS: &[&str] = &[];

    /// Whether [`StreamSource::start`] takes [`Start::At`].
    const STARTS_AT_TIMES: bool = false;

    /// A place between rows. It is stored as JSON, so every later release must read it.
    type Offset: Send + Sync + Serialize + DeserializeOwned + 'static;

    /// See [`Source::recognizes`](crate::Source::recognizes).
    fn recognizes(
        _source: &TableDefinition,
        _cx: &ReadContext,
    ) -> impl Future<Output = Result<bool>> + Send {
        async { Ok(false) }
    }

    /// Opens the source for one job.
    fn open(
        source: &TableDefinition,
        cx: &ReadContext,
    ) -> impl Future<Output = Result<Self>> + Send;

    /// The name of its stream, however its location was spelled. `None` says that it cannot be read
    /// twice, so that no position is stored.
    fn identity(&self) -> Option<String>;

    /// Whether the stream that a table has under another `name`, at `offset`, has read some of this
    /// source's rows. A new stream is then refused, unless the user names it.
    fn overlaps(
        &self,
        _name: &str,
        _offset: &Self::Offset,
    ) -> impl Future<Output = Result<bool>> + Send {
        async { Ok(false) }
    }

    /// Where to read from. That is `stored`, unless there is none or the rows that follow it are
    /// gone. The latter is an error, unless the user has said where to `start`.
    fn start(
        &self,
        stored: Option<Self::Offset>,
        start: Option<Start>,
    ) -> impl Future<Output = Result<Self::Offset>> + Send;

    /// The columns of the rows that follow `from`. If they are inferred, the schema is provisional,
    /// has those that are `known` from earlier rows, and has no columns while there is no row.
    fn schema(
        &self,
        from: &Self::Offset,
        known: &Fields,
    ) -> impl Future<Output = Result<TableSchema>> + Send;

    /// Columns about each record, which follow its own in every row. A query gets one only by
    /// naming it. [`BAD_REASON`], [`BAD_RECORD`] and [`CHANGE_TYPE`](crate::CHANGE_TYPE) have a meaning.
    fn metadata(&self) -> Fields {
        Fields::empty()
    }

    /// If its rows are upserts and deletes, as their [`CHANGE_TYPE`](crate::CHANGE_TYPE) says, the columns of their
    /// primary key. A new table gets that key, and a delete needs no other value.
    ///
    /// There are no columns while no record has shown them. The table's own key then counts.
    fn primary_key(&self) -> Option<Vec<String>> {
        None
    }

    /// Where the record with these values of the metadata came from.
    fn locate(&self, _metadata: &Row) -> Option<Origin> {
        None
    }

    /// How much follows `at`, as far as it knows without I/O.
    fn lag(&self, _at: &Self::Offset) -> Option<Lag> {
        None
    }

    /// Hears that the sink has all before `at`. It may wait only if the job `is_ending`.
    fn committed(&self, _at: &Self::Offset, _is_ending: bool) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// A stream that is read as batches: one for each epoch, between two offsets.
pub trait MicroBatches: StreamSource {
    /// One share of an epoch. See [`Source::Split`](crate::Source::Split).
    type Split: ReaderFactory + Serialize + DeserializeOwned + 'static;

    /// Where the epoch that starts at `from` should end. It is asked many times a second,
    /// and through a backlog even before the epoch that ends at `from` is committed.
    fn latest(
        &self,
        from: &Self::Offset,
    ) -> impl Future<Output = Result<Latest<Self::Offset>>> + Send;

    /// The rows between an offset and the [latest](MicroBatches::latest) after it, in order. They too
    /// may be read before the last epoch is committed, and may then be dropped.
    fn splits(
        &self,
        from: &Self::Offset,
        to: &Self::Offset,
        request: &StreamRequest,
    ) -> Splits<Self::Split>;
}

/// A stream that is read through splits that outlive the epochs.
pub trait Continuous: StreamSource {
    /// One share of the stream. The offset in each of its items speaks of that share alone.
    type Split: ReaderFactory<Streaming<Self::Offset>> + 'static;

    /// Splits for all that follows `from`.
    fn splits(
        &self,
        from: &Self::Offset,
        request: &StreamRequest,
    ) -> impl Future<Output = Result<Vec<Self::Split>>> + Send;

    /// The offset of the whole stream, once one split has got to `reached`.
    fn merge(&self, whole: Self::Offset, reached: Self::Offset) -> Self::Offset;

    /// Whether an epoch may end once a split has got to `reached`. A source that says anything but
    /// [`Boundary::May`] has one split.
    fn boundary(&self, _reached: &Self::Offset) -> Boundary {
        Boundary::May
    }

    /// Returns when the splits that were last planned no longer cover the stream.
    fn splits_changed(&self) -> impl Future<Output = Result<()>> + Send {
        std::future::pending()
    }
}

/// Whether an epoch ends at some offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    /// It cannot: the offset lies within a transaction, which no reader may see a part of.
    Within,
    /// It may.
    May,
    /// It does.
    Must,
}

/// Whom a stream is read for. A job that stores the position lends it as a [resource](ReadContext::resource).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Consumer {
    /// The table that the rows land in, if it is a folder in which hidden files may be kept.
    #[doc(hidden)]
    pub folder: Option<TableDefinition>,
    /// The same in each run of this job, and another in any other job. It is 16 hexadecimal digits.
    pub id: String,
    /// Whether the job has a query.
    #[doc(hidden)]
    pub has_query: bool,
}

impl Consumer {
    /// The job with this `id`.
    #[doc(hidden)]
    pub fn new(id: String, folder: Option<TableDefinition>) -> Self {
        Self {
            folder,
            id,
            has_query: false,
        }
    }
}

/// Where a stream starts that has no position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At the oldest row that is there.
    Earliest,
    /// After the newest.
    Latest,
    /// Somewhat before that, where a source can tell. Otherwise it is the earliest.
    Recent,
    /// At a table's first version, so that all its changes follow. If those are gone, it is the earliest.
    FirstChange,
    /// At the first record of this time or later.
    At(SystemTime),
}

/// The end of an epoch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Latest<O> {
    /// The offset.
    pub offset: O,
    /// Whether the source stopped short of its end, to keep the epoch small.
    pub has_more: bool,
    /// What is there and cannot be read yet. A job that ends here warns of it.
    pub left: Vec<String>,
}

impl<O> Latest<O> {
    /// An epoch that ends with the source's last row.
    pub fn at(offset: O) -> Self {
        Self {
            offset,
            has_more: false,
            left: Vec::new(),
        }
    }
}

/// How far a job is behind its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lag {
    /// In records.
    Records(u64),
    /// In bytes.
    Bytes(u64),
}

/// Where a record came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// For people, as in `app.log, line 3`.
    pub place: String,
    /// The same each time that the record is read, even if its place is not.
    pub key: String,
}

impl Origin {
    /// An origin with this `place` and this `key`.
    pub fn new(place: String, key: String) -> Self {
        Self { place, key }
    }
}

/// What a job wants from a stream. Every row has all of [`StreamRequest::columns`].
#[derive(Clone)]
#[non_exhaustive]
pub struct StreamRequest {
    /// The records' columns. A split that meets more says so, as a scan does, with
    /// [`ErrorKind::NarrowSchema`](crate::ErrorKind::NarrowSchema).
    pub schema: TableSchema,
    /// The columns whose types are the sink's. They may gain fields, and a value that would
    /// otherwise widen one is a bad record.
    pub settled: Vec<String>,
    /// Fields that the job cannot take, each with the reason. A record that has one is a bad record.
    pub refused: Vec<(String, String)>,
    /// Those of the schema, then the metadata.
    pub columns: SchemaRef,
    /// Rules out partitions whose rows are not wanted. The engine applies it again.
    pub filter: Arc<PartitionFilter>,
    /// Whether continuous splits wait for more, or end with the rows that are there.
    pub follows: bool,
    /// Whether rows that say they are [removed](crate::ChangeType::removes) will be heeded.
    pub takes_changes: bool,
    /// The columns of the table that the rows land in, if that is known.
    pub target: Fields,
    /// The context of the planning.
    pub context: ReadContext,
}

impl StreamRequest {
    /// A request for the rows that are there, of which only those are wanted that meet `conditions`.
    #[doc(hidden)]
    pub fn new(
        schema: TableSchema,
        metadata: &Fields,
        conditions: &[Condition],
        cx: &ReadContext,
    ) -> Self {
        let columns: Fields = schema
            .columns()
            .fields()
            .iter()
            .chain(metadata)
            .cloned()
            .collect();
        Self {
            filter: Arc::new(PartitionFilter::new(schema.keys(), conditions, None, cx)),
            schema,
            settled: Vec::new(),
            refused: Vec::new(),
            columns: Arc::new(Schema::new(columns)),
            follows: false,
            takes_changes: false,
            target: Fields::empty(),
            context: cx.clone(),
        }
    }
}
