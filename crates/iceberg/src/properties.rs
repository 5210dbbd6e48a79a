//! The properties that Lakehead goes by, and those that a user may set.

use std::collections::BTreeMap;
use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use lakehead_connector::{Error, Options, Result};
use lakehead_formats::MappedName;
use lakehead_table::ROW_LOG;

pub(crate) type Properties = BTreeMap<String, String>;

/// Keeps metadata files elsewhere than in the table's folder.
pub(crate) const METADATA_PATH: &str = "write.metadata.path";
pub(crate) const ENCRYPTION_KEY: &str = "encryption.key-id";
pub(crate) const NAME_MAPPING: &str = "schema.name-mapping.default";
pub(crate) const REMOVES_METADATA: &str = "write.metadata.delete-after-commit.enabled";
pub(crate) const KEPT_METADATA: &str = "write.metadata.previous-versions-max";
pub(crate) const KEPT_SNAPSHOTS: &str = "history.expire.min-snapshots-to-keep";
const RETENTION: &str = "history.expire.max-snapshot-age-ms";
/// False in a table that shares its files with another.
pub(crate) const OWNS_FILES: &str = "gc.enabled";
/// Set if the identifier fields are a key that Lakehead keeps unique.
pub(crate) const HAS_PRIMARY_KEY: &str = "lakehead.primaryKey";
/// The versions that only archives list, as `32..640`.
pub(crate) const ARCHIVED: &str = "lakehead.archived";
const ROW_MODES: [&str; 3] = ["write.delete.mode", "write.update.mode", "write.merge.mode"];
const MERGE_ON_READ: &str = "merge-on-read";

/// What properties say.
#[derive(Clone, Copy)]
pub(crate) struct Settings<'a>(pub(crate) &'a Properties);

impl Settings<'_> {
    pub(crate) fn says(self, name: &str, word: &str) -> bool {
        self.0
            .get(name)
            .is_some_and(|value| value.trim().eq_ignore_ascii_case(word))
    }

    pub(crate) fn number<T: FromStr>(self, name: &str) -> Option<T> {
        self.0.get(name)?.trim().parse().ok()
    }

    /// Whether it is a live table's history, which has a commit every minute for as long as it lives.
    pub(crate) fn is_live(self) -> bool {
        self.0.contains_key(ROW_LOG)
    }

    /// How long a snapshot is to stay, if they say. What cannot be read keeps everything.
    pub(crate) fn retention(self) -> Option<Duration> {
        self.0.contains_key(RETENTION).then(|| {
            self.number(RETENTION)
                .map_or(Duration::MAX, Duration::from_millis)
        })
    }

    /// How many earlier metadata files the latest names.
    pub(crate) fn kept_metadata(self) -> usize {
        self.number(KEPT_METADATA).unwrap_or(100).max(1)
    }

    pub(crate) fn writes_delete_files(self) -> bool {
        self.0.contains_key(HAS_PRIMARY_KEY)
            || ROW_MODES.iter().any(|name| self.says(name, MERGE_ON_READ))
    }

    /// Whether manifests are to have a column's counts, and whether its bounds.
    pub(crate) fn metrics(self, column: &str) -> (bool, bool) {
        let own = format!("write.metadata.metrics.column.{column}");
        let name = if self.0.contains_key(&own) {
            &own
        } else {
            "write.metadata.metrics.default"
        };
        (
            !self.says(name, "none"),
            !self.says(name, "none") && !self.says(name, "counts"),
        )
    }

    /// Refuses a later form of [`ARCHIVED`], or the files of those versions would pass for orphans.
    pub(crate) fn check(self) -> Result<()> {
        match self.0.contains_key(ARCHIVED) && self.archived().is_none() {
            true => Err(Error::unsupported(format!(
                "its property {ARCHIVED} is no range of versions."
            ))
            .with_hint("Upgrade Lakehead.")),
            false => Ok(()),
        }
    }

    pub(crate) fn archived(self) -> Option<Range<u64>> {
        let (start, end) = self.0.get(ARCHIVED)?.split_once("..")?;
        Some(start.parse().ok()?..end.parse().ok()?)
    }
}

/// Sets a property as a user asks, or unsets it.
pub(crate) fn configure(
    properties: &mut Properties,
    name: &str,
    value: Option<&str>,
) -> Result<()> {
    if name.eq_ignore_ascii_case("retention") {
        let time = Options::from_iter(value.map(|value| (name, value))).time(name)?;
        return configure(
            properties,
            RETENTION,
            time.map(|time| time.as_millis().to_string()).as_deref(),
        );
    }
    let is_one_of =
        |words: [&str; 2]| value.is_none_or(|value| words.contains(&&*value.to_lowercase()));
    let refusal = |expected: &str| {
        Err(Error::invalid(format!(
            "the property {name} must be {expected}"
        )))
    };
    match name {
        "format-version" if value == Some("2") => return Ok(()),
        "format-version" => return refusal("2, which is the version that Lakehead writes"),
        _ if [METADATA_PATH, ENCRYPTION_KEY].contains(&name)
            || ["lakehead.", "delta."]
                .iter()
                .any(|start| name.to_lowercase().starts_with(start)) =>
        {
            return Err(Error::unsupported(format!(
                "Lakehead does not set the property {name} of an Iceberg table."
            ))
            .with_hint("Leave it out."));
        }
        RETENTION | KEPT_METADATA | KEPT_SNAPSHOTS
            if value.is_some_and(|value| !value.parse::<i64>().is_ok_and(|number| number >= 0)) =>
        {
            return refusal("a whole number");
        }
        NAME_MAPPING
            if value.is_some_and(|json| serde_json::from_str::<Vec<MappedName>>(json).is_err()) =>
        {
            return refusal(r#"JSON such as [{"field-id": 1, "names": ["id"]}]"#);
        }
        REMOVES_METADATA | OWNS_FILES if !is_one_of(["true", "false"]) => {
            return refusal("true or false");
        }
        _ if ROW_MODES.contains(&name) && !is_one_of(["copy-on-write", MERGE_ON_READ]) => {
            return refusal("copy-on-write or merge-on-read");
        }
        _ => {}
    }
    properties.remove(name);
    properties.extend(value.map(|value| (name.to_owned(), value.to_owned())));
    Ok(())
}
