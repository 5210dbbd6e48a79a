//! SQL over partitioned tables that touches only the partitions it needs.
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! std::fs::create_dir_all("sales/year=2026")?;
//! std::fs::write("sales/year=2026/a.csv", "item,price\ntea,2.5\ncake,4\n")?;
//!
//! let session = lakehead::Session::new(lakehead::connectors());
//! let outcome = session.sql("SELECT item FROM 'sales/' WHERE year = 2026 AND price > 3").await?;
//! assert_eq!(outcome.collect().await?[0].num_rows(), 1);
//! # Ok(()) }
//! ```
//!
//! To read something else, implement [`connector::Source`] and add it to [`connectors`].
//!
//! All that is documented here works in every later release. Hidden items serve Lakehead's own
//! crates, and may change.

pub mod cli;

pub use lakehead_connector as connector;
pub use lakehead_connector::{Connectors, Error, ErrorKind, Result};
pub use lakehead_live::{Checked, Compacted, Data, LiveTable, Tiered};
pub use lakehead_sql::{Outcome, Parameters, PartitionSizes, Rows, Select, Session, Statement};
pub use lakehead_stream::{Control, Ingest, Progress, Transform};
pub use {arrow, futures};

/// The built-in connectors.
pub fn connectors() -> Connectors {
    Connectors::new()
        .with_sink::<lakehead_files::FileSink>()
        .with::<lakehead_delta::Delta>()
        .with_sink::<lakehead_live::LiveSink>()
        .with_micro_batches::<lakehead_files::FileStream>()
        .with_micro_batches::<lakehead_live::LiveStream>()
        .with_continuous::<lakehead_files::StandardInput>()
        .with_micro_batches::<lakehead_kafka::Kafka>()
        .with_continuous::<lakehead_kafka::Kafka>()
}
