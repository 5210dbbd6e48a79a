//! `date_bin` and `time_bucket`. The engine's `date_bin` works in nanoseconds, and gives null after 2262.

use arrow::datatypes::DataType;
use chrono::{Datelike, NaiveDateTime, NaiveTime};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Operator, lit};

use super::parts::in_session;
use super::span::{INTERVAL, Span, is_span, nanoseconds, spans};
use super::ticks::{TIMESTAMP, after_epoch, from_times, is_moment, plus_months, since_1970, times};
use super::zone::Zone;
use crate::error::invalid;
use crate::typing::Typer;
use crate::typing::cast::{cast, implicit};
use crate::typing::kernel::{complete, over_arrays};
use crate::typing::operand::Operand;

/// Bins are counted from `origin`, or else from 1970. Those of instants are counted in UTC.
pub(crate) fn start(
    stride: Operand,
    moment: Operand,
    origin: Option<Operand>,
    zone: &Zone,
) -> Result<Expr> {
    let moment = in_session(moment, zone)?;
    let returns = match &moment.data_type {
        timestamp @ DataType::Timestamp(..) => timestamp.clone(),
        _ => TIMESTAMP,
    };
    let origin = match origin {
        Some(origin) => implicit(origin, &returns, zone)?,
        None => lit(ScalarValue::Date32(Some(0))),
    };
    let operands = [implicit(stride, &INTERVAL, zone)?, moment.expr, origin];
    Ok(over_arrays(
        "date_bin",
        operands,
        returns.clone(),
        move |inputs| {
            let strides = spans(&inputs[0])?;
            let rows = strides
                .iter()
                .zip(times(&inputs[1])?)
                .zip(times(&inputs[2])?);
            let starts = rows.map(|((stride, time), origin)| before(time?, stride?, origin?));
            complete(
                inputs,
                from_times(starts, &returns)?,
                |[stride, time, _]| {
                    format!(
                        "{time} has no bin of {stride}. Give a length above 0, in months alone or with none."
                    )
                },
            )
        },
    ))
}

/// DuckDB's bins, which start on a Monday or on the first of a month. The last argument is their origin, or an
/// interval that shifts them.
pub(crate) fn bucket(
    width: Operand,
    moment: Operand,
    last: Option<Operand>,
    typer: &Typer<'_>,
) -> Result<Expr> {
    /// 2000-01-03
    const MONDAY: i32 = 10_959;
    let (zone, moment) = (typer.zone, in_session(moment, typer.zone)?);
    if !is_moment(&moment.data_type) {
        return Err(invalid(format!(
            "time_bucket takes a date or a timestamp, and not {}",
            moment.type_name()
        )));
    }
    let returns = moment.data_type.clone();
    let exact = if returns == DataType::Date32 {
        TIMESTAMP
    } else {
        returns.clone()
    };
    let origin = match last {
        Some(shift) if is_span(&shift.data_type) => {
            let moved = |moment, op| typer.operand(typer.arithmetic(moment, op, shift.clone())?);
            let start =
                typer.operand(bucket(width, moved(moment, Operator::Minus)?, None, typer)?)?;
            return implicit(moved(start, Operator::Plus)?, &returns, zone);
        }
        Some(origin) => implicit(origin, &exact, zone)?,
        None => lit(ScalarValue::Date32(Some(MONDAY))),
    };
    let (width, to) = (cast(width, &INTERVAL, zone)?, exact.clone());
    let origin = over_arrays(
        "bucket_origin",
        [width.expr.clone(), origin],
        exact,
        move |[widths, origins]| {
            let widths = spans(widths)?;
            let origins =
                widths
                    .iter()
                    .zip(times(origins)?)
                    .map(|(width, origin)| match width?.months {
                        0 => origin,
                        _ => Some(origin?.date().with_day(1)?.and_time(NaiveTime::MIN)),
                    });
            from_times(origins, &to)
        },
    );
    let start = start(width, moment, Some(typer.operand(origin)?), zone)?;
    typer.cast(start, &returns, false)
}

fn before(time: NaiveDateTime, stride: Span, origin: NaiveDateTime) -> Option<NaiveDateTime> {
    let length = Some(nanoseconds(stride)).filter(|length| *length > 0)?;
    if stride.months == 0 {
        let [time, origin] = [time, origin].map(since_1970);
        return after_epoch(time - (time - origin).rem_euclid(length));
    }
    if stride.days != 0 || stride.nanoseconds != 0 {
        return None;
    }
    let month = |time: NaiveDateTime| time.year() * 12 + time.month() as i32;
    let bin = |index: i32| plus_months(origin, index.checked_mul(stride.months)?);
    let index = (month(time) - month(origin)).div_euclid(stride.months);
    bin(index)
        .filter(|start| *start <= time)
        .or_else(|| bin(index - 1))
}
