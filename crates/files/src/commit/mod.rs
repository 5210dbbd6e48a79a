//! The numbered records that make a change to a folder atomic. `docs/commits.md` has the format,
//! the order of the steps, and each crash case.

mod log;
mod record;
mod snapshot;

pub(crate) use self::log::{KEPT_RECORDS, Log};
pub(crate) use self::record::{Added, Record, STAGING, final_name};
pub(crate) use self::snapshot::Snapshot;
