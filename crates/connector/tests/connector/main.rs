//! The connector API, through what it exports.

mod conversions;
mod generate;
mod packed_layout;
mod planner;
mod predicates;
mod registry;
mod streaming;
