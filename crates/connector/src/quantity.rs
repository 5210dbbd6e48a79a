//! Times and sizes, as options spell them.

use std::time::Duration;

use crate::{Options, Result};

/// The names of each unit, the usual one first, and its size.
type Units = [(&'static [&'static str], u64)];

const SIZE_UNITS: &Units = &[
    (&["", "b"], 1),
    (&["kb", "k", "kib"], 1 << 10),
    (&["mb", "m", "mib"], 1 << 20),
    (&["gb", "g", "gib"], 1 << 30),
];
const TIME_UNITS: &Units = &[
    (&["ms", "millisecond", "milliseconds"], 1),
    (&["s", "second", "seconds"], 1000),
    (&["m", "min", "minute", "minutes"], 60 * 1000),
    (&["h", "hour", "hours"], 3600 * 1000),
    (&["d", "day", "days"], 24 * 3600 * 1000),
];
/// Far enough, and near enough that no clock overflows.
const MAX_TIME: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

impl Options {
    /// The value of an option that is a time, such as `30s`.
    pub fn time(&self, name: &str) -> Result<Option<Duration>> {
        let parse =
            |text: &str| Some(Duration::from_millis(quantity(text, TIME_UNITS)?).min(MAX_TIME));
        self.parse(name, "a time such as 200ms, 30s, 10m, 12h or 7d", parse)
    }

    /// The value of an option that is a number of bytes, such as `64MB`.
    pub fn size(&self, name: &str) -> Result<Option<u64>> {
        self.parse(name, "a size such as 512KB or 64MB", |text| {
            quantity(text, SIZE_UNITS)
        })
    }
}

fn quantity(text: &str, units: &Units) -> Option<u64> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(
        text.find(|letter: char| !letter.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let (_, factor) = units
        .iter()
        .find(|(names, _)| names.contains(&unit.trim()) || text == "0")?;
    number.parse::<u64>().ok()?.checked_mul(*factor)
}
