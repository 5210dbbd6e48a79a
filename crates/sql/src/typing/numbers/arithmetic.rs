//! `+`, `-`, `*`, `/` and `%` on numbers. The engine's own wrap around, cut a decimal's quotient
//! short, and give infinity for a float that is divided by zero.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Datum, Decimal128Array, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::compute::kernels::numeric;
use arrow::datatypes::{
    ArrowPrimitiveType, DECIMAL128_MAX_PRECISION, DataType, Decimal128Type, Float32Type,
    Float64Type,
};
use arrow::error::ArrowError;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::type_coercion::binary::binary_numeric_coercion;
use datafusion::logical_expr::{Expr, Operator, lit};
use lakehead_connector::type_name;

use super::exact::{as_double, decimal_behind, decimal_with, digits_in};
use super::floats::with_one_nan;
use crate::error::invalid;
use crate::typing::cast::implicit;
use crate::typing::kernel::{over_arrays, over_pair, shown};
use crate::typing::operand::Operand;
use crate::typing::time::zone::Zone;

const MAX_DIGITS: i16 = DECIMAL128_MAX_PRECISION as i16;

/// Both operands are numbers.
pub(crate) fn operation(left: Operand, op: Operator, right: Operand, zone: &Zone) -> Result<Expr> {
    let sides = [&left, &right];
    if sides.iter().all(|side| side.data_type.is_integer()) {
        return on_integers(left, op, right, zone);
    }
    let has_decimal = sides.iter().any(|side| side.data_type.is_decimal());
    let [first, second] = sides.map(decimal_behind);
    let exact = [
        first.as_ref().unwrap_or(&left),
        second.as_ref().unwrap_or(&right),
    ];
    if let [Some(a), Some(b)] = exact.map(digits_in)
        && let Some((whole, scale)) = result_digits(a, op, b)
        && (whole + scale <= MAX_DIGITS || has_decimal && scale < MAX_DIGITS)
    {
        let operands = [first.unwrap_or(left), second.unwrap_or(right)];
        let result = on_decimals(operands, op, (whole, scale), zone)?;
        return Ok(if has_decimal {
            result
        } else {
            as_double(result)
        });
    }
    let returns = match (&left.data_type, &right.data_type) {
        (DataType::Float32, DataType::Float32) => DataType::Float32,
        _ => DataType::Float64,
    };
    let operands = [
        implicit(left, &returns, zone)?,
        implicit(right, &returns, zone)?,
    ];
    Ok(over_pair(
        op.to_string(),
        operands,
        returns,
        move |left, right| {
            let result = arrow_operator(op)(left, right)?;
            match result.data_type() {
                DataType::Float32 => check_floats::<Float32Type>(left, op, right, result),
                _ => check_floats::<Float64Type>(left, op, right, result),
            }
        },
    ))
}

pub(crate) fn negation(number: Operand, zone: &Zone) -> Result<Expr> {
    if let Some(decimal) = decimal_behind(&number) {
        return Ok(as_double(negation(decimal, zone)?));
    }
    if number.data_type.is_unsigned_integer() {
        return operation(
            Operand::new(lit(0_i64), DataType::Int64),
            Operator::Minus,
            number,
            zone,
        );
    }
    Ok(over_arrays(
        "-",
        [number.expr],
        number.data_type,
        |[values]| {
            let negated = numeric::neg(values).map_err(|_| {
                let name = type_name(values.data_type());
                invalid(format!(
                    "overflow: the least {name} has no negative. Cast it to a wider type."
                ))
            })?;
            Ok(with_one_nan(&negated))
        },
    ))
}

fn arrow_operator(op: Operator) -> fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError> {
    match op {
        Operator::Plus => numeric::add,
        Operator::Minus => numeric::sub,
        Operator::Multiply => numeric::mul,
        Operator::Divide => numeric::div,
        _ => numeric::rem,
    }
}

