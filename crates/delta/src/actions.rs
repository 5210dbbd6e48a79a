//! One commit of a table's log, as far as Lakehead writes and reads it.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lakehead_connector::{Error, Result, same_name};
use lakehead_store::is_url;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

/// What a path escapes in the log, on top of what its folders do. It is just what delta-rs does,
/// since that tool removes a file by its own spelling of the path.
const URI: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'=')
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'!')
    .remove(b'$')
    .remove(b'&')
    .remove(b'(')
    .remove(b')')
    .remove(b'+')
    .remove(b',')
    .remove(b';')
    .remove(b'@')
    .remove(b'~');

/// A data file, as a commit adds or removes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FileAction {
    #[serde(rename = "path")]
    pub(crate) uri: String,
    pub(crate) partition_values: Option<BTreeMap<String, Option<String>>>,
    pub(crate) size: Option<u64>,
    pub(crate) data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) deletion_vector: Option<DeletionVector>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DeletionVector {
    pub(crate) storage_type: String,
    pub(crate) path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) offset: Option<i32>,
    pub(crate) size_in_bytes: i32,
    pub(crate) cardinality: i64,
}

impl FileAction {
    pub(crate) fn uri_of(relative: &str) -> String {
        utf8_percent_encode(relative, URI).to_string()
    }

    /// Whether its path escapes more than it should, as those of release 0.1 do.
    pub fn is_misspelt(&self) -> bool {
        self.uri.contains('%')
            && self.name().starts_with("lakehead-")
            && Self::uri_of(&percent_decode_str(&self.uri).decode_utf8_lossy()) != self.uri
    }

    /// Where the file lies, if its table is at `root`.
    pub fn path(&self, root: &str) -> Result<String> {
        let path = percent_decode_str(&self.uri).decode_utf8_lossy();
        Ok(match path.strip_prefix("file:").unwrap_or(&path) {
            local if local.starts_with('/') && !is_url(root) => {
                format!("/{}", local.trim_start_matches('/'))
            }
            url if is_url(url) => lakehead_store::absolute(url)?,
            relative => format!("{root}{relative}"),
        })
    }

    /// The last part of its path, as the log spells it.
    pub fn name(&self) -> &str {
        self.uri.rsplit('/').next().unwrap_or_default()
    }

    /// Its bytes.
    pub fn size(&self) -> u64 {
        self.size.unwrap_or(0)
    }

    /// Its rows that are not deleted, if its statistics tell.
    pub(crate) fn rows(&self) -> Option<u64> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Count {
            num_records: u64,
        }
        let Count { num_records } = serde_json::from_str(self.stats.as_ref()?).ok()?;
        let deleted = self.deletion_vector.as_ref().map_or(0, |it| it.cardinality);
        num_records.checked_sub(deleted.try_into().ok()?)
    }

    /// Its partition's value for each of `keys`. In Delta, an empty one is null whatever the type.
    pub fn values(&self, keys: &arrow::datatypes::Fields) -> Vec<Option<String>> {
        let value = |key: &arrow::datatypes::FieldRef| {
            let mut written = self.partition_values.iter().flatten();
            let (_, value) = written.find(|(name, _)| same_name(name, key.name()))?;
            value.clone().filter(|it| !it.is_empty())
        };
        keys.iter().map(value).collect()
    }

    /// Whether its commit changed the table's rows with it, and did not just move them.
    pub fn changes_data(&self) -> bool {
        self.data_change
    }

    /// Whether a deletion vector hides some of its rows.
    pub fn has_deleted_rows(&self) -> bool {
        self.deletion_vector.is_some()
    }

    /// Whether the two are one file with one deletion vector.
    pub fn is_same(&self, other: &Self) -> bool {
        self.uri == other.uri && self.deletion_vector == other.deletion_vector
    }
}

