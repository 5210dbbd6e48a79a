//! Aggregates and window functions. One may become an expression over several, as `avg` does.

mod chosen;
mod frame;
mod moving;
mod positional;
mod sum;
mod totals;

use std::sync::Arc;

use arrow::array::{AsArray, Float64Array, Int64Array};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::error::Result;
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::functions_aggregate::average::avg_udaf;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_aggregate::regr::{regr_sxx_udaf, regr_syy_udaf};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, WindowFunction};
use datafusion::logical_expr::{AggregateUDF, Expr, SortExpr, WindowFunctionDefinition, lit, when};

use self::moving::Moving;
use self::positional::Positional;
use super::Typer;
use super::cast::implicit;
use super::kernel::over_arrays;
use super::operand::Operand;
use super::time::span;
use crate::error::{TEXT_HINT, invalid};

/// Makes a call of some function, with the clauses that the written one had.
type Caller<'a> = dyn Fn(Arc<AggregateUDF>, Vec<Expr>) -> Result<Expr> + 'a;

pub(super) fn grouped(mut call: AggregateFunction, typer: &Typer<'_>) -> Result<Expr> {
    match (
        call.func.name(),
        call.params.order_by.first(),
        &mut call.params.args[..],
    ) {
        ("any_value", Some(_), _) => {
            (call.func, call.params.null_treatment) =
                (first_value_udaf(), Some(NullTreatment::IgnoreNulls))
        }
        ("percentile_cont", Some(order), [value, share])
            if typer.operand(value.clone())?.data_type.is_numeric() =>
        {
            if !order.asc {
                *share = typer.node(lit(1.0) - share.clone())?;
            }
            call.params.order_by.clear();
        }
        _ => {}
    }
    // For a percentile, the order is the argument.
    if !call.func.supports_within_group_clause() && !call.params.distinct {
        call.params.order_by = sort_keys(call.params.order_by, typer)?;
    }
    let caller = |func, args| {
        let mut own = call.clone();
        (own.func, own.params.args) = (func, args);
        typer.by_engine(Expr::AggregateFunction(own))
    };
    corrected(
        &call.func,
        call.params.args.clone(),
        call.params.distinct,
        &caller,
        typer,
    )
}

pub(super) fn windowed(mut call: WindowFunction, typer: &Typer<'_>) -> Result<Expr> {
    let window = &mut call.params;
    let partitions = window.partition_by.drain(..).map(|key| typer.key(key));
    window.partition_by = partitions.collect::<Result<_>>()?;
    window.order_by = sort_keys(std::mem::take(&mut window.order_by), typer)?;
    if let Some(first) = window.order_by.first_mut() {
        let key = typer.operand(first.expr.clone())?;
        frame::by_peers(&mut window.window_frame, &key.data_type);
        first.expr = frame::range_key(key, first.asc, &mut window.window_frame, typer.zone)?;
    }
    let finish = |fun, args| {
        let mut own = call.clone();
        (own.fun, own.params.args) = (fun, args);
        let mut typed = typer.by_engine(own.into())?;
        if let Expr::WindowFunction(typed) = &mut typed {
            frame::bound_offsets(&mut typed.params.window_frame);
        }
        Ok(typed)
    };
    let (arguments, window) = (call.params.args.clone(), &call.params);
    match &call.fun {
        WindowFunctionDefinition::AggregateUDF(function) => {
            // To save a sort, the engine may turn a running frame around, and rows then leave it.
            let frame = &window.window_frame;
            let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
            let moves = !is_whole || !window.order_by.is_empty();
            let caller = |func: Arc<AggregateUDF>, args| {
                let func = if moves {
                    Moving::over(func, window.distinct)
                } else {
                    func
                };
                finish(func.into(), args)
            };
            corrected(function, arguments, window.distinct, &caller, typer)
        }
        WindowFunctionDefinition::WindowUDF(function) => {
            let skips_nulls = window.null_treatment == Some(NullTreatment::IgnoreNulls);
            match Positional::replacing(
                function.name(),
                typer.operands(arguments.clone())?,
                skips_nulls,
                typer.zone,
            )? {
                Some((function, arguments)) => finish(Arc::new(function).into(), arguments),
                None => finish(call.fun.clone(), arguments),
            }
        }
    }
}

fn sort_keys(order: Vec<SortExpr>, typer: &Typer<'_>) -> Result<Vec<SortExpr>> {
    let keys = order
        .into_iter()
        .map(|key| Ok(key.with_expr(typer.key(key.expr.clone())?)));
    keys.collect()
}

