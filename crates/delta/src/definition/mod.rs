//! A table's protocol and metadata: what they say of its columns, what they ask of a writer, and
//! how they change with the columns.

mod alter;
mod settings;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use lakehead_connector::{Error, Result, TableSchema};
use lakehead_formats::normalize;
use lakehead_table::spark_schema::{self, DECLARED_TEXT};
use lakehead_table::{Check, INFERRED_TYPES, Layout, Rules};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde_json::{Value as Json, json};

use crate::actions::{Protocol, TableMetadata, milliseconds, unreadable};
use crate::features::{DELETION_VECTORS, TYPE_WIDENING};
use crate::types::foreign_type;

const MAPPING_MODE: &str = "delta.columnMapping.mode";
const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
const COLUMN_ID: &str = "delta.columnMapping.id";
const STORED_NAME: &str = "delta.columnMapping.physicalName";
const ENABLES_VECTORS: &str = "delta.enableDeletionVectors";
pub(crate) const ENABLES_FEED: &str = "delta.enableChangeDataFeed";
/// Properties that list stored names, as JSON.
const PRIMARY_KEY: &str = "lakehead.primaryKey";
const DROPPED: &str = "lakehead.droppedColumns";

/// What a field's metadata holds when it asks a writer to compute values.
const COMPUTED: [(&str, &str); 3] = [
    ("delta.generationExpression", "a generated column"),
    ("delta.identity.start", "an identity column"),
    ("CURRENT_DEFAULT", "a column with a default"),
];

#[derive(Clone)]
pub(crate) struct Definition {
    pub(crate) protocol: Protocol,
    pub(crate) metadata: TableMetadata,
    /// The metadata's schema, parsed.
    schema: Json,
}

impl Definition {
    pub(crate) fn new(protocol: Protocol, metadata: TableMetadata) -> Result<Self> {
        protocol.check_readable()?;
        // A later form of these must not pass for a table with no key.
        for name in [PRIMARY_KEY, DROPPED] {
            if metadata
                .property(name)
                .is_some_and(|list| serde_json::from_str::<Vec<String>>(list).is_err())
            {
                return Err(Error::unsupported(format!(
                    "its property {name} is no list of names."
                ))
                .with_hint("Upgrade Lakehead."));
            }
        }
        let schema = serde_json::from_str(&metadata.schema_string).map_err(unreadable)?;
        Ok(Self {
            protocol,
            metadata,
            schema,
        })
    }

    /// That of a new table with the id `id`, at the lowest protocol that its types allow.
    pub(crate) fn for_layout(id: &str, layout: &Layout) -> Self {
        let key = &layout.rules.primary_key;
        let required = layout
            .rules
            .not_null
            .iter()
            .map(|column| column.name())
            .chain(key);
        let required = required.map(|name| json!({"name": name, "nullable": false}));
        let metadata = TableMetadata {
            id: id.to_owned(),
            format: json!({"provider": "parquet", "options": {}}),
            partition_columns: layout
                .schema
                .keys()
                .iter()
                .map(|key| key.name().clone())
                .collect(),
            configuration: layout
                .is_inferred
                .then(|| (INFERRED_TYPES.to_owned(), Some(true.to_string())))
                .into_iter()
                .collect(),
            created_time: Some(milliseconds(SystemTime::now()) as i64),
            ..TableMetadata::default()
        };
        let schema = json!({"fields": required.collect::<Json>()});
        let mut definition = Self {
            protocol: Protocol::lowest(),
            metadata,
            schema,
        };
        if !key.is_empty() {
            definition.protocol = definition.protocol.with(DELETION_VECTORS);
            definition.set(ENABLES_VECTORS, "true");
            definition.set(PRIMARY_KEY, &json!(key).to_string());
        }
        definition.with_columns(layout.schema.columns().fields())
    }

