//! Integers, decimals and floats.

pub(super) mod arithmetic;
pub(super) mod bits;
mod cast;
pub(super) mod exact;
pub(super) mod floats;
pub(super) mod math;

pub(super) use self::cast::{convert, float_to_text};
