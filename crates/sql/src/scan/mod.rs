//! Any connector's table as a DataFusion table.

mod conditions;
mod exec;
mod hints;
mod keys;
mod pace;
mod predicates;
mod provider;
mod statistics;
mod workers;

use std::sync::Arc;

use lakehead_connector::{DataFormat, ReadContext};

pub(crate) use self::conditions::to_condition;
pub(crate) use self::exec::ScanExec;
pub(crate) use self::hints::Hint;
pub(crate) use self::pace::Pace;
pub(crate) use self::provider::{gives_key, is_key, provider};
pub(crate) use self::statistics::{KEPT_SHARE, Spread, as_number};

/// What all the scans of one statement share. It travels in the engine's configuration.
pub(crate) struct ScanSettings {
    pub(crate) cx: ReadContext,
    pub(crate) pace: Arc<Pace>,
    pub(crate) preferred_format: DataFormat,
    pub(crate) settle_first: bool,
    pub(crate) every_column: bool,
    /// Whether there are joins to order.
    pub(crate) wants_estimates: bool,
}
