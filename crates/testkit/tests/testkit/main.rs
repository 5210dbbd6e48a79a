//! The suite passes an honest connector, and catches each way in which one can lie.

mod sinks;
mod sources;
mod streams;