/// Unsigned integers, which are what `row_number()` gives, count as signed: one may be less than
/// another. The largest are worked out as decimals, so that any result that fits is found.
fn on_integers(left: Operand, op: Operator, right: Operand, zone: &Zone) -> Result<Expr> {
    let types = [&left.data_type, &right.data_type];
    if types.contains(&&DataType::UInt64) {
        let wide = DataType::Decimal128(20, 0);
        let operands = [implicit(left, &wide, zone)?, implicit(right, &wide, zone)?];
        return Ok(over_pair(
            op.to_string(),
            operands,
            DataType::Int64,
            move |left, right| {
                let result = zip(left, right, &DataType::Int64, op, |a, b| {
                    let result = match op {
                        Operator::Divide => a.checked_div(b),
                        _ => exactly(a, op, b),
                    };
                    result.filter(|result| i64::try_from(*result).is_ok())
                })?;
                Ok(cast(
                    &result.with_data_type(wide.clone()),
                    &DataType::Int64,
                )?)
            },
        ));
    }
    let returns = binary_numeric_coercion(types[0], types[1])
        .filter(DataType::is_signed_integer)
        .unwrap_or(DataType::Int64);
    let operands = [
        implicit(left, &returns, zone)?,
        implicit(right, &returns, zone)?,
    ];
    Ok(over_pair(
        op.to_string(),
        operands,
        returns.clone(),
        move |left, right| {
            let apply = arrow_operator(op);
            apply(left, right).map_err(|_| {
                let one = |side, row| {
                    let (values, row) = place(side, row);
                    values.slice(row, 1)
                };
                let fails = |row: &usize| apply(&one(left, *row), &one(right, *row)).is_err();
                let row = (0..length(left, right)).find(fails).unwrap_or(0);
                failure(left, op, right, row, &returns)
            })
        },
    ))
}

/// The digits before and after the point that a result may have. A quotient may have any number.
fn result_digits(left: (i16, i16), op: Operator, right: (i16, i16)) -> Option<(i16, i16)> {
    match op {
        _ if left.1 < 0 || right.1 < 0 => None,
        Operator::Plus | Operator::Minus => Some((left.0.max(right.0) + 1, left.1.max(right.1))),
        Operator::Multiply => Some((left.0 + right.0, left.1 + right.1)),
        Operator::Modulo => Some((left.0.min(right.0), left.1.max(right.1))),
        _ => None,
    }
}

fn on_decimals(
    operands: [Operand; 2],
    op: Operator,
    (whole, scale): (i16, i16),
    zone: &Zone,
) -> Result<Expr> {
    let [left, right] = operands.map(|operand| {
        let (own_whole, own_scale) = digits_in(&operand).unwrap_or_default();
        let scale = if op == Operator::Multiply {
            own_scale
        } else {
            scale
        };
        implicit(operand, &decimal_with(own_whole, scale), zone)
    });
    let returns = decimal_with(whole, scale);
    Ok(over_pair(
        op.to_string(),
        [left?, right?],
        returns.clone(),
        move |left, right| {
            let fits = |digits: &i128| digits.unsigned_abs() < 10_u128.pow(MAX_DIGITS as u32);
            // Each operator gets a loop of its own.
            let result = match op {
                Operator::Plus => zip(left, right, &returns, op, |a, b| {
                    a.checked_add(b).filter(fits)
                }),
                Operator::Minus => zip(left, right, &returns, op, |a, b| {
                    a.checked_sub(b).filter(fits)
                }),
                Operator::Multiply => zip(left, right, &returns, op, |a, b| {
                    match (i64::try_from(a), i64::try_from(b)) {
                        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
                        _ => a.checked_mul(b).filter(fits),
                    }
                }),
                _ => zip(left, right, &returns, op, i128::checked_rem),
            };
            Ok(Arc::new(result?.with_data_type(returns.clone())))
        },
    ))
}

fn exactly(left: i128, op: Operator, right: i128) -> Option<i128> {
    match op {
        Operator::Plus => left.checked_add(right),
        Operator::Minus => left.checked_sub(right),
        Operator::Multiply => left.checked_mul(right),
        _ => left.checked_rem(right),
    }
}

