//! Dates and numbers as a locale writes them. They are read only on request, since `01/02/2024` and
//! `1,234` each have two readings.

use std::fmt::Write;

use arrow::datatypes::DataType;
use chrono::{Datelike, NaiveDate, NaiveTime};
use lakehead_connector::{Options, Result};
use serde::{Deserialize, Serialize};

const DATE_FORMATS: [&str; 14] = [
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d %B %Y",
    "%d-%B-%Y",
    "%d-%B-%y",
    "%B %d, %Y",
];

/// A time of day has one reading, so it needs no option.
const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Notation {
    pub(crate) date_format: Option<String>,
    pub(crate) thousands: Option<char>,
}

impl Notation {
    pub(crate) fn new(options: &Options) -> Result<Self> {
        let is_mark = |letter: &char| ",.'’_".contains(*letter) || letter.is_whitespace();
        Ok(Self {
            date_format: options.parse(
                "date_format",
                "a pattern such as %d/%m/%Y, with a day, a month, a year and no time",
                |text| spells_a_day(text).then(|| text.to_owned()),
            )?,
            thousands: options.parse(
                "thousands",
                "a comma, a point, an apostrophe or a space",
                |text| text.parse().ok().filter(is_mark),
            )?,
        })
    }

    /// The ways in which dates are most often written.
    pub(crate) fn usual_dates() -> impl Iterator<Item = Self> {
        DATE_FORMATS.into_iter().map(|format| Self {
            date_format: Some(format.to_owned()),
            thousands: None,
        })
    }

    /// The ways in which digits are most often grouped.
    pub(crate) fn usual_thousands() -> impl Iterator<Item = Self> {
        ",.' ".chars().map(|mark| Self {
            date_format: None,
            thousands: Some(mark),
        })
    }

    /// The decimal mark that the separator of thousands leaves.
    pub(crate) fn decimal(&self) -> Option<u8> {
        match self.thousands? {
            ',' => Some(b'.'),
            '.' => Some(b','),
            _ => None,
        }
    }

    /// The usual spelling of a value that is written in this notation.
    #[inline]
    pub(crate) fn standard(&self, text: &str, data_type: &DataType) -> Option<String> {
        match data_type {
            DataType::Date32 | DataType::Timestamp(..) => self.date(text),
            _ if self.thousands.is_some() && data_type.is_numeric() => self.number(text),
            _ => None,
        }
    }

    pub(crate) fn date(&self, text: &str) -> Option<String> {
        let format = self.date_format.as_ref()?;
        let text = text.trim_ascii();
        let (day, rest) = NaiveDate::parse_and_remainder(text, format).ok()?;
        let written = &text[..text.len() - rest.len()];
        // Where nothing parts the fields, a missing zero would shift them.
        let is_short = written.bytes().all(|byte| byte.is_ascii_digit())
            && day.format(format).to_string() != written;
        // `%Y` would take `24` for the year 24.
        if is_short || day.year() < 1000 {
            return None;
        } else if rest.is_empty() {
            return Some(day.to_string());
        }
        let time = rest.strip_prefix([' ', 'T', ','])?.trim_ascii_start();
        let clock = |format: &&str| NaiveTime::parse_from_str(time, format).ok();
        Some(match CLOCKS.iter().find_map(clock) {
            Some(time) => format!("{day} {time}"),
            None => format!("{day} {time}"),
        })
    }

    pub(crate) fn number(&self, text: &str) -> Option<String> {
        // Spreadsheets write a space that does not break, which looks like any other.
        let mark = self.thousands?;
        let is_mark =
            |letter: char| letter == mark || letter.is_whitespace() && mark.is_whitespace();
        let text = text.trim_ascii();
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let rest =
            unsigned.trim_start_matches(|letter: char| letter.is_ascii_digit() || is_mark(letter));
        let (first, groups) = unsigned[..unsigned.len() - rest.len()].split_once(is_mark)?;
        let is_grouped = matches!(first.as_bytes(), [b'1'..=b'9', more @ ..] if more.len() < 3)
            && groups.split(is_mark).all(|group| group.len() == 3)
            && !rest.contains(is_mark);
        is_grouped.then(|| text.replace(is_mark, ""))
    }
}

fn spells_a_day(format: &str) -> bool {
    let (day, mut text) = (NaiveDate::default(), String::new());
    write!(text, "{}", day.format(format)).is_ok()
        && NaiveDate::parse_from_str(&text, format) == Ok(day)
}
