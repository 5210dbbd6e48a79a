//! One Parquet, ORC, Avro, CSV or JSON file: its schema, its splits, its reader and its encoder.
//!
//! A connector that stores a table as files decides which files to read. It describes the scan
//! once in a [`FileScan`], which cuts each [`ListedFile`] into [`FileSplit`]s. The splits match the
//! file's columns to the table's, add the partition's keys, and skip what statistics rule out.
//! They are read on a Tokio runtime.
//!
//! A stream's source has its text a few records at a time, and gives those to a [`RecordDecoder`].
//!
//! ```
//! use lakehead_formats::{Format, Naming};
//!
//! assert_eq!(Naming::of("part-0.snappy.parquet"), Naming::Says(Format::Parquet));
//! assert_eq!(Naming::of("000000_0"), Naming::Silent);
//! ```

// Without ORC, some of what it shares with the other formats has no user.
#![cfg_attr(not(feature = "orc"), allow(dead_code))]

pub mod avro;
mod binding;
mod csv;
mod decimal;
mod field_ids;
mod fixes;
mod format;
mod guard;
mod input;
mod json;
mod listed;
mod notation;
mod options;
#[cfg_attr(not(feature = "orc"), path = "orc/absent.rs")]
mod orc;
mod parquet;
mod read;
mod record;
mod records;
mod schema;
mod split;
mod strays;
mod text;
mod types;
pub mod varint;
mod write;

pub use self::decimal::decimal_text;
pub use self::field_ids::{FieldIds, MappedName, with_field_id};
pub use self::format::{Format, Naming};
pub use self::listed::ListedFile;
pub use self::options::FileOptions;
pub use self::parquet::ParquetFile;
pub use self::record::{Context, RawRecord, RecordFormat, RecordSchema};
pub use self::records::{
    Decoded, Recipe, RecordDecoder, TextFile, decoded, sampled_schema, without_zeros,
};
pub use self::schema::FileSchema;
pub use self::split::{FileScan, FileSplit, FileTable, narrow_schema};
pub use self::text::widen_key;
pub use self::types::{conform, map_of, merge_fields, normalize, relabel};
pub use self::write::{CsvEncoder, FileEncoder, GrowingFile, JsonEncoder, ParquetEncoder};
