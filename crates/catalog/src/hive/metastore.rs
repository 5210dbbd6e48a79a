//! What Hive's own metastore and Glue both keep, and the calls that they both answer.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::stream::BoxStream;
use lakehead_connector::{PartitionFilter, Result, async_trait};
use serde::{Deserialize, Serialize};

pub(super) type Parameters = BTreeMap<String, String>;

/// The fields are named as in Glue's JSON.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub(super) struct Table {
    pub(super) name: String,
    pub(super) table_type: Option<String>,
    pub(super) storage_descriptor: Descriptor,
    pub(super) partition_keys: Vec<Column>,
    pub(super) parameters: Parameters,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub(super) struct Descriptor {
    pub(super) columns: Vec<Column>,
    pub(super) location: String,
    pub(super) input_format: String,
    pub(super) output_format: String,
    pub(super) serde_info: Serde,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) bucket_columns: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub(super) struct Serde {
    pub(super) serialization_library: String,
    pub(super) parameters: Parameters,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub(super) struct Column {
    pub(super) name: String,
    #[serde(rename = "Type")]
    pub(super) kind: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub(super) struct Partition {
    pub(super) values: Vec<String>,
    pub(super) storage_descriptor: Descriptor,
}

/// An Iceberg table's step from one metadata file to another.
pub(super) struct Swap<'a> {
    pub(super) from: &'a str,
    pub(super) to: &'a str,
    /// For those who browse the catalog. Engines go by the metadata.
    pub(super) columns: &'a [Column],
    pub(super) takes_lock: bool,
}

/// Names are in lower case. A call that makes or drops something returns whether it did.
#[async_trait]
pub(super) trait Metastore: Send + Sync {
    async fn databases(&self) -> Result<Vec<String>>;

    /// That of a database that exists. It is empty if there is none.
    async fn location(&self, database: &str) -> Result<Option<String>>;

    async fn create_database(&self, database: &str, location: Option<&str>) -> Result<bool>;

    async fn drop_database(&self, database: &str) -> Result<bool>;

    async fn tables(&self, database: &str) -> Result<Vec<String>>;

    async fn table(&self, database: &str, table: &str) -> Result<Option<Table>>;

    async fn create_table(&self, database: &str, table: &Table) -> Result<bool>;

    async fn drop_table(&self, database: &str, table: &str) -> Result<bool>;

    /// At least those that `filter` keeps.
    fn partitions<'a>(
        &'a self,
        database: &'a str,
        table: &'a Table,
        filter: &'a Arc<PartitionFilter>,
    ) -> BoxStream<'a, Result<Vec<Partition>>>;

    /// One that is there already stays as it is.
    async fn add_partitions(
        &self,
        database: &str,
        table: &str,
        partitions: &[Partition],
    ) -> Result<()>;

    async fn alter_partition(
        &self,
        database: &str,
        table: &str,
        partition: &Partition,
    ) -> Result<()>;

    async fn drop_partition(&self, database: &str, table: &str, values: &[String]) -> Result<()>;

    /// Returns false if the table is no longer where the step starts.
    async fn swap(&self, database: &str, table: &str, swap: &Swap<'_>) -> Result<bool>;
}

pub(super) const METADATA_LOCATION: &str = "metadata_location";
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

impl Table {
    /// Tools differ in the case of a parameter's name.
    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters
            .iter()
            .find(|(own, _)| own.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    pub(super) fn says(&self, name: &str, value: &str) -> bool {
        self.parameter(name)
            .is_some_and(|own| own.eq_ignore_ascii_case(value))
    }
}

impl Swap<'_> {
    /// Makes the step in a table's parameters, or returns false.
    pub(super) fn apply(&self, parameters: &mut Parameters) -> bool {
        // Other engines note these beside the location, and they would be out of date.
        parameters.retain(|name, _| {
            !name.starts_with("current-snapshot-")
                && !["current-schema", "snapshot-count"].contains(&name.as_str())
        });
        parameters.insert(
            "previous_metadata_location".to_owned(),
            self.from.to_owned(),
        );
        parameters
            .insert(METADATA_LOCATION.to_owned(), self.to.to_owned())
            .as_deref()
            == Some(self.from)
    }
}

/// A partition's value, which is `None` for null.
pub(super) fn read_value(text: String) -> Option<String> {
    (text != NULL).then_some(text)
}

pub(super) fn spell_values(values: &[Option<String>]) -> Vec<String> {
    values
        .iter()
        .map(|value| value.as_deref().unwrap_or(NULL).to_owned())
        .collect()
}

/// A path as Hadoop takes it. With no scheme it would be on the cluster's own file system.
pub(super) fn to_hadoop(path: &str) -> String {
    format!(
        "{}{}",
        if path.starts_with('/') { "file:" } else { "" },
        path.trim_end_matches('/')
    )
}
