//! The Iceberg table format, in its versions 1, 2 and 3. [`Iceberg`] reads such tables, and writes none.
//!
//! A snapshot holds one metadata file and one manifest list. Its manifests are read as a scan asks for
//! files, and only those whose partitions may have a wanted row.

mod avro;
mod deletes;
mod error;
mod format;
mod locate;
mod manifest;
mod metadata;
mod paths;
mod schema;
mod snapshot;
mod transform;
mod values;
mod zone;

pub use self::format::Iceberg;
