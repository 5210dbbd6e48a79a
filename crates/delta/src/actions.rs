//! The actions of a table's log, as its protocol spells them.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

use arrow::datatypes::{FieldRef, Fields};
use lakehead_connector::{Error, Result, same_name};
use lakehead_table::Values;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

/// A map whose values may be null.
pub(crate) type Texts = BTreeMap<String, Option<String>>;

/// One line of a commit, or one row of a checkpoint.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Action {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) commit_info: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) protocol: Option<Protocol>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) meta_data: Option<TableMetadata>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) txn: Option<Txn>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) domain_metadata: Option<Domain>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) add: Option<FileAction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) remove: Option<FileAction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cdc: Option<FileAction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sidecar: Option<Sidecar>,
}

/// A data file, as a commit adds or removes it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FileAction {
    pub(crate) path: String,
    #[serde(default)]
    pub(crate) data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) partition_values: Option<Texts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) modification_time: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) deletion_timestamp: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) extended_file_metadata: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tags: Option<Texts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) deletion_vector: Option<DeletionVector>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DeletionVector {
    pub(crate) storage_type: String,
    pub(crate) path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) offset: Option<u32>,
    pub(crate) size_in_bytes: u32,
    pub(crate) cardinality: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Protocol {
    pub(crate) min_reader_version: u32,
    pub(crate) min_writer_version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reader_features: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) writer_features: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TableMetadata {
    pub(crate) id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) description: Option<String>,
    #[serde(default)]
    pub(crate) format: Json,
    pub(crate) schema_string: String,
    #[serde(default)]
    pub(crate) partition_columns: Vec<String>,
    #[serde(default)]
    pub(crate) configuration: Texts,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) created_time: Option<i64>,
}

/// How far one application has got.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Txn {
    pub(crate) app_id: String,
    pub(crate) version: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) last_updated: Option<i64>,
}

/// Another tool's own settings, which a checkpoint must carry on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Domain {
    pub(crate) domain: String,
    pub(crate) configuration: String,
    pub(crate) removed: bool,
}

/// A further file of a checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sidecar {
    pub(crate) path: String,
    pub(crate) size_in_bytes: u64,
}

/// All the actions of one commit, or those of a checkpoint that are held in memory.
#[derive(Default)]
pub(crate) struct Actions {
    pub(crate) info: Json,
    pub(crate) protocol: Option<Protocol>,
    pub(crate) metadata: Option<TableMetadata>,
    pub(crate) transactions: Vec<Txn>,
    pub(crate) domains: Vec<Domain>,
    pub(crate) added: Vec<FileAction>,
    pub(crate) removed: Vec<FileAction>,
    pub(crate) feed: Vec<FileAction>,
    pub(crate) sidecars: Vec<Sidecar>,
}

impl Actions {
    /// Takes in actions that are spelled as JSON, from the file at `path`.
    pub(crate) fn read(&mut self, json: &[u8], path: &str) -> Result<()> {
        for action in serde_json::Deserializer::from_slice(json).into_iter::<Action>() {
            let action = action.map_err(|error| unreadable(error).in_file(path))?;
            self.info = action.commit_info.unwrap_or(self.info.take());
            self.protocol = action.protocol.or(self.protocol.take());
            self.metadata = action.meta_data.or(self.metadata.take());
            self.transactions.extend(action.txn);
            self.domains.extend(action.domain_metadata);
            self.added.extend(action.add);
            self.removed.extend(action.remove);
            self.feed.extend(action.cdc);
            self.sidecars.extend(action.sidecar);
        }
        Ok(())
    }

    /// When the commit was made, if it says.
    pub(crate) fn milliseconds(&self) -> Option<u64> {
        self.info["inCommitTimestamp"]
            .as_u64()
            .or(self.info["timestamp"].as_u64())
    }
}

impl FileAction {
    /// Equal for the actions on one file with one deletion vector, of which the latest counts.
    pub(crate) fn key(&self) -> (&str, Option<&DeletionVector>) {
        (&self.path, self.deletion_vector.as_ref())
    }

    /// Its value for each of `keys`. An empty one is null, whatever the type.
    pub(crate) fn values(&self, keys: &Fields) -> Values {
        let Some(written) = &self.partition_values else {
            return Values::new();
        };
        let value = |key: &FieldRef| {
            let (_, value) = written
                .iter()
                .find(|(name, _)| same_name(name, key.name()))?;
            value.clone().filter(|text| !text.is_empty())
        };
        keys.iter().map(value).collect()
    }
}

/// The error for a part of the log that does not follow the protocol.
pub(crate) fn unreadable(cause: impl fmt::Display) -> Error {
    Error::damaged(format!("it cannot be read ({cause}).")).with_hint("Restore it.")
}

/// A time, as actions hold it.
pub(crate) fn milliseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_millis() as u64
}
