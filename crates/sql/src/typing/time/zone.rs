//! Local times and instants.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, TimeUnit};
use chrono::{DateTime, FixedOffset, MappedLocalTime, NaiveDateTime, Offset, TimeDelta, TimeZone};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;

use crate::error::invalid;

pub(crate) const UTC: &str = "UTC";

#[derive(Clone, Debug)]
pub(crate) struct Zone {
    name: Arc<str>,
    rules: Tz,
}

impl Zone {
    pub(crate) fn named(name: &str) -> Result<Self> {
        let is_utc = ["utc", "z", "gmt"].contains(&name.to_lowercase().as_str());
        let name = if is_utc { UTC } else { name };
        let rules = name.parse().map_err(|_| {
            invalid(format!(
                "there is no time zone '{name:.60}'. Give one such as 'UTC', 'Europe/Paris' or '+05:30'."
            ))
        })?;
        let name = name.into();
        Ok(Self { name, rules })
    }

    pub(crate) fn utc() -> Self {
        Self::named(UTC).expect("UTC is a zone")
    }

    pub(crate) fn of_session(options: &ConfigOptions) -> Result<Self> {
        Self::named(options.execution.time_zone.as_deref().unwrap_or(UTC))
    }

    pub(crate) fn name(&self) -> &Arc<str> {
        &self.name
    }

    pub(crate) fn is_utc(&self) -> bool {
        &*self.name == UTC
    }

    /// The type of instants that are shown in it.
    pub(crate) fn timestamp(&self, unit: TimeUnit) -> DataType {
        DataType::Timestamp(unit, Some(Arc::clone(&self.name)))
    }

    pub(crate) fn at(&self, instant: NaiveDateTime) -> DateTime<Tz> {
        self.rules.from_utc_datetime(&instant)
    }

    pub(crate) fn offset(&self, instant: NaiveDateTime) -> FixedOffset {
        self.rules.offset_from_utc_datetime(&instant).fix()
    }

    /// What its clocks show at an instant.
    pub(crate) fn local(&self, instant: NaiveDateTime) -> Option<NaiveDateTime> {
        instant.checked_add_offset(self.offset(instant))
    }

    /// When its clocks show `local`. Arrow has no answer where they change. As in PostgreSQL, a
    /// time that comes twice is the later one, and one that is skipped has the offset from before.
    pub(crate) fn instant(&self, local: NaiveDateTime) -> Option<NaiveDateTime> {
        let offset = match self.rules.offset_from_local_datetime(&local) {
            MappedLocalTime::Single(offset) | MappedLocalTime::Ambiguous(_, offset) => offset.fix(),
            MappedLocalTime::None => self.offset(local.checked_sub_signed(TimeDelta::days(1))?),
        };
        local.checked_sub_offset(offset)
    }
}
