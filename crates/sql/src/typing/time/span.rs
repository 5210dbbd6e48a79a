//! Intervals and durations. Arrow compares intervals field by field, so that a day is longer than
//! 30 hours. SQL compares their lengths, with a month as 30 days.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, IntervalMonthDayNanoArray};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Decimal256Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, i256,
};
use datafusion::error::Result;
use datafusion::logical_expr::Expr;

use super::ticks::{DAY, SECOND, length, ticks};
use crate::typing::kernel::{complete, over_arrays};

pub(crate) type Span = IntervalMonthDayNano;

pub(crate) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
const ORDERED: DataType = DataType::Decimal256(76, 0);
const MONTH_DAYS: i32 = 30;

pub(crate) fn is_span(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Interval(_) | DataType::Duration(_))
}

/// Intervals as they are, and durations as days and a time.
pub(crate) fn spans(values: &ArrayRef) -> Result<IntervalMonthDayNanoArray> {
    Ok(match values.data_type() {
        DataType::Duration(unit) => {
            ticks(values)?.unary_opt(|ticks| in_days(i128::from(ticks) * i128::from(length(*unit))))
        }
        _ => cast(values, &INTERVAL)?.as_primitive().clone(),
    })
}

pub(crate) fn nanoseconds(span: Span) -> i128 {
    let days = i128::from(span.months) * i128::from(MONTH_DAYS) + i128::from(span.days);
    days * i128::from(DAY) + i128::from(span.nanoseconds)
}

pub(crate) fn in_days(nanoseconds: i128) -> Option<Span> {
    let (days, rest) = (nanoseconds / i128::from(DAY), nanoseconds % i128::from(DAY));
    Some(Span::new(0, days.try_into().ok()?, rest as i64))
}

/// Each span in days and a time, which is the one form that Arrow compares by length.
pub(crate) fn by_length(span: Expr) -> Expr {
    over_arrays("by_length", [span], INTERVAL, |[spans]| lengths(spans))
}

/// What [`by_length`] gives.
pub(crate) fn lengths(spans: &ArrayRef) -> Result<ArrayRef> {
    let days = map_spans(spans, |span| in_days(nanoseconds(span)))?;
    complete(&[Arc::clone(spans)], days, |[span]| {
        format!("overflow: the interval {span} is too long to compare")
    })
}

/// `span * factor`. The fractions of months go to the days, and those of days to the time.
pub(crate) fn scaled(span: Span, scale: impl Fn(f64) -> f64) -> Option<Span> {
    let whole = |number: f64| (number.abs() < f64::from(i32::MAX)).then_some(number as i32);
    let to_millionths = |number: f64| (number * 1e6).round() / 1e6;
    let (months, days) = (scale(span.months.into()), scale(span.days.into()));
    let spilt_days = to_millionths(months.fract() * f64::from(MONTH_DAYS));
    let spilt_seconds = to_millionths((days.fract() + spilt_days.fract()) * 86_400.0);
    let carried = (spilt_seconds / 86_400.0).trunc();
    let micros = scale(span.nanoseconds as f64 / 1e3) + (spilt_seconds - carried * 86_400.0) * 1e6;
    Some(Span::new(
        whole(months)?,
        whole(days.trunc() + spilt_days.trunc() + carried)?,
        (micros.round_ties_even() as i64).checked_mul(1_000)?,
    ))
}

/// As PostgreSQL writes it: `1 year 2 mons 3 days 04:05:06.7`.
pub(crate) fn to_text(span: Span) -> String {
    let (mut parts, mut follows_minus) = (Vec::new(), false);
    let counts = [
        (span.months / 12, "year"),
        (span.months % 12, "mon"),
        (span.days, "day"),
    ];
    for (count, unit) in counts.into_iter().filter(|(count, _)| *count != 0) {
        let sign = if follows_minus && count > 0 { "+" } else { "" };
        let plural = if count == 1 { "" } else { "s" };
        parts.push(format!("{sign}{count} {unit}{plural}"));
        follows_minus = count < 0;
    }
    if span.nanoseconds != 0 || parts.is_empty() {
        let sign = match span.nanoseconds {
            ..0 => "-",
            _ if follows_minus => "+",
            _ => "",
        };
        parts.push(format!("{sign}{}", clock(span.nanoseconds.unsigned_abs())));
    }
    parts.join(" ")
}

/// Hours, minutes and seconds, with as much of a fraction as there is.
pub(crate) fn clock(nanoseconds: u64) -> String {
    let (seconds, fraction) = (nanoseconds / SECOND as u64, nanoseconds % SECOND as u64);
    let fraction = format!(".{fraction:09}");
    format!(
        "{:02}:{:02}:{:02}{}",
        seconds / 3_600,
        seconds / 60 % 60,
        seconds % 60,
        fraction.trim_end_matches('0').trim_end_matches('.')
    )
}

pub(crate) fn map_spans(
    values: &ArrayRef,
    change: impl Fn(Span) -> Option<Span>,
) -> Result<ArrayRef> {
    Ok(Arc::new(
        spans(values)?.unary_opt::<_, IntervalMonthDayNanoType>(change),
    ))
}

/// Each span as a number that sorts by length, and from which [`from_ordered`] gets it back.
pub(crate) fn to_ordered(span: Expr) -> Expr {
    over_arrays("ordered_span", [span], ORDERED, |[values]| {
        let ordered = spans(values)?.unary::<_, Decimal256Type>(|span| {
            let fields = u128::from(span.months as u32) << 32 | u128::from(span.days as u32);
            i256::from_parts(fields, nanoseconds(span))
        });
        Ok(Arc::new(ordered.with_data_type(ORDERED)))
    })
}

pub(crate) fn from_ordered(ordered: Expr) -> Expr {
    over_arrays("from_ordered_span", [ordered], INTERVAL, |[values]| {
        let spans: IntervalMonthDayNanoArray =
            values.as_primitive::<Decimal256Type>().unary(|ordered| {
                let (fields, length) = ordered.to_parts();
                let days = Span::new((fields >> 32) as i32, fields as i32, 0);
                Span {
                    nanoseconds: (length - nanoseconds(days)) as i64,
                    ..days
                }
            });
        Ok(Arc::new(spans))
    })
}
