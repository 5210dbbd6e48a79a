//! Hands each function of times to what answers it.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::error::Result;
use datafusion::logical_expr::{self, Expr, Operator, ScalarUDF};

use super::format::{self, Reading};
use super::pattern::Notation;
use super::ticks::{TIMESTAMP, is_moment, unit_of};
use super::zone::{UTC, Zone};
use super::{bins, counts, parts};
use crate::typing::Typer;
use crate::typing::cast::{cast, implicit};
use crate::typing::operand::{Operand, exactly};

/// Any other function is left to the engine.
pub(crate) fn call(
    function: &ScalarUDF,
    arguments: Vec<Operand>,
    typer: &Typer<'_>,
) -> Result<Expr> {
    let (name, zone) = (function.name(), typer.zone);
    let instant = zone.timestamp(TimeUnit::Microsecond);
    let plain = |arguments| typer.plain_call(function, arguments);
    match (name, arguments.len()) {
        ("now", 0) => {
            let in_utc = DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into()));
            typer.cast(
                logical_expr::cast(plain(arguments)?, in_utc),
                &instant,
                false,
            )
        }
        ("date_part", _) => {
            let [unit, value] = exactly(name, arguments)?;
            parts::extract(unit, value, zone)
        }
        ("date_trunc", _) => {
            let [unit, moment] = exactly(name, arguments)?;
            parts::truncate(unit, moment, zone)
        }
        ("date_bin", 2 | 3)
            if is_moment(&arguments[1].data_type) || arguments[1].data_type.is_string() =>
        {
            let mut arguments = arguments;
            let origin = (arguments.len() == 3).then(|| arguments.remove(2));
            let [stride, moment] = exactly(name, arguments)?;
            bins::start(stride, moment, origin, zone)
        }
        ("time_bucket", _) => {
            let mut arguments = arguments;
            let origin = (arguments.len() == 3).then(|| arguments.remove(2));
            let [width, moment] = exactly(name, arguments)?;
            bins::bucket(width, moment, origin, typer)
        }
        ("date_add", _) => {
            let [moment, span] = exactly(name, arguments)?;
            let moment = match moment.data_type.is_string() {
                true if span.data_type.is_integer() => cast(moment, &DataType::Date32, zone)?,
                _ => parts::in_session(moment, zone)?,
            };
            typer.arithmetic(moment, Operator::Plus, span)
        }
        // Spark's, which has the later date first.
        ("date_diff", 2) => {
            let [end, start] = exactly(name, arguments)?;
            counts::difference(Operand::literal("day".into()), [start, end], zone)
        }
        ("date_diff", _) => {
            let [unit, start, end] = exactly(name, arguments)?;
            counts::difference(unit, [start, end], zone)
        }
        ("epoch", _) => {
            let [value] = exactly(name, arguments)?;
            parts::extract(Operand::literal("epoch".into()), value, zone)
        }
        ("epoch_ms" | "epoch_us", _) => {
            let [value] = exactly(name, arguments)?;
            let unit = if name == "epoch_ms" {
                TimeUnit::Millisecond
            } else {
                TimeUnit::Microsecond
            };
            counts::since_epoch(value, unit, zone)
        }
        ("strftime", _) => {
            let [first, second] = exactly(name, arguments)?;
            match second.data_type.is_temporal() {
                true => format::write(second, first, Notation::Strftime, zone),
                false => format::write(first, second, Notation::Strftime, zone),
            }
        }
        ("strptime" | "try_strptime", _) => {
            let [text, pattern] = exactly(name, arguments)?;
            let has_offset = pattern
                .text()
                .is_some_and(|pattern| pattern.contains("%z") || pattern.contains("%Z"));
            let to = if has_offset { instant } else { TIMESTAMP };
            let reading = if name == "strptime" {
                Reading::Strptime
            } else {
                Reading::TryStrptime
            };
            format::read([text, pattern], reading, to, zone)
        }
        ("timezone", _) => {
            let [place, moment] = exactly(name, arguments)?;
            parts::at_time_zone(place, moment, zone)
        }
        ("to_char" | "date_format", _) => {
            let [value, pattern] = exactly(name, arguments)?;
            let notation = if name == "to_char" {
                Notation::Postgres
            } else {
                Notation::Java
            };
            format::write(value, pattern, notation, zone)
        }
        ("to_date" | "to_timestamp", 1 | 2) => {
            let to = if name == "to_date" {
                DataType::Date32
            } else {
                instant
            };
            to_moment(function, arguments, to, typer)
        }
        ("to_timestamp", _) => typer.cast(plain(arguments)?, &instant, false),
        ("from_unixtime", 1) => {
            let [seconds] = exactly(name, arguments)?;
            implicit(cast(seconds, &instant, zone)?, &TIMESTAMP, zone)
        }
        (
            "to_timestamp_seconds"
            | "to_timestamp_millis"
            | "to_timestamp_micros"
            | "to_timestamp_nanos",
            1,
        ) if arguments[0].data_type.is_numeric() && !zone.is_utc() => {
            let in_utc = typer.operand(plain(arguments)?)?;
            let (local, instant) = (
                in_utc.data_type.clone(),
                Zone::utc().timestamp(unit_of(&in_utc.data_type)),
            );
            implicit(cast(in_utc, &instant, &Zone::utc())?, &local, zone)
        }
        ("to_unixtime", 1) if !arguments[0].data_type.is_numeric() && !zone.is_utc() => {
            plain(vec![cast(arguments[0].clone(), &instant, zone)?])
        }
        ("to_local_time", 1) => plain(vec![parts::in_session(arguments[0].clone(), zone)?]),
        _ => plain(arguments),
    }
}

fn to_moment(
    function: &ScalarUDF,
    arguments: Vec<Operand>,
    to: DataType,
    typer: &Typer<'_>,
) -> Result<Expr> {
    match <[_; 2]>::try_from(arguments) {
        Ok(both) => format::read(both, Reading::AnyNotation, to, typer.zone),
        Err(arguments) => match exactly(function.name(), arguments)? {
            [days] if days.data_type.is_numeric() && to == DataType::Date32 => {
                typer.plain_call(function, vec![days])
            }
            [value] => implicit(value, &to, typer.zone),
        },
    }
}