    /// This definition with other [storable](crate::types::storable) columns. What it makes up for
    /// them is the same each time, so that a commit agrees with the tasks that wrote its files.
    pub(crate) fn with_columns(&self, columns: &Fields) -> Self {
        let mut new = self.clone();
        new.schema = spark_schema::spell(&DataType::Struct(columns.clone()), &self.schema);
        if self.maps_columns() {
            let mut last = self.max_column_id();
            each_field(&mut new.schema, &mut |field| {
                if field["metadata"][COLUMN_ID].is_null() {
                    last += 1;
                    field["metadata"][COLUMN_ID] = last.into();
                    // Two writers that each add another column must not give those one name.
                    let hash = crc32fast::hash(
                        format!("{}{}", self.metadata.id, field["name"]).as_bytes(),
                    );
                    field["metadata"][STORED_NAME] = format!("col-{last}-{hash:08x}").into();
                }
            });
            new.set(MAX_COLUMN_ID, &last.to_string());
        }
        new.metadata.schema_string = new.schema.to_string();
        new.protocol = self.protocol.allowing(columns);
        new
    }

    /// This definition with the columns and the properties of an `earlier` one. What describes the
    /// log, and not the rows, stays.
    pub(crate) fn restored(&self, earlier: &Self) -> Self {
        let stays = |name: &str| {
            name.starts_with("lakehead.")
                || name == MAX_COLUMN_ID
                || name.to_lowercase().contains("incommittimestamp")
        };
        let mut restored = Self {
            protocol: self.protocol.clone(),
            ..earlier.clone()
        };
        restored
            .metadata
            .configuration
            .retain(|name, _| !stays(name));
        let kept = self
            .metadata
            .configuration
            .iter()
            .filter(|(name, _)| stays(name));
        restored
            .metadata
            .configuration
            .extend(kept.map(|(name, value)| (name.clone(), value.clone())));
        restored
    }

    pub(crate) fn set(&mut self, name: &str, value: &str) {
        self.metadata
            .configuration
            .insert(name.to_owned(), Some(value.to_owned()));
    }

    /// The table's columns, as a query sees them.
    pub(crate) fn schema(&self) -> Result<TableSchema> {
        TableSchema::new(normalize(&self.declared()?))
            .partitioned_by(&self.metadata.partition_columns)
    }

    /// The same `schema` under the files' names, with their field ids as metadata.
    pub(crate) fn stored(&self, schema: &TableSchema) -> Result<TableSchema> {
        let is_mapped = self.maps_columns();
        if !is_mapped
            && !self
                .declared()?
                .iter()
                .any(|column| column.data_type().is_nested())
        {
            return Ok(schema.clone());
        }
        let label = |field: &Json| {
            if !is_mapped {
                return spark_schema::own_name(field);
            }
            let (name, id) = (
                field["metadata"][STORED_NAME].as_str()?,
                field["metadata"][COLUMN_ID].as_i64()?,
            );
            Some((
                name.to_owned(),
                [(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())].into(),
            ))
        };
        let columns: Fields = spark_schema::read(&self.schema, &label)?
            .iter()
            .map(nullable)
            .collect();
        let stored_name = |key: &FieldRef| {
            Ok::<_, Error>(
                columns[schema.columns().index_of(key.name())?]
                    .name()
                    .clone(),
            )
        };
        let keys: Vec<_> = schema
            .keys()
            .iter()
            .map(stored_name)
            .collect::<Result<_>>()?;
        TableSchema::new(columns).partitioned_by(keys)
    }

    /// The stored name for each field id, if files are matched by id.
    pub(crate) fn names_by_id(&self) -> BTreeMap<i32, String> {
        let mut names = BTreeMap::new();
        if self.maps_columns() && self.metadata.says(MAPPING_MODE, "id") {
            each_field(&mut self.schema.clone(), &mut |field| {
                let id = field["metadata"][COLUMN_ID]
                    .as_i64()
                    .and_then(|id| i32::try_from(id).ok());
                names.extend(id.zip(field["metadata"][STORED_NAME].as_str().map(str::to_owned)));
            });
        }
        names
    }

