//! Writing a folder: tasks stage whole files, and one numbered record commits them.

mod buffer;
mod existing;
mod sink;
mod task;

pub use self::sink::FileSink;
