//! Avro: its schemas, its values one at a time or as columns, and its container files.

mod columns;
mod container;
mod datum;
mod file;
mod output;
mod schema;

pub use self::columns::AvroRecords;
pub use self::container::{Header, MAGIC, SYNC_BYTES};
pub(crate) use self::container::{pieces, records};
pub use self::datum::Datum;
pub(crate) use self::file::{in_a_file, read, schema};
pub use self::output::Output;
pub use self::schema::{Meaning, Member, Names, Type};
