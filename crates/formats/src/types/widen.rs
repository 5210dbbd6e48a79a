//! The narrowest type that holds the values of two others.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};

use super::merge::merge;

/// The narrowest type that holds the values of two normalized types, or `None` if they clash.
/// Types inferred `from_text` never clash, since the text itself can always be kept.
///
/// A few values of the result's inputs may still not fit, such as a 64-bit integer in a double.
/// Reading them is an error.
pub(crate) fn widen(a: &DataType, b: &DataType, from_text: bool) -> Option<DataType> {
    merge(a, b, false, &|a, b, _| wider_leaf(a, b, from_text))
}

fn wider_leaf(a: &DataType, b: &DataType, from_text: bool) -> Option<DataType> {
    use DataType::*;
    let wider = match (a, b) {
        (Null, other) | (other, Null) => Some(other.clone()),
        // Text has the digits that were written, which a decimal holds better.
        (Float64, exact @ Decimal128(..)) | (exact @ Decimal128(..), Float64) if from_text => {
            Some(exact.clone())
        }
        _ if a.is_numeric() && b.is_numeric() => numbers(a, b),
        _ if a.is_string() && b.is_string() => Some(a.clone()),
        (Binary, text) | (text, Binary) if text.is_string() => Some(Binary),
        (Date32, stamp @ Timestamp(_, None)) | (stamp @ Timestamp(_, None), Date32) => {
            Some(stamp.clone())
        }
        // Formats that have no zone, such as INT96, hold UTC. Text without one may hold anything.
        (Timestamp(a, zone), Timestamp(b, other)) if zone == other || !from_text => {
            let zone = if zone == other {
                zone.clone()
            } else {
                Some("UTC".into())
            };
            Some(Timestamp(*a.max(b), zone))
        }
        (Time32(x) | Time64(x), Time32(y) | Time64(y)) | (Duration(x), Duration(y)) => {
            Some(if x > y { a } else { b }.clone())
        }
        _ => None,
    };
    wider.or(from_text.then_some(Utf8))
}

fn numbers(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    if a.is_floating() || b.is_floating() {
        let fits = |data_type: &DataType| data_type.is_floating() || data_type.is_integer();
        return (fits(a) && fits(b)).then_some(Float64);
    }
    if let (Some(a), Some(b)) = (integer_range(a), integer_range(b)) {
        let holds = |data_type: &DataType| {
            integer_range(data_type)
                .is_some_and(|(min, max)| min <= a.0.min(b.0) && max >= a.1.max(b.1))
        };
        let integers = [Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64];
        if let Some(integer) = integers.into_iter().find(holds) {
            return Some(integer);
        }
    }
    let (a, b) = (digits(a)?, digits(b)?);
    let (whole, scale) = (a.0.max(b.0), a.1.max(b.1));
    let precision = u8::try_from(whole + i16::from(scale)).ok()?;
    Some(Decimal128(precision.min(DECIMAL128_MAX_PRECISION), scale))
}

fn integer_range(data_type: &DataType) -> Option<(i128, i128)> {
    let bits = data_type
        .primitive_width()
        .filter(|_| data_type.is_integer())?
        * 8;
    Some(match data_type.is_signed_integer() {
        true => (-1 << (bits - 1), (1 << (bits - 1)) - 1),
        false => (0, (1 << bits) - 1),
    })
}

/// How many digits the type has before its point, and after.
fn digits(data_type: &DataType) -> Option<(i16, i8)> {
    match *data_type {
        DataType::Decimal128(precision, scale) => {
            Some((i16::from(precision) - i16::from(scale), scale))
        }
        _ => Some((integer_range(data_type)?.1.ilog10() as i16 + 1, 0)),
    }
}
