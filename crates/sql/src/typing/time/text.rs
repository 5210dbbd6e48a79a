//! Times as `CAST` reads and writes them.

use arrow::compute::kernels::cast_utils::{Parser, string_to_time_nanoseconds};
use arrow::datatypes::Date32Type;
use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike};

use super::span::{Span, clock};
use super::ticks::SECOND;
use super::zone::Zone;

/// The time that a text shows. With a `zone`, it is the instant that this is in the zone that the
/// text names, or else in that one. Arrow would always move the time to UTC, and so perhaps to another day.
pub(crate) fn parse(text: &str, zone: Option<&Zone>) -> Option<NaiveDateTime> {
    let text = text.trim();
    let (date, rest) = text.split_once([' ', 'T', 't']).unwrap_or((text, ""));
    let midnight = NaiveDate::from_epoch_days(Date32Type::parse(date)?)?.and_time(NaiveTime::MIN);
    let rest = rest.trim_start();
    let is_clock = |letter: char| letter.is_ascii_digit() || ":.".contains(letter);
    let (time, place) = rest.split_at(rest.find(|letter| !is_clock(letter)).unwrap_or(rest.len()));
    let (time, place) = match place.trim_start() {
        half if ["am", "pm"].contains(&half.to_lowercase().as_str()) => (rest, ""),
        place => (time, place),
    };
    let elapsed = match time {
        "" => 0,
        _ => string_to_time_nanoseconds(time).ok()?,
    };
    let local = midnight.checked_add_signed(TimeDelta::nanoseconds(elapsed))?;
    if let Some(offset) = offset_with_seconds(place) {
        return zone.map_or(Some(local), |_| local.checked_sub_signed(offset));
    }
    let own = match place {
        "" => None,
        name => Some(Zone::named(name).ok()?),
    };
    zone.map_or(Some(local), |zone| {
        own.as_ref().unwrap_or(zone).instant(local)
    })
}

/// Such as `+05:21:10`, which a zone had before its clocks were standardised. Arrow has none.
fn offset_with_seconds(text: &str) -> Option<TimeDelta> {
    let clock = NaiveTime::parse_from_str(text.strip_prefix(['+', '-'])?, "%H:%M:%S").ok()?;
    Some((clock - NaiveTime::MIN) * if text.starts_with('-') { -1 } else { 1 })
}

/// An interval, which may end in a time such as `02:30:00`.
pub(crate) fn parse_interval(text: &str) -> Option<Span> {
    use arrow::compute::kernels::cast_utils::{
        IntervalParseConfig, IntervalUnit, parse_interval_month_day_nano_config,
    };
    let spell_out = |word: &str| {
        if !word.contains(':') {
            return word.to_owned();
        }
        let sign = if word.starts_with('-') { "-" } else { "" };
        let counts = word.trim_start_matches(['-', '+']).splitn(3, ':');
        let parts = counts.zip(["hours", "minutes", "seconds"]);
        parts
            .map(|(count, unit)| format!("{sign}{count} {unit}"))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let words: Vec<_> = text.split_whitespace().map(spell_out).collect();
    let seconds_by_default = IntervalParseConfig::new(IntervalUnit::Second);
    parse_interval_month_day_nano_config(&words.join(" "), seconds_by_default)
        .ok()
        .filter(|_| !words.is_empty())
}

pub(crate) fn since_midnight(time: NaiveDateTime) -> i64 {
    i64::from(time.num_seconds_from_midnight()) * SECOND + i64::from(time.nanosecond())
}

/// `2026-03-09 10:00:00.5`
pub(crate) fn of_local(time: NaiveDateTime) -> String {
    format!("{} {}", time.date(), clock(since_midnight(time) as u64))
}

/// `2026-03-09 10:00:00.5+01`
pub(crate) fn of_instant(instant: NaiveDateTime, zone: &Zone) -> Option<String> {
    let local = of_local(zone.local(instant)?);
    Some(format!("{local}{}", offset(instant, zone)))
}

/// `+01`, or `+05:30`
pub(crate) fn offset(instant: NaiveDateTime, zone: &Zone) -> String {
    let offset = zone.offset(instant).to_string();
    offset.strip_suffix(":00").unwrap_or(&offset).to_owned()
}