    /// The columns of the primary key.
    pub(crate) fn primary_key(&self) -> Vec<String> {
        let columns = self.schema["fields"].as_array().into_iter().flatten();
        let named = |stored: String| {
            let column = columns
                .clone()
                .find(|column| self.stored_name(column) == stored);
            column
                .and_then(|column| column["name"].as_str())
                .map_or(stored, str::to_owned)
        };
        self.listed(PRIMARY_KEY).into_iter().map(named).collect()
    }

    /// The stored names of the columns and fields that Lakehead has dropped.
    pub(crate) fn dropped(&self) -> Vec<String> {
        match self.maps_columns() {
            true => self.listed(DROPPED),
            false => Vec::new(),
        }
    }

    /// Whether more fields have had an id than it has, and than Lakehead has dropped.
    pub(crate) fn has_dropped_unnamed(&self) -> bool {
        let mut known = self.listed(DROPPED).len();
        if self.maps_columns() {
            each_field(&mut self.schema.clone(), &mut |_| known += 1);
        }
        let given = self
            .metadata
            .property(MAX_COLUMN_ID)
            .and_then(|id| id.parse::<usize>().ok());
        self.maps_columns() && given > Some(known)
    }

    pub(crate) fn writes_vectors(&self) -> bool {
        self.protocol.has(DELETION_VECTORS) && self.metadata.says(ENABLES_VECTORS, "true")
    }

    pub(crate) fn widens_types(&self) -> bool {
        self.protocol.has(TYPE_WIDENING) || self.protocol.has("typeWidening-preview")
    }

    fn listed(&self, property: &str) -> Vec<String> {
        let names = self.metadata.property(property).map(serde_json::from_str);
        names.and_then(Result::ok).unwrap_or_default()
    }

    fn stored_name<'a>(&self, field: &'a Json) -> &'a str {
        let mapped = field["metadata"][STORED_NAME]
            .as_str()
            .filter(|_| self.maps_columns());
        mapped.or(field["name"].as_str()).unwrap_or_default()
    }

    /// What every row must meet, apart from having its primary key.
    pub(crate) fn rules(&self) -> Result<Rules> {
        let (columns, key) = (self.declared()?, self.primary_key());
        let others = columns.iter().filter(|column| !key.contains(column.name()));
        let mut rules = Rules::of_columns(&others.cloned().collect());
        for (name, sql) in &self.metadata.configuration {
            let name = name
                .to_lowercase()
                .strip_prefix("delta.constraints.")
                .map(str::to_owned);
            rules
                .checks
                .extend(name.zip(sql.clone()).map(|(name, sql)| Check { name, sql }));
        }
        let mut invariants = Vec::new();
        each_field(&mut self.schema.clone(), &mut |field| {
            invariants.extend(
                field["metadata"]["delta.invariants"]
                    .as_str()
                    .map(str::to_owned),
            );
        });
        for invariant in invariants {
            let invariant: Json = serde_json::from_str(&invariant).map_err(unreadable)?;
            let sql = invariant["expression"]["expression"]
                .as_str()
                .unwrap_or_default()
                .to_owned();
            rules.checks.push(Check {
                name: "invariant".to_owned(),
                sql,
            });
        }
        rules.checks.extend(
            self.schema["fields"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(longest_text),
        );
        Ok(rules)
    }

    /// Refuses a table that asks of its writers what Lakehead cannot do.
    pub(crate) fn check_writable(&self, root: &str) -> Result<()> {
        let mut computed = None;
        each_field(&mut self.schema.clone(), &mut |field| {
            let found = COMPUTED
                .iter()
                .find(|(key, _)| !field["metadata"][key].is_null());
            computed = computed.take().or(found.map(|(_, what)| {
                format!("{what}, {}", field["name"].as_str().unwrap_or_default())
            }));
        });
        let foreign = foreign_type(&self.schema).map(|name| format!("a column of the type {name}"));
        match self
            .protocol
            .unmet_demand()
            .or(computed)
            .or(foreign)
            .or_else(|| self.nested_text_limit())
        {
            Some(demand) => Err(Error::unsupported(format!(
                "the Delta table {root} has {demand}, which Lakehead cannot honour when it writes."
            ))
            .with_hint("Drop it with the tool that added it.")),
            None => Ok(()),
        }
    }

    /// A `VARCHAR(n)` that is no column of its own, and so has no check among the rules.
    fn nested_text_limit(&self) -> Option<String> {
        let is_unchecked = |column: &&Json| {
            let mut has_limit = false;
            each_field(&mut json!({"fields": [column]}), &mut |field| {
                has_limit |= !field["metadata"][DECLARED_TEXT].is_null()
            });
            has_limit && longest_text(column).is_none()
        };
        let column = self.schema["fields"]
            .as_array()?
            .iter()
            .find(is_unchecked)?;
        Some(format!(
            "a VARCHAR(n) within the column {}",
            column["name"].as_str()?
        ))
    }

    /// The columns with the nullability that they were declared with.
    fn declared(&self) -> Result<Fields> {
        spark_schema::read(&self.schema, &spark_schema::own_name)
    }

    pub(crate) fn maps_columns(&self) -> bool {
        self.protocol.allows_column_mapping()
            && ["name", "id"]
                .iter()
                .any(|mode| self.metadata.says(MAPPING_MODE, mode))
    }

    fn max_column_id(&self) -> i64 {
        let mut max = self
            .metadata
            .property(MAX_COLUMN_ID)
            .and_then(|text| text.parse().ok())
            .unwrap_or(0);
        each_field(&mut self.schema.clone(), &mut |field| {
            max = max.max(field["metadata"][COLUMN_ID].as_i64().unwrap_or(0))
        });
        max
    }
}

