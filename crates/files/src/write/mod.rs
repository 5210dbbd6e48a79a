//! Writing a folder: tasks stage whole files, and one numbered record commits them.

mod buffer;
mod existing;
mod sink;
mod spread;
mod task;

pub use self::sink::FileSink;
pub use self::spread::{Filing, Place, Spreader, Written, attempt_name};
