//! The traits that a table format implements.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use arrow::datatypes::Fields;
use futures::FutureExt;
use futures::future::{self, BoxFuture};
use futures::stream::BoxStream;
use lakehead_connector::{
    Alteration, Export, PartitionFilter, ReadContext, Result, Source, Statistics, TableDefinition,
    TableSchema, Version, VersionInfo, WriteRequest,
};
use roaring::RoaringTreemap;

use crate::{
    Attempt, Change, Commit, DataFile, Deletes, Layout, Metadata, Positions, TableLocation,
};

/// The property of a table whose newest rows are in a log. It names the log's folder.
pub const ROW_LOG: &str = "lakehead.log";

/// Data files, some at a time. They are listed as they are polled.
pub type Files = BoxStream<'static, Result<Vec<DataFile>>>;

/// Which snapshot a transaction needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    /// The table as it is now.
    Latest,
    /// The one that the statement reads, in whose context the table was opened.
    Statement,
    /// The one with this [version](Snapshot::version), which another process has started from.
    Version(Option<u64>),
}

/// One table, in some format. It need not exist.
pub trait TableFormat: Send + Sync {
    /// Where it is.
    fn location(&self) -> &TableLocation;

    /// One of its snapshots.
    fn snapshot(&self, at: At) -> BoxFuture<'_, Result<Arc<dyn Snapshot>>>;
}

/// A format as a connector. [`TableSink`](crate::TableSink) writes any such.
pub trait OpenFormat: TableFormat + Sized + 'static {
    /// Its name in `STORED AS`, in lower case.
    const NAME: &str;

    /// The options that a [`VersionedSource`](crate::VersionedSource) of it takes.
    const OPTIONS: &[&str] = &[];

    /// Whether its metadata has the table's columns, so that a table exists before it has rows.
    const KEEPS_COLUMNS: bool = true;

    /// What reads its tables. For a format with versions, that is a [`VersionedSource`](crate::VersionedSource).
    type Source: Source;

    /// The one file that a location names, if it names no table.
    fn export(
        _table: &TableDefinition,
        _cx: &ReadContext,
    ) -> impl Future<Output = Result<Option<Box<dyn Export>>>> + Send {
        async { Ok(None) }
    }

    /// The table that a definition names.
    fn open(table: &TableDefinition, cx: &ReadContext)
    -> impl Future<Output = Result<Self>> + Send;
}

/// A table as of one commit. A call fails with a conflict if later commits have made it unreadable.
pub trait Snapshot: Send + Sync {
    /// The number of that commit. A table that is yet to be made has none.
    fn version(&self) -> Option<u64>;

    /// The number that the commit after it is to have.
    fn next_version(&self) -> u64 {
        self.version().map_or(0, |version| version + 1)
    }

    /// Its files. The format prunes its metadata by `filter`, and may give some that it rules out.
    fn files(self: Arc<Self>, filter: Arc<PartitionFilter>) -> Files;

    /// Those that give way to new files in `layout`. A format that must infer which files are data
    /// judges by that too.
    fn files_to_replace(
        self: Arc<Self>,
        filter: Arc<PartitionFilter>,
        _layout: Arc<Layout>,
    ) -> Files {
        self.files(filter)
    }

    /// Where each stream stands.
    fn positions(&self) -> BoxFuture<'_, Result<Positions>>;

    /// How to write the rows of a request. Whatever can be known to fail is refused.
    fn layout(self: Arc<Self>, request: &WriteRequest) -> BoxFuture<'_, Result<Layout>>;

    /// The commits after `version`, up to its own. Of their files, only those in `scope` must be
    /// there. A format that keeps no history may sum up the commits that only added rows.
    fn commits_since<'a>(
        &'a self,
        version: Option<u64>,
        scope: &'a Arc<PartitionFilter>,
    ) -> BoxFuture<'a, Result<Vec<Commit>>>;

    /// Sends one request to make `change` the next version, if that is still free. After an error,
    /// none was sent.
    fn try_commit<'a>(&'a self, change: &'a Change) -> BoxFuture<'a, Result<Attempt>>;

    /// Whether the next version, which exists, is `change` for good.
    fn is_followed_by<'a>(&'a self, change: &'a Change) -> BoxFuture<'a, Result<bool>>;

    /// Does what the format asks of a writer whose `change` has become the next version.
    fn after_commit<'a>(&'a self, _change: &'a Change) -> BoxFuture<'a, Result<()>> {
        async { Ok(()) }.boxed()
    }

    /// The value of a [marker](Metadata::markers).
    fn marker(&self, _name: &str) -> Option<u64> {
        None
    }

    /// The same snapshot, if its format keeps versions.
    fn versioned(self: Arc<Self>) -> Option<Arc<dyn VersionedSnapshot>> {
        None
    }
}

/// A format whose metadata has its columns, its files and its past.
pub trait VersionedFormat: TableFormat {
    /// Whether the location is marked as a table of this format.
    fn exists(&self) -> BoxFuture<'_, Result<bool>>;

    /// Whether that would take a request, which a query can save: the reader of plain folders refuses such a table.
    fn is_found_by_listing(&self) -> bool {
        false
    }

    /// The snapshot of a version, or of the latest. A missing table is `NotFound`.
    fn load(&self, version: Option<u64>) -> BoxFuture<'_, Result<Arc<dyn VersionedSnapshot>>>;

    /// The snapshot that a statement reads at a version. [`numbered`](crate::numbered) finds it where each version's [label](Metadata::label) is its number.
    fn as_of(&self, version: Version) -> BoxFuture<'_, Result<Arc<dyn VersionedSnapshot>>>;

    /// What comes before the first commit of a table that is to have this `id`.
    fn vacant(&self, id: String) -> Arc<dyn Snapshot>;
}

