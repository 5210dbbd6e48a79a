//! For an engine whose tasks run in other processes, as Spark's do. A driver plans and commits, and
//! splits, writers and messages travel as bytes.

mod read;
mod stream;
mod write;

pub(crate) use self::read::{Planned, Selection, plan, read};
pub(crate) use self::stream::Stream;
pub(crate) use self::write::{Job, write};
