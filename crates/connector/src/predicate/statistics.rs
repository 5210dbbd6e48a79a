//! The one test of whether statistics may match a predicate.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::ops::RangeInclusive;

use crate::{Comparison, Predicate, Value};

/// What is known about one column in a [`Zone`]. The default knows nothing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Statistics {
    /// No value is less than this. It is null if that is not known.
    pub min: Value,
    /// No value is greater than this, NaN aside. It is null if that is not known.
    pub max: Value,
    /// Whether a row may be null.
    pub may_hold_null: bool,
    /// Whether a row may be other than null.
    pub may_hold_value: bool,
    /// Whether a row of a floating-point column may be NaN, which file formats leave out of `max`.
    pub may_hold_nan: bool,
}

impl Default for Statistics {
    fn default() -> Self {
        Self::between(Value::Null, Value::Null)
    }
}

impl Statistics {
    /// The values lie between these bounds, of which a null one is not known.
    pub fn between(min: Value, max: Value) -> Self {
        Self {
            min,
            max,
            may_hold_null: true,
            may_hold_value: true,
            may_hold_nan: true,
        }
    }

    /// The bounds that hold for all of some zones, if each has its own.
    #[doc(hidden)]
    pub fn bounds(mut each: impl Iterator<Item = Self>) -> Option<RangeInclusive<Value>> {
        let Self {
            mut min, mut max, ..
        } = each.next()?;
        min.compare(&max)?;
        for known in each {
            min = if known.min.compare(&min)?.is_lt() {
                known.min
            } else {
                min
            };
            max = if known.max.compare(&max)?.is_gt() {
                known.max
            } else {
                max
            };
        }
        Some(min..=max)
    }

    /// Every row has this value, which may be null.
    pub fn constant(value: Value) -> Self {
        Self {
            may_hold_null: value.is_null(),
            may_hold_value: !value.is_null(),
            may_hold_nan: is_nan(&value),
            min: value.clone(),
            max: value,
        }
    }

    /// Whether some value may be ordered against `value` as `comparison` asks.
    fn may_compare(&self, comparison: Comparison, value: &Value) -> bool {
        if !self.may_hold_value || value.is_null() {
            return false;
        }
        let nan = Value::Float(f64::NAN).compare(value);
        if self.may_hold_nan && nan.is_some_and(|order| comparison.holds(order)) {
            return true;
        }
        // Old writers let a NaN into the bounds, and then neither of them can be trusted.
        let trusted = !is_nan(&self.min) && !is_nan(&self.max);
        let order = |bound: &Value| bound.compare(value).filter(|_| trusted);
        let possible = order(&self.min).unwrap_or(Less)..=order(&self.max).unwrap_or(Greater);
        let holds = |order| possible.contains(&order) && comparison.holds(order);
        possible.is_empty() || [Less, Equal, Greater].into_iter().any(holds)
    }

    /// Whether some text may start with `prefix`, or with `wanted` false, may not.
    fn may_start_with(&self, prefix: &str, wanted: bool) -> bool {
        // Cut to the length of the prefix, the texts keep their order.
        let order = |bound: &Value| match bound {
            Value::Text(text) => {
                let head = &text.as_bytes()[..text.len().min(prefix.len())];
                Some(head.cmp(prefix.as_bytes()))
            }
            _ => None,
        };
        let (min, max) = (order(&self.min), order(&self.max));
        let possible = match wanted {
            true => min != Some(Greater) && max != Some(Less),
            false => (min, max) != (Some(Equal), Some(Equal)),
        };
        self.may_hold_value && possible
    }
}

fn is_nan(value: &Value) -> bool {
    matches!(value, Value::Float(float) if float.is_nan())
}

/// Rows that have statistics: a file, a row group, a page or a stripe.
pub trait Zone {
    /// What is known about a column.
    fn statistics(&self, column: &str) -> Statistics;

    /// False only if the column certainly lacks this value, as a bloom filter can tell.
    fn may_contain(&self, _column: &str, _value: &Value) -> bool {
        true
    }
}

impl<F: Fn(&str) -> Statistics> Zone for F {
    fn statistics(&self, column: &str) -> Statistics {
        self(column)
    }
}

impl Predicate {
    /// False only if no row of `zone` can match. Whatever is unknown keeps the zone, and so does
    /// a possible NaN.
    pub fn may_match(&self, zone: &impl Zone) -> bool {
        self.may_be(true, zone)
    }

    /// Whether the predicate may be `wanted` for some row. Unknown is neither true nor false.
    fn may_be(&self, wanted: bool, zone: &impl Zone) -> bool {
        let may_compare = |column: &str, known: &Statistics, comparison, value: &Value| {
            known.may_compare(comparison, value)
                && (comparison != Comparison::Eq || zone.may_contain(column, value))
        };
        match self {
            Self::Compare(column, comparison, value) => {
                let comparison = if wanted {
                    *comparison
                } else {
                    comparison.negated()
                };
                may_compare(column, &zone.statistics(column), comparison, value)
            }
            Self::In(column, values) => {
                let known = zone.statistics(column);
                let mut values = values.iter();
                match wanted {
                    true => values.any(|value| may_compare(column, &known, Comparison::Eq, value)),
                    false => values.all(|value| known.may_compare(Comparison::NotEq, value)),
                }
            }
            Self::IsNull(column) if wanted => zone.statistics(column).may_hold_null,
            Self::IsNull(column) => zone.statistics(column).may_hold_value,
            Self::StartsWith(column, prefix) => {
                zone.statistics(column).may_start_with(prefix, wanted)
            }
            Self::And(parts) if wanted => parts.iter().all(|part| part.may_be(true, zone)),
            Self::Or(parts) if !wanted => parts.iter().all(|part| part.may_be(false, zone)),
            Self::And(parts) | Self::Or(parts) => {
                parts.iter().any(|part| part.may_be(wanted, zone))
            }
            Self::Not(inner) => inner.may_be(!wanted, zone),
        }
    }
}
