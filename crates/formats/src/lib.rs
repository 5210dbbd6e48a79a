//! One Parquet, ORC, CSV or JSON file: its schema, its splits, its reader and its encoder.
//!
//! A connector that stores a table as files decides which files to read. It describes the scan
//! once in a [`FileScan`], which cuts each [`DataFile`] into [`FileSplit`]s. The splits match the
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

mod binding;
mod csv;
mod file;
mod fixes;
mod format;
mod guard;
mod input;
mod json;
mod options;
mod orc;
mod parquet;
mod records;
mod split;
mod text;
mod types;
mod varint;
mod write;

pub use self::file::{DataFile, FileSchema};
pub use self::format::{Format, Naming};
pub use self::options::FileOptions;
pub use self::records::{
    Context, Decoded, RawRecord, RecordDecoder, RecordFormat, TextFile, decoded, sampled_schema,
    without_zeros,
};
pub use self::split::{FileScan, FileSplit, FileTable, narrow_schema};
pub use self::text::widen_key;
pub use self::types::{conform, normalize};
pub use self::write::{CsvEncoder, FileEncoder, JsonEncoder, ParquetEncoder};
