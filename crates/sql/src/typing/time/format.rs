//! `to_char`, `date_format` and `strftime`, and the functions that read what they write. The
//! engine's own know `strftime` alone, and take any other pattern for plain text.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::DataType;
use chrono::format::{Fixed, Item, Parsed, StrftimeItems};
use chrono::{NaiveDateTime, Timelike};
use datafusion::error::Result;
use datafusion::functions::datetime::expr_fn::to_char;
use datafusion::logical_expr::Expr;

use super::parts::{in_session, on_first_day};
use super::pattern::{Notation, Piece, pieces};
use super::span::is_span;
use super::text;
use super::ticks::{from_times, is_moment, is_zoned, times};
use super::zone::Zone;
use crate::error::{invalid, unsupported};
use crate::typing::cast::implicit;
use crate::typing::kernel::{LastParsed, complete, over_arrays};
use crate::typing::operand::Operand;

pub(crate) fn write(
    value: Operand,
    pattern: Operand,
    notation: Notation,
    zone: &Zone,
) -> Result<Expr> {
    let name = match notation {
        Notation::Postgres => "to_char",
        Notation::Java => "date_format",
        Notation::Strftime => "strftime",
    };
    let value = in_session(value, zone)?;
    let (has_zone, is_strftime) = (
        is_zoned(&value.data_type),
        pattern.text().is_some_and(|text| text.contains('%')),
    );
    let value = match &value.data_type {
        moment if is_moment(moment) => value.expr,
        DataType::Time32(_) | DataType::Time64(_) => on_first_day(value).expr,
        span if is_span(span)
            && (is_strftime || matches!(pattern.text(), Some("pretty" | "ISO8601"))) =>
        {
            return Ok(to_char(value.expr, pattern.expr));
        }
        _ => {
            return Err(unsupported(format!(
                "{name} of {}. It takes a date, a time or a timestamp. Cast anything else to VARCHAR.",
                value.type_name()
            )));
        }
    };
    let operands = [value, implicit(pattern, &DataType::Utf8View, zone)?];
    let zone = zone.clone();
    Ok(over_arrays(name, operands, DataType::Utf8, move |inputs| {
        let times = times(&inputs[0])?;
        let written = by_pattern(
            &inputs[1],
            |_| notation,
            |row, pieces| {
                let instant = if has_zone {
                    times[row]?
                } else {
                    zone.instant(times[row]?)?
                };
                written(times[row].filter(|_| !has_zone), instant, pieces, &zone)
            },
        )?;
        complete(
            inputs,
            Arc::new(StringArray::from(written)),
            |[time, pattern]| format!("{time} cannot be written as {pattern}"),
        )
    }))
}

/// What `each` gives for each row that has a pattern.
fn by_pattern<T>(
    patterns: &ArrayRef,
    notation: impl Fn(&str) -> Notation,
    each: impl Fn(usize, &[Piece]) -> Option<T>,
) -> Result<Vec<Option<T>>> {
    let mut last = LastParsed::new();
    let mut result = |row, pattern| {
        let pieces = last.get(pattern, |pattern| pieces(pattern, notation(pattern)))?;
        Ok(each(row, pieces))
    };
    let rows = patterns.as_string_view().iter().enumerate();
    rows.map(|(row, pattern)| pattern.map_or(Ok(None), |pattern| result(row, pattern)))
        .collect()
}

/// A `local` time is written as it is, even if the zone's clocks skip it.
fn written(
    local: Option<NaiveDateTime>,
    instant: NaiveDateTime,
    pieces: &[Piece],
    zone: &Zone,
) -> Option<String> {
    let (local, zoned) = (local.or_else(|| zone.local(instant))?, zone.at(instant));
    let item = |item: &Item<'_>| {
        let (date, time) = (Some(local.date()), Some(local.time()));
        let items = std::iter::once(item);
        let delayed =
            chrono::format::DelayedFormat::new_with_offset(date, time, zoned.offset(), items);
        let mut text = String::new();
        delayed.write_to(&mut text).ok().map(|()| text)
    };
    let mut text = String::new();
    for piece in pieces {
        match piece {
            Piece::Item(plain) => text.write_str(&item(plain)?),
            Piece::Name(name, case, width) => {
                write!(text, "{:width$}", case(&item(&Item::Fixed(name.clone()))?))
            }
            Piece::Number(number, width) => write!(text, "{:0width$}", number(local)),
            Piece::Fraction(digits) => {
                write!(text, "{:.digits$}", format!("{:09}", local.nanosecond()))
            }
            Piece::ShortOffset => text.write_str(&text::offset(instant, zone)),
            Piece::OffsetOrZ(_) if zone.offset(instant).local_minus_utc() == 0 => {
                text.write_char('Z')
            }
            Piece::OffsetOrZ(pattern) => write!(text, "{}", zoned.format(pattern)),
        }
        .ok()?;
    }
    Some(text)
}

