//! The one type to which several values are brought. The engine's choice may not hold them all: it
//! makes a decimal of a double, nanoseconds of a date, and takes a local time for one in UTC.

use std::sync::Arc;

use arrow::array::Int64Array;
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::type_coercion::binary::{
    binary_numeric_coercion, comparison_coercion, type_union_coercion,
};

use super::cast::cast;
use super::kernel::over_arrays;
use super::numbers::exact::{decimal_behind, decimal_of, decimal_with, digits_in, digits_of};
use super::operand::Operand;
use super::time::span::{INTERVAL, by_length, is_span};
use super::time::ticks::{is_moment, is_zoned, length, ticks, unit_of};
use super::time::zone::Zone;
use crate::error::invalid;

/// A cast to nanoseconds, in which what is too early or too late stays before or after all others.
pub(crate) const SATURATING: &str = "in_nanoseconds";

/// For the outcomes of a `CASE`, the rows of a `UNION`, and their like.
pub(super) fn as_values<T: TryFrom<Vec<Operand>>>(
    values: impl Into<Vec<Operand>>,
    zone: &Zone,
) -> Result<T> {
    let values = values.into();
    let to = common_type(&values, zone)?;
    let values = values.into_iter().map(|value| cast(value, &to, zone));
    as_given(values.collect::<Result<_>>()?)
}

/// For operands that are only compared.
pub(super) fn as_comparable<T: TryFrom<Vec<Operand>>>(
    operands: impl Into<Vec<Operand>>,
    zone: &Zone,
) -> Result<T> {
    let mut operands = operands.into();
    let has = |operands: &[Operand], test: fn(&DataType) -> bool| {
        operands.iter().any(|operand| test(&operand.data_type))
    };
    // Text beside a number is a number, with all the digits that it has.
    if has(&operands, DataType::is_numeric) {
        let beside_integers = !has(&operands, |data_type| {
            data_type.is_decimal() || data_type.is_floating()
        });
        for operand in operands
            .iter_mut()
            .filter(|operand| operand.data_type.is_string())
        {
            *operand = match operand.text().map(str::trim) {
                Some(text) if let Ok(integer) = text.parse::<i64>() => {
                    Operand::literal(integer.into())
                }
                Some(text) if let Some(decimal) = decimal_of(text) => decimal,
                _ if beside_integers => cast(operand.clone(), &DataType::Int64, zone)?,
                _ => cast(operand.clone(), &DataType::Float64, zone)?,
            };
        }
    }
    let is_exact =
        |operand: &Operand| !operand.data_type.is_floating() || decimal_behind(operand).is_some();
    if has(&operands, |data_type| digits_of(data_type).is_some()) && operands.iter().all(is_exact) {
        for operand in &mut operands {
            if let Some(decimal) = decimal_behind(operand) {
                *operand = decimal;
            }
        }
    }
    let to = comparison_type(&operands, zone)?;
    let comparable = operands
        .into_iter()
        .map(|operand| match (&operand.data_type, &to) {
            (_, &INTERVAL) => Ok(Operand::new(
                by_length(cast(operand, &to, zone)?.expr),
                INTERVAL,
            )),
            (from, DataType::Timestamp(TimeUnit::Nanosecond, label))
                if unit_of(from) < TimeUnit::Nanosecond && is_moment(from) =>
            {
                let microseconds = DataType::Timestamp(TimeUnit::Microsecond, label.clone());
                Ok(saturating(cast(operand, &microseconds, zone)?.expr, &to))
            }
            _ => cast(operand, &to, zone),
        });
    as_given(comparable.collect::<Result<_>>()?)
}

fn as_given<T: TryFrom<Vec<Operand>>>(operands: Vec<Operand>) -> Result<T> {
    T::try_from(operands).map_err(|_| invalid("the wrong number of operands"))
}

fn saturating(microseconds: Expr, to: &DataType) -> Operand {
    let target = to.clone();
    let expr = over_arrays(SATURATING, [microseconds], to.clone(), move |[values]| {
        let factor = length(TimeUnit::Microsecond);
        let nanoseconds: Int64Array = ticks(values)?.unary(|ticks| ticks.saturating_mul(factor));
        Ok(arrow::compute::cast(&nanoseconds, &target)?)
    });
    Operand::new(expr, to.clone())
}

fn typed(values: &[Operand]) -> Vec<&Operand> {
    values
        .iter()
        .filter(|value| !value.data_type.is_null())
        .collect()
}

/// The type of all, if those that are not a bare `NULL` have the same.
fn shared_type(values: &[&Operand]) -> Option<DataType> {
    let first = values
        .first()
        .map_or(&DataType::Null, |value| &value.data_type);
    values
        .iter()
        .all(|value| value.data_type == *first)
        .then(|| first.clone())
}

