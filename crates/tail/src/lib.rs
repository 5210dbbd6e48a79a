//! Files as a stream: new, growing, rotated and compressed ones, standard input, and files of rejects.
//!
//! A file is known by its content. Its name and its stamp only spare a look at that.

mod chunk;
mod identify;
mod ledger;
mod listing;
mod poll;
mod position;
mod reader;
mod reject;
mod replay;
mod rotation;
mod source;
mod stdin;

pub use self::replay::Replay;
pub use self::source::FileStream;
pub use self::stdin::StandardInput;
