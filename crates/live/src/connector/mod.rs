//! A live table through the connector API.

mod follow;
mod sink;
mod source;
mod split;
mod task;

pub use self::follow::LiveStream;
pub use self::sink::LiveSink;
pub use self::source::Live;