/// Visits the fields of every struct within a spelled type.
fn each_field(spelled: &mut Json, visit: &mut impl FnMut(&mut Json)) {
    for (key, part) in spelled.as_object_mut().into_iter().flatten() {
        match (key.as_str(), part) {
            ("fields", Json::Array(fields)) => fields.iter_mut().for_each(|field| {
                visit(field);
                each_field(field, visit);
            }),
            ("type" | "elementType" | "keyType" | "valueType", part) => each_field(part, visit),
            _ => {}
        }
    }
}

/// Spark stores `VARCHAR(n)` as text with a note, and keeps to its length.
fn longest_text(column: &Json) -> Option<Check> {
    let declared = column["metadata"][DECLARED_TEXT].as_str()?;
    let length: u32 = declared
        .trim_start_matches("var")
        .strip_prefix("char(")?
        .strip_suffix(')')?
        .parse()
        .ok()?;
    let name = format!("`{}`", column["name"].as_str()?.replace('`', "``"));
    Some(Check {
        name: declared.to_owned(),
        sql: format!("{name} IS NULL OR length({name}) <= {length}"),
    })
}

/// Files are written with every part optional, as rows arrive. Only the fields of a struct stay
/// required, since pyarrow cannot read them as that otherwise where their struct is null.
fn nullable(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => {
            let as_declared = |field: &FieldRef| {
                nullable(field)
                    .as_ref()
                    .clone()
                    .with_nullable(field.is_nullable())
            };
            DataType::Struct(fields.iter().map(as_declared).collect())
        }
        DataType::List(element) => DataType::List(nullable(element)),
        DataType::Map(entry, sorted) if let DataType::Struct(parts) = entry.data_type() => {
            let key = nullable(&parts[0]).as_ref().clone().with_nullable(false);
            DataType::Map(
                Field::new_struct(entry.name(), vec![key.into(), nullable(&parts[1])], false)
                    .into(),
                *sorted,
            )
        }
        other => other.clone(),
    };
    Arc::new(
        field
            .as_ref()
            .clone()
            .with_data_type(data_type)
            .with_nullable(true),
    )
}
