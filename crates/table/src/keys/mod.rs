//! Primary keys: sets of them, and how the rows that have one give way to a later row.

mod latest;
mod set;
mod sort;

pub use self::latest::{Upsert, approximate_size, latest};
pub use self::set::KeySet;
pub(crate) use self::sort::{merge_sorted, sorted};
