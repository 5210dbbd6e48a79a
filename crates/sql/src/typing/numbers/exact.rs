//! A number with a point, such as `0.1`, comes out as a `DOUBLE`. Until then it means its digits,
//! so that `0.1 + 0.2 = 0.3`, and `price * 1.1` loses no cent.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

use super::cast::{convert, parse_decimal};
use crate::typing::kernel::over_arrays;
use crate::typing::operand::Operand;

const AS_DOUBLE: &str = "as_double";

/// A decimal that was worked out from such numbers, and is one of them.
pub(crate) fn as_double(decimal: Expr) -> Expr {
    over_arrays(AS_DOUBLE, [decimal], DataType::Float64, |[values]| {
        convert(values, &DataType::Float64)
    })
}

/// The decimal that such a number stands for.
pub(crate) fn decimal_behind(number: &Operand) -> Option<Operand> {
    match &number.expr {
        Expr::Literal(ScalarValue::Float64(Some(double)), _) => decimal_of(&double.to_string()),
        Expr::ScalarFunction(call) if call.name() == AS_DOUBLE => {
            let Expr::ScalarFunction(operation) = &call.args[0] else {
                return None;
            };
            let data_type = operation.func.return_type(&[]).ok()?;
            Some(Operand::new(call.args[0].clone(), data_type))
        }
        _ => None,
    }
}

/// A number that is written with no exponent, as a decimal of just its digits.
pub(crate) fn decimal_of(text: &str) -> Option<Operand> {
    let (digits, scale) = decimal_type(text)?;
    let value = parse_decimal(text, scale)?;
    Some(Operand::literal(ScalarValue::Decimal128(
        Some(value),
        digits,
        scale,
    )))
}

/// The precision and scale of a number that is written with no exponent.
pub(crate) fn decimal_type(text: &str) -> Option<(u8, i8)> {
    let unsigned = text.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = u8::try_from(whole.len() + fraction.len()).ok()?;
    let is_plain = whole
        .bytes()
        .chain(fraction.bytes())
        .all(|digit| digit.is_ascii_digit());
    (is_plain && (1..=DECIMAL128_MAX_PRECISION).contains(&digits))
        .then_some((digits, fraction.len() as i8))
}

/// The digits before and after the point that an integer or a decimal may have.
pub(crate) fn digits_of(data_type: &DataType) -> Option<(i16, i16)> {
    use DataType::*;
    Some(match data_type {
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 => (19, 0),
        UInt64 => (20, 0),
        Decimal128(digits, scale) | Decimal256(digits, scale) => {
            (i16::from(*digits) - i16::from(*scale), (*scale).into())
        }
        _ => return None,
    })
}

/// The same, but an integer literal has just its own digits.
pub(crate) fn digits_in(number: &Operand) -> Option<(i16, i16)> {
    match number.expr.as_literal() {
        Some(ScalarValue::Int64(Some(integer))) => Some((
            integer.unsigned_abs().checked_ilog10().unwrap_or(0) as i16 + 1,
            0,
        )),
        _ => digits_of(&number.data_type),
    }
}

/// The decimal type with these digits, or with as many before the point as there is room for.
pub(crate) fn decimal_with(whole: i16, scale: i16) -> DataType {
    let digits = (whole + scale).clamp(1, DECIMAL128_MAX_PRECISION.into());
    DataType::Decimal128(digits as u8, scale as i8)
}
