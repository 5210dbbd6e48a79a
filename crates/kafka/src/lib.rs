//! The connector for Kafka topics, on librdkafka.
//!
//! It reads committed records only, from partitions that it assigns to itself. A consumer group is
//! told how far the sink has got, for lag tools, and is never asked.
//!
//! ```
//! use lakehead_kafka::Kafka;
//!
//! let connectors = lakehead_planner::Connectors::new();
//! let connectors = connectors.with_micro_batches::<Kafka>().with_continuous::<Kafka>();
//! ```

mod client;
#[allow(
    unsafe_code,
    reason = "the safe bindings have no call for a leader's epoch"
)]
mod epoch;
mod fetch;
mod mirror;
mod offset;
mod records;
mod source;
mod split;
mod start;
mod topic;
#[allow(
    unsafe_code,
    reason = "the safe bindings have no call for a topic's id"
)]
mod topic_id;

pub use self::source::Kafka;
