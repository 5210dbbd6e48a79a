//! The types that have columns of their own, and their values as text and in binary.

use arrow::datatypes::{DataType, TimeUnit};
use chrono::{NaiveDate, NaiveTime};

use crate::connection::take;

/// From 1970 to 2000, which is where PostgreSQL counts from.
const DAYS_TO_2000: i32 = 10_957;
const MICROSECONDS_TO_2000: i64 = DAYS_TO_2000 as i64 * 86_400_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scalar {
    Boolean,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Decimal(u8, u8),
    Date,
    Timestamp {
        has_zone: bool,
    },
    Bytes,
    /// Its binary form is its text.
    Text,
    Jsonb,
    Uuid,
    /// Any other. It is kept as the text that the server gives it.
    Spelled,
}

impl Scalar {
    /// That of the type with this `oid` and `modifier`.
    pub(crate) fn of(oid: u32, modifier: i32) -> Self {
        match oid {
            16 => Self::Boolean,
            17 => Self::Bytes,
            20 => Self::BigInt,
            21 => Self::SmallInt,
            23 => Self::Int,
            19 | 25 | 114 | 1042 | 1043 => Self::Text,
            700 => Self::Float,
            701 => Self::Double,
            1082 => Self::Date,
            1114 => Self::Timestamp { has_zone: false },
            1184 => Self::Timestamp { has_zone: true },
            1700 if let (digits @ 1..=38, scale) =
                ((modifier - 4) >> 16, (modifier - 4) & 0xffff)
                && scale <= digits =>
            {
                Self::Decimal(digits as u8, scale as u8)
            }
            2950 => Self::Uuid,
            3802 => Self::Jsonb,
            _ => Self::Spelled,
        }
    }

    pub(crate) fn data_type(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::SmallInt => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal(digits, scale) => DataType::Decimal128(digits, scale as i8),
            Self::Date => DataType::Date32,
            Self::Timestamp { has_zone } => {
                DataType::Timestamp(TimeUnit::Microsecond, has_zone.then(|| "UTC".into()))
            }
            Self::Bytes => DataType::Binary,
            Self::Text | Self::Jsonb | Self::Uuid | Self::Spelled => DataType::Utf8,
        }
    }

    /// The number that `text` spells, for a type that has one in 64 bits. That of a float is the bits of a double.
    /// `None` is a value that no column can hold.
    pub(crate) fn parse(self, text: &str) -> Option<i64> {
        match self {
            Self::Boolean => Some((text == "t").into()),
            Self::Float => text
                .parse::<f32>()
                .ok()
                .map(|number| f64::from(number).to_bits() as i64),
            Self::Double => text
                .parse::<f64>()
                .ok()
                .map(|number| number.to_bits() as i64),
            Self::Date => calendar(text).map(|(date, _)| date.to_epoch_days().into()),
            Self::Timestamp { .. } => {
                let (date, time) = calendar(text)?;
                let time = time.strip_suffix("+00").unwrap_or(time);
                let (whole, fraction) = time.split_once('.').unwrap_or((time, "0"));
                let mut parts = whole.split(':').map(|part| part.parse().ok());
                let microseconds = fraction
                    .parse::<u32>()
                    .ok()?
                    .checked_mul(10_u32.pow(6_u32.checked_sub(fraction.len() as u32)?))?;
                let time = NaiveTime::from_hms_micro_opt(
                    parts.next()??,
                    parts.next()??,
                    parts.next()??,
                    microseconds,
                )?;
                Some(date.and_time(time).and_utc().timestamp_micros())
            }
            _ => text.parse().ok(),
        }
    }

    /// The same, of its binary form.
    #[inline]
    pub(crate) fn read(self, bytes: &[u8]) -> Option<i64> {
        let number = match *bytes {
            [byte] => byte.into(),
            [a, b] => i16::from_be_bytes([a, b]).into(),
            [a, b, c, d] => i32::from_be_bytes([a, b, c, d]).into(),
            _ => i64::from_be_bytes(bytes.try_into().ok()?),
        };
        let days = const {
            NaiveDate::MIN.to_epoch_days() as i64..NaiveDate::MAX.to_epoch_days() as i64 + 1
        };
        match self {
            Self::Float => Some(f64::from(f32::from_bits(number as u32)).to_bits() as i64),
            Self::Date => Some(number + i64::from(DAYS_TO_2000)).filter(|day| days.contains(day)),
            Self::Timestamp { .. } => number
                .checked_add(MICROSECONDS_TO_2000)
                .filter(|time| days.contains(&time.div_euclid(86_400_000_000))),
            _ => Some(number),
        }
    }

    /// What a value in binary is that no column can hold.
    pub(crate) fn spell(self, bytes: &[u8]) -> &'static str {
        match (self, bytes) {
            (Self::Decimal(..), _) => "NaN",
            (_, [0x7f, rest @ ..]) if rest.iter().all(|&byte| byte == 0xff) => "infinity",
            (_, [0x80, ..]) => "-infinity",
            _ => "a time after the year 262142",
        }
    }
}

/// The date that a text starts with, and the time after it.
fn calendar(text: &str) -> Option<(NaiveDate, &str)> {
    let (text, is_bc) = text
        .strip_suffix(" BC")
        .map_or((text, false), |text| (text, true));
    let (date, time) = text.split_once(' ').unwrap_or((text, ""));
    let mut parts = date.split('-').map(|part| part.parse::<u32>().ok());
    let year = i32::try_from(parts.next()??).ok()?;
    Some((
        NaiveDate::from_ymd_opt(
            if is_bc { 1 - year } else { year },
            parts.next()??,
            parts.next()??,
        )?,
        time,
    ))
}

/// The digits of a numeric that has no more places than `scale`.
pub(crate) fn parse_decimal(text: &str, scale: u8) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut digits = whole
        .strip_prefix('-')
        .unwrap_or(whole)
        .chars()
        .chain(fraction.chars());
    let number = digits.try_fold(0_i128, |number, digit| {
        number
            .checked_mul(10)?
            .checked_add(digit.to_digit(10)?.into())
    })?;
    let number =
        number.checked_mul(10_i128.pow(u32::from(scale).checked_sub(fraction.len() as u32)?))?;
    Some(if whole.starts_with('-') {
        -number
    } else {
        number
    })
}

/// The same, of its binary form: a count, the power of the first digit, a sign, a scale, and digits to the base 10,000.
pub(crate) fn read_decimal(mut bytes: &[u8], scale: u8) -> Option<i128> {
    const POWERS: [i128; 39] = {
        let (mut powers, mut power) = ([1; 39], 1);
        while power < 39 {
            powers[power] = powers[power - 1] * 10;
            power += 1;
        }
        powers
    };
    let [_, _, a, b, sign, ..] = take::<8>(&mut bytes)?;
    let (mut power, mut number) = (
        4 * i32::from(i16::from_be_bytes([a, b])) + i32::from(scale),
        0_i128,
    );
    for &digit in bytes.as_chunks().0 {
        let digit = u16::from_be_bytes(digit);
        number = number.checked_add(match usize::try_from(power) {
            Ok(power) => POWERS.get(power)?.checked_mul(digit.into())?,
            Err(_) => (digit / 10_u16.checked_pow(power.unsigned_abs())?).into(),
        })?;
        power -= 4;
    }
    match sign {
        0 => Some(number),
        0x40 => Some(-number),
        _ => None,
    }
}
