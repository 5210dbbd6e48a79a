//! What Lakehead says of each of its commits. That is in the snapshot's summary, and the last is a property of the
//! table too, since others expire snapshots.

use std::collections::BTreeMap;

use lakehead_connector::Result;
use lakehead_table::Operation;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{too_new, unreadable};

pub(crate) const NOTE: &str = "lakehead.commit";
/// That of all the JSON that Lakehead keeps in a table's metadata.
pub(crate) const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Note {
    pub(crate) version: u32,
    /// That of its change.
    pub(crate) id: String,
    pub(crate) operation: Operation,
    /// The snapshot that was current before a restore. Its parent is the one that it went back to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) replaced: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) deletes_rows: Option<bool>,
    /// If no commit since some version has changed a row or a name, except by bringing rows from a log, that version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) quiet_since: Option<u64>,
    /// Every marker that the table has.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) markers: BTreeMap<String, u64>,
}

impl Note {
    /// That among a summary's or a table's `properties`.
    pub(crate) fn among(properties: &BTreeMap<String, String>) -> Result<Option<Self>> {
        versioned(properties, NOTE)
    }

    /// What `DESCRIBE HISTORY` calls its operation.
    pub(crate) fn name(&self) -> String {
        match &self.operation {
            Operation::Restore(_) => "RESTORE".to_owned(),
            Operation::DeletePartitions => "DELETE".to_owned(),
            Operation::Other(name) => name.clone(),
            other => format!("{other:?}").to_uppercase(),
        }
    }
}

/// The JSON in the property with this name, which says its version.
pub(crate) fn versioned<T: DeserializeOwned>(
    properties: &BTreeMap<String, String>,
    name: &str,
) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Head {
        version: u32,
    }
    let Some(text) = properties.get(name) else {
        return Ok(None);
    };
    let damaged = |error| unreadable(format_args!("{name}: {error}"));
    match serde_json::from_str(text).map_err(damaged)? {
        Head { version: VERSION } => serde_json::from_str(text).map_err(damaged),
        Head { version } => Err(too_new(name, version)),
    }
}
