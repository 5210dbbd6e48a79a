//! The usual spellings of numbers and times, read in one pass. Every typing takes these, so they
//! need none of the checks that other spellings get.

use arrow::array::{ArrayRef, ArrowPrimitiveType, PrimitiveBuilder, make_array};
use arrow::datatypes::{
    DataType, Date32Type, Float64Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use chrono::NaiveDate;

use super::Spelling;

/// The values of a column that were spelled so, and its nulls.
pub(super) enum Quick {
    Integers(PrimitiveBuilder<Int64Type>),
    /// With the decimal mark.
    Floats(PrimitiveBuilder<Float64Type>, u8),
    Dates(PrimitiveBuilder<Date32Type>),
    /// With what the text must end in.
    Timestamps(PrimitiveBuilder<TimestampMicrosecondType>, &'static [u8]),
}

impl Quick {
    pub(super) fn new(data_type: &DataType, spelling: Spelling) -> Option<Self> {
        fn builder<T: ArrowPrimitiveType>(data_type: &DataType) -> PrimitiveBuilder<T> {
            PrimitiveBuilder::with_capacity(0).with_data_type(data_type.clone())
        }
        Some(match (data_type, spelling) {
            (_, Spelling::Key) => return None,
            (DataType::Int64, _) => Self::Integers(builder(data_type)),
            (DataType::Float64, Spelling::Csv(mark)) => Self::Floats(builder(data_type), mark),
            (DataType::Float64, Spelling::Json) => Self::Floats(builder(data_type), b'.'),
            (DataType::Date32, _) => Self::Dates(builder(data_type)),
            (DataType::Timestamp(TimeUnit::Microsecond, zone), _) => {
                Self::Timestamps(builder(data_type), if zone.is_some() { b"Z" } else { b"" })
            }
            _ => return None,
        })
    }

    /// Adds a value, or else a null. Returns whether it could read `text`.
    #[inline]
    pub(super) fn push(&mut self, text: &[u8]) -> bool {
        fn add<T: ArrowPrimitiveType>(
            values: &mut PrimitiveBuilder<T>,
            value: Option<T::Native>,
        ) -> bool {
            values.append_option(value);
            value.is_some()
        }
        match self {
            Self::Integers(values) => add(values, integer(text)),
            Self::Floats(values, mark) => add(values, float(text, *mark)),
            Self::Dates(values) => add(values, date(text).map(Date32Type::from_naive_date)),
            Self::Timestamps(values, end) => {
                add(values, text.strip_suffix(*end).and_then(timestamp))
            }
        }
    }

    pub(super) fn finish(&mut self) -> ArrayRef {
        make_array(match self {
            Self::Integers(values) => values.finish().into(),
            Self::Floats(values, _) => values.finish().into(),
            Self::Dates(values) => values.finish().into(),
            Self::Timestamps(values, _) => values.finish().into(),
        })
    }
}

/// The value of 1 to 18 digits.
fn digits(text: &[u8]) -> Option<i64> {
    let next = |value: i64, digit: &u8| {
        digit
            .is_ascii_digit()
            .then(|| value * 10 + i64::from(digit - b'0'))
    };
    (1..=18)
        .contains(&text.len())
        .then(|| text.iter().try_fold(0, next))?
}

/// The same, with no leading zero, which would mark a code.
fn whole(text: &[u8]) -> Option<i64> {
    digits(text).filter(|_| text[0] != b'0' || text.len() == 1)
}

fn integer(text: &[u8]) -> Option<i64> {
    match text {
        [b'-', rest @ ..] => whole(rest)
            .filter(|&number| number > 0)
            .map(|number| -number),
        _ => whole(text),
    }
}

/// With so few digits both terms of the division are exact, so it rounds as a parser must.
fn float(text: &[u8], mark: u8) -> Option<f64> {
    let (sign, text) = text
        .strip_prefix(b"-")
        .map_or((1.0, text), |digits| (-1.0, digits));
    if text.len() > f64::DIGITS as usize {
        return None;
    }
    let Some(at) = text.iter().position(|&byte| byte == mark) else {
        return Some(sign * whole(text)? as f64);
    };
    let (fraction, scale) = (
        digits(&text[at + 1..])?,
        10_i64.pow((text.len() - at - 1) as u32),
    );
    Some(sign * (whole(&text[..at])? * scale + fraction) as f64 / scale as f64)
}

fn date(text: &[u8]) -> Option<NaiveDate> {
    let [_, _, _, _, b'-', _, _, b'-', _, _] = text else {
        return None;
    };
    NaiveDate::from_ymd_opt(
        digits(&text[..4])? as i32,
        digits(&text[5..7])? as u32,
        digits(&text[8..])? as u32,
    )
}

fn timestamp(text: &[u8]) -> Option<i64> {
    let (day, time) = text.split_at_checked("2000-01-01".len())?;
    let [b'T' | b' ', _, _, b':', _, _, b':', _, _, rest @ ..] = time else {
        return None;
    };
    let micros = match rest {
        [] => 0,
        [b'.', fraction @ ..] => {
            digits(fraction)? * 10_i64.pow(6_u32.checked_sub(fraction.len() as u32)?)
        }
        _ => return None,
    };
    let part = |at: usize| digits(&time[at..at + 2]).map(|number| number as u32);
    let second = date(day)?.and_hms_opt(part(1)?, part(4)?, part(7)?)?;
    Some(second.and_utc().timestamp_micros() + micros)
}
