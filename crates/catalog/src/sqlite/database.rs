//! The SQLite file: when it is made, its schema, and its transactions.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use lakehead_connector::{Error, ErrorKind, Result};
use rusqlite::{Connection, Transaction, TransactionBehavior};

/// "LKHD", which tells the file from other programs' databases.
const APPLICATION_ID: i32 = 0x4c4b_4844;
/// How long to wait for another process's transaction.
const PATIENCE: Duration = Duration::from_secs(60);

/// What makes each version of the one before it.
const MIGRATIONS: [&str; 3] = [
    "
    CREATE TABLE tables (
        folded_name TEXT PRIMARY KEY,
        name        TEXT NOT NULL,
        location    TEXT NOT NULL,
        format      TEXT,
        columns     BLOB NOT NULL,
        keys        BLOB NOT NULL,
        options     TEXT NOT NULL
    ) STRICT;
    CREATE TABLE partitions (
        folded_name TEXT NOT NULL,
        key_values  TEXT NOT NULL,
        location    TEXT NOT NULL,
        PRIMARY KEY (folded_name, key_values, location)
    ) STRICT, WITHOUT ROWID;",
    "
    CREATE TABLE schemas (
        folded_name TEXT PRIMARY KEY,
        name        TEXT NOT NULL,
        location    TEXT
    ) STRICT;
    CREATE TABLE attachments (
        folded_name TEXT PRIMARY KEY,
        name        TEXT NOT NULL,
        url         TEXT NOT NULL,
        options     TEXT NOT NULL
    ) STRICT;",
    "
    CREATE TABLE views (
        folded_name TEXT PRIMARY KEY,
        name        TEXT NOT NULL,
        query       TEXT NOT NULL,
        folder      TEXT NOT NULL,
        catalog     TEXT NOT NULL,
        schema      TEXT NOT NULL
    ) STRICT;",
];
const VERSION: usize = MIGRATIONS.len();

/// A catalog in SQLite. Its file is made by the first call that stores something, and until then it is
/// empty. Each write is one transaction, and every call blocks. Clones share a connection.
#[derive(Clone)]
pub struct SqliteCatalog {
    path: Option<PathBuf>,
    connection: Arc<Mutex<Option<Connection>>>,
}

/// A failure inside a transaction.
pub(crate) enum Failure {
    Storage(Box<dyn std::error::Error>),
    Refused(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

macro_rules! storage_failures {
    ($($error:ty),+) => {
        $(impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Self::Storage(Box::new(error))
            }
        })+
    };
}

storage_failures!(rusqlite::Error, serde_json::Error, arrow::error::ArrowError);

pub(crate) type Outcome<T> = Result<T, Failure>;

impl SqliteCatalog {
    /// The catalog in the file at `path`, which is not touched yet.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self {
            path: Some(path.into()),
            connection: Arc::default(),
        }
    }

    /// A catalog that ends with the process.
    pub fn in_memory() -> Self {
        Self {
            path: None,
            connection: Arc::default(),
        }
    }

    /// Runs a query, or gives the default if the file lacks the tables of the version `since`.
    pub(crate) fn read<T: Default>(
        &self,
        since: usize,
        query: impl FnOnce(&Transaction<'_>) -> Outcome<T>,
    ) -> Result<T, Error> {
        if !self.exists() {
            return Ok(T::default());
        }
        self.transact(TransactionBehavior::Deferred, |db| {
            if version(db)? >= since {
                query(db)
            } else {
                Ok(T::default())
            }
        })
    }

    pub(crate) fn write<T>(
        &self,
        change: impl FnOnce(&Transaction<'_>) -> Outcome<T>,
    ) -> Result<T, Error> {
        // Taking the write lock first is what lets a second process wait, and not fail.
        self.transact(TransactionBehavior::Immediate, |db| {
            for (migration, done) in MIGRATIONS.iter().zip(1..).skip(version(db)?) {
                db.execute_batch(migration)?;
                db.pragma_update(None, "application_id", APPLICATION_ID)?;
                db.pragma_update(None, "user_version", done)?;
            }
            change(db)
        })
    }

    /// The folder for tables that are given no location. It is beside the file, and named after it.
    pub fn table_folder(&self) -> Option<String> {
        let folder = self.path.as_ref()?.with_extension("tables");
        Some(lakehead_store::absolute(folder.to_str()?).ok()? + "/")
    }

    pub(crate) fn exists(&self) -> bool {
        self.path.as_ref().is_none_or(|path| path.exists())
    }

    fn transact<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Transaction<'_>) -> Outcome<T>,
    ) -> Result<T, Error> {
        let mut connection = self
            .connection
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let run = || {
            let connection = match &mut *connection {
                Some(open) => open,
                none => none.insert(
                    self.path
                        .as_ref()
                        .map_or_else(Connection::open_in_memory, Connection::open)?,
                ),
            };
            connection.busy_timeout(PATIENCE)?;
            let transaction = connection.transaction_with_behavior(behavior)?;
            let outcome = work(&transaction)?;
            transaction.commit()?;
            Ok(outcome)
        };
        run().map_err(|failure| match failure {
            Failure::Refused(error) => error,
            Failure::Storage(cause) => {
                let path = self.path.clone().unwrap_or_default();
                let message = format!(
                    "cannot use the catalog {}: {cause}. --catalog names another.",
                    path.display()
                );
                Error::new(ErrorKind::Io, message)
            }
        })
    }
}

/// Zero if nothing was ever stored.
fn version(db: &Transaction<'_>) -> Outcome<usize> {
    let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION_ID, known @ 1..) if known as usize <= VERSION => Ok(known as usize),
        (APPLICATION_ID, newer) => Err(Failure::Refused(Error::unsupported(format!(
            "the catalog {} has version {newer}, and this Lakehead reads {VERSION}. Upgrade Lakehead.",
            db.path().unwrap_or_default()
        )))),
        (0, 0) if pragma("schema_version")? == 0 => Ok(0),
        _ => Err(Failure::Storage("it is another program's database".into())),
    }
}
