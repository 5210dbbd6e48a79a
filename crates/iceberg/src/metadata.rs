//! A table's metadata file.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lakehead_connector::{Error, Result, VersionInfo};
use lakehead_formats::MappedName;
use serde::Deserialize;

use crate::error::unreadable;
use crate::note::{NOTE, Note};
use crate::properties::NAME_MAPPING;
use crate::schema::{Field, Schema, all_fields};

const VERSIONS: std::ops::RangeInclusive<u64> = 1..=3;

pub(crate) const MAIN: &str = "main";

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct TableMetadata {
    #[serde(default)]
    pub(crate) table_uuid: String,
    pub(crate) location: String,
    pub(crate) format_version: u64,
    pub(crate) last_updated_ms: u64,
    #[serde(default)]
    pub(crate) last_sequence_number: u64,
    #[serde(default)]
    pub(crate) last_column_id: i32,
    #[serde(default)]
    pub(crate) default_spec_id: i32,
    #[serde(default)]
    sort_orders: Vec<SortOrder>,
    #[serde(default)]
    default_sort_order_id: i32,
    /// Version 1 may have one schema and one partition spec, in place of the lists.
    schema: Option<Schema>,
    partition_spec: Option<Vec<PartitionField>>,
    #[serde(default)]
    pub(crate) schemas: Vec<Schema>,
    current_schema_id: Option<i32>,
    #[serde(default)]
    pub(crate) partition_specs: Vec<Spec>,
    #[serde(default)]
    pub(crate) properties: BTreeMap<String, String>,
    current_snapshot_id: Option<i64>,
    #[serde(default)]
    pub(crate) snapshots: Vec<Arc<SnapshotEntry>>,
    #[serde(default)]
    pub(crate) snapshot_log: Vec<Moment>,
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
    pub(crate) field_id: Option<i32>,
    #[serde(default)]
    pub(crate) name: String,
    pub(crate) transform: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct SortOrder {
    order_id: i32,
    fields: Vec<PartitionField>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct SnapshotEntry {
    pub(crate) snapshot_id: i64,
    pub(crate) parent_snapshot_id: Option<i64>,
    /// Version 1 has none.
    #[serde(default)]
    pub(crate) sequence_number: u64,
    pub(crate) timestamp_ms: u64,
    pub(crate) manifest_list: Option<String>,
    /// Version 1 may name them here, and have no list.
    pub(crate) manifests: Option<Vec<String>>,
    #[serde(default)]
    pub(crate) summary: BTreeMap<String, String>,
    pub(crate) schema_id: Option<i32>,
}

/// When a snapshot became the current one.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Moment {
    pub(crate) snapshot_id: i64,
    pub(crate) timestamp_ms: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Reference {
    pub(crate) snapshot_id: i64,
    #[serde(rename = "type")]
    kind: String,
    pub(crate) min_snapshots_to_keep: Option<usize>,
    pub(crate) max_snapshot_age_ms: Option<u64>,
}

impl Reference {
    pub(crate) fn is_tag(&self) -> bool {
        self.kind == "tag"
    }
}

impl TableMetadata {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Head {
            format_version: u64,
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

    /// A new table has none.
    pub(crate) fn current_id(&self) -> Option<i64> {
        self.current_snapshot_id.filter(|&id| id != -1)
    }

    /// The schema with this id, or else today's.
    pub(crate) fn schema(&self, id: Option<i32>) -> Result<&Schema> {
        let id = id.or(self.current_schema_id);
        let schema = self
            .schemas
            .iter()
            .find(|schema| id.is_none_or(|id| id == schema.schema_id));
        schema.ok_or_else(|| unreadable("it lacks the snapshot's schema"))
    }

    /// Its branches and tags, by their names.
    pub(crate) fn references(&self) -> impl Iterator<Item = (&str, &Reference)> {
        self.refs
            .iter()
            .flatten()
            .map(|(name, reference)| (name.as_str(), reference))
    }

    pub(crate) fn reference(&self, name: &str) -> Result<&Reference> {
        let found = self.references().find(|(known, _)| *known == name);
        found.map(|(_, reference)| reference).ok_or_else(|| {
            let others = self
                .references()
                .map(|(known, _)| known)
                .filter(|&known| known != MAIN);
            let known = Vec::from_iter([MAIN].into_iter().chain(others)).join(", ");
            Error::invalid(format!("the table has no branch or tag called {name}."))
                .with_hint(format!("It has {known}."))
        })
    }

    /// The ids of the fields in its sort order.
    pub(crate) fn sorted_by(&self) -> impl Iterator<Item = i32> {
        let orders = self
            .sort_orders
            .iter()
            .filter(|order| order.order_id == self.default_sort_order_id);
        orders
            .flat_map(|order| &order.fields)
            .filter_map(|field| field.source_id)
    }

    /// Whether a partition spec or the sort order has the field with this id.
    pub(crate) fn arranges_by(&self, id: i32) -> bool {
        let levels = self.partition_specs.iter().flat_map(|spec| &spec.fields);
        levels
            .filter_map(|field| field.source_id)
            .chain(self.sorted_by())
            .any(|source| source == id)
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

    /// Every name that a field has had which `schema` lacks. Other engines write a file with the names of its day.
    pub(crate) fn former_names(&self, schema: &Schema) -> BTreeSet<String> {
        let kept = BTreeSet::from_iter(all_fields(&schema.fields).iter().map(|field| field.id));
        let all = self
            .schemas
            .iter()
            .flat_map(|schema| all_fields(&schema.fields));
        all.filter(|field| !kept.contains(&field.id))
            .map(|field| field.name.clone())
            .collect()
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

    /// That of a commit of Lakehead's.
    pub(crate) fn note(&self) -> Result<Option<Note>> {
        Note::among(&self.summary)
    }

    pub(crate) fn time(&self) -> SystemTime {
        moment_of(self.timestamp_ms)
    }

    pub(crate) fn info(&self, note: Option<&Note>) -> VersionInfo {
        let mut info = VersionInfo::default();
        info.parameters = self.summary.clone();
        info.parameters.remove(NOTE);
        let operation = info.parameters.remove("operation").unwrap_or_default();
        info.operation = note.map_or_else(|| operation.to_uppercase(), Note::name);
        info.engine = info.parameters.remove("engine-name");
        (info.version, info.time) = (self.snapshot_id as u64, Some(self.time()));
        (info.added_files, info.removed_files) = (
            self.count("added-data-files"),
            self.count("deleted-data-files"),
        );
        info
    }
}

pub(crate) fn moment_of(milliseconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(milliseconds)
}
