//! Writing: a job, its tasks, and the messages that pass from the tasks to the job's commit.

mod assign;
mod export;
mod sink;
mod writer;

pub use self::assign::{assign, check_not_null};
pub use self::export::Export;
pub use self::sink::{Advance, Committed, Maintenance, Sink, WriteMode, WriteRequest};
pub use self::writer::{DataWriter, Task, Writer, WriterFactory};
