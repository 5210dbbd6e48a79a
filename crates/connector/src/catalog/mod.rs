//! Tables by their names: what is said of one, and the trait that keeps it.

mod definition;
mod entry;
mod iceberg;

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use futures::{StreamExt, stream};

pub use self::definition::{
    Inference, KeyDefinition, PARTITIONING, PRIMARY_KEY, REFERENCE, TableDefinition, Version,
};
pub use self::entry::{CatalogEntry, PartitionChange};
pub use self::iceberg::{IcebergCommit, IcebergMetadata};
use crate::{Error, Options, Partition, PartitionFilter, Partitions, Result};

/// Decides on a change, given the partitions that a catalog has.
pub type Decide<'a> = dyn FnMut(Vec<Partition>) -> Result<PartitionChange> + Send + 'a;

/// Schemas, the tables in them, and the partitions of tables whose store is not listed.
///
/// A table's name is `schema.table`, and that of a nested schema has dots too. Names match in any
/// letter case. A catalog that cannot answer gives an error within a bounded time, and never a part
/// of the answer. No call deletes data.
#[async_trait]
pub trait Catalog: Send + Sync + 'static {
    /// Shows that it can be reached, as `ATTACH` asks.
    async fn connect(&self) -> Result<()> {
        self.schemas().await.map(drop)
    }

    /// Every schema, in any order.
    async fn schemas(&self) -> Result<Vec<String>>;

    /// Returns false if the name is taken. New tables lie below its `location`, unless they have their own.
    async fn create_schema(&self, _schema: &str, _location: Option<&str>) -> Result<bool> {
        Err(cannot("make schemas"))
    }

    /// Returns whether there was one. It is called only for a schema that has no tables.
    async fn drop_schema(&self, _schema: &str) -> Result<bool> {
        Err(cannot("drop schemas"))
    }

    /// The tables of a schema, in any order. A missing schema is `NotFound`. Where each definition
    /// would cost a request, they may be empty.
    async fn tables(&self, schema: &str) -> Result<Vec<NamedTable>>;

    /// The table of this name. One that cannot be read rightly is `Unsupported`.
    async fn table(&self, name: &str) -> Result<Option<NamedTable>>;

    /// Completes what a user has declared of a table that is about to be made: its location if that is
    /// empty, its format, and the catalog's [role](TableDefinition::role).
    async fn prepare_table(&self, name: &str, table: TableDefinition) -> Result<NamedTable> {
        Ok(NamedTable::new(name.to_owned(), table))
    }

    /// Stores a prepared definition, and returns false if the name is taken and may not be replaced. It is
    /// never given a secret, nor a table for which it [commits](CatalogRole::Commits).
    async fn create_table(
        &self,
        _name: &str,
        _table: &TableDefinition,
        _may_replace: bool,
    ) -> Result<bool> {
        Err(cannot("make such tables"))
    }

    /// Forgets a table and its partitions, and returns whether there was one.
    async fn drop_table(&self, _name: &str) -> Result<bool> {
        Err(cannot("drop tables"))
    }

    /// Refuses a table whose other readers a write would mislead.
    async fn check_write(&self, _table: &str) -> Result<()> {
        Ok(())
    }

    /// Lists a table's partitions. It may leave out those that `filter` rules out, and need not.
    fn list_partitions(
        self: Arc<Self>,
        _table: String,
        _filter: Arc<PartitionFilter>,
    ) -> Partitions {
        stream::iter([Err(cannot("list partitions"))]).boxed()
    }

    /// Shows `decide` what [`Catalog::list_partitions`] would give, and makes its change. Where it can, it
    /// lets no other come in between.
    async fn change_partitions(
        &self,
        _table: &str,
        _filter: Arc<PartitionFilter>,
        _decide: &mut Decide<'_>,
    ) -> Result<()> {
        Err(cannot("list partitions"))
    }

    /// The current metadata of an Iceberg table for which it [commits](CatalogRole::Commits).
    async fn iceberg_metadata(&self, _table: &str) -> Result<Option<IcebergMetadata>> {
        Err(cannot("keep Iceberg tables"))
    }

    /// Makes a commit, unless another has come since its base, and returns whether it did. If a request
    /// may have landed or may yet, the error's [outcome is unknown](Error::with_unknown_outcome).
    async fn commit_iceberg(&self, _table: &str, _commit: &IcebergCommit<'_>) -> Result<bool> {
        Err(cannot("keep Iceberg tables"))
    }

    /// The credentials that it vends for the files of such a table.
    async fn credentials(&self, _table: &str) -> Result<Grant> {
        Ok(Grant::default())
    }
}

fn cannot(what: &str) -> Error {
    Error::unsupported(format!("this catalog cannot {what}"))
}

/// A catalog that `ATTACH` finds by its URL.
pub trait OpenCatalog: Catalog + Sized {
    /// The schemes of its URLs, in lower case.
    const SCHEMES: &[&str];
    /// The names of its options.
    const OPTIONS: &[&str] = &[];
    /// Those of them whose values are secrets, which are never stored.
    const SECRETS: &[&str] = &[];

    /// Checks the URL and the options. It sends no request yet.
    fn open(url: &str, options: &Options) -> Result<Self>;
}

/// What a catalog is to a table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CatalogRole {
    /// It keeps what a user has declared.
    #[default]
    Names,
    /// It tells every engine what the table is, and has one location for each partition.
    Describes,
    /// It knows which metadata of an Iceberg table is current. The table's first commit makes its entry.
    Commits,
}

/// A table in a catalog.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NamedTable {
    /// Its name, as the catalog spells it.
    pub name: String,
    /// Its definition, whose location is absolute.
    pub definition: TableDefinition,
}

impl NamedTable {
    /// The table with this name and this definition.
    pub fn new(name: String, definition: TableDefinition) -> Self {
        Self { name, definition }
    }
}

/// Credentials that a catalog lends.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Grant {
    /// Under the names of a table's options, such as `s3.session_token`.
    pub options: Options,
    /// When to ask again.
    pub renew_at: Option<SystemTime>,
}
