//! A new table's entry, as Hive, Spark and Athena each look for it.

use arrow::datatypes::{DataType, FieldRef, Fields};
use lakehead_connector::{Error, Result, TableDefinition, type_name};
use lakehead_table::{declared, spark_schema};
use serde_json::Value as Json;

use super::metastore::{Column, Descriptor, METADATA_LOCATION, Serde, Table, to_hadoop};
use super::read::{PARTITION_PROVIDER, PROVIDER, SPARK_CSV, SPARK_SCHEMA};
use super::types;

/// The most characters that every metastore's database has for a parameter.
const MAX_PARAMETER: usize = 4000;

/// The classes that read a format, that write it, and that decode its rows.
type Classes = [&'static str; 3];

const SIMPLE: &str = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe";
const PARQUET: Classes = [
    "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
    "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
    "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
];
const ORC: Classes = [
    "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat",
    "org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat",
    "org.apache.hadoop.hive.ql.io.orc.OrcSerde",
];
const TEXT: Classes = [
    "org.apache.hadoop.mapred.TextInputFormat",
    "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat",
    SIMPLE,
];
/// With these, Hive fails on a table that it would misread.
const OF_SPARK: Classes = [
    "org.apache.hadoop.mapred.SequenceFileInputFormat",
    "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat",
    SIMPLE,
];
const OF_ICEBERG: Classes = [
    "org.apache.hadoop.mapred.FileInputFormat",
    "org.apache.hadoop.mapred.FileOutputFormat",
    SIMPLE,
];

/// Lakehead's options of Hive's own text, each with its property.
const OF_TEXT: [(&str, &str); 2] = [
    ("delimiter", "field.delim"),
    ("null", "serialization.null.format"),
];

impl Table {
    fn external(
        name: &str,
        folder: &str,
        [input, output, serde]: Classes,
        columns: Vec<Column>,
    ) -> Self {
        let serde_info = Serde {
            serialization_library: serde.to_owned(),
            ..Serde::default()
        };
        Self {
            name: name.to_owned(),
            table_type: Some("EXTERNAL_TABLE".to_owned()),
            storage_descriptor: Descriptor {
                columns,
                location: to_hadoop(folder),
                input_format: input.to_owned(),
                output_format: output.to_owned(),
                serde_info,
                ..Descriptor::default()
            },
            ..Self::default()
        }
        .with("EXTERNAL", "TRUE")
    }

    fn with(mut self, parameter: &str, value: impl ToString) -> Self {
        self.parameters
            .insert(parameter.to_owned(), value.to_string());
        self
    }

    fn with_serde(mut self, parameter: &str, value: &str) -> Self {
        self.storage_descriptor
            .serde_info
            .parameters
            .insert(parameter.to_owned(), value.to_owned());
        self
    }

    pub(super) fn of_iceberg(name: &str, folder: &str, columns: &Fields, metadata: &str) -> Self {
        Self::external(name, folder, OF_ICEBERG, roughly(columns))
            .with("table_type", "ICEBERG")
            .with(METADATA_LOCATION, metadata)
    }

    /// That of a table whose format and columns are declared.
    pub(super) fn new(name: &str, table: &TableDefinition) -> Result<Self> {
        let (folder, schema) = (
            &lakehead_store::absolute(&table.location)?,
            declared(table)?,
        );
        let (format, options) = (table.format.as_deref().unwrap_or_default(), &table.options);
        let of_spark = |provider: &str, columns| {
            Self::external(name, folder, OF_SPARK, columns)
                .with(PROVIDER, provider)
                .with_serde("path", &to_hadoop(folder))
        };
        if ["delta", "live"].contains(&format) {
            return Ok(
                of_spark("delta", roughly(schema.columns().fields())).with("table_type", "delta")
            );
        }
        let columns = exactly(&schema.data_columns())?;
        let mut entry = match format {
            "parquet" => Self::external(name, folder, PARQUET, columns),
            "orc" => Self::external(name, folder, ORC, columns),
            "csv" if options.get("quote") == Some("") => {
                let own = OF_TEXT.iter().filter_map(|(option, property)| {
                    Some((
                        property,
                        options
                            .get(option)?
                            .replace("\\001", "\u{1}")
                            .replace("\\t", "\t"),
                    ))
                });
                own.fold(
                    Self::external(name, folder, TEXT, columns),
                    |entry, (property, value)| entry.with_serde(property, &value),
                )
                .with(
                    "skip.header.line.count",
                    options.get("skip_rows").unwrap_or("0"),
                )
            }
            "csv" => {
                let own = SPARK_CSV
                    .iter()
                    .filter_map(|(theirs, ours, _)| Some((theirs, options.get(ours)?)));
                own.fold(
                    of_spark("csv", columns)
                        .with_serde("header", "true")
                        .with_serde("escape", "\""),
                    |entry, (theirs, value)| entry.with_serde(theirs, value),
                )
            }
            "json" => of_spark("json", columns),
            other => {
                return Err(Error::unsupported(format!(
                    "a metastore cannot describe a table that is stored as {other}."
                ))
                .with_hint("Use Parquet, ORC, CSV, JSON, Delta or Iceberg."));
            }
        };
        entry.partition_keys = exactly(schema.keys())?;
        let entry = entry.with_spark_schema(
            schema
                .data_columns()
                .iter()
                .chain(schema.keys())
                .cloned()
                .collect(),
            schema.keys(),
        );
        let kept = entry.definition()?.options;
        match options.iter().find(|(name, value)| {
            !["partitions", "delimiter"].contains(name) && kept.get(name) != Some(value)
        }) {
            Some((name, _)) => Err(Error::unsupported(format!(
                "a metastore cannot keep the option {name} of this table."
            ))
            .with_hint("Leave it out, and give it with --option where it is needed.")),
            None => Ok(entry),
        }
    }

    /// Adds what Hive's types lose: the case of names, and whether a timestamp has a zone.
    fn with_spark_schema(mut self, columns: Fields, keys: &Fields) -> Self {
        let letters = Vec::from_iter(
            spark_schema::spell(&DataType::Struct(columns), &Json::Null)
                .to_string()
                .chars(),
        );
        for (number, part) in letters.chunks(MAX_PARAMETER).enumerate() {
            self = self
                .with(
                    &format!("{SPARK_SCHEMA}.part.{number}"),
                    String::from_iter(part),
                )
                .with(&format!("{SPARK_SCHEMA}.numParts"), number + 1);
        }
        for (level, key) in keys.iter().enumerate() {
            self = self
                .with(&format!("{SPARK_SCHEMA}.partCol.{level}"), key.name())
                .with(&format!("{SPARK_SCHEMA}.numPartCols"), level + 1)
                .with(PARTITION_PROVIDER, "catalog");
        }
        self
    }
}

fn exactly(columns: &Fields) -> Result<Vec<Column>> {
    let column = |field: &FieldRef| match types::spell(field.data_type()) {
        Some(kind) => Ok(Column {
            name: field.name().to_lowercase(),
            kind,
        }),
        None => Err(Error::unsupported(format!(
            "the column {} is {}, which Hive has no type for.",
            field.name(),
            type_name(field.data_type())
        ))
        .with_hint("Cast it.")),
    };
    columns.iter().map(column).collect()
}

/// The columns to show for a table that keeps its own.
pub(super) fn roughly(columns: &Fields) -> Vec<Column> {
    let column = |field: &FieldRef| Column {
        name: field.name().to_lowercase(),
        kind: types::spell(field.data_type()).unwrap_or_else(|| "string".to_owned()),
    };
    columns.iter().map(column).collect()
}
