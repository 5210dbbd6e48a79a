//! The properties that a user may set, and the features that they turn on.

use lakehead_connector::{Error, Options, Result};

use super::{
    COLUMN_ID, Definition, ENABLES_FEED, ENABLES_VECTORS, MAPPING_MODE, MAX_COLUMN_ID, STORED_NAME,
    each_field,
};
use crate::features::{COLUMN_MAPPING, DELETION_VECTORS, TYPE_WIDENING};
use crate::properties::{FILE_RETENTION, interval};

pub(super) const ENABLES_WIDENING: &str = "delta.enableTypeWidening";
const APPEND_ONLY: &str = "delta.appendOnly";

/// What a property's value is.
#[derive(Clone, Copy)]
enum Kind {
    /// True or false, with any feature that true needs.
    Switch(Option<&'static str>),
    Interval,
    Count,
    Mapping,
    /// A version of the protocol, which follows from the features.
    Version,
}

const KNOWN: [(&str, Kind); 11] = [
    (APPEND_ONLY, Kind::Switch(Some("appendOnly"))),
    ("delta.checkpointInterval", Kind::Count),
    (MAPPING_MODE, Kind::Mapping),
    (FILE_RETENTION, Kind::Interval),
    (ENABLES_FEED, Kind::Switch(Some("changeDataFeed"))),
    (ENABLES_VECTORS, Kind::Switch(Some(DELETION_VECTORS))),
    ("delta.enableExpiredLogCleanup", Kind::Switch(None)),
    (ENABLES_WIDENING, Kind::Switch(Some(TYPE_WIDENING))),
    ("delta.logRetentionDuration", Kind::Interval),
    ("delta.minReaderVersion", Kind::Version),
    ("delta.minWriterVersion", Kind::Version),
];

impl Definition {
    /// Sets a property as a user asks, or unsets it.
    pub(super) fn configure(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        if name.eq_ignore_ascii_case("retention") {
            let time = Options::from_iter(value.map(|value| (name, value))).time(name)?;
            let spelled = time.map(|time| format!("interval {} seconds", time.as_secs()));
            return self.configure(FILE_RETENTION, spelled.as_deref());
        }
        let (name, value) = match KNOWN
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
        {
            Some((_, Kind::Version)) => return Ok(()),
            Some(&(name, kind)) => (
                name,
                self.take(name, kind, value.map(|value| value.trim().to_lowercase()))?,
            ),
            None if ["delta.", "lakehead."]
                .iter()
                .any(|prefix| name.to_lowercase().starts_with(prefix)) =>
            {
                let known = KNOWN
                    .iter()
                    .filter(|(_, kind)| !matches!(kind, Kind::Version));
                return Err(Error::unsupported(format!(
                    "Lakehead does not set the property {name}."
                ))
                .with_hint(format!(
                    "It sets retention, {}.",
                    Vec::from_iter(known.map(|(name, _)| *name)).join(", ")
                )));
            }
            None => (name, value.map(str::to_owned)),
        };
        self.metadata
            .configuration
            .retain(|known, _| !known.eq_ignore_ascii_case(name));
        if let Some(value) = value {
            self.set(name, &value);
        }
        Ok(())
    }

    /// Checks the value of one of Delta's own properties, and does what follows from it.
    fn take(&mut self, name: &str, kind: Kind, value: Option<String>) -> Result<Option<String>> {
        let refuse = |expected: &str| {
            Err(Error::invalid(format!(
                "the property {name} must be {expected}"
            )))
        };
        let is_on = value.as_deref() == Some("true");
        match (kind, value.as_deref()) {
            _ if !self.primary_key().is_empty() && (name, is_on) == (ENABLES_VECTORS, false) => {
                return refuse("true in a table with a primary key");
            }
            _ if !self.primary_key().is_empty() && (name, is_on) == (APPEND_ONLY, true) => {
                return refuse("false in a table with a primary key");
            }
            (Kind::Mapping, mode)
                if self.maps_columns()
                    && !mode.is_some_and(|mode| self.metadata.says(name, mode)) =>
            {
                return refuse(
                    "left as it is, since the files have their columns under other names",
                );
            }
            (Kind::Mapping, Some("name")) if !self.maps_columns() => self.map_columns(),
            (Kind::Mapping, Some(mode)) if !self.maps_columns() && mode != "none" => {
                return refuse("name");
            }
            (Kind::Switch(Some(feature)), Some("true")) => {
                self.protocol = self.protocol.with(feature)
            }
            (Kind::Switch(_), Some(other)) if other.parse::<bool>().is_err() => {
                return refuse("true or false");
            }
            (Kind::Interval, Some(text)) if interval(text).is_none() => {
                return refuse("a time, such as 'interval 30 days'");
            }
            (Kind::Count, Some(text)) if !text.parse::<i32>().is_ok_and(|count| count > 0) => {
                return refuse("a whole number from 1 up");
            }
            _ => {}
        }
        Ok(value)
    }

    /// Each column keeps the name that the files have for it, for good.
    fn map_columns(&mut self) {
        let mut last = self.max_column_id();
        each_field(&mut self.schema, &mut |field| {
            last += 1;
            field["metadata"][COLUMN_ID] = last.into();
            field["metadata"][STORED_NAME] = field["name"].clone();
        });
        self.set(MAX_COLUMN_ID, &last.to_string());
        self.protocol = self.protocol.with(COLUMN_MAPPING);
    }
}
