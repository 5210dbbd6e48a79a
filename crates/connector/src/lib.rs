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
//! [`Connectors`] holds them all with their types erased, and opens each as a [`Table`]. What
//! Lakehead's engines do with one from there is hidden from this documentation, and may change.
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
mod context;
mod definition;
mod erased;
mod error;
mod metrics;
mod options;
mod packed;
mod predicate;
mod pushdown;
mod quantity;
mod reader;
mod registry;
mod row;
mod schema;
mod source;
mod stream;
mod wire;
mod write;

pub use {arrow, futures};

pub use self::blocking::RowSender;
pub use self::context::ReadContext;
pub use self::definition::{Inference, KeyDefinition, TableDefinition};
pub use self::erased::Split;
pub use self::error::{Error, ErrorKind, Result, panic_message};
pub use self::metrics::{Counter, Metrics};
pub use self::options::Options;
pub use self::packed::PackedRows;
pub use self::predicate::{Comparison, Predicate, Statistics, Zone};
pub use self::pushdown::{
    Condition, DeletePartitions, Hints, KeyOrder, Leaf, Partition, PartitionCatalog,
    PartitionFilter, PartitionPushDown, Partitions, Plan, Query, Sieve, SplitReader, Table,
};
pub use self::reader::{Batch, DataFormat, DataReader, Mode, Reader, ReaderFactory, Streaming};
pub use self::registry::Connectors;
pub use self::row::{Row, Value};
pub use self::schema::{TableSchema, find_field, same_name, type_name};
pub use self::source::{Estimate, Measure, Scan, ScanRequest, Size, Source, Splits, Support};
pub use self::stream::{
    BAD_REASON, BAD_RECORD, Continuous, ContinuousSplit, ContinuousStream, Lag, Latest,
    MicroBatchStream, MicroBatches, Offset, Origin, Reading, Start, Stream, StreamMode,
    StreamRequest, StreamSource,
};
pub use self::write::{
    Advance, Committed, DataWriter, Job, Message, Sink, Task, TaskWriter, WriteMode, WriteRequest,
    Writer, WriterFactory, Writers, assign, check_not_null,
};
