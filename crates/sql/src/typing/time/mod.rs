//! Dates, timestamps, zones and intervals.

pub(super) mod arithmetic;
pub(super) mod bins;
pub(super) mod cast;
pub(super) mod counts;
pub(super) mod format;
pub(super) mod functions;
pub(super) mod parts;
pub(super) mod pattern;
pub(super) mod span;
pub(super) mod text;
pub(super) mod ticks;
pub(super) mod zone;
