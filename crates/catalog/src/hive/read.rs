//! What a metastore's entry says that a table is.

use std::sync::Arc;

use arrow::datatypes::{Field, Fields};
use lakehead_connector::{
    CatalogRole, Error, Options, Partition, Result, Storage, TableDefinition, find_field,
};
use lakehead_formats::normalize;
use lakehead_store::from_hadoop;
use lakehead_table::spark_schema;

use super::metastore::{self, Column, Descriptor, METADATA_LOCATION, Table, read_value};
use super::types;
use crate::hive_format;

pub(super) const PROVIDER: &str = "spark.sql.sources.provider";
pub(super) const SPARK_SCHEMA: &str = "spark.sql.sources.schema";
pub(super) const PARTITION_PROVIDER: &str = "spark.sql.partitionProvider";
/// Spark's options of CSV, each with Lakehead's and with Spark's default.
pub(super) const SPARK_CSV: [(&str, &str, Option<&str>); 7] = [
    ("header", "header", Some("false")),
    ("sep", "delimiter", Some(",")),
    ("delimiter", "delimiter", None),
    ("quote", "quote", Some("\"")),
    ("escape", "escape", Some("\\")),
    ("nullvalue", "null", None),
    ("encoding", "encoding", None),
];
/// Those of Spark's options that do not change what a file means.
const SPARK_IDLE: [&str; 7] = [
    "path",
    "serialization.format",
    "compression",
    "inferschema",
    "multiline",
    "mode",
    "mergeschema",
];

impl Table {
    pub(super) fn is_iceberg(&self) -> bool {
        self.says("table_type", "iceberg")
    }

    pub(super) fn is_view(&self) -> bool {
        self.table_type
            .as_ref()
            .is_some_and(|kind| kind.to_uppercase().contains("VIEW"))
            || self.says("presto_view", "true")
            || self.says("table_type", "iceberg-view")
    }

    /// The data source of a table that only Spark's own parameters describe.
    fn provider(&self) -> Option<String> {
        self.parameter(PROVIDER)
            .map(str::to_lowercase)
            .filter(|provider| provider != "hive")
    }

    pub(super) fn is_bucketed(&self) -> bool {
        !self.storage_descriptor.bucket_columns.is_empty()
            || self
                .parameter("spark.sql.sources.schema.numBuckets")
                .is_some()
    }

    pub(super) fn definition(&self) -> Result<TableDefinition> {
        self.check_is_readable()?;
        let mut table = TableDefinition::new(self.folder()?);
        if self.is_iceberg() {
            table.role = CatalogRole::Commits;
            return Ok(table.with_format("iceberg"));
        }
        table.role = CatalogRole::Describes;
        if self.says("table_type", "delta") || self.says(PROVIDER, "delta") {
            return Ok(table.with_format("delta"));
        }
        let Storage {
            format, options, ..
        } = self.storage(&self.storage_descriptor)?;
        if !["parquet", "orc", "csv", "json"].contains(&format.as_str()) {
            return Err(Error::unsupported(format!(
                "it is stored as {format}, which Lakehead does not read."
            ))
            .with_hint("Rewrite it as Parquet."));
        }
        table.options.extend(options);
        let (columns, keys) = self.columns()?;
        if keys.is_empty() {
            // It may be one file.
            table.location.pop();
        }
        if !keys.is_empty()
            && (self.provider().is_none() || self.says(PARTITION_PROVIDER, "catalog"))
        {
            table.options.set("partitions", "catalog");
        }
        Ok(keys.iter().fold(
            table.with_format(&format).with_columns(columns),
            |table, key| table.with_key(key, None),
        ))
    }

    fn check_is_readable(&self) -> Result<()> {
        const EXPORT: &str = "Export it to Parquet with the tool that wrote it.";
        let input = self.storage_descriptor.input_format.to_lowercase();
        let (what, hint) = match () {
            () if self.is_view() => ("is a view", "Query the tables under it."),
            () if self.is_iceberg() => return Ok(()),
            () if self.says("transactional", "true") => {
                ("is a transactional table (Hive ACID)", EXPORT)
            }
            () if self.says(PROVIDER, "hudi") || input.contains("hoodie") => {
                ("is a Hudi table", EXPORT)
            }
            () if self.says("projection.enabled", "true") => (
                "finds its partitions by Athena's partition projection",
                "If its folders are named key=value, query its location.",
            ),
            () if input.contains("symlink") => (
                "lists its files in symlink manifests",
                "Query the table that they were made from.",
            ),
            () if self.parameter("storage_handler").is_some() && !self.says(PROVIDER, "delta") => {
                ("has a storage handler", EXPORT)
            }
            () => return Ok(()),
        };
        Err(Error::unsupported(format!("it {what}, which Lakehead does not read.")).with_hint(hint))
    }

    fn folder(&self) -> Result<String> {
        let Descriptor {
            location,
            serde_info,
            ..
        } = &self.storage_descriptor;
        let path = serde_info
            .parameters
            .get("path")
            .filter(|_| self.provider().is_some() && !self.is_iceberg());
        let beside_metadata = || {
            Some(
                self.parameter(METADATA_LOCATION)?
                    .rsplit_once("/metadata/")?
                    .0,
            )
        };
        match Some(path.unwrap_or(location).as_str())
            .filter(|path| !path.is_empty())
            .or_else(beside_metadata)
        {
            Some(path) => absolute(path),
            None => Err(Error::invalid("it has no location in its catalog")),
        }
    }

