//! The engine's side of the connector API.
//!
//! [`Connectors`] holds every connector with its types erased, and opens each as a [`Table`], a
//! [`Stream`] or a [`Job`]. A table plans scans: it prunes partitions, offers the source what it can
//! use of a query, and makes up for the rest while it converts each split's rows to columns.
//!
//! Only what this documentation shows is part of Lakehead's API.

mod file_column;
mod job;
mod memory;
mod query;
mod read;
mod registry;
mod source;
mod split;
mod stream;
mod table;
mod wire;

pub use self::file_column::FILE;
pub use self::job::{Job, Message, TaskWriter, Writers};
pub use self::query::Query;
pub use self::read::SplitReader;
pub use self::registry::{Connectors, StreamMode};
pub use self::split::Split;
pub use self::stream::{
    ContinuousSplit, ContinuousStream, MicroBatchStream, Offset, Reading, Stream,
};
pub use self::table::{Plan, Table};
