//! A table's properties, in every spelling that Spark and delta-rs take.

use std::time::Duration;

use crate::actions::TableMetadata;

pub(crate) const FILE_RETENTION: &str = "delta.deletedFileRetentionDuration";

impl TableMetadata {
    /// A property, whose name matches in any letter case.
    pub(crate) fn property(&self, name: &str) -> Option<&str> {
        let (_, value) = self
            .configuration
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        value.as_deref()
    }

    pub(crate) fn says(&self, name: &str, word: &str) -> bool {
        self.property(name)
            .is_some_and(|value| value.trim().eq_ignore_ascii_case(word))
    }

    /// How long a removed file is to stay, if the table says.
    pub(crate) fn file_retention(&self) -> Option<Duration> {
        self.retention(FILE_RETENTION)
    }

    /// How long a commit is to stay.
    pub(crate) fn commit_retention(&self) -> Option<Duration> {
        match self.says("delta.enableExpiredLogCleanup", "false") {
            true => Some(Duration::MAX),
            false => self.retention("delta.logRetentionDuration"),
        }
    }

    /// How many commits may follow a checkpoint before the next is due.
    pub(crate) fn checkpoint_interval(&self) -> u64 {
        let given = self
            .property("delta.checkpointInterval")
            .and_then(|text| text.trim().parse().ok());
        given.unwrap_or(10).max(1)
    }

    /// What cannot be read keeps everything.
    fn retention(&self, name: &str) -> Option<Duration> {
        self.property(name)
            .map(|text| interval(text).unwrap_or(Duration::MAX))
    }
}

/// `interval 30 days`, `30 DAYS` or `1 week 2 days`.
pub(crate) fn interval(text: &str) -> Option<Duration> {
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