/// The functions that read a time by a pattern.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reading {
    /// `to_date` and `to_timestamp`. The pattern tells its notation, since Spark's users and PostgreSQL's both call them.
    AnyNotation,
    Strptime,
    /// Text that does not fit becomes null.
    TryStrptime,
}

/// Text as a time.
pub(crate) fn read(
    [text, pattern]: [Operand; 2],
    reading: Reading,
    to: DataType,
    zone: &Zone,
) -> Result<Expr> {
    if !text.data_type.is_string() && !text.data_type.is_null() {
        return Err(invalid(format!(
            "a pattern is for reading text, and this is {}",
            text.type_name()
        )));
    }
    let guessed = |pattern: &str| {
        let has_java_date =
            ["yy", "dd"].iter().any(|field| pattern.contains(field)) && pattern.contains('M');
        match has_java_date
            && !pattern.contains("MI")
            && !pattern.contains("HH24")
            && !pattern.contains("Mon")
        {
            true => Notation::Java,
            false => Notation::Postgres,
        }
    };
    let notation = move |pattern: &str| match reading {
        Reading::AnyNotation => guessed(pattern),
        Reading::Strptime | Reading::TryStrptime => Notation::Strftime,
    };
    let name = match reading {
        Reading::AnyNotation => "read_time",
        Reading::Strptime => "strptime",
        Reading::TryStrptime => "try_strptime",
    };
    let view = |operand| implicit(operand, &DataType::Utf8View, zone);
    let (operands, zone) = ([view(text)?, view(pattern)?], zone.clone());
    Ok(over_arrays(name, operands, to.clone(), move |inputs| {
        let texts: Vec<_> = inputs[0].as_string_view().iter().collect();
        let times = by_pattern(&inputs[1], notation, |row, pieces| {
            let (mut fields, named) = parsed(texts[row]?, pieces)?;
            if reading != Reading::AnyNotation {
                fill_in_year(&mut fields);
            }
            let local = fields
                .to_naive_datetime_with_offset(fields.offset().unwrap_or(0))
                .ok()?;
            match fields.to_fixed_offset() {
                _ if !is_zoned(&to) => Some(local),
                Ok(offset) => local.checked_sub_offset(offset),
                Err(_) if fields.timestamp().is_some() => Some(local),
                Err(_) => named.as_ref().unwrap_or(&zone).instant(local),
            }
        })?;
        let times = from_times(times.into_iter(), &to)?;
        if reading == Reading::TryStrptime {
            return Ok(times);
        }
        complete(inputs, times, |[text, pattern]| {
            format!("{text} is not a time of the pattern {pattern}")
        })
    }))
}

/// The fields of `text`, and the zone that it names.
fn parsed(text: &str, pieces: &[Piece]) -> Option<(Parsed, Option<Zone>)> {
    let (mut fields, mut zone, mut rest) = (Parsed::new(), None, text.trim());
    for piece in pieces {
        let item = match piece {
            // Chrono would pass it over.
            Piece::Item(Item::Fixed(Fixed::TimezoneName))
            | Piece::Name(Fixed::TimezoneName, ..) => {
                let is_end =
                    |letter: char| !letter.is_ascii_alphanumeric() && !"/_+-:".contains(letter);
                let name;
                (name, rest) = rest.split_at(rest.find(is_end).unwrap_or(rest.len()));
                zone = Some(Zone::named(name).ok()?);
                continue;
            }
            Piece::Item(item) => item.clone(),
            Piece::Name(name, ..) => Item::Fixed(name.clone()),
            Piece::ShortOffset | Piece::OffsetOrZ(_) => StrftimeItems::new("%#z").next()?,
            Piece::Number(..) => return None,
            Piece::Fraction(_) => {
                let after = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
                let digits = &rest[..rest.len() - after.len()];
                fields
                    .set_nanosecond(format!("{digits:0<9.9}").parse().ok()?)
                    .ok()?;
                rest = after;
                continue;
            }
        };
        rest =
            chrono::format::parse_and_remainder(&mut fields, rest, std::iter::once(item)).ok()?;
    }
    if fields.timestamp().is_none() {
        fill_in(&mut fields);
    }
    rest.is_empty().then_some((fields, zone))
}

/// Gives its least value to each field that the pattern left out. Setting one that is known fails,
/// and changes nothing.
fn fill_in(fields: &mut Parsed) {
    if fields.ordinal().is_none() && fields.isoweek().is_none() {
        let _ = (fields.set_month(1), fields.set_day(1));
    }
    if fields.hour_mod_12().is_none() {
        let _ = fields.set_hour(0);
    }
    let _ = (
        fields.set_ampm(false),
        fields.set_minute(0),
        fields.set_second(0),
    );
}

/// As in C, a time with no year is in 1900, and 69 is 1969.
fn fill_in_year(fields: &mut Parsed) {
    let has_year =
        fields.year().is_some() || fields.isoyear().is_some() || fields.timestamp().is_some();
    let _ = match fields.year_mod_100() {
        Some(69) if !has_year => fields.set_year_div_100(19),
        None if !has_year => fields.set_year(1900),
        _ => Ok(()),
    };
}
