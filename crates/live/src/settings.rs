//! When upkeep happens. Creation stores what it is told among the table's properties, so that every
//! writer keeps to it.

use std::collections::BTreeMap;
use std::time::Duration;

use lakehead_connector::{Options, Result};
use lakehead_delta::Delta;

const DEFAULTS: [(&str, &str); 3] = [
    ("tier_size", "16MB"),
    ("tier_age", "60s"),
    ("retention", "1h"),
];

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
    pub(crate) fn of(table: Option<&Delta>, options: &Options) -> Result<Self> {
        let all = Self::spelled(table, options);
        Ok(Self {
            tier_size: all.size("tier_size")?.unwrap_or_default(),
            tier_age: all.time("tier_age")?.unwrap_or_default(),
            retention: all.time("retention")?.unwrap_or_default(),
        })
    }

    /// Every setting, as an option would give it.
    pub(crate) fn spelled(table: Option<&Delta>, options: &Options) -> Options {
        let mut all = Options::default();
        for (name, default) in DEFAULTS {
            all.set(
                name,
                options
                    .get(name)
                    .or(table.and_then(|it| it.property(&property(name))))
                    .unwrap_or(default),
            );
        }
        all
    }

    /// The properties that store what `options` set.
    pub(crate) fn properties(options: &Options) -> BTreeMap<String, String> {
        let stored = |(name, _)| Some((property(name), options.get(name)?.to_owned()));
        DEFAULTS.into_iter().filter_map(stored).collect()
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
