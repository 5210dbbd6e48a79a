//! The Iceberg table format. [`Iceberg`] reads its versions 1, 2 and 3, and writes version 2.
//!
//! A snapshot holds one metadata file and one manifest list. Its manifests are read as a scan asks for
//! files, and only those whose partitions may have a wanted row.
//!
//! A version is a snapshot's sequence number, and its label is the snapshot's id. Every commit makes a snapshot, whose id
//! is its sequence number too, but for a vacuum of a table that no catalog keeps. `docs/internals/iceberg-format.md` has what Lakehead stores, and the order of its writes.

mod avro;
mod definition;
mod deletes;
mod error;
mod expiry;
mod format;
mod kept;
mod locate;
mod manifest;
mod metadata;
mod new_table;
mod note;
mod paths;
mod properties;
mod publish;
mod schema;
mod snapshot;
mod spec;
mod table;
mod timeline;
mod transform;
mod update;
mod values;
mod view;
mod zone;

pub use self::format::Iceberg;
