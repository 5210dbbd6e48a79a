//! A table's metadata file.

use std::collections::BTreeMap;
use std::io::Read;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lakehead_connector::{Error, Result, Version, VersionInfo};
use lakehead_formats::MappedName;
use serde::Deserialize;

use crate::error::unreadable;
use crate::schema::{Field, Schema, all_fields};
use crate::transform::Transform;

const VERSIONS: std::ops::RangeInclusive<u64> = 1..=3;
const NAME_MAPPING: &str = "schema.name-mapping.default";
const MAIN: &str = "main";

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct TableMetadata {
    #[serde(default)]
    pub(crate) table_uuid: String,
    pub(crate) location: String,
    pub(crate) last_updated_ms: u64,
    /// Version 1 may have one schema and one partition spec, in place of the lists.
    schema: Option<Schema>,
    partition_spec: Option<Vec<PartitionField>>,
    #[serde(default)]
    schemas: Vec<Schema>,
    current_schema_id: Option<i32>,
    #[serde(default)]
    pub(crate) partition_specs: Vec<Spec>,
    #[serde(default)]
    pub(crate) properties: BTreeMap<String, String>,
    current_snapshot_id: Option<i64>,
    #[serde(default)]
    snapshots: Vec<SnapshotEntry>,
    #[serde(default)]
    snapshot_log: Vec<Moment>,
    refs: Option<BTreeMap<String, Reference>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Spec {
    pub(crate) spec_id: i32,
    pub(crate) fields: Vec<PartitionField>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct PartitionField {
    /// A transform of several columns has none.
    pub(crate) source_id: Option<i32>,
    pub(crate) transform: Transform,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct SnapshotEntry {
    pub(crate) snapshot_id: i64,
    parent_snapshot_id: Option<i64>,
    timestamp_ms: u64,
    pub(crate) manifest_list: Option<String>,
    /// Version 1 may name them here, and have no list.
    pub(crate) manifests: Option<Vec<String>>,
    #[serde(default)]
    summary: BTreeMap<String, String>,
    schema_id: Option<i32>,
}

/// When a snapshot became the current one.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Moment {
    snapshot_id: i64,
    timestamp_ms: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Reference {
    snapshot_id: i64,
    #[serde(rename = "type")]
    kind: String,
}

impl TableMetadata {
    pub(crate) fn parse(path: &str, bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Head {
            format_version: u64,
        }
        let (mut plain, mut bytes) = (Vec::new(), bytes);
        if path.ends_with(".gz") || path.ends_with(".gz.metadata.json") {
            flate2::bufread::GzDecoder::new(bytes)
                .read_to_end(&mut plain)
                .map_err(unreadable)?;
            bytes = &plain;
        }
        let Head { format_version } = serde_json::from_slice(bytes).map_err(unreadable)?;
        if !VERSIONS.contains(&format_version) {
            return Err(Error::unsupported(format!(
                "it has version {format_version} of Iceberg's format, and Lakehead reads {} to {}.",
                VERSIONS.start(),
                VERSIONS.end()
            ))
            .with_hint("Upgrade Lakehead."));
        }
        let mut table: Self = serde_json::from_slice(bytes).map_err(unreadable)?;
        if table.schemas.is_empty() {
            table.schemas.extend(table.schema.take());
        }
        if table.partition_specs.is_empty() {
            table.partition_specs.extend(
                table
                    .partition_spec
                    .take()
                    .map(|fields| Spec { spec_id: 0, fields }),
            );
        }
        Ok(table)
    }

    /// The snapshot that a version or the name of a branch or a tag stands for, and its columns. A new table has no snapshot.
    pub(crate) fn choose(
        &self,
        version: Version,
        name: Option<&str>,
    ) -> Result<(Option<&SnapshotEntry>, &Schema)> {
        let hint = "DESCRIBE HISTORY lists its snapshots.";
        let (id, is_past) = match (version, name.filter(|&name| name != MAIN)) {
            (Version::Latest, None) => (self.current_snapshot_id.filter(|&id| id != -1), false),
            (Version::Latest, Some(name)) => {
                let reference = self.reference(name)?;
                (Some(reference.snapshot_id), reference.kind == "tag")
            }
            (Version::Number(number), None) if self.reference(&number.to_string()).is_ok() => {
                return self.choose(Version::Latest, Some(&number.to_string()));
            }
            (Version::Number(number), None) => {
                let known = number
                    .try_into()
                    .ok()
                    .filter(|&id| self.snapshot(id).is_some());
                (
                    Some(known.ok_or_else(|| {
                        Error::invalid(format!("the table has no snapshot {number}."))
                            .with_hint(hint)
                    })?),
                    true,
                )
            }
            (Version::AsOf(time), None) => {
                let moment = self
                    .snapshot_log
                    .iter()
                    .rfind(|moment| moment_of(moment.timestamp_ms) <= time);
                let known = moment
                    .map(|moment| moment.snapshot_id)
                    .filter(|&id| self.snapshot(id).is_some());
                (
                    Some(known.ok_or_else(|| {
                        Error::invalid("the table has no snapshot that is so old.").with_hint(hint)
                    })?),
                    true,
                )
            }
            _ => {
                return Err(
                    Error::invalid("a branch or a tag cannot be read as of a version.")
                        .with_hint("Name only one."),
                );
            }
        };
        let find = |id| {
            self.snapshot(id)
                .ok_or_else(|| unreadable(format_args!("it names the snapshot {id}, and lacks it")))
        };
        let snapshot = id.map(find).transpose()?;
        let schema_id = snapshot
            .and_then(|snapshot| snapshot.schema_id)
            .filter(|_| is_past)
            .or(self.current_schema_id);
        let schema = self
            .schemas
            .iter()
            .find(|schema| schema_id.is_none_or(|id| id == schema.schema_id));
        Ok((
            snapshot,
            schema.ok_or_else(|| unreadable("it lacks the snapshot's schema"))?,
        ))
    }

    fn reference(&self, name: &str) -> Result<&Reference> {
        self.refs
            .as_ref()
            .and_then(|refs| refs.get(name))
            .ok_or_else(|| {
                let others = self
                    .refs
                    .iter()
                    .flat_map(BTreeMap::keys)
                    .map(String::as_str)
                    .filter(|&known| known != MAIN);
                let known = Vec::from_iter([MAIN].into_iter().chain(others)).join(", ");
                Error::invalid(format!("the table has no branch or tag called {name}."))
                    .with_hint(format!("It has {known}."))
            })
    }

    fn snapshot(&self, id: i64) -> Option<&SnapshotEntry> {
        self.snapshots
            .iter()
            .rfind(|snapshot| snapshot.snapshot_id == id)
    }

    /// The snapshot with this id and those that it came from, newest first.
    pub(crate) fn lineage(&self, id: Option<i64>) -> Vec<VersionInfo> {
        let by_id = BTreeMap::from_iter(
            self.snapshots
                .iter()
                .map(|snapshot| (snapshot.snapshot_id, snapshot)),
        );
        let find = |id: Option<i64>| by_id.get(&id?).copied();
        let lineage = std::iter::successors(find(id), |snapshot| find(snapshot.parent_snapshot_id));
        lineage.take(by_id.len()).map(SnapshotEntry::info).collect()
    }

    /// A field as the last schema that has it says, whether or not it was dropped since.
    pub(crate) fn field(&self, id: i32) -> Option<&Field> {
        self.schemas.iter().rev().find_map(|schema| {
            all_fields(&schema.fields)
                .into_iter()
                .find(|field| field.id == id)
        })
    }

    /// The same for a column of the table itself.
    pub(crate) fn column(&self, id: i32) -> Option<&Field> {
        self.schemas
            .iter()
            .rev()
            .flat_map(|schema| &schema.fields)
            .find(|field| field.id == id)
    }

    /// The ids of the columns in files that have none.
    pub(crate) fn name_mapping(&self) -> Result<Vec<MappedName>> {
        let mapping = self
            .properties
            .get(NAME_MAPPING)
            .map_or("[]", String::as_str);
        serde_json::from_str(mapping)
            .map_err(|error| unreadable(format_args!("{NAME_MAPPING}: {error}")))
    }
}

impl SnapshotEntry {
    /// A number in its summary.
    pub(crate) fn count(&self, name: &str) -> u64 {
        self.summary
            .get(name)
            .and_then(|count| count.parse().ok())
            .unwrap_or(0)
    }

    fn info(&self) -> VersionInfo {
        let mut info = VersionInfo::default();
        info.parameters = self.summary.clone();
        info.operation = info
            .parameters
            .remove("operation")
            .unwrap_or_default()
            .to_uppercase();
        info.engine = info.parameters.remove("engine-name");
        (info.version, info.time) = (self.snapshot_id as u64, Some(moment_of(self.timestamp_ms)));
        (info.added_files, info.removed_files) = (
            self.count("added-data-files"),
            self.count("deleted-data-files"),
        );
        info
    }
}

fn moment_of(milliseconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(milliseconds)
}
