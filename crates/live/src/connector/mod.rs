//! A live table through the connector API.

mod catch_up;
mod epoch;
mod follow;
mod sink;
mod source;
mod split;
mod task;
mod versions;

use lakehead_store::{Access, option_names};

pub use self::follow::LiveStream;
pub use self::sink::LiveSink;
pub use self::source::Live;

/// The connector's name.
pub const NAME: &str = "live";

pub(crate) const OPTIONS: &[&str] = option_names![
    [
        "log",
        "history_only",
        "tier_size",
        "tier_age",
        "retention",
        "compression"
    ],
    Access::OPTIONS
];

/// Where the log ends for one statement. One that overwrites the table has tiered it, and reads none.
#[derive(Clone, Copy)]
struct LogEnd(Option<u64>);