/// One version's changes to a table.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Commit {
    /// Tells a writer its own commit from a rival's.
    pub id: String,
    /// Its name in the table's history, such as `WRITE`. The files of an `OPTIMIZE` or a `CHANGE COLUMN` only
    /// move rows.
    pub operation: String,
    /// When it was made, if it says.
    pub time: Option<SystemTime>,
    /// The version that a `RESTORE` went back to, if it says.
    pub restored: Option<u64>,
    /// The version of each `txn`, by its application's id.
    pub transactions: BTreeMap<String, u64>,
    /// The files that it adds.
    pub added: Vec<FileAction>,
    /// The files that it removes.
    pub removed: Vec<FileAction>,
    pub(crate) protocol: Option<Json>,
    pub(crate) metadata: Option<Json>,
}

impl Commit {
    /// A commit that changes nothing yet.
    pub fn new(operation: &str) -> Self {
        Self {
            id: lakehead_store::unique_id(),
            operation: operation.to_owned(),
            time: Some(SystemTime::now()),
            ..Self::default()
        }
    }

    /// Whether it changes the table's columns or properties.
    pub fn alters_table(&self) -> bool {
        self.metadata.is_some()
    }

    pub(crate) fn milliseconds(&self) -> u64 {
        let since = self.time.and_then(|it| it.duration_since(UNIX_EPOCH).ok());
        since.unwrap_or_default().as_millis() as u64
    }

    pub(crate) fn to_text(&self) -> String {
        let now = self.milliseconds();
        let info = json!({"commitInfo": {
            "timestamp": now,
            "operation": self.operation,
            "operationParameters": {},
            "isBlindAppend": self.removed.is_empty(),
            "engineInfo": concat!("Lakehead/", env!("CARGO_PKG_VERSION")),
            "txnId": self.id,
        }});
        let file = |file: &FileAction, time: &str| {
            let mut action = json!(file);
            action["dataChange"] =
                (!["OPTIMIZE", "CHANGE COLUMN"].contains(&self.operation.as_str())).into();
            action[time] = now.into();
            action
        };
        let removal = |removed: &FileAction| {
            let mut action = file(
                &FileAction {
                    stats: None,
                    ..removed.clone()
                },
                "deletionTimestamp",
            );
            action["extendedFileMetadata"] = true.into();
            json!({"remove": action})
        };
        let transaction =
            |(id, version)| json!({"txn": {"appId": id, "version": version, "lastUpdated": now}});
        [info]
            .into_iter()
            .chain(self.protocol.iter().map(|it| json!({"protocol": it})))
            .chain(self.metadata.iter().map(|it| json!({"metaData": it})))
            .chain(self.transactions.iter().map(transaction))
            .chain(self.removed.iter().map(removal))
            .chain(
                self.added
                    .iter()
                    .map(|it| json!({"add": file(it, "modificationTime")})),
            )
            .map(|action| format!("{action}\n"))
            .collect()
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Action {
            commit_info: Option<Json>,
            meta_data: Option<Json>,
            txn: Option<Json>,
            add: Option<FileAction>,
            remove: Option<FileAction>,
        }
        let mut commit = Self::default();
        for action in serde_json::Deserializer::from_slice(bytes).into_iter() {
            let action: Action = action.map_err(|error| {
                Error::damaged(format!("it cannot be read ({error}). Restore it."))
            })?;
            commit.metadata = action.meta_data.or(commit.metadata);
            commit.added.extend(action.add);
            commit.removed.extend(action.remove);
            if let Some(txn) = action.txn {
                let id = txn["appId"].as_str().map(str::to_owned);
                commit.transactions.extend(id.zip(txn["version"].as_u64()));
            }
            if let Some(info) = action.commit_info {
                let text = |name: &str| info[name].as_str().unwrap_or_default().to_owned();
                (commit.id, commit.operation) = (text("txnId"), text("operation"));
                commit.time = info["timestamp"]
                    .as_u64()
                    .and_then(|it| UNIX_EPOCH.checked_add(Duration::from_millis(it)));
                let version = &info["operationParameters"]["version"];
                commit.restored = version.as_u64().or_else(|| version.as_str()?.parse().ok());
            }
        }
        Ok(commit)
    }
}
