//! Finds out how one CSV file is written, from its first records.

use std::io::Cursor;
use std::iter;

use bytes::Bytes;
use lakehead_connector::{Error, Result};

use super::decimal::Decimal;
use super::record::Record;
use super::records::Records;
use crate::FileOptions;
use crate::notation::Notation;
use crate::text::{Fits, Spelling};

/// In a tie the earlier one wins: commas also occur in names and numbers.
const DELIMITERS: [u8; 4] = *b"\t;|,";
/// How many records vote on the delimiter.
const VOTERS: usize = 50;
/// Words that stand for a missing value more often than they name a column.
const MISSING: [&str; 4] = ["NA", "N/A", "null", "none"];

pub(super) struct Dialect {
    pub(super) delimiter: u8,
    pub(super) quote: Option<u8>,
    pub(super) decimal: Decimal,
    /// Whether a space follows each delimiter, as it does where people type the file.
    pub(super) is_spaced: bool,
    /// What may have been meant in another way than it is read, and the option that decides it.
    pub(super) doubts: Vec<String>,
    /// The records that it was found from.
    pub(super) first: Vec<Record>,
}

impl Dialect {
    /// `head` is the start of the file, from `first_line` to the end of some line.
    pub(super) fn detect(head: &Bytes, first_line: u64, options: &FileOptions) -> Result<Self> {
        let quote = options.quote.unwrap_or(Some(b'"'));
        let records = |delimiter| {
            let text = Box::new(Cursor::new(head.clone()));
            let mut records = Records::new(text, delimiter, quote, options.escape, first_line);
            let mut record = Record::default();
            iter::from_fn(move || records.next(&mut record).ok()?.then(|| record.clone()))
        };
        let score =
            |&delimiter: &u8| agreement(&records(delimiter).take(VOTERS).collect::<Vec<_>>());
        let best = || {
            DELIMITERS
                .into_iter()
                .rev()
                .max_by_key(score)
                .filter(|delimiter| score(delimiter).0 > 0)
        };
        let delimiter = options.delimiter.or_else(best).unwrap_or(b',');

        let (decimal, doubt) = match options.decimal {
            Some(mark) => (Decimal::Known(mark), None),
            None if delimiter == b',' => (Decimal::Known(b'.'), None),
            None => Decimal::find(records(delimiter), delimiter, &options.notation),
        };
        let first: Vec<_> = records(delimiter).take(VOTERS).collect();
        let mut doubts = Vec::from_iter(doubt);
        if options.header.is_none() {
            let is_typed = |records: &[Record], column| {
                has_type(records, column, decimal.mark(), &options.notation)
            };
            check_header(&first, is_typed)?;
            doubts.extend(second_header(&first, is_typed, options.null.as_deref()));
        }
        let is_spaced =
            |record: &Record| record.fields().skip(1).all(|field| field.starts_with(' '));
        let is_spaced = first.first().is_some_and(is_spaced);
        Ok(Self {
            delimiter,
            quote,
            decimal,
            is_spaced,
            doubts,
            first,
        })
    }
}

/// How well a delimiter explains the records: by how many share the first one's width, or
/// failing that the last one's, as they do under a title. The width breaks a tie.
fn agreement(records: &[Record]) -> (usize, usize) {
    let sharing = |width| {
        records
            .iter()
            .filter(|record| record.width() == width)
            .count()
    };
    match (
        records.first().map(Record::width),
        records.last().map(Record::width),
    ) {
        (Some(first @ 2..), _) => (VOTERS + sharing(first), first),
        (_, Some(last @ 2..)) if sharing(last) > 1 && sharing(last) * 2 >= records.len() => {
            (sharing(last), last)
        }
        _ => (0, 0),
    }
}

/// Whether these records would give a column a type other than text, if need be by a `date_format`.
fn has_type(records: &[Record], column: usize, decimal: u8, notation: &Notation) -> bool {
    let values = records
        .iter()
        .filter(|record| column < record.width())
        .map(|record| record.field(column).trim_ascii())
        .filter(|text| !text.is_empty());
    let is_typed = |notation: &Notation| is_typed(values.clone(), decimal, notation);
    is_typed(notation) || Notation::usual_dates().any(|notation| is_typed(&notation))
}

/// Whether there are values, and one type other than text holds them all.
pub(super) fn is_typed<'a>(
    mut values: impl Iterator<Item = &'a str>,
    decimal: u8,
    notation: &Notation,
) -> bool {
    let mut fits = Fits::default();
    let keeps_a_type = |text| {
        fits.observe_in(text, Spelling::Csv(decimal), notation);
        !fits.data_type().is_string()
    };
    values.all(keeps_a_type) && !fits.is_blank()
}

/// A warning if the second record is all words, and it alone keeps a column from having a type.
/// A title as wide as the table looks like that, but so may a first row.
fn second_header(
    records: &[Record],
    is_typed: impl Fn(&[Record], usize) -> bool,
    null: Option<&str>,
) -> Option<String> {
    let [_, second, data @ ..] = records else {
        return None;
    };
    let is_name = |field: &str| {
        field.starts_with(char::is_alphabetic)
            && Some(field) != null
            && !MISSING.iter().any(|word| word.eq_ignore_ascii_case(field))
    };
    let is_heading = |column: usize| is_typed(data, column) && !is_typed(&records[1..], column);
    let is_header = second.width() > 1
        && data.len() > 1
        && second
            .fields()
            .map(str::trim_ascii)
            .all(|text| text.is_empty() || is_name(text))
        && (0..second.width()).any(is_heading);
    is_header.then(|| {
        format!(
            "line {} looks like the names of the columns, and is read as a row. Set the option \
             skip_rows to {}, or header to true if it is a row.",
            second.line,
            second.line - 1
        )
    })
}

/// Refuses a first record that is more likely a title or data than the names of the columns.
fn check_header(records: &[Record], is_typed: impl Fn(&[Record], usize) -> bool) -> Result<()> {
    let [first, rest @ ..] = records else {
        return Ok(());
    };
    let filled = |record: &Record| {
        record
            .fields()
            .filter(|text| !text.trim_ascii().is_empty())
            .count()
    };
    let table_start = rest.iter().find(|record| filled(record) > 1);
    let is_lone = filled(first) == 1 && !first.field(0).trim_ascii().is_empty();
    if let Some(start) = table_start.filter(|_| is_lone && rest.len() > 1) {
        return Err(Error::invalid(format!(
            "line {} looks like a title: it has one field, and line {} has {}. Set the option \
             skip_rows to {}. If it names the only column, set the option delimiter.",
            first.line,
            start.line,
            start.width(),
            start.line - 1
        )));
    }
    if let [second, data @ ..] = rest
        && filled(second) > filled(first) + 1
        && (0..second.width()).any(|column| is_typed(data, column) && !is_typed(rest, column))
    {
        return Err(Error::invalid(format!(
            "line {} has gaps, and line {} looks like the names of the columns. Set the option \
             skip_rows to {}, or header to true.",
            first.line,
            second.line,
            second.line - 1
        )));
    }
    let below = if rest.is_empty() { records } else { rest };
    let typed: Vec<_> = (0..first.width())
        .filter(|&column| is_typed(below, column))
        .collect();
    let has_value = |&column: &usize| is_typed(&records[..1], column);
    if typed.iter().any(has_value) && typed.iter().all(|&column| is_typed(records, column)) {
        return Err(Error::invalid(format!(
            "line {} looks like data, not like the names of columns. Set the option header to \
             false, or to true if it does name them.",
            first.line
        )));
    }
    Ok(())
}
