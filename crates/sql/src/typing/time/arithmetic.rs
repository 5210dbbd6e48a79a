//! `+`, `-`, `*` and `/` on dates, timestamps and intervals.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Date32Array, IntervalMonthDayNanoArray};
use arrow::datatypes::{DataType, Float64Type};
use chrono::{NaiveDateTime, TimeDelta};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Operator, binary_expr};

use super::span::{INTERVAL, Span, is_span, map_spans, scaled, spans};
use super::ticks::{
    TIMESTAMP, from_times, is_moment, is_zoned, plus_months, ticks, times, unit_of,
};
use super::zone::Zone;
use crate::typing::cast::{cast, implicit};
use crate::typing::kernel::{complete, over_arrays};
use crate::typing::operand::Operand;
use crate::typing::unify::as_values;

/// `None` if there is no such operator.
pub(crate) fn operation(
    left: Operand,
    op: Operator,
    right: Operand,
    zone: &Zone,
) -> Result<Option<Expr>> {
    use DataType::*;
    use Operator::*;
    let is_clock = |data_type: &DataType| matches!(data_type, Time32(_) | Time64(_));
    Ok(Some(match (&left.data_type, op, &right.data_type) {
        (first, Plus, second) if is_moment(second) && !is_moment(first) => {
            return operation(right, op, left, zone);
        }
        (first, Multiply, second) if is_span(second) && !is_span(first) => {
            return operation(right, op, left, zone);
        }
        (Null, Minus, other) | (other, Minus, Null) if is_moment(other) => {
            let [left, right] = as_values([left, right], zone)?;
            return operation(left, op, right, zone);
        }
        (Date32, Plus, Null) => Operand::literal(ScalarValue::Date32(None)).expr,
        (Date32, Plus | Minus, days) if days.is_integer() => add_days(left, op, right),
        (Date32, Minus, Date32) => {
            let days = |date: Operand| datafusion::logical_expr::cast(date.expr, Int64);
            days(left) - days(right)
        }
        (Date32, Plus, time) if is_clock(time) => {
            let nanoseconds = arrow::datatypes::TimeUnit::Nanosecond;
            let steps = [Time64(nanoseconds), Int64, Duration(nanoseconds)];
            let elapsed = steps
                .into_iter()
                .fold(right.expr, datafusion::logical_expr::cast);
            add_span(left, op, Operand::new(elapsed, Duration(nanoseconds)), zone)
        }
        (moment, Plus | Minus, span) if is_moment(moment) && (is_span(span) || span.is_null()) => {
            add_span(left, op, right, zone)
        }
        (first, Minus, second) if is_moment(first) && (is_moment(second) || second.is_string()) => {
            let right = match right.data_type.is_string() {
                true => cast(right, &left.data_type, zone)?,
                false => right,
            };
            difference(left, right, zone)?
        }
        (span, Multiply | Divide, factor)
            if is_span(span) && (factor.is_numeric() || factor.is_null()) =>
        {
            scale(left, op, cast(right, &Float64, zone)?)
        }
        (first, Plus | Minus, second)
            if [first, second]
                .iter()
                .all(|side| is_span(side) || side.is_null()) =>
        {
            add_spans(left, op, right)
        }
        (first, Plus | Minus, second) if is_clock(first) || is_clock(second) => {
            binary_expr(left.expr, op, right.expr)
        }
        _ => return Ok(None),
    }))
}

fn out_of_range(op: Operator) -> impl Fn([String; 2]) -> String {
    move |[left, right]| match op {
        Operator::Divide if right.parse() == Ok(0.0) => "division by zero".to_owned(),
        _ => format!("overflow: {left} {op} {right} is out of range"),
    }
}

fn add_days(date: Operand, op: Operator, days: Operand) -> Expr {
    let operands = [date.expr, days.expr];
    over_arrays(op.to_string(), operands, DataType::Date32, move |inputs| {
        let (dates, days) = (ticks(&inputs[0])?, ticks(&inputs[1])?);
        let moved = dates.iter().zip(&days).map(|(date, days)| {
            let sum = match op {
                Operator::Plus => date?.checked_add(days?)?,
                _ => date?.checked_sub(days?)?,
            };
            chrono::NaiveDate::from_epoch_days(sum.try_into().ok()?).map(|_| sum as i32)
        });
        let moved = Arc::new(moved.collect::<Date32Array>());
        complete(inputs, moved, out_of_range(op))
    })
}

