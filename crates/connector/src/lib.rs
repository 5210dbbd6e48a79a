//! Lakehead's connector API: how a table is described, pruned, split and read. It stands on
//! Arrow, and has no query engine in it.
//!
//! An author implements [`Source`], whose scan is a stream of splits. Each split is one
//! [`ReaderFactory`], which delivers [`Row`]s, [`PackedRows`] or Arrow columns. A source that can
//! read some partitions and leave the others offers [`PartitionPushDown`].
//!
//! Writing mirrors reading: a [`Sink`] is one job, whose [`WriterFactory`] makes a [`Writer`] for
//! each task.
//!
//! A [`StreamSource`] goes on. It is read as [`MicroBatches`] or is [`Continuous`], through the same
//! factories.
//!
//! A [`Catalog`] keeps tables' names, and the partitions of those whose store is not listed.
//!
//! ```
//! use std::sync::Arc;
//!
//! use lakehead_connector::arrow::datatypes::{DataType, Field, Schema};
//! use lakehead_connector::{Comparison, PackedRows, Predicate, Row};
//!
//! let schema = Arc::new(Schema::new(vec![Field::new("id", DataType::Int64, true)]));
//! let packed = PackedRows::from_rows(&[Row(vec![1.into()]), Row(vec![2.into()])], &schema)?;
//! let over_one = Predicate::compare("id", Comparison::Gt, 1);
//! assert_eq!(over_one.evaluate(&packed.to_columns()?)?, vec![false, true].into());
//! # Ok::<(), lakehead_connector::Error>(())
//! ```

mod blocking;
mod cast;
mod catalog;
mod changes;
mod condition;
mod context;
mod display;
mod edit;
mod error;
mod filter;
mod hints;
mod history;
mod inline;
mod metrics;
mod options;
mod packed;
mod partition;
mod predicate;
mod pushdown;
mod quantity;
mod reader;
mod row;
mod schema;
mod source;
mod stream;
mod write;

pub use async_trait::async_trait;
pub use {arrow, futures};

pub use self::blocking::RowSender;
pub use self::cast::Cast;
pub use self::catalog::{
    Catalog, CatalogEntry, CatalogRole, Decide, Grant, IcebergCommit, IcebergMetadata, Inference,
    KeyDefinition, NamedTable, OpenCatalog, PARTITIONING, PRIMARY_KEY, PartitionChange, REFERENCE,
    TableDefinition, Version,
};
pub use self::changes::{CHANGE_TYPE, ChangeFeed, ChangeType, UNCHANGED};
pub use self::condition::{Condition, Expressions, Leaf};
pub use self::context::ReadContext;
pub use self::display::formatter;
pub use self::edit::{EditRows, ROW_ID, RowCounts, RowEdit, RowStatement};
pub use self::error::{Error, ErrorKind, Result, panic_message};
pub use self::filter::{KeyOrder, PartitionFilter};
pub use self::hints::{Hints, Sieve};
pub use self::history::{Alteration, Compacted, History, Restored, Vacuum, VersionInfo};
pub use self::inline::InlineRows;
pub use self::metrics::{Counter, Metrics};
pub use self::options::Options;
pub use self::packed::PackedRows;
pub use self::partition::{Partition, Storage};
pub use self::predicate::{Comparison, Predicate, Statistics, Zone};
pub use self::pushdown::{DeletePartitions, PartitionPushDown, Partitions, Splits};
pub use self::reader::{Batch, DataFormat, DataReader, Mode, Reader, ReaderFactory, Streaming};
pub use self::row::{Row, Value};
pub use self::schema::{FieldIndex, TableSchema, find_field, is_wider, same_name, type_name};
pub use self::source::{Estimate, Measure, Scan, ScanRequest, Size, Source, Support};
pub use self::stream::{
    BAD_FORMAT, BAD_REASON, BAD_RECORD, Boundary, Consumer, Continuous, Lag, Latest, MicroBatches,
    Origin, Start, StreamRequest, StreamSource, row_as_record,
};
pub use self::write::{
    Advance, Committed, DataWriter, Export, Maintenance, Sink, Task, WriteMode, WriteRequest,
    Writer, WriterFactory, assign, check_not_null,
};
