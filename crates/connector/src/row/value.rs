//! One owned value.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

/// One value of a column. The column's type gives its width, scale, unit and time zone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    #[default]
    Null,
    /// A boolean.
    Bool(bool),
    /// A signed integer. Also a time of day or a duration, in the column's unit.
    Int(i64),
    /// An unsigned integer.
    UInt(u64),
    /// A floating-point number.
    Float(f64),
    /// A decimal's digits: 12.50 in a column of scale 2 is 1250.
    Decimal(i128),
    /// Text.
    Text(String),
    /// Bytes.
    Bytes(Vec<u8>),
    /// Days since 1970-01-01.
    Date(i32),
    /// Time since 1970-01-01, in the column's unit.
    Timestamp(i64),
    /// A list's elements.
    List(Vec<Value>),
    /// A struct's fields, in order.
    Struct(Vec<Value>),
    /// A map's keys, each with its value.
    Map(Vec<(Value, Value)>),
}

impl Value {
    /// Whether this is [`Value::Null`].
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Orders two values of one column as SQL does. NaN equals itself and is greater than every
    /// number, and the two zeros are equal. Nulls, nested values and values of different kinds
    /// have no order.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => Some(a.cmp(b)),
            (Self::Int(a), Self::Int(b)) | (Self::Timestamp(a), Self::Timestamp(b)) => {
                Some(a.cmp(b))
            }
            (Self::UInt(a), Self::UInt(b)) => Some(a.cmp(b)),
            (Self::Float(a), Self::Float(b)) => {
                a.partial_cmp(b).or(Some(a.is_nan().cmp(&b.is_nan())))
            }
            (Self::Decimal(a), Self::Decimal(b)) => Some(a.cmp(b)),
            (Self::Text(a), Self::Text(b)) => Some(a.cmp(b)),
            (Self::Bytes(a), Self::Bytes(b)) => Some(a.cmp(b)),
            (Self::Date(a), Self::Date(b)) => Some(a.cmp(b)),
            _ => None,
        }
    }
}

macro_rules! value_from {
    ($($native:ty => $variant:ident),+) => {
        $(impl From<$native> for Value {
            fn from(value: $native) -> Self {
                Self::$variant(value.into())
            }
        })+
    };
}

value_from!(
    bool => Bool, i32 => Int, i64 => Int, u64 => UInt, f64 => Float, &str => Text, String => Text
);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
