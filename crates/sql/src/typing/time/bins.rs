//! `date_bin`. The engine's own works in nanoseconds, and gives null after 2262.

use arrow::datatypes::DataType;
use chrono::{DateTime, Datelike, Months, NaiveDateTime};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, lit};

use super::parts::in_session;
use super::span::{INTERVAL, Span, nanoseconds, spans};
use super::ticks::{SECOND, TIMESTAMP, from_times, times};
use super::zone::Zone;
use crate::typing::cast::implicit;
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
                        "{time} has no bin of {stride}. Give date_bin a length above 0, in months alone or with none."
                    )
                },
            )
        },
    ))
}

fn before(time: NaiveDateTime, stride: Span, origin: NaiveDateTime) -> Option<NaiveDateTime> {
    let length = Some(nanoseconds(stride)).filter(|length| *length > 0)?;
    if stride.months == 0 {
        let second = i128::from(SECOND);
        let [time, origin] = [time, origin].map(|time| {
            let time = time.and_utc();
            i128::from(time.timestamp()) * second + i128::from(time.timestamp_subsec_nanos())
        });
        let start = time - (time - origin).rem_euclid(length);
        let seconds = start.div_euclid(second).try_into().ok()?;
        return Some(
            DateTime::from_timestamp(seconds, start.rem_euclid(second) as u32)?.naive_utc(),
        );
    }
    if stride.days != 0 || stride.nanoseconds != 0 {
        return None;
    }
    let month = |time: NaiveDateTime| time.year() * 12 + time.month() as i32;
    let bin = |index: i32| match index.checked_mul(stride.months)? {
        months @ ..0 => origin.checked_sub_months(Months::new(months.unsigned_abs())),
        months => origin.checked_add_months(Months::new(months.unsigned_abs())),
    };
    let index = (month(time) - month(origin)).div_euclid(stride.months);
    bin(index)
        .filter(|start| *start <= time)
        .or_else(|| bin(index - 1))
}
