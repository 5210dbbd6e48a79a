//! The usual spellings of numbers and times, read in one pass. Every typing takes these, so they
//! need none of the checks that other spellings get.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use arrow::datatypes::{
    ArrowNativeType, DataType, Date32Type, Float64Type, Int64Type, TimeUnit,
    TimestampMicrosecondType,
};
use chrono::NaiveDate;

use super::Spelling;
use super::slots::Slots;
use super::views::packed;

/// The values of a column that were spelled so, and its nulls.
pub(super) enum Quick {
    Integers(Slots<i64>),
    /// With the decimal mark.
    Floats(Slots<f64>, u8),
    Dates(Slots<i32>, LastDay),
    /// With what the text must end in.
    Timestamps(Slots<i64>, &'static [u8], LastDay),
}

/// The date that was read last, which the next row often has too.
#[derive(Default)]
pub(super) struct LastDay(Option<([u8; DATE_BYTES], i32)>);

const DATE_BYTES: usize = "2000-01-01".len();

impl Quick {
    pub(super) fn new(data_type: &DataType, spelling: Spelling) -> Option<Self> {
        Some(match (data_type, spelling) {
            (_, Spelling::Key) => return None,
            (DataType::Int64, _) => Self::Integers(Slots::new()),
            (DataType::Float64, Spelling::Csv(mark)) => Self::Floats(Slots::new(), mark),
            (DataType::Float64, Spelling::Json) => Self::Floats(Slots::new(), b'.'),
            (DataType::Date32, _) => Self::Dates(Slots::new(), LastDay::default()),
            (DataType::Timestamp(TimeUnit::Microsecond, zone), _) => Self::Timestamps(
                Slots::new(),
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
        fn add<T: ArrowNativeType>(values: &mut Slots<T>, value: Option<T>) -> bool {
            values.push(value);
            value.is_some()
        }
        match self {
            Self::Integers(values) => add(values, integer(text)),
            Self::Floats(values, mark) => add(values, float(text, *mark)),
            Self::Dates(values, last) => add(values, last.days(text)),
            Self::Timestamps(values, end, last) => add(values, timestamp(text, end, last)),
        }
    }

    pub(super) fn finish(&mut self, data_type: &DataType) -> ArrayRef {
        fn array<T: ArrowPrimitiveType>(slots: &mut Slots<T::Native>, of: &DataType) -> ArrayRef {
            let (values, nulls) = slots.finish();
            Arc::new(PrimitiveArray::<T>::new(values, nulls).with_data_type(of.clone()))
        }
        match self {
            Self::Integers(values) => array::<Int64Type>(values, data_type),
            Self::Floats(values, _) => array::<Float64Type>(values, data_type),
            Self::Dates(values, _) => array::<Date32Type>(values, data_type),
            Self::Timestamps(values, ..) => array::<TimestampMicrosecondType>(values, data_type),
        }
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
    let value = match Eight::of(text) {
        Some(short) => short.value(),
        None => digits(text),
    };
    value.filter(|_| text[0] != b'0' || text.len() == 1)
}

/// A number of up to 8 bytes, with zeros before it to make 8. All are read at once, so the processor
/// need not guess how many there are.
#[derive(Clone, Copy)]
struct Eight(u64);

impl Eight {
    /// Times a byte, that byte in each place.
    const EACH: u64 = u64::MAX / 0xff;
    const ZEROS: u64 = Self::EACH * b'0' as u64;

    #[inline(always)]
    fn of(text: &[u8]) -> Option<Self> {
        let bits = (1..=8)
            .contains(&text.len())
            .then_some(8 * text.len() as u32)?;
        Some(Self(
            (packed(text) as u64) << (64 - bits) | Self::ZEROS.unbounded_shr(bits),
        ))
    }

    /// It without its first `mark`, and how many bytes came after that.
    #[inline(always)]
    fn without(self, mark: u8) -> (Self, usize) {
        let others = self.0 ^ (Self::EACH * u64::from(mark));
        let marks = others.wrapping_sub(Self::EACH) & !others & (Self::EACH << 7);
        if marks == 0 {
            return (self, 0);
        }
        let through = marks ^ (marks - 1);
        let closed = self.0 & !through | (self.0 << 8) & through | u64::from(b'0');
        (Self(closed), through.leading_zeros() as usize / 8)
    }

    #[inline(always)]
    fn value(self) -> Option<i64> {
        let ones = self.0 ^ Self::ZEROS;
        let is_digits = (ones | ones.wrapping_add(Self::EACH * 6)) & (Self::EACH * 0xf0) == 0;
        let twos = ones.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
        let fours = twos.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
        is_digits.then_some((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i64)
    }
}

#[inline(always)]
fn integer(text: &[u8]) -> Option<i64> {
    match text {
        [b'-', rest @ ..] => whole(rest)
            .filter(|&number| number > 0)
            .map(|number| -number),
        _ => whole(text),
    }
}

/// With so few digits both terms of the division are exact, so it rounds as a parser must.
#[inline(always)]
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
    if let Some((digits, scale)) = Eight::of(text).map(|short| short.without(mark)) {
        return Some(sign * digits.value()? as f64 / POWERS[scale]);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_those_that_the_standard_library_reads() {
        let mut read = 0;
        for whole in ["9081726354091", "-7.654321098", "1029384.75", "0.0625"] {
            for text in (1..=whole.len()).map(|length| &whole.as_bytes()[..length]) {
                for (at, byte) in
                    (0..text.len()).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte)))
                {
                    let mut text = text.to_vec();
                    text[at] = byte;
                    let shown = String::from_utf8_lossy(&text);
                    if let Some(number) = integer(&text) {
                        assert_eq!(number.to_string(), shown);
                    }
                    if let Some(number) = float(&text, b'.') {
                        assert_eq!(Ok(number), shown.parse(), "{shown}");
                        read += 1;
                    }
                }
            }
        }
        assert!(read > 1500, "{read}");
    }
}