    /// Those of the table's files or of a partition's, as a `descriptor` gives them.
    fn storage(&self, descriptor: &Descriptor) -> Result<Storage> {
        let (mut storage, mut options) = (Storage::default(), Options::default());
        storage.format = match self.provider() {
            Some(provider) => {
                options = spark_options(
                    &provider,
                    &self
                        .storage_descriptor
                        .serde_info
                        .parameters
                        .iter()
                        .collect(),
                )?;
                provider
            }
            None => {
                let properties = self
                    .parameters
                    .iter()
                    .chain(&descriptor.serde_info.parameters)
                    .collect();
                let serde = Some(descriptor.serde_info.serialization_library.as_str())
                    .filter(|class| !class.is_empty());
                let input =
                    Some(descriptor.input_format.as_str()).filter(|class| !class.is_empty());
                hive_format(input, serde, &properties, &mut options)?
                    .ok_or_else(|| Error::invalid("it has no format in its catalog"))?
            }
        };
        storage.options = options
            .iter()
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        Ok(storage)
    }

    /// Every column, and the names of the partition columns.
    fn columns(&self) -> Result<(Fields, Vec<String>)> {
        let of_spark = self.spark_schema()?;
        if self.provider().is_some() && !of_spark.is_empty() {
            let keys =
                (0..).map_while(|level| self.parameter(&format!("{SPARK_SCHEMA}.partCol.{level}")));
            return Ok((normalize(&of_spark), keys.map(str::to_owned).collect()));
        }
        // Spark's copy has the names' case and the timestamps' zone, but Hive may have changed a column since.
        let field = |Column { name, kind }: &Column| {
            let own = types::read(kind).ok_or_else(|| {
                Error::unsupported(format!(
                    "its column {name} has the type {kind:.80}, which Lakehead does not read."
                ))
            })?;
            let folded = |data_type| types::spell(data_type).map(|spelled| spelled.to_lowercase());
            let known = find_field(&of_spark, name)
                .map(|(_, field)| field)
                .filter(|field| folded(field.data_type()) == folded(&own));
            Ok(known.map_or_else(
                || Field::new(name, own.clone(), true),
                |field| field.as_ref().clone().with_nullable(true),
            ))
        };
        let own = self.storage_descriptor.columns.iter().filter(|column| {
            self.partition_keys
                .iter()
                .all(|key| key.name != column.name)
        });
        let columns: Fields = own
            .chain(&self.partition_keys)
            .map(field)
            .collect::<Result<_>>()?;
        let keys = columns[columns.len() - self.partition_keys.len()..]
            .iter()
            .map(|key| key.name().clone())
            .collect();
        Ok((normalize(&columns), keys))
    }

    fn spark_schema(&self) -> Result<Fields> {
        let parts = || {
            (0..)
                .map_while(|part| self.parameter(&format!("{SPARK_SCHEMA}.part.{part}")))
                .collect()
        };
        let text: String = self
            .parameter(SPARK_SCHEMA)
            .map_or_else(parts, str::to_owned);
        if text.is_empty() {
            return Ok(Fields::empty());
        }
        let json = serde_json::from_str(&text).map_err(|error| {
            Error::damaged(format!("its parameter {SPARK_SCHEMA} is damaged ({error})"))
        })?;
        spark_schema::read(&json, &spark_schema::own_name)
    }

    /// Some of its partitions, as the planner takes them.
    pub(super) fn partitions(&self, listed: Vec<metastore::Partition>) -> Result<Vec<Partition>> {
        let usual = self.storage(&self.storage_descriptor)?;
        let partition = |metastore::Partition {
                             values,
                             storage_descriptor: descriptor,
                         }| {
            let mut partition = Partition::new(values.into_iter().map(read_value).collect());
            partition.location = Some(&descriptor.location)
                .filter(|path| !path.is_empty())
                .map(|path| absolute(path))
                .transpose()?;
            if !descriptor.input_format.is_empty() {
                // What cannot be read is an error only for a query that needs it.
                let own = self.storage(&descriptor).unwrap_or_else(|error| {
                    let mut unread = Storage::default();
                    unread.format = format!("{} ({})", descriptor.input_format, error.problem());
                    unread
                });
                partition.storage = (own != usual).then(|| Arc::new(own));
            }
            Ok(partition)
        };
        listed.into_iter().map(partition).collect()
    }
}

/// The folder that Hadoop spells so. A path with no scheme is on this machine.
fn absolute(path: &str) -> Result<String> {
    let path = from_hadoop(path);
    match path.starts_with('/') || lakehead_store::is_url(&path) {
        true => lakehead_store::folder(&path),
        false => Err(Error::invalid(format!(
            "its location {path} is not absolute"
        ))),
    }
}

fn spark_options(provider: &str, given: &Options) -> Result<Options> {
    let is_known = |name: &str| {
        SPARK_IDLE.contains(&name)
            || provider == "csv" && SPARK_CSV.iter().any(|(theirs, ..)| *theirs == name)
    };
    if let Some((name, _)) = given
        .iter()
        .find(|(name, _)| ["csv", "json"].contains(&provider) && !is_known(name))
    {
        return Err(Error::unsupported(format!(
            "it has Spark's option {name}, which Lakehead does not follow."
        ))
        .with_hint("Declare it with CREATE EXTERNAL TABLE, or rewrite it as Parquet."));
    }
    let options = SPARK_CSV.iter().filter(|_| provider == "csv");
    let own =
        options.filter_map(|&(theirs, ours, default)| Some((ours, given.get(theirs).or(default)?)));
    Ok(own
        .chain((provider == "csv").then_some(("decimal", ".")))
        .collect())
}
