//! Any connector's table as a DataFusion table.

mod conditions;
mod exec;
mod predicates;
mod provider;

use lakehead_connector::{DataFormat, ReadContext};

pub(crate) use self::conditions::to_condition;
pub(crate) use self::provider::provider;

/// What all the scans of one statement share. It travels in the engine's configuration.
pub(crate) struct ScanSettings {
    pub(crate) cx: ReadContext,
    pub(crate) preferred_format: DataFormat,
    pub(crate) settle_first: bool,
    pub(crate) every_column: bool,
}
