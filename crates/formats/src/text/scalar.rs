//! Which types a piece of text can take without its value changing.

use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};
use chrono::Utc;

use crate::notation::Notation;
use crate::types::widen;

/// Where text comes from, which decides how values are spelled in it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spelling {
    /// A CSV field, with a point or a comma as its decimal mark.
    Csv(u8),
    /// A JSON number or boolean.
    Json,
    /// A partition's value. Two spellings must not become one value, so each type has just one.
    Key,
}

/// The types that text can be inferred as, the most telling first.
#[derive(Clone, Copy)]
pub(super) enum Scalar {
    Date,
    Timestamp,
    Instant,
    Boolean,
    Integer,
    Float,
    /// For numbers with more digits than those two keep.
    Decimal,
}

impl Scalar {
    const ALL: [Self; 7] = [
        Self::Date,
        Self::Timestamp,
        Self::Instant,
        Self::Boolean,
        Self::Integer,
        Self::Float,
        Self::Decimal,
    ];

    pub(super) fn of(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::Decimal128(DECIMAL128_MAX_PRECISION, _) => Some(Self::Decimal),
            _ => Self::ALL
                .into_iter()
                .find(|scalar| scalar.data_type() == *data_type),
        }
    }

    fn data_type(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Integer => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Decimal => DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0),
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Instant => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        }
    }

    pub(super) fn holds(self, text: &str, spelling: Spelling) -> bool {
        match (self, spelling) {
            (Self::Boolean, Spelling::Csv(_)) => {
                text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false")
            }
            (Self::Boolean, _) => text == "true" || text == "false",
            (Self::Integer, _) => {
                is_plain_integer(text) && text != "-0" && text.parse::<i64>().is_ok()
            }
            (Self::Float, Spelling::Key) => {
                let is_canonical =
                    |number: f64| format!("{number:?}") == text || number.to_string() == text;
                is_float(text, spelling)
                    && text
                        .parse()
                        .is_ok_and(|number: f64| number.is_finite() && is_canonical(number))
            }
            (Self::Float, _) => is_float(text, spelling),
            (Self::Decimal, _) => decimal_digits(text, spelling).is_some(),
            (Self::Date, _) => text.len() == 10 && has_zone(text, spelling).is_some(),
            (Self::Timestamp, _) => has_zone(text, spelling) == Some(false),
            (Self::Instant, _) => has_zone(text, spelling) == Some(true),
        }
    }
}

/// Digits with no leading zero and no plus sign, either of which marks a code.
fn is_plain_integer(text: &str) -> bool {
    match text.strip_prefix('-').unwrap_or(text).as_bytes() {
        [b'0'] => true,
        [b'1'..=b'9', rest @ ..] => rest.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}

fn is_float(text: &str, spelling: Spelling) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    if matches!(unsigned, "NaN" | "nan" | "Infinity" | "Inf" | "inf") {
        return true;
    }
    let mark = if let Spelling::Csv(mark) = spelling {
        char::from(mark)
    } else {
        '.'
    };
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, ""));
    let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let has_mark = whole.len() < mantissa.len();
    let has_exponent = mantissa.len() < unsigned.len();
    let is_number = (is_digits(whole) && is_plain_integer(whole) || has_mark && whole.is_empty())
        && (!has_mark || is_digits(fraction))
        && (!has_exponent || is_digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent)));
    if !is_number {
        return false;
    }
    if !has_exponent && whole.len() + fraction.len() <= f64::DIGITS as usize {
        return true;
    }
    if !has_exponent && !has_mark {
        return whole
            .parse::<u64>()
            .is_ok_and(|number| number <= 1 << f64::MANTISSA_DIGITS);
    }
    let digits = format!("{whole}{fraction}");
    let value = unsigned.replace(mark, ".").parse();
    value.is_ok_and(|value| keeps_digits(value, digits.trim_matches('0')))
}

/// The digits before and after the mark, of a number that is written out.
fn decimal_digits(text: &str, spelling: Spelling) -> Option<(usize, usize)> {
    let mark = match spelling {
        Spelling::Csv(mark) => mark.into(),
        Spelling::Json => '.',
        Spelling::Key => return None,
    };
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, "0"));
    let is_number = is_plain_integer(whole)
        && !fraction.is_empty()
        && fraction.bytes().all(|digit| digit.is_ascii_digit());
    is_number.then(|| {
        (
            whole.trim_start_matches('-').len(),
            fraction.trim_end_matches('0').len(),
        )
    })
}

/// With no mark and no sign, `12E3` is more often a code than a number.
fn is_code(text: &str) -> bool {
    text.contains('E')
        && text
            .bytes()
            .all(|byte| byte == b'E' || byte.is_ascii_digit())
}

/// Whether a double shows these significant digits again.
fn keeps_digits(value: f64, digits: &str) -> bool {
    let shows = |shown: String| {
        let mantissa = shown.split('e').next().unwrap_or_default().replace('.', "");
        mantissa.trim_matches('0') == digits
    };
    shows(format!("{value:e}")) || shows(format!("{value:.*e}", digits.len().clamp(1, 800) - 1))
}