fn comparison_type(operands: &[Operand], zone: &Zone) -> Result<DataType> {
    let operands = typed(operands);
    let digits: Option<Vec<_>> = operands
        .iter()
        .map(|operand| digits_of(&operand.data_type))
        .collect();
    let types = || operands.iter().map(|operand| &operand.data_type);
    if let Some(shared) = shared_type(&operands) {
        return Ok(match shared {
            DataType::Interval(_) => INTERVAL,
            DataType::Null => DataType::Boolean,
            other => other,
        });
    }
    if let Some(digits) =
        digits.filter(|_| types().any(|own| own.is_decimal() || *own == DataType::UInt64))
    {
        let (whole, scale) = widest(digits);
        return Ok(match whole + scale > DECIMAL128_MAX_PRECISION.into() {
            true => DataType::Decimal256((whole + scale).min(76) as u8, scale as i8),
            false => decimal_with(whole, scale),
        });
    }
    if types().all(DataType::is_numeric) && types().any(DataType::is_floating) {
        return Ok(DataType::Float64);
    }
    match of_times(&operands, zone) {
        // The label means nothing to a comparison, so a column keeps its own and can prune.
        Some(DataType::Timestamp(unit, Some(session))) => {
            let labels = types().filter_map(|own| match own {
                DataType::Timestamp(_, Some(label)) => Some(label),
                _ => None,
            });
            Ok(DataType::Timestamp(
                unit,
                Some(labels.into_iter().next().map_or(session, Arc::clone)),
            ))
        }
        Some(to) => Ok(to),
        None => by_engine(&operands, comparison_coercion, "compared with"),
    }
}

pub(super) fn common_type(values: &[Operand], zone: &Zone) -> Result<DataType> {
    let values = typed(values);
    if let Some(shared) = shared_type(&values) {
        return Ok(shared);
    }
    // A quoted literal takes the type of what it stands beside, as in `coalesce(n, '0')`.
    let others: Vec<_> = values
        .iter()
        .copied()
        .filter(|value| value.text().is_none())
        .collect();
    let reads_as_number = |value: &&Operand| {
        value
            .text()
            .is_none_or(|text| text.trim().parse::<f64>().is_ok())
    };
    match of_numbers(&others).filter(|_| values.iter().all(reads_as_number)) {
        Some(to) => Ok(to),
        None => match of_times(&values, zone) {
            Some(to) => Ok(to),
            None => by_engine(&values, type_union_coercion, "mixed with"),
        },
    }
}

fn of_numbers(values: &[&Operand]) -> Option<DataType> {
    let types = || values.iter().map(|value| &value.data_type);
    if values.is_empty() || !types().all(DataType::is_numeric) {
        return None;
    }
    if let Some(shared) = shared_type(values) {
        return Some(shared);
    }
    if types().all(DataType::is_integer) {
        let is_unsigned = |value: &&Operand| {
            value.data_type.is_unsigned_integer()
                || matches!(value.expr.as_literal(), Some(ScalarValue::Int64(Some(0..))))
        };
        return match types().any(|own| *own == DataType::UInt64) {
            true if values.iter().all(is_unsigned) => Some(DataType::UInt64),
            true => Some(DataType::Int64),
            false => types().try_fold(DataType::Int8, |all, own| {
                binary_numeric_coercion(&all, own)
            }),
        };
    }
    let exact = |value: &&Operand| digits_in(decimal_behind(value).as_ref().unwrap_or(value));
    let digits: Option<Vec<_>> = values.iter().map(exact).collect();
    Some(match digits.filter(|_| types().any(DataType::is_decimal)) {
        Some(digits) => {
            let (whole, scale) = widest(digits);
            decimal_with(whole, scale)
        }
        None => DataType::Float64,
    })
}

fn widest(digits: Vec<(i16, i16)>) -> (i16, i16) {
    let wider = |all: (i16, i16), own: (i16, i16)| (all.0.max(own.0), all.1.max(own.1));
    digits.into_iter().fold((0, 0), wider)
}

/// Text among them is read as what they are.
fn of_times(values: &[&Operand], zone: &Zone) -> Option<DataType> {
    let types = values.iter().map(|value| &value.data_type);
    let types: Vec<_> = types.filter(|own| !own.is_string()).collect();
    let unit = types.iter().map(|own| unit_of(own)).max()?;
    if types.iter().all(|own| **own == DataType::Date32) {
        Some(DataType::Date32)
    } else if types
        .iter()
        .all(|own| matches!(own, DataType::Time32(_) | DataType::Time64(_)))
    {
        Some(DataType::Time64(TimeUnit::Nanosecond))
    } else if types.iter().all(|own| is_moment(own)) {
        Some(match types.iter().any(|own| is_zoned(own)) {
            true => zone.timestamp(unit),
            false => DataType::Timestamp(unit, None),
        })
    } else {
        types.iter().all(|own| is_span(own)).then_some(INTERVAL)
    }
}

pub(super) fn is_number_and_time(first: &DataType, second: &DataType) -> bool {
    first.is_numeric() && second.is_temporal() || first.is_temporal() && second.is_numeric()
}

fn by_engine(
    values: &[&Operand],
    choose: fn(&DataType, &DataType) -> Option<DataType>,
    relation: &str,
) -> Result<DataType> {
    values
        .iter()
        .try_fold(values[0].data_type.clone(), |all, value| {
            // The engine would count days or ticks since 1970.
            let is_related = !is_number_and_time(&all, &value.data_type);
            choose(&all, &value.data_type)
                .filter(|_| is_related)
                .ok_or_else(|| {
                    let (all, own) = (lakehead_connector::type_name(&all), value.type_name());
                    invalid(format!(
                        "{all} cannot be {relation} {own}. Cast one of them."
                    ))
                })
        })
}
