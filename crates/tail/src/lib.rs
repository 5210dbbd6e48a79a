//! Files as a stream: new, growing, rotated and compressed ones, and standard input.
//!
//! A file is known by its content. Its name and its stamp only spare a look at that.

mod chunk;
mod held;
mod identify;
mod listing;
mod poll;
mod position;
mod reader;
mod rotation;
mod source;
mod stdin;

pub use self::source::FileStream;
pub use self::stdin::StandardInput;
