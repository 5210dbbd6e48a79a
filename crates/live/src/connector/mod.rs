//! A live table through the connector API.

mod catch_up;
mod epoch;
mod follow;
mod sink;
mod source;
mod split;
mod task;
mod upserts;
mod versions;

use lakehead_connector::{PARTITIONING, PRIMARY_KEY};
use lakehead_store::{Access, option_names};
use lakehead_table::ON_CHANGE;

pub use self::follow::LiveStream;
pub use self::sink::LiveSink;
pub use self::source::Live;
use crate::formats::HISTORY;

/// The connector's name.
pub const NAME: &str = "live";

pub(crate) const OPTIONS: &[&str] = option_names![
    [
        "log",
        "history_only",
        "tier_size",
        "tier_age",
        "retention",
        "compression",
        HISTORY,
        PARTITIONING,
        PRIMARY_KEY,
        ON_CHANGE
    ],
    Access::OPTIONS
];
