//! The numbered records that make a change to a folder atomic. `docs/commits.md` has the format,
//! the order of the steps, and each crash case.

mod claim;
mod log;
mod record;
mod snapshot;

pub(crate) use self::claim::Claim;
use self::log::KEPT_RECORDS;
pub(crate) use self::log::Log;
pub(crate) use self::record::{Added, Record, STAGING, final_name, is_abandoned};
pub(crate) use self::snapshot::Snapshot;
