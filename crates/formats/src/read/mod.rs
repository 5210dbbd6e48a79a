//! Chooses the reader of a file's format.

mod parallel;
mod schema;
mod split;
mod text;
mod text_file;
