//! The small language in which sources are told which rows are wanted.

mod evaluate;
mod statistics;

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::statistics::{Statistics, Zone};
use crate::Value;

/// A condition on a row, with SQL's three truth values. A row matches only where it is true.
///
/// Columns are named as the table's schema spells them. A value is in its column's own type,
/// scale and unit, and values are ordered by [`Value::compare`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Predicate {
    /// `column <comparison> value`
    Compare(String, Comparison, Value),
    /// `column IN (values)`
    In(String, Vec<Value>),
    /// `column IS NULL`
    IsNull(String),
    /// The column's text starts with a prefix.
    StartsWith(String, String),
    /// All of these. With none, it is true.
    And(Vec<Predicate>),
    /// Any of these. With none, it is false.
    Or(Vec<Predicate>),
    /// The opposite. Unknown stays unknown.
    Not(Box<Predicate>),
}

impl Predicate {
    /// `column <comparison> value`
    pub fn compare(column: &str, comparison: Comparison, value: impl Into<Value>) -> Self {
        Self::Compare(column.to_owned(), comparison, value.into())
    }

    /// Gives each column that it names the name that `rename` returns for it.
    pub fn rename_columns(&mut self, rename: &impl Fn(&str) -> String) {
        match self {
            Self::Compare(column, ..)
            | Self::In(column, _)
            | Self::IsNull(column)
            | Self::StartsWith(column, _) => {
                *column = rename(column);
            }
            Self::Not(inner) => inner.rename_columns(rename),
            Self::And(parts) | Self::Or(parts) => parts
                .iter_mut()
                .for_each(|part| part.rename_columns(rename)),
        }
    }

    /// The columns that it names, each once.
    pub fn columns(&self) -> Vec<&str> {
        match self {
            Self::Compare(column, ..)
            | Self::In(column, _)
            | Self::IsNull(column)
            | Self::StartsWith(column, _) => vec![column],
            Self::Not(inner) => inner.columns(),
            Self::And(parts) | Self::Or(parts) => {
                let mut columns: Vec<_> = parts.iter().flat_map(Self::columns).collect();
                columns.sort_unstable();
                columns.dedup();
                columns
            }
        }
    }
}

impl std::ops::Not for Predicate {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::Not(inner) => *inner,
            other => Self::Not(Box::new(other)),
        }
    }
}

/// How a column is compared with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Comparison {
    /// `=`
    Eq,
    /// `<>`
    NotEq,
    /// `<`
    Lt,
    /// `<=`
    LtEq,
    /// `>`
    Gt,
    /// `>=`
    GtEq,
}

impl Comparison {
    /// Every comparison.
    pub const ALL: &[Self] = &[
        Self::Eq,
        Self::NotEq,
        Self::Lt,
        Self::LtEq,
        Self::Gt,
        Self::GtEq,
    ];

    /// Whether it holds of two values that are ordered so.
    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Eq => order.is_eq(),
            Self::NotEq => order.is_ne(),
            Self::Lt => order.is_lt(),
            Self::LtEq => order.is_le(),
            Self::Gt => order.is_gt(),
            Self::GtEq => order.is_ge(),
        }
    }

    fn negated(self) -> Self {
        match self {
            Self::Eq => Self::NotEq,
            Self::NotEq => Self::Eq,
            Self::Lt => Self::GtEq,
            Self::LtEq => Self::Gt,
            Self::Gt => Self::LtEq,
            Self::GtEq => Self::Lt,
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Eq => "=",
            Self::NotEq => "<>",
            Self::Lt => "<",
            Self::LtEq => "<=",
            Self::Gt => ">",
            Self::GtEq => ">=",
        })
    }
}
