//! `extract`, `date_trunc` and `AT TIME ZONE`, in the session's zone and for any year.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::datatypes::{DataType, Int32Type, TimeUnit};
use chrono::{Datelike, Days, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use datafusion::error::Result;
use datafusion::functions::datetime::expr_fn::date_part;
use datafusion::logical_expr::{Expr, lit};

use super::span::{INTERVAL, is_span, nanoseconds, spans};
use super::text::since_midnight;
use super::ticks::{SECOND, TIMESTAMP, from_times, is_zoned, map_times, times, unit_of};
use super::zone::Zone;
use crate::error::{invalid, unsupported};
use crate::typing::cast::{cast, implicit};
use crate::typing::kernel::{LastParsed, complete, over_arrays};
use crate::typing::operand::Operand;

/// A timestamp in the session's zone if it has any. Text is read as one without.
pub(crate) fn in_session(moment: Operand, zone: &Zone) -> Result<Operand> {
    match &moment.data_type {
        DataType::Timestamp(unit, Some(_)) => {
            let to = zone.timestamp(*unit);
            cast(moment, &to, zone)
        }
        other if other.is_string() || other.is_null() => cast(moment, &TIMESTAMP, zone),
        _ => Ok(moment),
    }
}

/// A time of day, as a timestamp on the first day of 1970.
pub(super) fn on_first_day(time: Operand) -> Operand {
    let to = DataType::Timestamp(TimeUnit::Nanosecond, None);
    let steps = [
        DataType::Time64(TimeUnit::Nanosecond),
        DataType::Int64,
        to.clone(),
    ];
    Operand::new(
        steps
            .into_iter()
            .fold(time.expr, datafusion::logical_expr::cast),
        to,
    )
}

pub(super) fn unit_name(unit: &Operand) -> Result<String> {
    let name = unit
        .text()
        .ok_or_else(|| unsupported("a unit of time that is not a constant, such as 'day'"))?;
    let name = name.trim_matches(['\'', '"']).to_lowercase();
    Ok(match name.as_str() {
        "centuries" => "century",
        "millennia" => "millennium",
        "dayofweek" => "dow",
        "dayofyear" => "doy",
        "ns" => "nanosecond",
        "us" => "microsecond",
        "ms" => "millisecond",
        "s" | "sec" | "secs" => "second",
        "min" | "mins" => "minute",
        "h" => "hour",
        "d" => "day",
        "w" => "week",
        "mon" | "mons" => "month",
        "y" => "year",
        name => name.trim_end_matches('s'),
    }
    .to_owned())
}

pub(crate) fn extract(unit: Operand, value: Operand, zone: &Zone) -> Result<Expr> {
    let (unit, value) = (unit_name(&unit)?, in_session(value, zone)?);
    let is_span = is_span(&value.data_type);
    if !value.data_type.is_temporal() {
        return Err(invalid(format!(
            "extract takes a date, a time or an interval, and not {}",
            value.type_name()
        )));
    }
    if is_span && unit == "epoch" {
        return Ok(seconds_of_span(value.expr));
    }
    // Of a duration the engine gives all its hours, and not those that whole days leave.
    let value = match is_span {
        true => implicit(value, &INTERVAL, zone)?,
        false => value.expr,
    };
    let from_year = |derive: fn(i32) -> i32| {
        let year = date_part(lit("year"), value.clone());
        over_arrays(&unit, [year], DataType::Int32, move |[years]| {
            let years = years.as_primitive::<Int32Type>();
            Ok(Arc::new(years.unary::<_, Int32Type>(derive)))
        })
    };
    let float = |unit: &str| {
        datafusion::logical_expr::cast(date_part(lit(unit), value.clone()), DataType::Float64)
    };
    Ok(match unit.as_str() {
        "second" => float("nanosecond") / lit(1e9),
        "millisecond" => float("nanosecond") / lit(1e6),
        "decade" => from_year(|year| year.div_euclid(10)),
        "century" if !is_span => from_year(|year| (year + 99) / 100),
        "millennium" if !is_span => from_year(|year| (year + 999) / 1000),
        _ => date_part(lit(unit), value),
    })
}

/// A year counts as 365.25 days here, as in PostgreSQL.
fn seconds_of_span(span: Expr) -> Expr {
    over_arrays("epoch", [span], DataType::Float64, |[values]| {
        let seconds: Float64Array = spans(values)?.unary(|span| {
            nanoseconds(span) as f64 / SECOND as f64 + f64::from(span.months / 12) * 5.25 * 86_400.0
        });
        Ok(Arc::new(seconds))
    })
}

enum Boundary {
    /// Every so many nanoseconds of the day.
    Clock(i64),
    Calendar(fn(NaiveDate) -> Option<NaiveDate>),
}

impl Boundary {
    fn named(unit: &str) -> Result<Self> {
        fn new_year(year: i32) -> Option<NaiveDate> {
            NaiveDate::from_yo_opt(year, 1)
        }
        Ok(match unit {
            "microsecond" => Self::Clock(1_000),
            "millisecond" => Self::Clock(1_000_000),
            "second" => Self::Clock(SECOND),
            "minute" => Self::Clock(60 * SECOND),
            "hour" => Self::Clock(3_600 * SECOND),
            "day" => Self::Calendar(Some),
            "week" => Self::Calendar(|date| {
                date.checked_sub_days(Days::new(date.weekday().num_days_from_monday().into()))
            }),
            "month" => Self::Calendar(|date| date.with_day(1)),
            "quarter" => {
                Self::Calendar(|date| date.with_day(1)?.with_month0(date.month0() / 3 * 3))
            }
            "year" => Self::Calendar(|date| new_year(date.year())),
            "decade" => Self::Calendar(|date| new_year(date.year().div_euclid(10) * 10)),
            "century" => {
                Self::Calendar(|date| new_year((date.year() - 1).div_euclid(100) * 100 + 1))
            }
            "millennium" => {
                Self::Calendar(|date| new_year((date.year() - 1).div_euclid(1000) * 1000 + 1))
            }
            _ => {
                return Err(invalid(format!(
                    "date_trunc has no unit '{unit}'. Give one such as 'hour', 'day' or 'month'."
                )));
            }
        })
    }

    /// An hour that comes twice is two hours, so the clock is wound back and not set.
    fn before(&self, time: NaiveDateTime, zone: Option<&Zone>) -> Option<NaiveDateTime> {
        let local = zone.map_or(Some(time), |zone| zone.local(time))?;
        match self {
            Self::Clock(step) => {
                time.checked_sub_signed(TimeDelta::nanoseconds(since_midnight(local) % step))
            }
            Self::Calendar(first_day) => {
                let start = first_day(local.date())?.and_time(NaiveTime::MIN);
                zone.map_or(Some(start), |zone| zone.instant(start))
            }
        }
    }
}

/// The engine's own works in nanoseconds, and so ends in 2262.
pub(crate) fn truncate(unit: Operand, moment: Operand, zone: &Zone) -> Result<Expr> {
    let (unit, moment) = (unit_name(&unit)?, in_session(moment, zone)?);
    let boundary = Boundary::named(&unit)?;
    let returns = match moment.data_type {
        DataType::Date32 => TIMESTAMP,
        timestamp @ DataType::Timestamp(..) => timestamp,
        _ => {
            return Ok(datafusion::functions::datetime::expr_fn::date_trunc(
                lit(unit),
                moment.expr,
            ));
        }
    };
    let zone = Some(zone.clone()).filter(|zone| is_zoned(&returns) && !zone.is_utc());
    let name = format!("start_of_{unit}");
    Ok(over_arrays(
        name,
        [moment.expr],
        returns.clone(),
        move |inputs| {
            let starts = map_times(&inputs[0], &returns, |time| {
                boundary.before(time, zone.as_ref())
            })?;
            complete(inputs, starts, |[time]| {
                format!("overflow: the {unit} of {time} starts out of range")
            })
        },
    ))
}

/// An instant becomes the local time of `place`, and a local time the instant that it is there.
pub(crate) fn at_time_zone(place: Operand, moment: Operand, zone: &Zone) -> Result<Expr> {
    let moment = match moment.data_type {
        DataType::Timestamp(..) => moment,
        DataType::Date32 => cast(moment, &zone.timestamp(TimeUnit::Microsecond), zone)?,
        _ => cast(moment, &TIMESTAMP, zone)?,
    };
    let (unit, is_instant) = (unit_of(&moment.data_type), is_zoned(&moment.data_type));
    let returns = match is_instant {
        true => DataType::Timestamp(unit, None),
        false => zone.timestamp(unit),
    };
    place.text().map(Zone::named).transpose()?;
    let operands = [implicit(place, &DataType::Utf8View, zone)?, moment.expr];
    let convert = move |inputs: &[ArrayRef; 2], returns: &DataType| {
        let (mut moved, mut last) = (Vec::new(), LastParsed::new());
        for (name, time) in inputs[0].as_string_view().iter().zip(times(&inputs[1])?) {
            let place = name.map(|name| last.get(name, Zone::named)).transpose()?;
            moved.push(place.zip(time).and_then(|(place, time)| match is_instant {
                true => place.local(time),
                false => place.instant(time),
            }));
        }
        from_times(moved.into_iter(), returns)
    };
    Ok(over_arrays(
        "timezone",
        operands,
        returns.clone(),
        move |inputs| {
            complete(inputs, convert(inputs, &returns)?, |[place, time]| {
                format!("overflow: {time} AT TIME ZONE {place} is out of range")
            })
        },
    ))
}