/// For an ISO date or timestamp no finer than microseconds, whether it names a zone.
fn has_zone(text: &str, spelling: Spelling) -> Option<bool> {
    let [_, _, _, _, b'-', _, _, b'-', _, _, time @ ..] = text.as_bytes() else {
        return None;
    };
    let has_zone = match time {
        [] => false,
        [_, _, _, b':', _, _] if spelling != Spelling::Key => {
            return string_to_datetime(&Utc, &format!("{text}:00"))
                .is_ok()
                .then_some(false);
        }
        [_, _, _, b':', _, _, b':', _, _, rest @ ..] => {
            rest.iter().any(|byte| !b".0123456789".contains(byte))
        }
        _ => return None,
    };
    (fraction_digits(text) <= 6 && string_to_datetime(&Utc, text).is_ok()).then_some(has_zone)
}

/// How many digits after the point count.
pub(super) fn fraction_digits(text: &str) -> usize {
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    let digits = fraction
        .split(|letter: char| !letter.is_ascii_digit())
        .next();
    digits.unwrap_or_default().trim_end_matches('0').len()
}

/// Whether text would be inferred as a number, among others.
pub(crate) fn is_number(text: &str, spelling: Spelling) -> bool {
    is_float(text, spelling) && !is_code(text) || decimal_digits(text, spelling).is_some()
}

/// The types that hold every value of a column so far.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fits {
    has_values: bool,
    /// Empty text is a null of any other type, and a value only of text.
    has_empty_text: bool,
    ruled_out: [bool; Scalar::ALL.len()],
    /// The most digits before the mark, and after it.
    digits: (usize, usize),
    has_code: bool,
}

impl Fits {
    pub(crate) fn observe(&mut self, text: &str, spelling: Spelling) {
        self.observe_in(text, spelling, &Notation::default());
    }

    pub(crate) fn observe_in(&mut self, text: &str, spelling: Spelling, notation: &Notation) {
        if text.is_empty() {
            self.has_empty_text = true;
            return;
        }
        self.has_values = true;
        let (date, number) = (notation.date(text), notation.number(text));
        for (scalar, ruled_out) in Scalar::ALL.into_iter().zip(&mut self.ruled_out) {
            let standard = match scalar {
                Scalar::Date | Scalar::Timestamp | Scalar::Instant => date.as_deref(),
                Scalar::Integer | Scalar::Float | Scalar::Decimal => number.as_deref(),
                Scalar::Boolean => None,
            };
            *ruled_out = *ruled_out || !scalar.holds(standard.unwrap_or(text), spelling);
        }
        if !self.ruled_out[Scalar::Float as usize] || !self.ruled_out[Scalar::Decimal as usize] {
            let (whole, fraction) =
                decimal_digits(number.as_deref().unwrap_or(text), spelling).unwrap_or_default();
            self.digits = (self.digits.0.max(whole), self.digits.1.max(fraction));
            self.has_code |= spelling != Spelling::Json && is_code(text);
        }
    }

    pub(crate) fn is_blank(self) -> bool {
        !self.has_values
    }

    /// The most telling of them, else text. With no values it is the null type.
    pub(crate) fn data_type(self) -> DataType {
        let fitting = Scalar::ALL
            .into_iter()
            .zip(self.ruled_out)
            .find(|(_, ruled_out)| !ruled_out);
        match fitting {
            _ if self.is_blank() && self.has_empty_text => DataType::Utf8,
            _ if self.is_blank() => DataType::Null,
            Some((Scalar::Float, _)) if self.has_code && self.digits.1 == 0 => DataType::Utf8,
            Some((Scalar::Decimal, _)) => {
                match self.digits.0 + self.digits.1 <= DECIMAL128_MAX_PRECISION.into() {
                    true => DataType::Decimal128(DECIMAL128_MAX_PRECISION, self.digits.1 as i8),
                    false => DataType::Utf8,
                }
            }
            Some((scalar, _)) => scalar.data_type(),
            None => DataType::Utf8,
        }
    }
}

/// The type of an inferred partition column that had the type `current`, once it has met `values`.
/// A key that has met no value yet has the null type. It becomes a number, a date, a timestamp or
/// a boolean only where no value changes by that, so `07` stays text.
pub fn widen_key<'a>(
    current: &DataType,
    values: impl Iterator<Item = &'a str> + Clone,
) -> DataType {
    let holds_all = |data_type: &DataType| {
        Scalar::of(data_type)
            .is_some_and(|scalar| values.clone().all(|text| scalar.holds(text, Spelling::Key)))
    };
    if current.is_string() || holds_all(current) {
        return current.clone();
    }
    let mut fits = Fits::default();
    values
        .clone()
        .for_each(|text| fits.observe(text, Spelling::Key));
    match widen(current, &fits.data_type(), true) {
        Some(wider) if wider.is_null() || holds_all(&wider) => wider,
        _ => DataType::Utf8View,
    }
}
