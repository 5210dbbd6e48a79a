//! `sum` and `avg` of all but floats, by way of one exact sum. The engine's own wrap around, and
//! cut a decimal's mean short.

use std::sync::Arc;

use arrow::array::{AsArray, Decimal128Array, Int64Array, IntervalMonthDayNanoArray};
use arrow::datatypes::{DataType, Decimal128Type};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::{Expr, Operator};
use lakehead_connector::type_name;

use super::Caller;
use super::sum::ExactSum;
use crate::typing::Typer;
use crate::typing::cast::implicit;
use crate::typing::kernel::{complete, over_arrays};
use crate::typing::numbers::exact::digits_of;
use crate::typing::operand::Operand;
use crate::typing::time::span::{INTERVAL, Span, in_days, is_span, nanoseconds, spans};
use crate::typing::time::ticks::ticks;

const WHOLE: DataType = DataType::Decimal128(38, 0);

pub(super) fn is_exact(data_type: &DataType) -> bool {
    data_type.is_integer() || matches!(data_type, DataType::Decimal128(..)) || is_span(data_type)
}

pub(super) fn exact(
    value: Operand,
    is_mean: bool,
    is_distinct: bool,
    call: &Caller<'_>,
    typer: &Typer<'_>,
) -> Result<Expr> {
    let sum = |addend: Expr| {
        let addend = typer.operand(addend)?;
        let scale = digits_of(&addend.data_type).map_or(0, |(_, scale)| scale as i8);
        if is_distinct {
            let wide = implicit(addend, &DataType::Decimal256(38, scale), typer.zone)?;
            return typer.cast(
                call(sum_udaf(), vec![wide])?,
                &DataType::Decimal128(38, scale),
                false,
            );
        }
        let held = match addend.data_type {
            DataType::UInt64 => DataType::Decimal128(20, 0),
            ref integer if integer.is_integer() => DataType::Int64,
            ref decimal => decimal.clone(),
        };
        call(
            ExactSum::function(),
            vec![implicit(addend, &held, typer.zone)?],
        )
    };
    let count = || call(count_udaf(), vec![value.expr.clone()]);
    let mean = |total| {
        typer.arithmetic(
            typer.operand(total)?,
            Operator::Divide,
            typer.operand(count()?)?,
        )
    };
    match &value.data_type {
        DataType::Duration(_) => {
            // A cast would count seconds.
            let retyped = |expr, to: DataType| {
                over_arrays("ticks", [expr], to.clone(), move |[values]| {
                    Ok(arrow::compute::cast(values, &to)?)
                })
            };
            let total = sum(retyped(value.expr.clone(), DataType::Int64))?;
            let ticks = if is_mean {
                rounded_mean(total, count()?)
            } else {
                narrowed(total, DataType::Int64)
            };
            Ok(retyped(ticks, value.data_type.clone()))
        }
        DataType::Interval(_) => {
            let [months, rest] = interval_parts(&value.expr).map(sum);
            let total = interval_of(months?, rest?);
            if is_mean { mean(total) } else { Ok(total) }
        }
        _ if is_mean => mean(sum(value.expr.clone())?),
        DataType::Decimal128(..) => sum(value.expr.clone()),
        DataType::UInt64 => Ok(narrowed(sum(value.expr.clone())?, DataType::UInt64)),
        _ => Ok(narrowed(sum(value.expr.clone())?, DataType::Int64)),
    }
}

fn narrowed(total: Expr, to: DataType) -> Expr {
    over_arrays("total", [total], to.clone(), move |inputs| {
        complete(inputs, arrow::compute::cast(&inputs[0], &to)?, |[total]| {
            let name = type_name(&to);
            format!(
                "overflow: the sum {total} does not fit in {name}. Cast its values to DECIMAL(38, 0)."
            )
        })
    })
}

fn rounded_mean(total: Expr, count: Expr) -> Expr {
    over_arrays(
        "mean",
        [total, count],
        DataType::Int64,
        |[totals, counts]| {
            let counts = ticks(counts)?;
            let pairs = totals.as_primitive::<Decimal128Type>().iter().zip(&counts);
            let means = pairs.map(|(total, count)| {
                let (total, count) = (total?, i128::from(count?));
                Some((total + total.signum() * count / 2).checked_div(count)? as i64)
            });
            Ok(Arc::new(means.collect::<Int64Array>()))
        },
    )
}

/// Its months, and the nanoseconds of the rest.
fn interval_parts(interval: &Expr) -> [Expr; 2] {
    let part = |name, pick: fn(Span) -> i128| {
        over_arrays(name, [interval.clone()], WHOLE, move |[values]| {
            let parts: Decimal128Array = spans(values)?.unary(pick);
            Ok(Arc::new(parts.with_data_type(WHOLE)))
        })
    };
    [
        part("months", |span| span.months.into()),
        part("nanoseconds", |span| {
            nanoseconds(Span { months: 0, ..span })
        }),
    ]
}

fn interval_of(months: Expr, rest: Expr) -> Expr {
    over_arrays("interval", [months, rest], INTERVAL, |inputs| {
        let [months, rest] = inputs
            .each_ref()
            .map(|part| part.as_primitive::<Decimal128Type>());
        let totals = months.iter().zip(rest).map(|(months, rest)| {
            let months = months?.try_into().ok()?;
            Some(Span {
                months,
                ..in_days(rest?)?
            })
        });
        let totals = Arc::new(totals.collect::<IntervalMonthDayNanoArray>());
        complete(inputs, totals, |_| {
            "overflow: a sum of intervals is out of range".to_owned()
        })
    })
}
