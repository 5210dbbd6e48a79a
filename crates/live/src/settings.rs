//! When maintenance happens. Creation stores what it is told among the table's properties, so that
//! every writer keeps to it.

use std::collections::BTreeMap;
use std::time::Duration;

use lakehead_connector::{Options, Result};
use lakehead_table::Metadata;

const DEFAULTS: [(&str, &str); 3] = [
    ("tier_size", "16MB"),
    ("tier_age", "60s"),
    ("retention", "7d"),
];
/// The longest that a segment stays once its rows are in history, which has all that a follower needs.
const LOG_RETENTION: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    /// The log is tiered once it holds this many bytes,
    pub(crate) tier_size: u64,
    /// or a row this old.
    pub(crate) tier_age: Duration,
    /// How long a file stays after the table has stopped needing it.
    pub(crate) retention: Duration,
}

impl Settings {
    /// What `options` say, and else what a table's properties do.
    pub(crate) fn of(table: Option<&Metadata>, options: &Options) -> Result<Self> {
        let all = Self::spelled(table, options);
        let (own, of_format) = (
            all.time("retention")?.unwrap_or_default(),
            table.and_then(|table| table.file_retention),
        );
        Ok(Self {
            tier_size: all.size("tier_size")?.unwrap_or_default(),
            tier_age: all.time("tier_age")?.unwrap_or_default(),
            retention: match given(table, options, "retention") {
                Some(_) => own.max(of_format.unwrap_or_default()),
                None => of_format.unwrap_or(own),
            },
        })
    }

    /// Every setting that is in force, as an option would give it.
    pub(crate) fn shown(table: &Metadata, options: &Options) -> Options {
        let mut all = Self::spelled(Some(table), options);
        if let Ok(Self { retention, .. }) = Self::of(Some(table), options)
            && all.time("retention").ok().flatten() != Some(retention)
        {
            let units = [("d", 86_400), ("h", 3_600), ("m", 60)];
            let whole = units
                .into_iter()
                .find(|(_, seconds)| retention.as_secs() % seconds == 0);
            let (unit, seconds) = whole.unwrap_or(("s", 1));
            all.set(
                "retention",
                format!("{}{unit}", retention.as_secs() / seconds),
            );
        }
        all
    }

    /// As they were given, or else by default.
    fn spelled(table: Option<&Metadata>, options: &Options) -> Options {
        DEFAULTS
            .into_iter()
            .map(|(name, default)| (name, given(table, options, name).unwrap_or(default)))
            .collect()
    }

    /// The properties that store what `options` set.
    pub(crate) fn properties(options: &Options) -> BTreeMap<String, String> {
        let stored = |(name, _)| Some((property(name), options.get(name)?.to_owned()));
        DEFAULTS.into_iter().filter_map(stored).collect()
    }

    /// Takes its own out of the properties that a user sets, and returns them as the table stores them.
    pub(crate) fn take_from(
        given: &mut BTreeMap<String, Option<String>>,
    ) -> Result<BTreeMap<String, String>> {
        let default = |name: &str| {
            DEFAULTS
                .into_iter()
                .find(|(own, _)| own.eq_ignore_ascii_case(name))
        };
        let own = given.extract_if(.., |name, _| default(name).is_some());
        let options: Options = own
            .filter_map(|(name, value)| {
                Some((
                    default(&name)?.0,
                    value.unwrap_or(default(&name)?.1.to_owned()),
                ))
            })
            .collect();
        Self::of(None, &options).map(|_| Self::properties(&options))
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

/// How long a tiered segment stays, where replaced files stay for `retention`. History does not tell a
/// follower each step that a key has taken, so upserts stay as long as files do.
pub(crate) fn log_retention(table: &Metadata, retention: Duration) -> Duration {
    match table.primary_key.is_empty() {
        true => retention.min(LOG_RETENTION),
        false => retention,
    }
}

fn given<'a>(table: Option<&'a Metadata>, options: &'a Options, name: &str) -> Option<&'a str> {
    options
        .get(name)
        .or_else(|| table?.property(&property(name)))
}

fn property(name: &str) -> String {
    format!("lakehead.{name}")
}
