//! The conformance suite that every Lakehead connector passes.
//!
//! Give a [`Subject`] a table and the rows that it holds. The suite reads it under random columns,
//! predicates, limits and choices of partitions, in every format, and compares each answer with
//! that of a plain model, which tests one row at a time. [`Subject::check_writes`] does as much for
//! a sink, [`Subject::check_table`] for a table format, and [`Subject::check_stream`] for a stream.
//! [`check_catalog`] tries a catalog.
//!
//! ```no_run
//! # use lakehead_connector::{Row, TableDefinition};
//! # use lakehead_planner::Connectors;
//! # async fn test(connectors: Connectors, rows: Vec<Row>) {
//! let subject = lakehead_testkit::Subject::new(connectors, TableDefinition::new("my://table"), rows);
//! subject.check().await.unwrap();
//! # }
//! ```

mod catalogs;
mod model;
mod random;
mod store;
mod streams;
mod subject;
mod tables;
mod trial;
mod writes;

pub use self::catalogs::check_catalog;
// It watches only the built-in connectors.
#[doc(hidden)]
pub use self::store::{Fault, WatchedStore};
pub use self::subject::{Subject, Violation};