fn corrected(
    function: &Arc<AggregateUDF>,
    arguments: Vec<Expr>,
    is_distinct: bool,
    call: &Caller<'_>,
    typer: &Typer<'_>,
) -> Result<Expr> {
    let (name, function) = match function.name() {
        name @ "avg" => (name, avg_udaf()),
        name @ "list" => (name, array_agg_udaf()),
        name => (name, Arc::clone(function)),
    };
    let mut arguments = typer.operands(arguments)?;
    if let ("min" | "max" | "quantile_disc", [value, ..]) = (name, &mut arguments[..])
        && matches!(value.data_type, DataType::Interval(_))
    {
        value.expr = span::to_ordered(value.expr.clone());
        let ordered = arguments
            .into_iter()
            .map(|argument| argument.expr)
            .collect();
        return corrected(&function, ordered, is_distinct, call, typer).map(span::from_ordered);
    }
    if is_distinct && matches!(name, "count" | "sum" | "avg") || matches!(name, "min" | "max") {
        let keys = arguments
            .into_iter()
            .map(|argument| typer.key(argument.expr));
        arguments = typer.operands(keys.collect::<Result<Vec<_>>>()?)?;
    }
    match (name, &arguments[..]) {
        ("sum" | "avg", [value]) if totals::is_exact(&value.data_type) => {
            totals::exact(value.clone(), name == "avg", is_distinct, call, typer)
        }
        ("min" | "max", [value]) if value.data_type.is_floating() => {
            let extreme = call(function, vec![float_to_ordered(value.clone(), typer)?])?;
            typer.cast(ordered_to_float(extreme), &value.data_type, false)
        }
        ("avg", [value]) if !value.data_type.is_numeric() && !value.data_type.is_null() => {
            let hint = if value.data_type.is_string() {
                TEXT_HINT
            } else {
                ""
            };
            let message = format!("there is no avg({}). {hint}", value.type_name());
            Err(invalid(message.trim_end()))
        }
        ("arg_max" | "arg_min", [value, key]) => {
            chosen::at_extreme(value.clone(), key.clone(), name == "arg_max", call, typer)
        }
        ("mode", [value]) => chosen::most_frequent(value.clone(), call, typer),
        ("quantile_disc", [value, share]) => {
            chosen::at_share(value.clone(), share.clone(), call, typer)
        }
        ("collect_list", [value]) => Ok(chosen::all_but_nulls(
            typer.operand(call(array_agg_udaf(), vec![value.expr.clone()])?)?,
        )),
        ("count_if", [condition]) => {
            let is_met = typer.truth(condition.expr.clone(), name)?;
            call(
                sum_udaf(),
                vec![datafusion::logical_expr::cast(is_met, DataType::Int64)],
            )
        }
        // A level line fits its points perfectly. The engine says null.
        ("regr_r2", [y, x]) => {
            let of = |function| call(function, vec![y.expr.clone(), x.expr.clone()]);
            let is_level = of(regr_syy_udaf())?
                .eq(lit(0.0))
                .and(of(regr_sxx_udaf())?.not_eq(lit(0.0)));
            when(is_level, lit(1.0)).otherwise(of(function)?)
        }
        ("percentile" | "percentile_cont", [value, share])
            if value.data_type.is_numeric() || name == "percentile" =>
        {
            chosen::interpolated(value.clone(), share.clone(), call, typer)
        }
        // The engine's would be of the integers' own type, and lose the half.
        ("median", [value]) if value.data_type.is_numeric() => call(
            function,
            vec![implicit(value.clone(), &DataType::Float64, typer.zone)?],
        ),
        _ => call(
            function,
            arguments
                .into_iter()
                .map(|argument| argument.expr)
                .collect(),
        ),
    }
}

/// Turns a float's bits into an integer of the same order, and back.
fn flipped(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// In groups, the engine's extremes of floats depend on where a NaN stands, and are never infinite.
fn float_to_ordered(float: Operand, typer: &Typer<'_>) -> Result<Expr> {
    let double = implicit(float, &DataType::Float64, typer.zone)?;
    Ok(over_arrays(
        "ordered",
        [double],
        DataType::Int64,
        |[values]| {
            let doubles = values.as_primitive::<Float64Type>();
            let ordered: Int64Array = doubles.unary(|double| flipped(double.to_bits() as i64));
            Ok(Arc::new(ordered))
        },
    ))
}

fn ordered_to_float(ordered: Expr) -> Expr {
    over_arrays("from_ordered", [ordered], DataType::Float64, |[values]| {
        let ordered = values.as_primitive::<Int64Type>();
        let doubles: Float64Array = ordered.unary(|bits| f64::from_bits(flipped(bits) as u64));
        Ok(Arc::new(doubles))
    })
}