/// The engine would keep a date a date, and drop the hours.
fn add_span(moment: Operand, op: Operator, span: Operand, zone: &Zone) -> Expr {
    let (unit, has_zone) = (unit_of(&moment.data_type), is_zoned(&moment.data_type));
    let returns = match has_zone {
        true => zone.timestamp(unit),
        false => DataType::Timestamp(unit, None),
    };
    let zone = Some(zone.clone()).filter(|zone| has_zone && !zone.is_utc());
    let operands = [moment.expr, span.expr];
    over_arrays(op.to_string(), operands, returns.clone(), move |inputs| {
        let spans = spans(&inputs[1])?;
        let moved = times(&inputs[0])?.into_iter().zip(&spans);
        let moved = moved.map(|(time, span)| shifted(time?, signed(span?, op)?, zone.as_ref()));
        complete(inputs, from_times(moved, &returns)?, out_of_range(op))
    })
}

fn signed(span: Span, op: Operator) -> Option<Span> {
    match op {
        Operator::Minus => span.checked_neg(),
        _ => Some(span),
    }
}

/// Months and days move the local date, so a day may have 23 hours. The rest is time that passes.
fn shifted(time: NaiveDateTime, span: Span, zone: Option<&Zone>) -> Option<NaiveDateTime> {
    let locally =
        |time, count: i32, step: fn(NaiveDateTime, i32) -> Option<NaiveDateTime>| match zone {
            _ if count == 0 => Some(time),
            Some(zone) => zone.instant(step(zone.local(time)?, count)?),
            None => step(time, count),
        };
    let time = locally(time, span.months, plus_months)?;
    let time = locally(time, span.days, |time, days| {
        time.checked_add_signed(TimeDelta::days(days.into()))
    })?;
    time.checked_add_signed(TimeDelta::nanoseconds(span.nanoseconds))
}

fn difference(left: Operand, right: Operand, zone: &Zone) -> Result<Expr> {
    if left.data_type == DataType::Date32 && right.data_type == DataType::Date32 {
        return Ok(operation(left, Operator::Minus, right, zone)?.unwrap_or_default());
    }
    let [left, right] = as_values([left, right], zone)?;
    let widened = |moment: Operand| match &moment.data_type {
        DataType::Timestamp(_, label) => {
            let to = DataType::Timestamp(unit_of(&moment.data_type), label.clone());
            implicit(moment, &to, zone)
        }
        _ => implicit(moment, &TIMESTAMP, zone),
    };
    Ok(widened(left)? - widened(right)?)
}

fn add_spans(left: Operand, op: Operator, right: Operand) -> Expr {
    if matches!(left.data_type, DataType::Duration(_)) && left.data_type == right.data_type {
        return binary_expr(left.expr, op, right.expr);
    }
    let operands = [left.expr, right.expr];
    over_arrays(op.to_string(), operands, INTERVAL, move |inputs| {
        let (left, right) = (spans(&inputs[0])?, spans(&inputs[1])?);
        let sums = left.iter().zip(&right);
        let sums = sums.map(|(left, right)| left?.checked_add(signed(right?, op)?));
        let sums = Arc::new(sums.collect::<IntervalMonthDayNanoArray>());
        complete(inputs, sums, out_of_range(op))
    })
}

fn scale(span: Operand, op: Operator, factor: Operand) -> Expr {
    let operands = [span.expr, factor.expr];
    over_arrays(op.to_string(), operands, INTERVAL, move |inputs| {
        let spans = spans(&inputs[0])?;
        let pairs = spans.iter().zip(inputs[1].as_primitive::<Float64Type>());
        let products = pairs.map(|(span, factor)| match (op, factor?) {
            (Operator::Multiply, factor) => scaled(span?, |count| count * factor),
            (_, divisor) => scaled(span?, |count| count / divisor),
        });
        let products = Arc::new(products.collect::<IntervalMonthDayNanoArray>());
        complete(inputs, products, out_of_range(op))
    })
}

pub(crate) fn negation(span: Expr) -> Expr {
    over_arrays("-", [span], INTERVAL, |inputs: &[ArrayRef; 1]| {
        let negated = map_spans(&inputs[0], Span::checked_neg)?;
        complete(inputs, negated, |[span]| {
            format!("overflow: -({span}) is out of range")
        })
    })
}
