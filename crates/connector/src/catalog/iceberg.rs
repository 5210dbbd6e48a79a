//! What passes between an Iceberg table and the catalog that commits for it.

use arrow::datatypes::Fields;
use futures::future::BoxFuture;

use crate::Result;

/// An Iceberg table's current metadata file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct IcebergMetadata {
    /// Its path, as the catalog spells it.
    pub location: String,
    /// What it holds, if the catalog says.
    pub json: Option<Vec<u8>>,
}

impl IcebergMetadata {
    /// The file at `location`.
    pub fn new(location: String, json: Option<Vec<u8>>) -> Self {
        Self { location, json }
    }
}

/// A step from one metadata file to the next. A catalog either has the file [written](Self::write) and
/// points to it, or takes the difference and writes its own.
#[non_exhaustive]
pub struct IcebergCommit<'a> {
    /// The [location](IcebergMetadata::location) and the JSON of the file that it follows. A table's first commit has none.
    pub base: Option<(&'a str, &'a [u8])>,
    /// The JSON of the next.
    pub next: &'a [u8],
    /// The table's folder.
    pub folder: &'a str,
    /// The table's columns after it.
    pub columns: &'a Fields,
    /// Stores the next file, and gives its path.
    pub write: &'a (dyn Fn() -> BoxFuture<'a, Result<String>> + Sync),
}

impl<'a> IcebergCommit<'a> {
    /// For the Iceberg connector.
    #[doc(hidden)]
    pub fn new(
        base: Option<(&'a str, &'a [u8])>,
        next: &'a [u8],
        folder: &'a str,
        columns: &'a Fields,
        write: &'a (dyn Fn() -> BoxFuture<'a, Result<String>> + Sync),
    ) -> Self {
        Self {
            base,
            next,
            folder,
            columns,
            write,
        }
    }
}
