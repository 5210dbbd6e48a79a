//! SQL over any connector. Tables become DataFusion tables through the connector API alone, and
//! no DataFusion type appears in this crate's own API.
//!
//! ```
//! use lakehead_planner::Connectors;
//! use lakehead_sql::Session;
//!
//! # #[tokio::main]
//! # async fn main() -> lakehead_connector::Result<()> {
//! let session = Session::new(Connectors::new());
//! let batches = session.sql("SELECT 6 * 7 AS answer").await?.collect().await?;
//! assert_eq!(batches[0].schema().field(0).name(), "answer");
//! # Ok(()) }
//! ```

mod alter;
mod as_of;
mod attach;
mod batches;
mod catalogs;
mod changes;
mod condition;
mod constraints;
mod copy;
mod declare;
mod edit;
mod engine;
mod error;
mod execute;
mod expressions;
mod history;
mod inspect;
mod join;
mod memory;
mod mentions;
mod names;
mod optimize;
mod outcome;
mod parameters;
mod parse;
mod partitions;
mod query;
mod readers;
mod relation;
mod replan;
mod reshape;
mod scan;
mod select;
mod session;
mod settings;
mod show;
mod standalone;
mod subquery;
mod syntax;
mod temporary_table;
mod types;
mod typing;
mod views;
mod write;

pub use self::inspect::PartitionSizes;
pub use self::outcome::{Outcome, Rows};
pub use self::parameters::Parameters;
pub use self::parse::Statement;
pub use self::select::Select;
pub use self::session::Session;
