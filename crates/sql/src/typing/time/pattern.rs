//! Patterns for times, in three notations: PostgreSQL's, Java's and that of `strftime`.

use chrono::format::{Fixed, Item, Numeric, Pad, StrftimeItems};
use chrono::{Datelike, NaiveDateTime, Timelike};
use datafusion::error::Result;

use crate::error::{invalid, unsupported};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Notation {
    /// `YYYY-MM-DD HH24:MI`
    Postgres,
    /// `yyyy-MM-dd HH:mm`
    Java,
    /// `%Y-%m-%d %H:%M`, as DuckDB has it.
    Strftime,
}

#[derive(Clone)]
pub(super) enum Piece {
    /// What chrono can both write and read.
    Item(Item<'static>),
    /// A name, in this case, and padded to this width.
    Name(Fixed, fn(&str) -> String, usize),
    /// A number that chrono lacks, with this many digits.
    Number(fn(NaiveDateTime) -> i64, usize),
    /// So many digits of the second's fraction.
    Fraction(usize),
    /// `+01`, or `+05:30`
    ShortOffset,
    /// `Z` in UTC, and this otherwise.
    OffsetOrZ(&'static str),
}

/// A pattern with a `%` is one of `strftime`, in any function.
pub(super) fn pieces(pattern: &str, notation: Notation) -> Result<Vec<Piece>> {
    match notation {
        Notation::Strftime => duckdb(pattern),
        _ if pattern.contains('%') => strftime(pattern),
        Notation::Postgres => postgres(pattern),
        Notation::Java => java(pattern),
    }
}

fn strftime(pattern: &str) -> Result<Vec<Piece>> {
    let items = StrftimeItems::new(pattern).parse_to_owned();
    let items = items.map_err(|_| invalid(format!("'{pattern}' is not a pattern of strftime")))?;
    let piece = |item| match item {
        // Chrono would read `.5` as five nanoseconds.
        Item::Numeric(Numeric::Nanosecond, _) => Piece::Fraction(9),
        other => Piece::Item(other),
    };
    Ok(items.into_iter().map(piece).collect())
}

/// It differs from chrono's in its fractions, its offset and its whole dates.
fn duckdb(pattern: &str) -> Result<Vec<Piece>> {
    let (mut pieces, mut rest) = (Vec::new(), pattern);
    while let Some((plain, after)) = rest.split_once('%') {
        pieces.extend(strftime(plain)?);
        let length = after
            .find(|letter| letter != '-')
            .map_or(0, |start| start + 1);
        let unknown = || invalid(format!("'{pattern}' is not a pattern of strftime"));
        let field = after.get(..length).ok_or_else(unknown)?;
        match field {
            "g" => pieces.push(Piece::Fraction(3)),
            "f" => pieces.push(Piece::Fraction(6)),
            "n" => pieces.push(Piece::Fraction(9)),
            "z" => pieces.push(Piece::ShortOffset),
            "c" => pieces.extend(strftime("%Y-%m-%d %H:%M:%S")?),
            "x" => pieces.extend(strftime("%Y-%m-%d")?),
            _ => pieces.extend(strftime(&format!("%{field}")).map_err(|_| unknown())?),
        }
        rest = &after[length..];
    }
    Ok([pieces, strftime(rest)?].concat())
}

fn text(text: impl Into<String>) -> Piece {
    Piece::Item(Item::OwnedLiteral(text.into().into()))
}

fn number(field: Numeric, is_padded: bool) -> Piece {
    Piece::Item(Item::Numeric(
        field,
        if is_padded { Pad::Zero } else { Pad::None },
    ))
}

fn postgres(pattern: &str) -> Result<Vec<Piece>> {
    let (mut pieces, mut rest) = (Vec::new(), pattern);
    while let Some(first) = rest.chars().next() {
        let bare = ["FM", "fm"]
            .iter()
            .find_map(|prefix| rest.strip_prefix(prefix));
        let field = bare.unwrap_or(rest);
        // The longest keyword wins.
        let known = (1..=5).rev().find_map(|length| {
            let word = field.get(..length)?;
            Some((word, postgres_field(word, bare.is_none())?))
        });
        if let Some((word, piece)) = known {
            let piece = piece.ok_or_else(|| unsupported(format!("{word} in a pattern")))?;
            pieces.push(piece);
            rest = &field[word.len()..];
            if rest.starts_with("TH") || rest.starts_with("th") {
                return Err(unsupported("TH in a pattern"));
            }
        } else if first == '"' {
            let (quoted, after) = rest[1..].split_once('"').unwrap_or((&rest[1..], ""));
            pieces.push(text(quoted));
            rest = after;
        } else {
            pieces.push(text(first));
            rest = &rest[first.len_utf8()..];
        }
    }
    Ok(pieces)
}

/// `Some(None)` is a field that PostgreSQL has, and Lakehead lacks.
fn postgres_field(word: &str, is_padded: bool) -> Option<Option<Piece>> {
    use Numeric::*;
    let upper = word.to_ascii_uppercase();
    let case: fn(&str) -> String = match word {
        _ if word == upper => str::to_uppercase,
        _ if word == word.to_ascii_lowercase() => str::to_lowercase,
        "Month" | "Mon" | "Day" | "Dy" => str::to_owned,
        _ => return None,
    };
    let width = |width| if is_padded { width } else { 0 };
    Some(Some(match upper.as_str() {
        "YYYY" => number(Year, is_padded),
        "YY" => number(YearMod100, is_padded),
        "IYYY" => number(IsoYear, is_padded),
        "IY" => number(IsoYearMod100, is_padded),
        "Q" => number(Quarter, false),
        "MM" => number(Month, is_padded),
        "IW" => number(IsoWeek, is_padded),
        "DDD" => number(Ordinal, is_padded),
        "DD" => number(Day, is_padded),
        "ID" => number(WeekdayFromMon, false),
        "HH24" => number(Hour, is_padded),
        "HH12" | "HH" => number(Hour12, is_padded),
        "MI" => number(Minute, is_padded),
        "SS" => number(Second, is_padded),
        "MS" => Piece::Fraction(3),
        "US" => Piece::Fraction(6),
        "FF1" | "FF2" | "FF3" | "FF4" | "FF5" | "FF6" => Piece::Fraction(word[2..].parse().ok()?),
        "MONTH" => Piece::Name(Fixed::LongMonthName, case, width(9)),
        "MON" => Piece::Name(Fixed::ShortMonthName, case, 0),
        "DAY" => Piece::Name(Fixed::LongWeekdayName, case, width(9)),
        "DY" => Piece::Name(Fixed::ShortWeekdayName, case, 0),
        "AM" | "PM" => Piece::Name(Fixed::UpperAmPm, case, 0),
        "TZ" => Piece::Name(Fixed::TimezoneName, case, 0),
        "OF" => Piece::ShortOffset,
        "D" => Piece::Number(|time| time.weekday().number_from_sunday().into(), 0),
        "W" => Piece::Number(|time| (time.day0() / 7 + 1).into(), 0),
        "WW" => Piece::Number(|time| (time.ordinal0() / 7 + 1).into(), width(2)),
        "YYY" => Piece::Number(|time| (time.year() % 1000).into(), width(3)),
        "Y" => Piece::Number(|time| (time.year() % 10).into(), 0),
        "CC" => Piece::Number(|time| ((time.year() + 99) / 100).into(), width(2)),
        "J" => Piece::Number(|time| i64::from(time.num_days_from_ce()) + 1_721_425, 0),
        "SSSS" | "SSSSS" => Piece::Number(|time| time.num_seconds_from_midnight().into(), 0),
        "A.M." | "P.M." | "AD" | "BC" | "A.D." | "B.C." | "Y,YYY" | "IYY" | "I" | "IDDD" | "RM"
        | "TZH" | "TZM" | "FX" | "TM" => return Some(None),
        _ => return None,
    }))
}

fn java(pattern: &str) -> Result<Vec<Piece>> {
    let (mut pieces, mut rest) = (Vec::new(), pattern);
    while let Some(first) = rest.chars().next() {
        if first == '\'' {
            let (quoted, after) = rest[1..].split_once('\'').unwrap_or((&rest[1..], ""));
            pieces.push(text(if quoted.is_empty() { "'" } else { quoted }));
            // Within quotes too, two stand for one.
            if !quoted.is_empty() && after.starts_with('\'') {
                pieces.push(text("'"));
            }
            rest = after;
            continue;
        }
        let after = rest.trim_start_matches(first);
        let run = &rest[..rest.len() - after.len()];
        pieces.push(match first.is_ascii_alphabetic() {
            true => java_field(first, run.len()).ok_or_else(|| {
                invalid(format!(
                    "the pattern '{pattern}' has {run}, which is not known. Write it as Spark does, \
                     like 'yyyy-MM-dd HH:mm:ss', or as strftime does, like '%Y-%m-%d %H:%M:%S'."
                ))
            })?,
            false => text(run),
        });
        rest = after;
    }
    Ok(pieces)
}

fn java_field(letter: char, count: usize) -> Option<Piece> {
    use Numeric::*;
    let fixed = |field| Piece::Item(Item::Fixed(field));
    Some(match (letter, count) {
        ('y', 2) => number(YearMod100, true),
        ('y', 1 | 3 | 4) => number(Year, count == 4),
        ('Q' | 'q', 1) => number(Quarter, false),
        ('M' | 'L', 1 | 2) => number(Month, count == 2),
        ('M' | 'L', 3) => fixed(Fixed::ShortMonthName),
        ('M' | 'L', 4) => fixed(Fixed::LongMonthName),
        ('d', 1 | 2) => number(Day, count == 2),
        ('D', 1 | 3) => number(Ordinal, count == 3),
        ('E', 1..=3) => fixed(Fixed::ShortWeekdayName),
        ('E', 4) => fixed(Fixed::LongWeekdayName),
        ('H', 1 | 2) => number(Hour, count == 2),
        ('h', 1 | 2) => number(Hour12, count == 2),
        ('m', 1 | 2) => number(Minute, count == 2),
        ('s', 1 | 2) => number(Second, count == 2),
        ('S', 1..=9) => Piece::Fraction(count),
        ('a', 1) => fixed(Fixed::UpperAmPm),
        ('z', 1..=3) => fixed(Fixed::TimezoneName),
        ('Z', 1..=3) | ('x', 2) => fixed(Fixed::TimezoneOffset),
        ('x', 3) => fixed(Fixed::TimezoneOffsetColon),
        ('X', 2) => Piece::OffsetOrZ("%z"),
        ('X', 3) => Piece::OffsetOrZ("%:z"),
        _ => return None,
    })
}
