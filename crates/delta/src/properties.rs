//! A table's properties, in every spelling that Spark and delta-rs take. The kernel passes over all
//! but one.

use std::time::Duration;

use crate::Delta;

pub(crate) const FILE_RETENTION: &str = "delta.deletedFileRetentionDuration";

impl Delta {
    /// One of the table's properties.
    pub fn property(&self, name: &str) -> Option<&str> {
        let properties = self
            .log()
            .snapshot
            .table_configuration()
            .metadata()
            .configuration();
        let any_case = || {
            properties
                .iter()
                .find(|(known, _)| known.eq_ignore_ascii_case(name))
                .map(|(_, value)| value)
        };
        properties.get(name).or_else(any_case).map(String::as_str)
    }

    /// Whether no row may leave the table.
    pub fn is_append_only(&self) -> bool {
        self.says("delta.appendOnly", "true")
    }

    /// How long the table's properties ask a removed file to stay. It is zero if they do not say.
    pub fn file_retention(&self) -> Duration {
        self.retention(FILE_RETENTION)
    }

    /// How long they ask a commit to stay.
    pub fn commit_retention(&self) -> Duration {
        match self.says("delta.enableExpiredLogCleanup", "false") {
            true => Duration::MAX,
            false => self.retention("delta.logRetentionDuration"),
        }
    }

    fn says(&self, name: &str, word: &str) -> bool {
        self.property(name)
            .is_some_and(|value| value.trim().eq_ignore_ascii_case(word))
    }

    /// What cannot be read keeps everything.
    fn retention(&self, name: &str) -> Duration {
        self.property(name).map_or(Duration::ZERO, |text| {
            interval(text).unwrap_or(Duration::MAX)
        })
    }
}

/// `interval 30 days`, `30 DAYS` or `1 week 2 days`.
fn interval(text: &str) -> Option<Duration> {
    let text = text.trim().to_lowercase();
    let mut words = text
        .trim_start_matches("interval")
        .split_whitespace()
        .peekable();
    words.peek()?;
    let mut total = Duration::ZERO;
    while let Some(count) = words.next() {
        let unit = match words.next()?.trim_end_matches('s') {
            "nanosecond" => Duration::from_nanos(1),
            "microsecond" => Duration::from_micros(1),
            "millisecond" => Duration::from_millis(1),
            "second" => Duration::from_secs(1),
            "minute" => Duration::from_mins(1),
            "hour" => Duration::from_hours(1),
            "day" => Duration::from_hours(24),
            "week" => Duration::from_hours(7 * 24),
            _ => return None,
        };
        total = total.checked_add(unit.checked_mul(count.parse().ok()?)?)?;
    }
    Some(total)
}
