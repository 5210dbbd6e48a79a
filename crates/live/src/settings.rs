//! When upkeep happens. Creation stores what it is told among the table's properties, so that every
//! writer keeps to it.

use std::collections::BTreeMap;
use std::time::Duration;

use lakehead_connector::{Options, Result};
use lakehead_delta::Delta;

const NAMES: [&str; 3] = ["tier_size", "tier_age", "retention"];
const SIZE_UNITS: [(&[&str], u64); 4] = [
    (&["", "b"], 1),
    (&["kb", "k", "kib"], 1 << 10),
    (&["mb", "m", "mib"], 1 << 20),
    (&["gb", "g", "gib"], 1 << 30),
];
const TIME_UNITS: [(&[&str], u64); 5] = [
    (&["ms", "millisecond", "milliseconds"], 1),
    (&["s", "second", "seconds"], 1000),
    (&["m", "min", "minute", "minutes"], 60 * 1000),
    (&["h", "hour", "hours"], 3600 * 1000),
    (&["d", "day", "days"], 24 * 3600 * 1000),
];
/// Far enough, and near enough that no clock overflows.
const MAX_TIME: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    /// The log is tiered once it holds this many bytes,
    pub(crate) tier_size: u64,
    /// or a row this old.
    pub(crate) tier_age: Duration,
    /// How long segments and files stay after the table has stopped needing them.
    pub(crate) retention: Duration,
}

impl Settings {
    /// What `options` say, and else what a table's properties do.
    pub(crate) fn of(table: &Delta, options: &Options) -> Result<Self> {
        let mut all = Options::default();
        for name in NAMES {
            if let Some(value) = options.get(name).or(table.property(&property(name))) {
                all.set(name, value);
            }
        }
        Self::new(&all)
    }

    pub(crate) fn new(options: &Options) -> Result<Self> {
        let time = |name| {
            let parse =
                |it: &str| Some(Duration::from_millis(quantity(it, &TIME_UNITS)?).min(MAX_TIME));
            options.parse(name, "a time such as 30s, 10m, 12h or 7d", parse)
        };
        let size = options.parse("tier_size", "a size such as 512KB or 64MB", |it| {
            quantity(it, &SIZE_UNITS)
        })?;
        Ok(Self {
            tier_size: size.unwrap_or(16 << 20),
            tier_age: time("tier_age")?.unwrap_or(Duration::from_secs(60)),
            retention: time("retention")?.unwrap_or(Duration::from_secs(3600)),
        })
    }

    /// The properties that store what `options` set.
    pub(crate) fn properties(options: &Options) -> BTreeMap<String, String> {
        let stored = |name| Some((property(name), options.get(name)?.to_owned()));
        NAMES.into_iter().filter_map(stored).collect()
    }

    /// Each setting's name, and its value as an option would give it.
    pub(crate) fn details(&self) -> impl Iterator<Item = (&'static str, String)> {
        let time = |it: Duration| spelled(it.as_millis() as u64, &TIME_UNITS);
        NAMES.into_iter().zip([
            spelled(self.tier_size, &SIZE_UNITS).to_uppercase(),
            time(self.tier_age),
            time(self.retention),
        ])
    }

    /// The span of a new log's segments.
    pub(crate) fn span(&self) -> u64 {
        self.tier_size.clamp(1 << 10, 16 << 20).next_power_of_two()
    }

    /// More bytes of rows than this, in one commit, go straight to history.
    pub(crate) fn bulk_size(&self) -> usize {
        (self.tier_size / 2).min(8 << 20) as usize
    }
}

fn property(name: &str) -> String {
    format!("lakehead.{name}")
}

fn spelled(amount: u64, units: &[(&[&str], u64)]) -> String {
    let whole = units
        .iter()
        .rfind(|(_, factor)| amount >= *factor && amount.is_multiple_of(*factor));
    whole.map_or_else(
        || amount.to_string(),
        |(names, factor)| format!("{}{}", amount / factor, names[0]),
    )
}

fn quantity(text: &str, units: &[(&[&str], u64)]) -> Option<u64> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(
        text.find(|it: char| !it.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let (_, factor) = units
        .iter()
        .find(|(names, _)| names.contains(&unit.trim()) || text == "0")?;
    number.parse::<u64>().ok()?.checked_mul(*factor)
}