/// Applies an operator to the digits of two decimals. It fails by giving `None`.
fn zip(
    left: &dyn Datum,
    right: &dyn Datum,
    returns: &DataType,
    op: Operator,
    apply: impl Fn(i128, i128) -> Option<i128>,
) -> Result<Decimal128Array> {
    let rows = length(left, right);
    let [(a, a_nulls), (b, b_nulls)] = [left, right].map(|side| {
        let (values, is_constant) = side.get();
        let nulls = match is_constant {
            true => values.is_null(0).then(|| NullBuffer::new_null(rows)),
            false => values.nulls().cloned(),
        };
        (values.as_primitive::<Decimal128Type>().values(), nulls)
    });
    let nulls = NullBuffer::union(a_nulls.as_ref(), b_nulls.as_ref());
    let mut has_failed = false;
    let mut each = |a, b| {
        let result = apply(a, b);
        has_failed |= result.is_none();
        result.unwrap_or(0)
    };
    let digits: Vec<_> = match (&a[..], &b[..]) {
        (&[a], b) => b.iter().map(|&b| each(a, b)).collect(),
        (a, &[b]) => a.iter().map(|&a| each(a, b)).collect(),
        (a, b) => a.iter().zip(b).map(|(&a, &b)| each(a, b)).collect(),
    };
    // What lies under a null may fail too, and does not count.
    let fails = |row: &usize| {
        nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row))
            && apply(a[place(left, *row).1], b[place(right, *row).1]).is_none()
    };
    match has_failed.then(|| (0..rows).find(fails)).flatten() {
        Some(row) => Err(failure(left, op, right, row, returns)),
        None => Ok(Decimal128Array::new(digits.into(), nulls)),
    }
}

/// Infinity and NaN may come out only where one went in.
fn check_floats<T>(
    left: &dyn Datum,
    op: Operator,
    right: &dyn Datum,
    result: ArrayRef,
) -> Result<ArrayRef>
where
    T: ArrowPrimitiveType<Native: Into<f64>>,
{
    let floats: &PrimitiveArray<T> = result.as_primitive();
    if floats
        .values()
        .iter()
        .fold(true, |all, &float| all & float.into().is_finite())
    {
        return Ok(result);
    }
    let value = |side, row| -> f64 {
        let (values, row) = place(side, row);
        values.as_primitive::<T>().value(row).into()
    };
    let fails = |&row: &usize| {
        let (a, b) = (value(left, row), value(right, row));
        let divides_by_zero =
            matches!(op, Operator::Divide | Operator::Modulo) && b == 0.0 && !a.is_nan();
        let overflows = a.is_finite() && b.is_finite() && !floats.value(row).into().is_finite();
        floats.is_valid(row) && (divides_by_zero || overflows)
    };
    match (0..floats.len()).find(fails) {
        Some(row) => Err(failure(left, op, right, row, result.data_type())),
        None => Ok(with_one_nan(&result)),
    }
}

fn length(left: &dyn Datum, right: &dyn Datum) -> usize {
    match left.get() {
        (_, true) => right.get().0.len(),
        (values, false) => values.len(),
    }
}

/// Where an operand has its value for a row.
fn place(side: &dyn Datum, row: usize) -> (&dyn Array, usize) {
    let (values, is_constant) = side.get();
    (values, if is_constant { 0 } else { row })
}

fn failure(
    left: &dyn Datum,
    op: Operator,
    right: &dyn Datum,
    row: usize,
    returns: &DataType,
) -> DataFusionError {
    let [left, right] = [left, right].map(|side| {
        let (values, row) = place(side, row);
        shown(values, row)
    });
    let wider = match returns {
        DataType::Int8 | DataType::Int16 | DataType::Int32 => " Cast an operand to BIGINT.",
        DataType::Int64 => " Cast an operand to DECIMAL(38, 0) or DOUBLE.",
        DataType::Float64 => "",
        _ => " Cast an operand to DOUBLE.",
    };
    invalid(
        match matches!(op, Operator::Divide | Operator::Modulo) && right.parse() == Ok(0.0) {
            true => {
                format!(
                    "division by zero in {left} {op} {right}. To get null, divide by nullif(x, 0)."
                )
            }
            false => format!(
                "overflow: {left} {op} {right} does not fit in {}.{wider}",
                type_name(returns)
            ),
        },
    )
}
