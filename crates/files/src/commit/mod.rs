//! The numbered records that make a change to a folder atomic. `docs/internals/commits.md` has the format,
//! the order of the steps, and each crash case.

mod attempt;
mod head;
mod log;
mod record;
mod view;

pub(crate) use self::head::Head;
pub(crate) use self::log::Log;
pub(crate) use self::record::{Added, Record, STAGING, commit_of, final_name, is_abandoned};
pub(crate) use self::view::View;

/// The folder that holds all that Lakehead keeps about a table that it has written.
pub(crate) const OWN_FOLDER: &str = "_lakehead";
