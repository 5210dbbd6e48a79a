//! Streams: sources that go on, read in micro-batches between two offsets or continuously.

mod erased;
mod registry;
mod source;

pub use self::erased::{
    ContinuousSplit, ContinuousStream, MicroBatchStream, Offset, Reading, Stream,
};
pub(crate) use self::registry::StreamConnector;
pub use self::registry::StreamMode;
pub use self::source::{
    BAD_REASON, BAD_RECORD, Continuous, Lag, Latest, MicroBatches, Origin, Start, StreamRequest,
    StreamSource,
};
