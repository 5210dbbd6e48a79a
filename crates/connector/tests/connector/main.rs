//! The connector API, through what it exports.

mod conversions;
mod generate;
mod packed_layout;
mod predicates;
mod streaming;
