//! A table's columns, as the metadata has them and as a query sees them.

use arrow::datatypes::{DataType, Fields};
use lakehead_connector::{Result, Value};
use lakehead_formats::{FieldIds, MappedName, normalize};
use serde::Deserialize;
use serde_json::Value as Json;

use crate::error::{unreadable, unsupported};
use crate::values::Primitive;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Schema {
    #[serde(default)]
    pub(crate) schema_id: i32,
    pub(crate) fields: Vec<Field>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Field {
    pub(crate) id: i32,
    pub(crate) name: String,
    #[serde(rename = "type")]
    kind: Type,
    /// Its value in the rows from before it was added.
    initial_default: Option<Json>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, rename_all_fields = "kebab-case")]
enum Type {
    Named(String),
    Struct {
        fields: Vec<Field>,
    },
    List {
        element_id: i32,
        element: Box<Type>,
    },
    Map {
        key_id: i32,
        key: Box<Type>,
        value_id: i32,
        value: Box<Type>,
    },
}

impl Type {
    fn arrow(&self) -> Result<DataType> {
        use arrow::datatypes::Field;
        Ok(match self {
            Self::Named(name) => Primitive::named(name)
                .ok_or_else(|| unsupported(format_args!("it has the type {name}")))?
                .arrow(),
            Self::Struct { fields } => {
                if let Some(field) = fields.iter().find(|field| field.initial_default.is_some()) {
                    return Err(unsupported(format_args!(
                        "its nested field {} has a default",
                        field.name
                    )));
                }
                DataType::Struct(columns(fields)?)
            }
            Self::List { element, .. } => DataType::new_list(element.arrow()?, true),
            Self::Map { key, value, .. } => {
                let (key, value) = (
                    Field::new("key", key.arrow()?, false),
                    Field::new("value", value.arrow()?, true),
                );
                Field::new_map("", "entries", key, value, false, true)
                    .data_type()
                    .clone()
            }
        })
    }

    /// The ids of the UUIDs in it, if it has this `id`. Those of its structs' fields are left out.
    fn uuids(&self, id: i32) -> Vec<i32> {
        match self {
            Self::Named(name) if name == "uuid" => vec![id],
            Self::List {
                element_id,
                element,
            } => element.uuids(*element_id),
            Self::Map {
                key_id,
                key,
                value_id,
                value,
            } => [key.uuids(*key_id), value.uuids(*value_id)].concat(),
            _ => Vec::new(),
        }
    }

    /// The fields of the structs in it, at any depth.
    fn fields(&self) -> Vec<&Field> {
        match self {
            Self::Named(_) => Vec::new(),
            Self::Struct { fields } => all_fields(fields),
            Self::List { element, .. } => element.fields(),
            Self::Map { key, value, .. } => [key.fields(), value.fields()].concat(),
        }
    }
}

impl Field {
    pub(crate) fn primitive(&self) -> Option<Primitive> {
        match &self.kind {
            Type::Named(name) => Primitive::named(name),
            _ => None,
        }
    }

    fn default(&self) -> Result<Option<Value>> {
        let parse = |json| {
            let kind = self.primitive().ok_or_else(|| {
                unsupported(format_args!(
                    "the nested column {} has a default",
                    self.name
                ))
            })?;
            kind.of_json(json)
                .ok_or_else(|| unreadable(format_args!("the default of {} is {json}", self.name)))
        };
        self.initial_default.as_ref().map(parse).transpose()
    }
}

/// `fields`, each followed by those within it.
pub(crate) fn all_fields(fields: &[Field]) -> Vec<&Field> {
    fields
        .iter()
        .flat_map(|field| [field].into_iter().chain(field.kind.fields()))
        .collect()
}

fn columns(fields: &[Field]) -> Result<Fields> {
    let column = |field: &Field| {
        let data_type = field
            .kind
            .arrow()
            .map_err(|error| error.at(format_args!("column {}", field.name)))?;
        Ok(arrow::datatypes::Field::new(&field.name, data_type, true))
    };
    fields.iter().map(column).collect()
}

/// Some columns, and how they are found in files.
pub(crate) struct Columns {
    pub(crate) fields: Vec<Field>,
    pub(crate) arrow: Fields,
    pub(crate) ids: FieldIds,
    /// The value of each that has one in the files that lack it.
    defaults: Vec<(String, Value)>,
}

impl Columns {
    pub(crate) fn new(fields: Vec<Field>, mapping: &[MappedName]) -> Result<Self> {
        let all = all_fields(&fields);
        let names = all
            .iter()
            .map(|field| (field.id, field.name.clone()))
            .collect();
        let uuids = all
            .iter()
            .flat_map(|field| field.kind.uuids(field.id))
            .collect();
        let default = |field: &Field| {
            field
                .default()
                .map(|value| Some((field.name.clone(), value?)))
                .transpose()
        };
        Ok(Self {
            arrow: normalize(&columns(&fields)?),
            ids: FieldIds {
                names,
                uuids,
                mapping: Some(mapping.to_vec()),
            },
            defaults: fields.iter().filter_map(default).collect::<Result<_>>()?,
            fields,
        })
    }

    /// The values of those that a file may lack, given what its partition says of some ids.
    pub(crate) fn implied<'a>(
        &self,
        identities: impl Iterator<Item = (i32, &'a Value)>,
    ) -> Vec<(String, Value)> {
        let named = identities.filter_map(|(id, value)| {
            Some((
                self.fields
                    .iter()
                    .find(|field| field.id == id)?
                    .name
                    .clone(),
                value.clone(),
            ))
        });
        named.chain(self.defaults.iter().cloned()).collect()
    }

    /// Those of a file of position deletes.
    pub(crate) fn of_positions() -> Result<Self> {
        let field = |id, name: &str, kind: &str| Field {
            id,
            name: name.to_owned(),
            kind: Type::Named(kind.to_owned()),
            initial_default: None,
        };
        let fields = [
            field(FILE_PATH, "file_path", "string"),
            field(POSITION, "pos", "long"),
        ];
        let mapped = |field: &Field| MappedName {
            names: vec![field.name.clone()],
            field_id: Some(field.id),
            fields: Vec::new(),
        };
        let mapping = fields.each_ref().map(mapped);
        Self::new(fields.into(), &mapping)
    }
}

/// The ids that the format reserves for the columns of position deletes.
pub(crate) const FILE_PATH: i32 = 2_147_483_546;
const POSITION: i32 = 2_147_483_545;
