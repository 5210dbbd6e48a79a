//! Live tables: the newest rows in a log, history in any table format that keeps versions, and one
//! scan over both.
//!
//! - An append is durable when it returns, and every query that starts after that sees it.
//! - No query sees a row that a crash or a power cut could take back, and none sees a row twice.
//! - Any number of threads and processes may append, read and maintain the table at once.
//! - In a table with a primary key every append is an upsert, and every version of history has one row for each key.
//!
//! [`Live`], [`LiveSink`] and [`LiveStream`] are the connector, and [`LiveTable`] is a handle. Each
//! takes the formats of history as its parameter.
//! `docs/internals/live-format.md` has the bytes, the order of the syncs, and each crash case.
//!
//! ```
//! use lakehead_connector::arrow::datatypes::{DataType, Field};
//! use lakehead_connector::{Row, TableDefinition};
//! use lakehead_live::LiveTable;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let folder = tempfile::tempdir()?;
//! let definition = TableDefinition::new(folder.path().to_string_lossy())
//!     .with_columns(vec![Field::new("id", DataType::Int64, true)])
//!     .with_key("region", Some(DataType::Utf8));
//! let table = LiveTable::<(lakehead_delta::Delta, lakehead_iceberg::Iceberg)>::create(&definition, &Default::default()).await?;
//! table.append(vec![Row(vec![1.into(), "eu".into()])]).await?;
//! assert_eq!(table.tier().await?.rows, 1);
//! # Ok(()) }
//! ```

mod backlog;
mod check;
mod connector;
mod create;
mod formats;
mod history;
mod log;
mod log_folder;
mod log_identity;
mod log_rows;
mod maintenance;
mod overlay;
mod part;
mod rows;
mod settings;
#[cfg(test)]
mod simulation;
mod table;
mod tiered_offset;
mod write;

pub use self::check::Checked;
pub use self::connector::{Live, LiveSink, LiveStream, NAME};
pub use self::formats::HistoryFormat;
pub use self::rows::Data;
pub use self::table::LiveTable;
pub use self::write::{BlockingCallers, Tiered};
