//! Arrays of dates and timestamps, as times of the calendar.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Date32Array, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use chrono::{DateTime, Months, NaiveDateTime};
use datafusion::error::Result;

pub(crate) const SECOND: i64 = 1_000_000_000;
pub(crate) const DAY: i64 = 86_400 * SECOND;

/// Nanoseconds, the engine's choice, cannot hold the year 9999 that marks "forever".
pub(crate) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// How many nanoseconds a unit has.
pub(crate) fn length(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

/// The unit in which a type is worked on: microseconds, unless it has more to lose.
pub(crate) fn unit_of(data_type: &DataType) -> TimeUnit {
    match data_type {
        DataType::Timestamp(unit, _) | DataType::Duration(unit) => TimeUnit::Microsecond.max(*unit),
        _ => TimeUnit::Microsecond,
    }
}

pub(crate) fn is_zoned(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(_, Some(_)))
}

/// Whether it is a date or a timestamp.
pub(crate) fn is_moment(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Date32 | DataType::Timestamp(..))
}

pub(crate) fn ticks(values: &ArrayRef) -> Result<Int64Array> {
    Ok(cast(values, &DataType::Int64)?
        .as_primitive::<Int64Type>()
        .clone())
}

/// The times of dates or timestamps. Those of a type with a zone are in UTC.
pub(crate) fn times(values: &ArrayRef) -> Result<Vec<Option<NaiveDateTime>>> {
    let time: fn(i64) -> _ = match values.data_type() {
        DataType::Timestamp(TimeUnit::Second, _) => |ticks| DateTime::from_timestamp(ticks, 0),
        DataType::Timestamp(TimeUnit::Millisecond, _) => DateTime::from_timestamp_millis,
        DataType::Timestamp(TimeUnit::Microsecond, _) => DateTime::from_timestamp_micros,
        DataType::Date32 => |days| DateTime::from_timestamp(days * 86_400, 0),
        _ => |ticks| Some(DateTime::from_timestamp_nanos(ticks)),
    };
    let times = ticks(values)?;
    Ok(times
        .iter()
        .map(|ticks| Some(time(ticks?)?.naive_utc()))
        .collect())
}

/// Times as dates or timestamps, which are null where they do not fit. `TIMESTAMP(0)` and
/// `TIMESTAMP(3)` are asked for by name, and round.
pub(crate) fn from_times(
    times: impl Iterator<Item = Option<NaiveDateTime>>,
    to: &DataType,
) -> Result<ArrayRef> {
    let instants = times.map(|time| Some(time?.and_utc()));
    let DataType::Timestamp(unit, _) = to else {
        let days = instants.map(|time| i32::try_from(time?.timestamp().div_euclid(86_400)).ok());
        return Ok(Arc::new(days.collect::<Date32Array>()));
    };
    let ticks = instants.map(|time| match unit {
        TimeUnit::Second => Some((time?.timestamp_millis() + 500).div_euclid(1_000)),
        TimeUnit::Millisecond => Some((time?.timestamp_micros() + 500).div_euclid(1_000)),
        TimeUnit::Microsecond => Some(time?.timestamp_micros()),
        TimeUnit::Nanosecond => time?.timestamp_nanos_opt(),
    });
    Ok(cast(&ticks.collect::<Int64Array>(), to)?)
}

pub(crate) fn map_times(
    values: &ArrayRef,
    to: &DataType,
    change: impl Fn(NaiveDateTime) -> Option<NaiveDateTime>,
) -> Result<ArrayRef> {
    from_times(times(values)?.into_iter().map(|time| change(time?)), to)
}

/// In nanoseconds.
pub(super) fn since_1970(time: NaiveDateTime) -> i128 {
    let time = time.and_utc();
    i128::from(time.timestamp()) * i128::from(SECOND) + i128::from(time.timestamp_subsec_nanos())
}

pub(super) fn after_epoch(nanoseconds: i128) -> Option<NaiveDateTime> {
    let second = i128::from(SECOND);
    let seconds = nanoseconds.div_euclid(second).try_into().ok()?;
    Some(DateTime::from_timestamp(seconds, nanoseconds.rem_euclid(second) as u32)?.naive_utc())
}

pub(super) fn plus_months(time: NaiveDateTime, months: i32) -> Option<NaiveDateTime> {
    match months {
        ..0 => time.checked_sub_months(Months::new(months.unsigned_abs())),
        _ => time.checked_add_months(Months::new(months.unsigned_abs())),
    }
}
