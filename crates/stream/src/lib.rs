//! Runs a stream, through a transform that it is given, into a sink, exactly once.
//!
//! - An epoch's rows and the stream's position commit together in the sink, and only if the sink
//!   still has the position that the epoch started from. Nothing else is a checkpoint.
//! - So neither a restart nor a second copy of the job loses or repeats a row.
//! - The source is read only as fast as the sink takes rows.
//!
//! ```no_run
//! # use lakehead_connector::{Result, TableDefinition};
//! # use lakehead_planner::Connectors;
//! # async fn land(connectors: Connectors) -> Result<()> {
//! use lakehead_stream::{Control, Ingest};
//!
//! let table = TableDefinition::new("events/").with_key("region", None);
//! let (ingest, control) = (Ingest::new(TableDefinition::new("app.jsonl"), table), Control::new());
//! ingest.run(&connectors, None, &Default::default(), &control).await?;
//! println!("{} rows", control.progress().rows);
//! # Ok(()) }
//! ```

mod ahead;
mod control;
mod epochs;
mod ingest;
mod landing;
mod mirror;
mod plan;
mod planner;
mod position;
mod rejects;
mod resume;
mod sinking;
mod state;
mod tail;
mod target;
mod unchanged;

pub use self::ahead::in_order;
pub use self::control::{Control, Health, Progress, Vitals};
pub use self::ingest::Ingest;
pub use self::plan::{Step, Transform};
pub use self::rejects::REPLAY;
pub use self::tail::Tail;
