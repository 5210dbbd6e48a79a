//! The one operator for all joins. It holds one side in memory, and probes that with the other.
//! A side that does not fit goes to the disk in parts, and so does the other.
//!
//! The engine's hash join fails there. Its nested loops start their input again, which a scan cannot.

mod build;
mod exec;
mod index;
mod spec;
mod spilled;
mod table;

pub(crate) use self::exec::JoinExec;
pub(crate) use self::index::{KeyIndex, Learned};
pub(crate) use self::spec::{Join, Keep, Kind, Pairing, Side, Source};
