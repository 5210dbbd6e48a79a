//! A live table through the connector API.

mod sink;
mod source;
mod split;
mod task;

pub use self::sink::LiveSink;
pub use self::source::Live;
