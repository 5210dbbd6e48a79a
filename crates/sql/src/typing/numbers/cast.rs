//! Casts to and from numbers. Arrow cuts fractions off, and turns what is too large into infinity.

use std::fmt::LowerExp;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Float64Array, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type};
use datafusion::error::Result;

use super::floats::one_nan;

/// Numbers or text as numbers, with a null for each that does not fit.
pub(crate) fn convert(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    let from = values.data_type();
    Ok(match (from, to) {
        _ if from == to => Arc::clone(values),
        _ if from.is_floating() && to.is_integer() => {
            let rounded: Float64Array = doubles(values)?.unary(f64::round_ties_even);
            cast(&rounded, to)?
        }
        (Decimal128(_, 1..), _) if to.is_integer() => cast(&cast(values, &Decimal128(38, 0))?, to)?,
        (Decimal128(_, scale @ 0..), Float64 | Float32) => {
            let decimals = values.as_primitive::<Decimal128Type>();
            let nearest: Float64Array = decimals.unary(|digits| to_double(digits, *scale));
            cast(&nearest, to)?
        }
        (Float64, Float32) => Arc::new(doubles(values)?.unary_opt::<_, Float32Type>(|double| {
            Some(double as f32).filter(|float| float.is_finite() == double.is_finite())
        })),
        // By way of its text, 1.005 is rounded as those digits, and not as the double below them.
        (_, Decimal128(..)) if from.is_floating() => convert(&cast(values, &Utf8View)?, to)?,
        (_, Decimal128(digits, scale)) if from.is_string() => {
            let texts = cast(values, &Utf8View)?;
            let decimals = texts.as_string_view().iter();
            let decimals: Decimal128Array =
                decimals.map(|text| parse_decimal(text?, *scale)).collect();
            Arc::new(
                decimals
                    .null_if_overflow_precision(*digits)
                    .with_data_type(to.clone()),
            )
        }
        (_, Float64 | Float32) if from.is_string() => {
            let texts = cast(values, &Utf8View)?;
            let doubles: Float64Array = texts
                .as_string_view()
                .iter()
                .map(|text| parse_double(text?))
                .collect();
            convert(&(Arc::new(doubles) as _), to)?
        }
        _ if from.is_string() => {
            let texts = cast(values, &Utf8View)?;
            let trimmed = texts
                .as_string_view()
                .iter()
                .map(|text| text.map(str::trim));
            cast(&trimmed.collect::<StringViewArray>(), to)?
        }
        _ => cast(values, to)?,
    })
}

fn doubles(values: &ArrayRef) -> Result<Float64Array> {
    Ok(cast(values, &DataType::Float64)?.as_primitive().clone())
}

/// One division rounds correctly as long as a double holds both its operands.
fn to_double(digits: i128, scale: i8) -> f64 {
    const POWERS: [f64; 23] = {
        let (mut powers, mut index) = ([1.0; 23], 1);
        while index < powers.len() {
            powers[index] = powers[index - 1] * 10.0;
            index += 1;
        }
        powers
    };
    match POWERS.get(scale as usize) {
        Some(power) if digits.unsigned_abs() < 1 << f64::MANTISSA_DIGITS => {
            digits as i64 as f64 / power
        }
        _ => format!("{digits}e-{scale}").parse().unwrap_or(f64::NAN),
    }
}

fn parse_double(text: &str) -> Option<f64> {
    let double = one_nan(text.trim().parse().ok()?);
    let has_overflowed =
        double.is_infinite() && text.contains(|letter: char| letter.is_ascii_digit());
    (!has_overflowed).then_some(double)
}

/// A number's digits at `scale`, rounded half away from zero.
pub(super) fn parse_decimal(text: &str, scale: i8) -> Option<i128> {
    let text = text.trim();
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if digits().next().is_none() || !digits().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let kept = whole.len() as i64 + i64::from(exponent.parse::<i16>().ok()?) + i64::from(scale);
    let Ok(kept) = usize::try_from(kept) else {
        return Some(0);
    };
    let mut digits = digits()
        .map(|digit| i128::from(digit - b'0'))
        .chain(std::iter::repeat(0));
    let append = |number: i128, digit| number.checked_mul(10)?.checked_add(digit);
    let cut = digits.by_ref().take(kept).try_fold(0, append)?;
    let rounded = cut.checked_add((digits.next()? >= 5).into())?;
    Some(if mantissa.starts_with('-') {
        -rounded
    } else {
        rounded
    })
}

/// The fewest digits that read back as the same number: `1.0`, `1e+20`, `Infinity`.
pub(crate) fn float_to_text(values: &ArrayRef) -> Result<StringViewArray> {
    fn written(float: impl std::fmt::Debug + LowerExp) -> String {
        let text = format!("{float:?}").replace("inf", "Infinity");
        match text
            .split_once('e')
            .map(|(digits, exponent)| (digits, exponent.parse::<i32>()))
        {
            Some((digits, Ok(exponent))) => format!("{digits}e{exponent:+03}"),
            _ => text,
        }
    }
    Ok(match values.as_primitive_opt::<Float32Type>() {
        Some(floats) => floats.iter().map(|float| float.map(written)).collect(),
        None => cast(values, &DataType::Float64)?
            .as_primitive::<Float64Type>()
            .iter()
            .map(|double| double.map(written))
            .collect(),
    })
}
