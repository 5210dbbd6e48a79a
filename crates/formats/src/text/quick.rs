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
    Dates(PrimitiveBuilder<Date32Type>, LastDay),
    /// With what the text must end in.
    Timestamps(
        PrimitiveBuilder<TimestampMicrosecondType>,
        &'static [u8],
        LastDay,
    ),
}

/// The date that was read last, which the next row often has too.
#[derive(Default)]
pub(super) struct LastDay(Option<([u8; DATE_BYTES], i32)>);

const DATE_BYTES: usize = "2000-01-01".len();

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
            (DataType::Date32, _) => Self::Dates(builder(data_type), LastDay::default()),
            (DataType::Timestamp(TimeUnit::Microsecond, zone), _) => Self::Timestamps(
                builder(data_type),
                if zone.is_some() { b"Z" } else { b"" },
                LastDay::default(),
            ),
            _ => return None,
        })
    }

    /// Adds a value, or else a null. Returns whether it could read `text`.
    #[inline(always)]
    pub(super) fn push(&mut self, text: &[u8]) -> bool {
        #[inline(always)]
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
            Self::Dates(values, last) => add(values, last.days(text)),
            Self::Timestamps(values, end, last) => add(values, timestamp(text, end, last)),
        }
    }

    pub(super) fn finish(&mut self) -> ArrayRef {
        make_array(match self {
            Self::Integers(values) => values.finish().into(),
            Self::Floats(values, _) => values.finish().into(),
            Self::Dates(values, _) => values.finish().into(),
            Self::Timestamps(values, ..) => values.finish().into(),
        })
    }
}

/// The value of 1 to 18 digits.
#[inline(always)]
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
#[inline(always)]
fn whole(text: &[u8]) -> Option<i64> {
    digits(text).filter(|_| text[0] != b'0' || text.len() == 1)
}

#[inline]
fn integer(text: &[u8]) -> Option<i64> {
    match text {
        [b'-', rest @ ..] => whole(rest)
            .filter(|&number| number > 0)
            .map(|number| -number),
        _ => whole(text),
    }
}

/// With so few digits both terms of the division are exact, so it rounds as a parser must.
#[inline]
fn float(text: &[u8], mark: u8) -> Option<f64> {
    const POWERS: [f64; f64::DIGITS as usize] = [
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14,
    ];
    let (sign, text) = text
        .strip_prefix(b"-")
        .map_or((1.0, text), |digits| (-1.0, digits));
    let is_code = matches!(text, [b'0', b'0'..=b'9', ..]);
    if is_code
        || text.len() > POWERS.len()
        || !text.first()?.is_ascii_digit()
        || !text.last()?.is_ascii_digit()
    {
        return None;
    }
    let (mut value, mut scale) = (0, 0);
    for (index, &byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' => value = value * 10 + i64::from(byte - b'0'),
            _ if byte == mark && scale == 0 => scale = text.len() - 1 - index,
            _ => return None,
        }
    }
    Some(sign * value as f64 / POWERS[scale])
}

impl LastDay {
    /// The days since 1970.
    #[inline]
    fn days(&mut self, text: &[u8]) -> Option<i32> {
        let text: [u8; DATE_BYTES] = text.try_into().ok()?;
        match self.0 {
            Some((last, days)) if last == text => Some(days),
            _ => Some(
                self.0
                    .insert((text, Date32Type::from_naive_date(date(&text)?)))
                    .1,
            ),
        }
    }
}

fn date(text: &[u8; DATE_BYTES]) -> Option<NaiveDate> {
    let [_, _, _, _, b'-', _, _, b'-', _, _] = text else {
        return None;
    };
    NaiveDate::from_ymd_opt(
        digits(&text[..4])? as i32,
        digits(&text[5..7])? as u32,
        digits(&text[8..])? as u32,
    )
}

fn timestamp(text: &[u8], end: &[u8], last: &mut LastDay) -> Option<i64> {
    const MICROS: [i64; 7] = [1_000_000, 100_000, 10_000, 1000, 100, 10, 1];
    let (text, own_end) = text.split_at_checked(text.len().checked_sub(end.len())?)?;
    let (day, time) = text
        .split_at_checked(DATE_BYTES)
        .filter(|_| own_end.iter().eq(end))?;
    let [b'T' | b' ', _, _, b':', _, _, b':', _, _, rest @ ..] = time else {
        return None;
    };
    let micros = match rest {
        [] => 0,
        [b'.', fraction @ ..] => MICROS.get(fraction.len())? * digits(fraction)?,
        _ => return None,
    };
    let part = |at: usize, limit: i64| digits(&time[at..at + 2]).filter(|&number| number < limit);
    let hours = i64::from(last.days(day)?) * 24 + part(1, 24)?;
    Some(((hours * 60 + part(4, 60)?) * 60 + part(7, 60)?) * MICROS[0] + micros)
}
