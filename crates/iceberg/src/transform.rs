//! How the metadata names a transform, and what a partition's value tells of the column that it was made from.

use chrono::{DateTime, Months};
use lakehead_connector::{Statistics, Value};
use lakehead_table::partitioning::{Transform, bucket};

use crate::values::Primitive;

/// The transform that is always null.
pub(crate) const VOID: &str = "void";

/// `None` is [`VOID`], or one that a later version of the format has.
pub(crate) fn named(name: &str) -> Option<Transform> {
    use Transform::*;
    let width = name
        .split_once('[')
        .and_then(|(_, rest)| rest.strip_suffix(']')?.parse().ok())
        .filter(|&width| width > 0);
    let with_width = width
        .into_iter()
        .flat_map(|width| [Bucket(width), Truncate(width)]);
    [Identity, Year, Month, Day, Hour]
        .into_iter()
        .chain(with_width)
        .find(|&transform| name_of(transform) == name)
}

pub(crate) fn name_of(transform: Transform) -> String {
    match transform {
        Transform::Bucket(width) | Transform::Truncate(width) => {
            format!("{}[{width}]", transform.name())
        }
        _ => transform.name().to_owned(),
    }
}

/// The type of its values.
pub(crate) fn result(transform: Transform, source: Primitive) -> Primitive {
    match transform {
        Transform::Identity | Transform::Truncate(_) => source,
        _ => Primitive::Int,
    }
}

/// What holds for the column in rows whose partitions are as `known`.
pub(crate) fn of_source(transform: Transform, known: &Statistics, source: Primitive) -> Statistics {
    let (min, max) = match transform {
        Transform::Identity => return known.clone(),
        Transform::Bucket(_) => (None, None),
        Transform::Truncate(width) => match truncated_end(&known.max, width) {
            // The least integers wrap around when they are truncated.
            None if matches!(known.max, Value::Int(_)) => (None, None),
            end => (Some(known.min.clone()), end),
        },
        Transform::Year | Transform::Month | Transform::Day | Transform::Hour => {
            let start = |period: &Value, shift: fn(i64) -> i64| match *period {
                Value::Int(period) => {
                    start(transform, shift(i32::try_from(period).ok()?.into()), source)
                }
                _ => None,
            };
            // Early writers put a time before 1970 into the period after its own.
            let first = start(&known.min, |period| period - i64::from(period <= 0));
            let last = start(&known.max, |period| period + 1).and_then(|next| next.checked_sub(1));
            (
                first.and_then(|time| source.of_integer(time)),
                last.and_then(|time| source.of_integer(time)),
            )
        }
    };
    let mut derived = Statistics::between(min.into(), max.into());
    (derived.may_hold_null, derived.may_hold_value) = (known.may_hold_null, known.may_hold_value);
    derived
}

/// False only if no row with this `value` is in partitions that are as `known`.
pub(crate) fn may_contain(
    transform: Transform,
    known: &Statistics,
    source: Primitive,
    value: &Value,
) -> bool {
    let (Transform::Bucket(count), Value::Int(min), Value::Int(max)) =
        (transform, &known.min, &known.max)
    else {
        return true;
    };
    source
        .hashed(value)
        .is_none_or(|bytes| (*min..=*max).contains(&bucket(&bytes, count).into()))
}

/// The first value of the period with this number, as a whole number.
fn start(transform: Transform, period: i64, source: Primitive) -> Option<i64> {
    let months = match transform {
        Transform::Hour => {
            return period.checked_mul(Some(source.per_day()? / 24).filter(|&hour| hour > 0)?);
        }
        Transform::Day => return period.checked_mul(source.per_day()?),
        Transform::Year => period * 12,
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
