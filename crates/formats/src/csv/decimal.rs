//! Which of a point and a comma marks the fractions in one CSV file.

use std::collections::BTreeMap;

use super::record::Record;
use crate::notation::Notation;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Decimal {
    /// An option gives it, or the file's start shows it.
    Known(u8),
    /// The file has semicolons, and no fraction near its start. Later ones may have either mark.
    Either,
}

impl Decimal {
    /// What `records` show, and a warning if a number in them may have meant thousands.
    pub(super) fn find(
        records: impl Iterator<Item = Record>,
        delimiter: u8,
        notation: &Notation,
    ) -> (Self, Option<String>) {
        // The plainest fraction with each mark in each column.
        let mut shown = BTreeMap::<(u8, usize), Fraction>::new();
        for record in records {
            for (column, field) in record.fields().enumerate() {
                let ungrouped = notation.number(field);
                if let Some(new) = Fraction::of(ungrouped.as_deref().unwrap_or(field)) {
                    let known = shown.entry((new.mark, column)).or_insert(new);
                    known.may_be_thousands &= new.may_be_thousands;
                }
            }
        }
        let has = |mark, may_be_thousands| {
            shown.values().any(|fraction| {
                *fraction
                    == Fraction {
                        mark,
                        may_be_thousands,
                    }
            })
        };
        // Spreadsheets use semicolons just where the comma is the decimal mark.
        let (mark, is_doubtful) = match delimiter == b';' {
            has_semicolons if has(b'.', false) => (b'.', has_semicolons && has(b'.', true)),
            _ if has(b',', false) => (b',', false),
            false => (b'.', false),
            true if has(b',', true) => (b',', true),
            true if has(b'.', true) => (b'.', true),
            true => return (Self::Either, None),
        };
        (Self::Known(mark), is_doubtful.then(|| doubt(mark)))
    }

    /// The mark that numbers are parsed with.
    pub(super) fn mark(self) -> u8 {
        match self {
            Self::Known(mark) => mark,
            Self::Either => b',',
        }
    }

    /// A fraction with that mark, if it has the other and may.
    pub(super) fn respelled(self, text: &str) -> Option<String> {
        (self == Self::Either && Fraction::of(text)?.mark == b'.').then(|| text.replace('.', ","))
    }

    /// The mark in a number that may have meant thousands, if the file's start had no such number.
    pub(super) fn doubtful_mark(self, text: &str) -> Option<u8> {
        let fraction = (self == Self::Either).then(|| Fraction::of(text))??;
        fraction.may_be_thousands.then_some(fraction.mark)
    }
}

/// The warning of numbers like `1,234`.
pub(super) fn doubt(mark: u8) -> String {
    let mark = char::from(mark);
    format!(
        "numbers like 1{mark}234 are read as fractions. If they are, set the option decimal to \
         '{mark}'. If they have thousands, set the option thousands to that."
    )
}

/// Digits on both sides of one mark.
#[derive(Clone, Copy, PartialEq)]
struct Fraction {
    mark: u8,
    may_be_thousands: bool,
}

impl Fraction {
    fn of(text: &str) -> Option<Self> {
        let text = text.trim_ascii();
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (whole, fraction) = unsigned.split_once(['.', ','])?;
        let is_digits =
            |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        (is_digits(whole) && is_digits(fraction)).then(|| Self {
            mark: unsigned.as_bytes()[whole.len()],
            may_be_thousands: fraction.len() == 3 && whole.len() <= 3 && !whole.starts_with('0'),
        })
    }
}
