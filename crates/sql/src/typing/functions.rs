//! The scalar functions that Lakehead answers otherwise than the engine does.

use std::sync::Arc;

use arrow::compute::is_not_null;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::utils::base_type;
use datafusion::error::Result;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{self, Case, Expr, Operator, lit, when};

use super::cast::{cast, cut_to, implicit};
use super::declared::{ANY_ELEMENT, CAST, COMPARED, NEGATE, TRY_CAST, TYPE_OF};
use super::kernel::over_arrays;
use super::numbers::exact::decimal_behind;
use super::numbers::math;
use super::operand::{Operand, exactly};
use super::time::span;
use super::time::ticks::{TIMESTAMP, is_zoned};
use super::unify::{as_values, is_number_and_time};
use super::{Typer, json, nested, overloads, patterns, text, time};
use crate::error::{invalid, unsupported};

pub(super) fn call(
    ScalarFunction { func, args }: ScalarFunction,
    typer: &Typer<'_>,
) -> Result<Expr> {
    let (arguments, zone, name) = (typer.operands(args)?, typer.zone, func.name());
    let plain = |arguments| typer.plain_call(&func, arguments);
    if let Some(op) = operator(name) {
        let [left, right] = exactly(name, arguments)?;
        return typer.arithmetic(left, op, right);
    }
    match (name, arguments.len()) {
        _ if json::FUNCTIONS.contains(&name) => json::call(name, arguments, zone),
        ("concat" | "reverse", _) => overloads::of_either(name, arguments, typer),
        ("character_length" | "len", _) => overloads::length_of(arguments, typer),
        (COMPARED, _) => {
            let [value, like] = exactly(name, arguments)?;
            typer
                .comparable(value.expr, like.expr)
                .map(|[value, _]| value)
        }
        (TYPE_OF, _) => {
            let [value] = exactly(name, arguments)?;
            Ok(lit(value.type_name()))
        }
        ("if", _) => {
            let [condition, then, otherwise] = exactly(name, arguments)?;
            let branch = (Box::new(condition.expr), Box::new(then.expr));
            typer.node(Expr::Case(Case::new(
                None,
                vec![branch],
                Some(Box::new(otherwise.expr)),
            )))
        }
        ("regexp_extract" | "regexp_extract_all", _) => text::extract(name, arguments, zone),
        ("split", _) => text::split(exactly(name, arguments)?, zone),
        (CAST | TRY_CAST, _) => written_cast(arguments, name == TRY_CAST, typer),
        (NEGATE, _) => {
            let [value] = exactly(name, arguments)?;
            typer.negation(value)
        }
        (ANY_ELEMENT, _) => {
            let [value, op, list] = exactly(name, arguments)?;
            nested::any_element(value, comparison(op.text())?, list, zone)
        }
        ("get_field", 2..) => {
            let mut path = arguments.into_iter();
            let root = path.next().map(|root| root.expr).unwrap_or_default();
            path.try_fold(root, |parent, name| {
                Ok(nested::field(typer.operand(parent)?, name.expr))
            })
        }

        // The engine would draw once to test for null, and again for the value.
        ("coalesce", 2..)
            if arguments
                .iter()
                .rev()
                .skip(1)
                .any(|value| value.expr.is_volatile()) =>
        {
            let values: Vec<_> = as_values(arguments, zone)?;
            let returns = values[0].data_type.clone();
            let either = |first, second| {
                over_arrays(name, [first, second], returns.clone(), |[first, second]| {
                    Ok(zip(&is_not_null(first)?, first, second)?)
                })
            };
            Ok(values
                .into_iter()
                .map(|value| value.expr)
                .reduce(either)
                .unwrap_or_default())
        }
        ("coalesce" | "make_array", 1..) => plain(as_values(arguments, zone)?),
        ("greatest" | "least", 1..) => {
            let values: Vec<_> = as_values(arguments, zone)?;
            if matches!(values[0].data_type, DataType::Interval(_)) {
                let ordered = values.into_iter().map(|value| span::to_ordered(value.expr));
                return plain(typer.operands(ordered.collect::<Vec<_>>())?).map(span::from_ordered);
            }
            let keys = values.into_iter().map(|value| typer.key(value.expr));
            plain(typer.operands(keys.collect::<Result<Vec<_>>>()?)?)
        }
        ("nullif", 2) if !arguments[0].expr.is_volatile() => {
            let [value, other] = exactly(name, arguments)?;
            let is_equal = typer.node(value.expr.clone().eq(other.expr))?;
            when(is_equal, lit(ScalarValue::try_from(value.data_type)?)).otherwise(value.expr)
        }

        ("round" | "trunc", 1 | 2) if let Some(decimal) = decimal_behind(&arguments[0]) => {
            let rounded = plain(
                [decimal]
                    .into_iter()
                    .chain(arguments.into_iter().skip(1))
                    .collect(),
            )?;
            typer.cast(rounded, &DataType::Float64, false)
        }
        ("round" | "trunc", 2) if arguments[0].data_type == DataType::Float64 => {
            let places = implicit(arguments[1].clone(), &DataType::Int64, zone)?;
            Ok(math::rounded(
                arguments[0].expr.clone(),
                places,
                plain(arguments)?,
            ))
        }
        // The result may have one more digit.
        ("ceil" | "floor", 1)
            if let DataType::Decimal128(digits @ ..38, scale) = arguments[0].data_type =>
        {
            let wider = DataType::Decimal128(digits + 1, scale);
            plain(vec![cast(arguments[0].clone(), &wider, zone)?])
        }
        (_, 1..) if math::PARTIAL.contains(&name) => {
            // The engine's check of the arguments says what it takes.
            plain(arguments.clone())?;
            math::checked(Arc::clone(&func), arguments, zone)
        }

        // The engine panics on a negative length.
        ("lpad" | "rpad", 2 | 3) if arguments[1].data_type.is_signed_integer() => {
            let mut arguments = arguments;
            let length = implicit(arguments[1].clone(), &DataType::Int64, zone)?;
            let length = when(length.clone().lt(lit(0_i64)), lit(0_i64)).otherwise(length)?;
            arguments[1] = Operand::new(length, DataType::Int64);
            plain(arguments)
        }

        ("regexp_replace", 3 | 4) if arguments[2].data_type.is_string() => {
            let mut arguments = arguments;
            arguments[2] = typer.operand(patterns::replacement(arguments[2].expr.clone()))?;
            plain(arguments)
        }

        ("array_sort" | "array_min" | "array_max", 1..)
            if matches!(base_type(&arguments[0].data_type), DataType::Interval(_)) =>
        {
            Err(unsupported(format_args!(
                "{name} of intervals. Use unnest."
            )))
        }
        // The engine puts nulls first.
        ("array_sort", 1 | 2)
            if arguments.get(1).is_none_or(|order| {
                order
                    .text()
                    .is_some_and(|order| order.eq_ignore_ascii_case("asc"))
            }) =>
        {
            let order = ["ASC", "NULLS LAST"].map(|word| Operand::literal(word.into()));
            plain(arguments.into_iter().take(1).chain(order).collect())
        }
        // A series of dates would drop the hours of its step.
        ("generate_series" | "range", 3)
            if arguments[0].data_type == DataType::Date32
                && !matches!(arguments[2].expr.as_literal(), Some(ScalarValue::IntervalMonthDayNano(Some(step))) if step.nanoseconds == 0) =>
        {
            let [start, end, step] = exactly(name, arguments)?;
            plain(vec![
                cast(start, &TIMESTAMP, zone)?,
                cast(end, &TIMESTAMP, zone)?,
                step,
            ])
        }
        _ => time::functions::call(&func, arguments, typer),
    }
}

