//! The trait that makes a connector writable.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use crate::{
    Export, Partition, ReadContext, Result, Size, Source, TableDefinition, TableSchema,
    WriterFactory,
};

/// One job that writes to a table. A batch job commits once, and a stream once for each epoch.
///
/// A commit is atomic: a reader sees all of its rows or none, after a crash too.
pub trait Sink: Sized + Send + Sync + 'static {
    /// The connector whose tables it writes, and whose name and options it shares.
    type Source: Source;
    /// Makes the job's writers.
    type Factory: WriterFactory;

    /// The least time between a stream's commits that suits its tables, unless the user says.
    const INTERVAL: Duration = Duration::from_millis(50);

    /// Whether a commit tells the table's [catalog](TableDefinition::entry) of its partitions. If not, the engine does so after it.
    #[doc(hidden)]
    const REGISTERS_PARTITIONS: bool = false;

    /// Whether a table is a folder, in which it passes over what has a name that starts with `_`.
    #[doc(hidden)]
    const IS_FOLDER: bool = false;

    /// Makes a declared table exist, as `CREATE EXTERNAL TABLE` asks, unless it does. Most tables
    /// need nothing before their first write.
    fn create(
        _table: &TableDefinition,
        _cx: &ReadContext,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Called before a statement that overwrites the table reads anything. A sink that takes the
    /// statement's [snapshot](ReadContext::snapshot) here can remove just the rows that it read.
    fn take_snapshot(
        _table: &TableDefinition,
        _cx: &ReadContext,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// The one file that a location names, if it names no table.
    #[doc(hidden)]
    fn export(
        _table: &TableDefinition,
        _cx: &ReadContext,
    ) -> impl Future<Output = Result<Option<Box<dyn Export>>>> + Send {
        async { Ok(None) }
    }

    /// Starts a job, and refuses now whatever can be known to fail. The table need not exist.
    fn begin(
        table: &TableDefinition,
        request: &WriteRequest,
        cx: &ReadContext,
    ) -> impl Future<Output = Result<Self>> + Send;

    /// The factory for the job's tasks.
    fn factory(&self) -> Self::Factory;

    /// Publishes the rows of these tasks, and no others. With an `advance`, the stream's position
    /// moves in the same step, or the commit fails with a conflict.
    ///
    /// If it fails, the table is as it was and the tasks' data is removed, unless the
    /// [outcome is unknown](crate::Error::is_outcome_unknown).
    fn commit(
        &self,
        messages: Vec<<Self::Factory as WriterFactory>::Message>,
        advance: Option<&Advance>,
    ) -> impl Future<Output = Result<Committed>> + Send;

    /// Removes the data of tasks that committed. It may follow a failed commit, and then must
    /// not delete what a commit of unknown outcome may have published.
    fn abort(
        &self,
        messages: Vec<<Self::Factory as WriterFactory>::Message>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Where the last commit that advanced `stream` left it. The table need not exist.
    fn position(
        table: &TableDefinition,
        stream: &str,
        cx: &ReadContext,
    ) -> impl Future<Output = Result<Option<String>>> + Send;

    /// Every stream that has a position in the table, with that position. The table need not exist.
    /// With these, a job notices that its source was landed under another name.
    fn positions(
        _table: &TableDefinition,
        _cx: &ReadContext,
    ) -> impl Future<Output = Result<BTreeMap<String, String>>> + Send {
        async { Ok(BTreeMap::new()) }
    }

    /// Whether the table's columns take a wider type from a request that
    /// [is inferred](WriteRequest::is_inferred): fractions for integers, or any elements for lists
    /// that have all been empty. If its rows rule that out, a commit is `Invalid`.
    fn widens_columns(&self) -> bool {
        false
    }

    /// Whether the table has a primary key. A row then takes the place of any with its key, and its
    /// writers [delete](crate::DataWriter::delete).
    fn has_primary_key(&self) -> bool {
        false
    }

    /// How the maintenance stands that it does beside a stream, if it does any. It is asked often, and does no I/O.
    fn maintenance(&self) -> Option<Maintenance> {
        None
    }

    /// Called when a stream has ended, to do whatever its commits put off.
    fn close(&self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// What an engine is about to write.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WriteRequest {
    /// The columns of the rows, and which of them are the partition columns.
    pub schema: TableSchema,
    /// What becomes of the rows that are there already.
    pub mode: WriteMode,
    /// Whether the tasks run in other processes, so that their messages should be small.
    pub is_distributed: bool,
    /// Whether the types come from a stream's records, so that later ones may need wider types.
    pub is_inferred: bool,
    /// With [`WriteMode::ReplacePartitions`], a partition that goes even if it gets no row.
    pub named_partition: Option<Partition>,
    /// The [snapshot](Source::snapshot_id) of this very table from which another process has
    /// planned the rows. An overwrite then removes only the rows of that snapshot.
    pub read_snapshot: Option<String>,
}

impl WriteRequest {
    /// A request to write rows of `schema`.
    pub fn new(schema: TableSchema, mode: WriteMode) -> Self {
        Self {
            schema,
            mode,
            is_distributed: false,
            is_inferred: false,
            named_partition: None,
            read_snapshot: None,
        }
    }
}

/// What a commit does with the rows that a table has already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WriteMode {
    /// They are an error.
    Create,
    /// They stay.
    Append,
    /// They go from each partition that is written. Partitions match by their typed values.
    ReplacePartitions,
    /// They all go.
    Replace,
}

/// A stream's step from one position to the next. Only the stream can read its positions.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Advance {
    /// The stream's name.
    pub stream: String,
    /// The position that the table must have for it, or `None` if the stream is new.
    pub from: Option<String>,
    /// The position after the commit.
    pub to: String,
}

impl Advance {
    /// The step of `stream` `from` one position `to` another.
    pub fn new(stream: impl Into<String>, from: Option<String>, to: String) -> Self {
        Self {
            stream: stream.into(),
            from,
            to,
        }
    }
}

/// What a sink has put off, and how it has fared with that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Maintenance {
    /// The bytes in its log that other engines cannot read yet.
    pub log_bytes: u64,
    /// When the oldest of those were written.
    pub log_since: Option<SystemTime>,
    /// How often maintenance has run.
    pub runs: u64,
    /// How many of those runs have failed.
    pub failures: u64,
    /// How long they have taken together.
    pub time: Duration,
}

/// What a commit added.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Committed {
    /// The partitions that it wrote to, each once.
    pub partitions: Vec<Partition>,
    /// The files and bytes that it added, where the table has such things.
    pub size: Size,
}
