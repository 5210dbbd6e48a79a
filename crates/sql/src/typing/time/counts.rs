//! Times as counts of a unit: `date_diff`, `epoch_ms` and `epoch_us`.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::{DataType, TimeUnit};
use chrono::{DateTime, Datelike, NaiveDateTime};
use datafusion::error::Result;
use datafusion::logical_expr::Expr;

use super::parts::{in_session, on_first_day, unit_name};
use super::span::{is_span, nanoseconds, spans};
use super::text::since_midnight;
use super::ticks::{
    SECOND, TIMESTAMP, from_times, is_moment, is_zoned, length, since_1970, ticks, times,
};
use super::zone::Zone;
use crate::error::invalid;
use crate::typing::cast::implicit;
use crate::typing::kernel::{complete, over_arrays};
use crate::typing::operand::Operand;

enum Unit {
    /// So many nanoseconds.
    Clock(i64),
    Days(i64),
    Months(i32),
}

/// How many times a new `unit` begins between the two times. As in DuckDB, a week is any seven days.
pub(crate) fn difference(unit: Operand, ends: [Operand; 2], zone: &Zone) -> Result<Expr> {
    let name = unit_name(&unit)?;
    let unit = match name.as_str() {
        "microsecond" => Unit::Clock(1_000),
        "millisecond" => Unit::Clock(1_000_000),
        "second" => Unit::Clock(SECOND),
        "minute" => Unit::Clock(60 * SECOND),
        "hour" => Unit::Clock(3_600 * SECOND),
        "day" => Unit::Days(1),
        "week" => Unit::Days(7),
        "month" => Unit::Months(1),
        "quarter" => Unit::Months(3),
        "year" => Unit::Months(12),
        "decade" => Unit::Months(120),
        "century" => Unit::Months(1_200),
        "millennium" => Unit::Months(12_000),
        _ => {
            return Err(invalid(format!(
                "date_diff has no unit '{name}'. Give one such as 'hour', 'day' or 'month'."
            )));
        }
    };
    let has_zone = ends.iter().any(|end| is_zoned(&end.data_type));
    let [start, end] = ends.map(|end| match &end.data_type {
        _ if has_zone && !end.data_type.is_numeric() => {
            implicit(end, &zone.timestamp(TimeUnit::Microsecond), zone)
        }
        DataType::Time32(_) | DataType::Time64(_) => Ok(on_first_day(end).expr),
        _ => moment("date_diff", end, zone),
    });
    let zone = if has_zone { zone.clone() } else { Zone::utc() };
    Ok(over_arrays(
        format!("{name}s_between"),
        [start?, end?],
        DataType::Int64,
        move |inputs| {
            let pairs = times(&inputs[0])?.into_iter().zip(times(&inputs[1])?);
            let counts: Int64Array = pairs
                .map(|(start, end)| unit.between(start?, end?, &zone))
                .collect();
            complete(inputs, Arc::new(counts), |[start, end]| {
                format!("overflow: there are too many {name}s from {start} to {end}")
            })
        },
    ))
}

impl Unit {
    fn between(&self, start: NaiveDateTime, end: NaiveDateTime, zone: &Zone) -> Option<i64> {
        let (first, last) = (zone.local(start)?, zone.local(end)?);
        match *self {
            Self::Clock(step) => {
                let begun =
                    |time, local| since_1970(time) - i128::from(since_midnight(local) % step);
                ((begun(end, last) - begun(start, first)) / i128::from(step))
                    .try_into()
                    .ok()
            }
            Self::Days(days) => Some((last.date() - first.date()).num_days() / days),
            Self::Months(months) => {
                let index = |time: NaiveDateTime| {
                    (time.year() * 12 + time.month0() as i32).div_euclid(months)
                };
                Some((index(last) - index(first)).into())
            }
        }
    }
}

/// A time or an interval as the nearest count of `unit`. A count becomes a timestamp.
pub(crate) fn since_epoch(value: Operand, unit: TimeUnit, zone: &Zone) -> Result<Expr> {
    let (name, step) = (
        if unit == TimeUnit::Millisecond {
            "epoch_ms"
        } else {
            "epoch_us"
        },
        i128::from(length(unit)),
    );
    let overflow = move |[value]: [String; 1]| format!("overflow: {name}({value}) is out of range");
    if value.data_type.is_integer() {
        let time = if unit == TimeUnit::Millisecond {
            DateTime::from_timestamp_millis
        } else {
            DateTime::from_timestamp_micros
        };
        return Ok(over_arrays(name, [value.expr], TIMESTAMP, move |inputs| {
            let counts = ticks(&inputs[0])?;
            let times = counts.iter().map(|count| Some(time(count?)?.naive_utc()));
            complete(inputs, from_times(times, &TIMESTAMP)?, overflow)
        }));
    }
    let value = if is_span(&value.data_type) {
        value.expr
    } else {
        moment(name, value, zone)?
    };
    Ok(over_arrays(name, [value], DataType::Int64, move |inputs| {
        let rounded = |exact: i128| i64::try_from((exact + exact.signum() * step / 2) / step).ok();
        let counts: Int64Array = all_nanoseconds(&inputs[0])?
            .into_iter()
            .map(|exact| rounded(exact?))
            .collect();
        complete(inputs, Arc::new(counts), overflow)
    }))
}

fn all_nanoseconds(values: &ArrayRef) -> Result<Vec<Option<i128>>> {
    Ok(match is_span(values.data_type()) {
        true => spans(values)?
            .iter()
            .map(|span| span.map(nanoseconds))
            .collect(),
        false => times(values)?
            .into_iter()
            .map(|time| time.map(since_1970))
            .collect(),
    })
}

/// In nanoseconds.
fn moment(function: &str, value: Operand, zone: &Zone) -> Result<Expr> {
    match in_session(value, zone)? {
        value if is_moment(&value.data_type) => Ok(value.expr),
        other => Err(invalid(format!(
            "{function} takes a date or a timestamp, and not {}",
            other.type_name()
        ))),
    }
}