fn operator(name: &str) -> Option<Operator> {
    use Operator::*;
    let symbols = [
        ("+", Plus),
        ("-", Minus),
        ("*", Multiply),
        ("/", Divide),
        ("%", Modulo),
    ];
    symbols
        .into_iter()
        .find_map(|(symbol, op)| (symbol == name).then_some(op))
}

fn comparison(symbol: Option<&str>) -> Result<Operator> {
    Ok(match symbol {
        Some("=") => Operator::Eq,
        Some("<>") => Operator::NotEq,
        Some("<") => Operator::Lt,
        Some("<=") => Operator::LtEq,
        Some(">") => Operator::Gt,
        Some(">=") => Operator::GtEq,
        _ => return Err(invalid("ANY and ALL follow one of =, <>, <, <=, > and >=")),
    })
}

fn written_cast(arguments: Vec<Operand>, is_lenient: bool, typer: &Typer<'_>) -> Result<Expr> {
    let [value, like, _, length @ ..] = &arguments[..] else {
        return Err(invalid("a cast is written CAST(value AS type)"));
    };
    let to = match &like.data_type {
        DataType::Timestamp(unit, _) if is_zoned(&like.data_type) => typer.zone.timestamp(*unit),
        other => other.clone(),
    };
    let counts_seconds =
        |side: &DataType| matches!(side, DataType::Timestamp(..) | DataType::Duration(_));
    if is_number_and_time(&value.data_type, &to)
        && ![&value.data_type, &to].into_iter().any(counts_seconds)
    {
        return Err(invalid(format!(
            "{} cannot be cast to {}. Use to_date or to_char with a pattern, or extract.",
            value.type_name(),
            lakehead_connector::type_name(&to)
        )));
    }
    let converted = super::cast::cast_expr(value.clone(), &to, typer.zone, is_lenient)?;
    Ok(
        match length.first().and_then(|length| length.expr.as_literal()) {
            Some(&ScalarValue::Int64(Some(length))) if to == DataType::Utf8View => {
                cut_to(converted, length as usize)
            }
            // It is a double now, and no longer a number with a point.
            _ if converted.as_literal().is_some() && to.is_floating() => {
                logical_expr::cast(converted, to)
            }
            _ => converted,
        },
    )
}
