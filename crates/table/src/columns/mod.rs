//! Which columns a table has after a write, and rows in just those.

mod carry;
mod evolve;
mod fit;
mod refusal;
mod storable;
mod twins;

pub use self::carry::is_widening;
pub(crate) use self::evolve::widened;
pub use self::evolve::{
    INFERRED_TYPES, check_partitioning, declared, has_rows, layout_for, new_schema, with_columns,
};
pub use self::fit::converted;
pub use self::refusal::Refusal;
pub use self::storable::storable;
