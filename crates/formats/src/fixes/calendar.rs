//! Time as Java's old classes count it, which Hive and Spark write with. Their calendar is the
//! Julian one before 1582, and their zones have no local mean time before 1900.
//!
//! Days and seconds count from 1970.

use arrow::array::timezone::Tz;
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone};

const DAY: i64 = 86_400;
/// 1582-10-15, the first day of the Gregorian calendar.
const REFORM: i64 = -141_427;
const YEAR_1900: i64 = -2_208_988_800;
const YEAR_2100: i64 = 4_102_444_800;

/// The Gregorian day that has the year, the month and the day which `day` has in Java's calendar.
pub(crate) fn from_julian(day: i64) -> i64 {
    if day >= REFORM {
        return day;
    }
    // Years start on the first of March here, so that a leap day is a year's last.
    const JULIAN_MARCH_OF_YEAR_0: i64 = -719_470;
    let year = (4 * (day - JULIAN_MARCH_OF_YEAR_0) + 3).div_euclid(1461);
    day + 2 - year.div_euclid(100) + year.div_euclid(400)
}

/// The same for the seconds of a local time.
pub(crate) fn local_from_julian(local: i64) -> i64 {
    from_julian(local.div_euclid(DAY)) * DAY + local.rem_euclid(DAY)
}

/// The instant at which `zone` really showed what Java shows for `instant`.
pub(crate) fn instant_from_julian(instant: i64, zone: Tz) -> i64 {
    match instant < YEAR_1900 {
        true => from_local(
            local_from_julian(instant + java_offset(instant, zone)),
            zone,
        ),
        false => instant,
    }
}

/// What Java shows for the instant at which the table of zones shows `local`. They differ before
/// 1900, and after 2099, where the table ends and summer time goes on.
pub(crate) fn as_java_shows(local: i64, zone: Tz) -> i64 {
    if (YEAR_1900 + DAY..YEAR_2100 - DAY).contains(&local) {
        return local;
    }
    let instant = from_local(local, zone);
    match (YEAR_1900..YEAR_2100).contains(&instant) {
        true => local,
        false => instant + java_offset(instant, zone),
    }
}

pub(crate) fn offset(instant: i64, zone: Tz) -> i64 {
    time(instant).map_or(0, |time| {
        zone.offset_from_utc_datetime(&time)
            .fix()
            .local_minus_utc()
            .into()
    })
}

fn java_offset(instant: i64, zone: Tz) -> i64 {
    match instant {
        // Today's standard time, which is that of January or of July.
        ..YEAR_1900 => offset(YEAR_2100 - 350 * DAY, zone).min(offset(YEAR_2100 - 170 * DAY, zone)),
        YEAR_2100.. => offset(in_a_like_year(instant).unwrap_or(instant), zone),
        _ => offset(instant, zone),
    }
}

/// The same moment of a year before 2100 whose days fall on the same weekdays.
fn in_a_like_year(instant: i64) -> Option<i64> {
    let start = |year| NaiveDate::from_ymd_opt(year, 1, 1);
    let own = start(time(instant)?.year())?;
    let is_like = |other: &NaiveDate| {
        other.weekday() == own.weekday() && other.leap_year() == own.leap_year()
    };
    let like = (2070..2099).filter_map(start).find(is_like)?;
    Some(instant - TimeDelta::num_seconds(&(own - like)))
}

fn from_local(local: i64, zone: Tz) -> i64 {
    local - offset(local - offset(local, zone), zone)
}

fn time(seconds: i64) -> Option<NaiveDateTime> {
    DateTime::from_timestamp(seconds, 0).map(|time| time.naive_utc())
}
