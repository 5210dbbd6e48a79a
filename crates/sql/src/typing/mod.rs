//! Gives every expression its type, and with it the meaning that SQL has for that type.
//!
//! This takes the place of the engine's type coercion. Until it has run, the type of a `CASE` or a
//! `UNION` is only that of its first branch, so no earlier step can choose by type. What needs no
//! correction is handed to the engine's coercion, one expression at a time.

mod aggregate;
mod cast;
mod declared;
mod expression;
mod functions;
mod json;
mod kernel;
mod nested;
mod numbers;
mod operand;
mod overloads;
mod patterns;
mod plan;
mod series;
mod sets;
mod text;
mod time;
mod unify;

pub(crate) use self::cast::{convert, is_lossless};
pub(crate) use self::declared::{
    ANY_ELEMENT, CAST, COMPARED, INTERNAL, NEGATE, Operators, TRY_CAST, TYPE_OF, declared,
    declared_aggregates,
};
pub(crate) use self::expression::Typer;
pub(crate) use self::kernel::{can_fail, fails_on_some_value, over_arrays, over_values, unchanged};
pub(crate) use self::numbers::exact::decimal_type;
pub(crate) use self::numbers::floats::{rows_with_one_nan, with_one_nan};
pub(crate) use self::plan::{TypePlans, numbered, type_node};
pub(crate) use self::series::{series_named_apart, table_functions};
pub(crate) use self::time::ticks::{TIMESTAMP, is_zoned};
pub(crate) use self::time::zone::{UTC, Zone};
pub(crate) use self::unify::SATURATING;
