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
pub mod connector;

pub use lakehead_connector::{Compacted, Error, ErrorKind, Result, RowCounts};
use lakehead_delta::Delta;
use lakehead_iceberg::Iceberg;
pub use lakehead_live::{Checked, Data, Tiered};
use lakehead_live::{LiveSink, LiveStream};
pub use lakehead_planner::Connectors;
pub use lakehead_sql::{Outcome, Parameters, PartitionSizes, Rows, Select, Session, Statement};
pub use lakehead_stream::{Control, Ingest, Progress, Transform};
use lakehead_table::{TableSink, VersionedStream};
pub use {arrow, futures};

/// A live table that is open for appending. Its history is in Delta, unless the option `history` has made it Iceberg.
pub type LiveTable = lakehead_live::LiveTable<(Delta, Iceberg)>;

/// The built-in connectors, of those that the crate's features have chosen.
pub fn connectors() -> Connectors {
    let connectors = Connectors::new()
        .with_sink::<TableSink<lakehead_files::Folder>>()
        .with_sink::<TableSink<Iceberg>>()
        .with_sink::<TableSink<Delta>>()
        // Each finds the live tables among those of one format. A new table is the second's.
        .with_sink::<LiveSink<(Iceberg, Delta)>>()
        .with_sink::<LiveSink<(Delta, Iceberg)>>()
        .with_micro_batches::<lakehead_tail::FileStream>()
        .with_micro_batches::<VersionedStream<Iceberg>>()
        .with_micro_batches::<VersionedStream<Delta>>()
        .with_micro_batches::<LiveStream<(Delta, Iceberg)>>()
        .with_continuous::<lakehead_tail::StandardInput>()
        .with_micro_batches::<lakehead_tail::Replay>();
    #[cfg(feature = "postgres")]
    let connectors = connectors.with_continuous::<lakehead_postgres::Postgres>();
    #[cfg(feature = "catalogs")]
    let connectors = connectors
        .with_catalog::<lakehead_catalog::HiveCatalog>()
        .with_catalog::<lakehead_catalog::RestCatalog>();
    #[cfg(feature = "kafka")]
    let connectors = connectors
        .with_micro_batches::<lakehead_kafka::Kafka>()
        .with_continuous::<lakehead_kafka::Kafka>();
    connectors
}

/// As much as a main thread has, which the largest SQL needs.
const STACK_BYTES: usize = 8 << 20;

/// The threads of the command and of the Python package.
#[doc(hidden)]
pub fn runtime() -> Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build()
        .map_err(|error| Error::new(ErrorKind::Io, format!("cannot start threads: {error}")))
}