/// A snapshot of a [`VersionedFormat`].
pub trait VersionedSnapshot: Snapshot {
    /// Where its table is.
    fn location(&self) -> &TableLocation;

    /// Its columns and properties.
    fn metadata(&self) -> &Metadata;

    /// About how many files it has.
    fn file_count(&self) -> u64;

    /// What the metadata says of the values in a file, by the name of their column.
    fn statistics<'a>(&'a self, file: &DataFile) -> Box<dyn Fn(&str) -> Statistics + 'a>;

    /// Its own version and those that it came from, newest first, unless those are all the earlier ones.
    fn lineage(&self) -> Option<BoxStream<'static, Result<VersionInfo>>> {
        None
    }

    /// The version that has this [label](Metadata::label).
    fn version_labelled(&self, label: u64) -> BoxFuture<'_, Result<u64>> {
        future::ok(label).boxed()
    }

    /// The ability to give up versions in a commit, if its metadata lists them.
    fn expiry(&self) -> Option<&dyn Expiry> {
        None
    }

    /// The ability to delete rows and leave their file as it is, if the table has it turned on.
    fn deletion_vectors(&self) -> Option<&dyn DeletionVectors> {
        None
    }

    /// How to write [the files of its change feed](Change::feed), if it asks for those. They have the
    /// table's columns, and then [`CHANGE_TYPE`](lakehead_connector::CHANGE_TYPE).
    fn feed_layout(&self) -> Option<Result<Layout>> {
        None
    }

    /// Refuses an alteration that the table cannot take as it is, and says what would let it.
    fn check_alteration(&self, alteration: &Alteration) -> Result<()>;

    /// `columns` in the types that the format gives back, or an error that names one it cannot hold.
    /// What has held only nulls has no type yet, and is left out.
    fn storable(&self, columns: &Fields) -> Result<Fields>;

    /// How to write files for the table once it has `schema`, which is storable.
    fn layout_of(&self, schema: &TableSchema) -> Result<Layout>;

    /// Any commit of its table, unless that is yet to be made or has expired. It may be a conflict for one to have
    /// expired that is later than its own.
    fn commit(&self, version: u64) -> BoxFuture<'_, Result<Option<Commit>>>;

    /// The same, for one who has no use for its files.
    fn summary(&self, version: u64) -> BoxFuture<'_, Result<Option<Commit>>> {
        self.commit(version)
    }

    /// The files that were removed after `cutoff`, as far as its metadata remembers that even where
    /// their commits have expired.
    fn removed_since(&self, _cutoff: SystemTime) -> BoxFuture<'_, Result<Vec<String>>> {
        future::ok(Vec::new()).boxed()
    }

    /// The oldest version whose commit has not expired.
    fn first_version(&self) -> BoxFuture<'_, Result<u64>>;

    /// Makes sure that no power cut takes back a commit that has been seen. Lakehead syncs what it
    /// writes before it names it, so only the `foreign` versions need their content synced.
    fn sync(&self, foreign: Range<u64>) -> BoxFuture<'_, Result<()>>;

    /// Whether compaction should write a file again, whatever its size.
    fn must_rewrite(&self, _file: &DataFile) -> bool {
        false
    }

    /// Sums the metadata up for readers, if that is due or `even_early`.
    fn checkpoint(self: Arc<Self>, even_early: bool) -> BoxFuture<'static, Result<()>>;

    /// Removes the metadata that only versions before `version` need, and that is older than `cutoff`. With an
    /// [`Expiry`], a vacuum has done so.
    fn expire(&self, _version: u64, _cutoff: SystemTime) -> BoxFuture<'_, Result<()>> {
        future::ok(()).boxed()
    }

    /// What an erasure must look for in its files, besides deleted rows.
    fn dropped(&self) -> Dropped;

    /// Takes out of the metadata all that it says of the values in files which this version lacks.
    fn erase(self: Arc<Self>) -> BoxFuture<'static, Result<()>>;
}

/// The ability to mark rows of a file as deleted.
pub trait DeletionVectors: Send + Sync {
    /// Durably stores a vector for each file, with these positions. No commit names them yet.
    fn write<'a>(
        &'a self,
        rows: &'a [(DataFile, RoaringTreemap)],
    ) -> BoxFuture<'a, Result<Vec<Deletes>>>;
}

/// The ability of a format whose metadata lists its versions, some of which may have names, to tell a vacuum which can go.
pub trait Expiry: Send + Sync {
    /// What goes with the versions that were replaced by `cutoff`, and what the others need.
    fn ledger(&self, cutoff: SystemTime) -> BoxFuture<'_, Result<Ledger>>;

    /// Whether this version's own metadata tells of rows that it lacks. A commit that optimizes no file leaves less of that.
    fn has_traces(&self) -> BoxFuture<'_, Result<bool>>;
}

/// What a vacuum must know of a table's past.
#[derive(Default)]
pub struct Ledger {
    /// The newest version that is older than the retention period.
    pub horizon: Option<u64>,
    /// The labels of the versions that a commit must [give up](Change::expired) first.
    pub expired: BTreeSet<u64>,
    /// The paths that earlier versions had.
    pub replaced: HashSet<String>,
    /// The folders that were written up to that version. A task that dies is tried again on the
    /// same partitions, so these are where its orphans lie.
    pub folders: BTreeSet<String>,
    /// The paths that a later version has.
    pub needed: HashSet<String>,
}

/// The columns and fields that a table has dropped, and that its files may still hold.
pub enum Dropped {
    /// Those with these names. A later column may have taken one.
    Named(BTreeSet<String>),
    /// Another tool has left no names, so any that the table lacks.
    Unnamed,
}
