//! What a partition's value tells of the column that it was made from.

use chrono::{DateTime, Months};
use lakehead_connector::{Statistics, Value};
use serde::Deserialize;

use crate::values::Primitive;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(from = "String")]
pub(crate) enum Transform {
    Identity,
    Bucket(u32),
    Truncate(u32),
    Year,
    Month,
    Day,
    Hour,
    /// It is always null.
    Void,
    /// A later version of the format has it. It prunes nothing.
    Unknown,
}

impl From<String> for Transform {
    fn from(name: String) -> Self {
        let width = |start| {
            name.strip_prefix(start)?
                .strip_suffix(']')?
                .parse()
                .ok()
                .filter(|&width| width > 0)
        };
        match &*name {
            "identity" => Self::Identity,
            "year" => Self::Year,
            "month" => Self::Month,
            "day" => Self::Day,
            "hour" => Self::Hour,
            "void" => Self::Void,
            _ => width("bucket[")
                .map(Self::Bucket)
                .or(width("truncate[").map(Self::Truncate))
                .unwrap_or(Self::Unknown),
        }
    }
}

impl Transform {
    /// The type of its values, where that is known.
    pub(crate) fn result(self, source: Primitive) -> Option<Primitive> {
        match self {
            Self::Identity | Self::Truncate(_) => Some(source),
            Self::Bucket(_) | Self::Year | Self::Month | Self::Day | Self::Hour => {
                Some(Primitive::Int)
            }
            Self::Void | Self::Unknown => None,
        }
    }

    /// What holds for the column in rows whose partitions are as `known`.
    pub(crate) fn of_source(self, known: &Statistics, source: Primitive) -> Statistics {
        let (min, max) = match self {
            Self::Identity => return known.clone(),
            Self::Void | Self::Unknown => return Statistics::default(),
            Self::Bucket(_) => (None, None),
            Self::Truncate(width) => match truncated_end(&known.max, width) {
                // The least integers wrap around when they are truncated.
                None if matches!(known.max, Value::Int(_)) => (None, None),
                end => (Some(known.min.clone()), end),
            },
            Self::Year | Self::Month | Self::Day | Self::Hour => {
                let start = |period: &Value, shift: fn(i64) -> i64| match *period {
                    Value::Int(period) => {
                        self.start(shift(i32::try_from(period).ok()?.into()), source)
                    }
                    _ => None,
                };
                // Early writers put a time before 1970 into the period after its own.
                let first = start(&known.min, |period| period - i64::from(period <= 0));
                let last =
                    start(&known.max, |period| period + 1).and_then(|next| next.checked_sub(1));
                (
                    first.and_then(|time| source.of_integer(time)),
                    last.and_then(|time| source.of_integer(time)),
                )
            }
        };
        let mut derived = Statistics::between(min.into(), max.into());
        (derived.may_hold_null, derived.may_hold_value) =
            (known.may_hold_null, known.may_hold_value);
        derived
    }

    /// False only if no row with this `value` is in partitions that are as `known`.
    pub(crate) fn may_contain(self, known: &Statistics, source: Primitive, value: &Value) -> bool {
        let (Self::Bucket(count), Value::Int(min), Value::Int(max)) =
            (self, &known.min, &known.max)
        else {
            return true;
        };
        source.hashed(value).is_none_or(|bytes| {
            let hash = murmur3::murmur3_32_of_slice(&bytes, 0) & i32::MAX as u32;
            (*min..=*max).contains(&(hash % count).into())
        })
    }

    /// The first value of the period with this number, as a whole number.
    fn start(self, period: i64, source: Primitive) -> Option<i64> {
        let months = match self {
            Self::Hour => {
                return period.checked_mul(Some(source.per_day()? / 24).filter(|&hour| hour > 0)?);
            }
            Self::Day => return period.checked_mul(source.per_day()?),
            Self::Year => period * 12,
            _ => period,
        };
        let (epoch, count) = (
            DateTime::UNIX_EPOCH,
            Months::new(months.unsigned_abs().try_into().ok()?),
        );
        let first = if months < 0 {
            epoch.checked_sub_months(count)
        } else {
            epoch.checked_add_months(count)
        };
        (first? - epoch).num_days().checked_mul(source.per_day()?)
    }
}

/// A value that none exceeds which is truncated to `start`, or to less.
fn truncated_end(start: &Value, width: u32) -> Option<Value> {
    match start {
        Value::Int(start) => {
            let end = start.checked_add((width - 1).into())?;
            (*start > i32::MAX.into() || end <= i32::MAX.into()).then_some(Value::Int(end))
        }
        Value::Decimal(start) => start.checked_add((width - 1).into()).map(Value::Decimal),
        Value::Text(text) if text.chars().count() < width as usize => Some(start.clone()),
        Value::Text(text) => {
            let mut end = text.clone();
            let next = (end.pop()?..=char::MAX).nth(1)?;
            end.push(next);
            Some(Value::Text(end))
        }
        Value::Bytes(bytes) => {
            let (last, rest) = bytes.split_last()?;
            Some(Value::Bytes([rest, &[last.checked_add(1)?]].concat()))
        }
        _ => None,
    }
}
