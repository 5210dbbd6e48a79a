//! Chooses the reader of a file's format.

mod schema;
mod split;
mod text;
