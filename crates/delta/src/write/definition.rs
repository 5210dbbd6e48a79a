//! A table's protocol and metadata: making them, changing them, and what they ask of a writer.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Fields};
use lakehead_connector::{Error, Result, TableSchema, type_name};
use serde_json::{Value as Json, json};

use super::types::{has_zoneless_time, spell};
use crate::{Commit, Delta};

const ZONELESS_TIME: &str = "timestampNtz";
/// The features that the versions of the writer's protocol below 7 stand for, each with the first
/// that does.
const LEGACY_FEATURES: [(u64, &str); 7] = [
    (2, "appendOnly"),
    (2, "invariants"),
    (3, "checkConstraints"),
    (4, "changeDataFeed"),
    (4, "generatedColumns"),
    (5, "columnMapping"),
    (6, "identityColumns"),
];
/// Later features that ask nothing of a writer who adds and removes whole files.
const UNDEMANDING_FEATURES: [&str; 6] = [
    ZONELESS_TIME,
    "deletionVectors",
    "domainMetadata",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
];
/// What a schema holds when it asks a writer to check or to compute values.
const SCHEMA_DEMANDS: [(&str, &str); 6] = [
    (r#""nullable":false"#, "a nested field that is NOT NULL"),
    (r#""containsNull":false"#, "a list that forbids nulls"),
    (r#""valueContainsNull":false"#, "a map that forbids nulls"),
    (r#""delta.invariants":"#, "an invariant"),
    (r#""delta.generationExpression":"#, "a generated column"),
    (r#""delta.identity.start":"#, "an identity column"),
];

impl Commit {
    /// The first commit of a table with the id `id`, at the lowest protocol that its types allow.
    /// Its columns are [storable](crate::storable), and those that are `required` are `NOT NULL`.
    pub fn creation(
        id: &str,
        schema: &TableSchema,
        required: &[String],
        properties: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let is_inexact = |it: &DataType| it.is_floating() || *it == DataType::Binary;
        if let Some(key) = schema.keys().iter().find(|it| is_inexact(it.data_type())) {
            return Err(Error::unsupported(format!(
                "the key {} is {}, which Delta's readers do not agree how to spell. Make it a VARCHAR or a DECIMAL.",
                key.name(),
                type_name(key.data_type())
            )));
        }
        if schema.data_columns().is_empty() {
            return Err(Error::invalid(
                "a table needs a column that is not a partition key",
            ));
        }
        let mut commit = Self::new("CREATE TABLE");
        let columns = DataType::Struct(schema.columns().fields().clone());
        commit.protocol = Some(match has_zoneless_time(&columns) {
            true => with_zoneless_time(&Json::Null),
            false => json!({"minReaderVersion": 1, "minWriterVersion": 2}),
        });
        let required = required
            .iter()
            .map(|name| json!({"name": name, "nullable": false}));
        let earlier = json!({"fields": required.collect::<Json>()});
        commit.metadata = Some(json!({
            "id": id,
            "format": {"provider": "parquet", "options": {}},
            "schemaString": spell(&columns, &earlier).to_string(),
            "partitionColumns": schema.keys().iter().map(|it| it.name()).collect::<Vec<_>>(),
            "configuration": properties,
            "createdTime": commit.milliseconds(),
        }));
        Ok(commit)
    }
}

impl Delta {
    /// The id in the table's metadata.
    pub fn id(&self) -> &str {
        self.log().snapshot.table_configuration().metadata().id()
    }

    /// The columns that are declared `NOT NULL`.
    pub fn required_columns(&self) -> Vec<String> {
        let schema = self.log().snapshot.schema();
        let required = schema.fields().filter(|column| !column.is_nullable());
        required.map(|column| column.name().clone()).collect()
    }

    /// Makes `commit`, which is to follow this snapshot, give the table [storable](crate::storable)
    /// `columns`, and set `properties`.
    pub fn alter(
        &self,
        commit: &mut Commit,
        columns: &Fields,
        properties: &BTreeMap<String, String>,
    ) {
        let (protocol, mut metadata) = self.definition();
        let columns = DataType::Struct(columns.clone());
        metadata["schemaString"] = spell(&columns, &schema_of(&metadata)).to_string().into();
        for (name, value) in properties {
            metadata["configuration"][name] = value.as_str().into();
        }
        commit.metadata = Some(metadata);
        commit.protocol = (has_zoneless_time(&columns)
            && !features(&protocol).contains(&ZONELESS_TIME))
        .then(|| with_zoneless_time(&protocol));
    }

    /// Refuses a table to which another tool has added a rule that Lakehead would not keep.
    pub fn check_writable(&self) -> Result<()> {
        let (protocol, metadata) = self.definition();
        let is_known = |it: &&str| {
            UNDEMANDING_FEATURES.contains(it) || LEGACY_FEATURES.iter().any(|known| known.1 == *it)
        };
        let feature = features(&protocol).into_iter().find(|it| !is_known(it));
        let mut schema = schema_of(&metadata);
        for column in schema["fields"].as_array_mut().into_iter().flatten() {
            column["nullable"] = true.into();
        }
        let foreign = foreign_type(&schema).map(|it| format!("a column of the type {it}"));
        let schema = schema.to_string();
        let rule = SCHEMA_DEMANDS
            .iter()
            .find(|(text, _)| schema.contains(text));
        let mut properties = metadata["configuration"].as_object().into_iter().flatten();
        let property = properties.find(|(name, value)| {
            name.starts_with("delta.constraints.")
                || *name == "delta.columnMapping.mode"
                    && !value
                        .as_str()
                        .is_some_and(|mode| mode.eq_ignore_ascii_case("none"))
        });
        let demand = feature
            .map(|it| format!("the feature {it}"))
            .or(rule.map(|(_, what)| (*what).to_owned()))
            .or(foreign)
            .or(property.map(|(name, _)| format!("the property {name}")));
        match demand {
            Some(demand) => Err(Error::unsupported(format!(
                "the Delta table {} has {demand}, which Lakehead cannot keep to when it writes. \
                 Drop it with the tool that added it.",
                self.root()
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn definition(&self) -> (Json, Json) {
        let table = self.log().snapshot.table_configuration();
        (json!(table.protocol()), json!(table.metadata()))
    }
}

fn schema_of(metadata: &Json) -> Json {
    serde_json::from_str(metadata["schemaString"].as_str().unwrap_or_default()).unwrap_or_default()
}

/// A type in `spelled` that is read as some other, and so would be written back as that.
fn foreign_type(spelled: &Json) -> Option<&str> {
    match spelled.as_str().or(spelled["type"].as_str())? {
        "struct" => {
            let mut fields = spelled["fields"].as_array()?.iter();
            fields.find_map(|it| foreign_type(&it["type"]))
        }
        "array" => foreign_type(&spelled["elementType"]),
        "map" => foreign_type(&spelled["keyType"]).or(foreign_type(&spelled["valueType"])),
        name @ ("variant" | "void" | "udt") => Some(name),
        name => name.starts_with("interval").then_some(name),
    }
}

/// The features that a writer must know.
pub(super) fn features(protocol: &Json) -> Vec<&str> {
    let version = protocol["minWriterVersion"].as_u64().unwrap_or(0);
    match protocol["writerFeatures"].as_array() {
        Some(listed) => listed.iter().filter_map(Json::as_str).collect(),
        None => LEGACY_FEATURES
            .iter()
            .filter(|it| it.0 <= version)
            .map(|it| it.1)
            .collect(),
    }
}

fn with_zoneless_time(protocol: &Json) -> Json {
    let writers = [features(protocol), vec![ZONELESS_TIME]].concat();
    // The two lists must agree, which the two versions before them need not have.
    let binds_readers = |name: &&str| {
        let mut listed = protocol["readerFeatures"].as_array().into_iter().flatten();
        matches!(*name, ZONELESS_TIME | "columnMapping")
            || listed.any(|it| it.as_str() == Some(*name))
    };
    let readers: Vec<&str> = writers.iter().copied().filter(binds_readers).collect();
    json!({"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": readers, "writerFeatures": writers})
}
