//! A table's columns, as the metadata has them and as a query sees them.

use arrow::datatypes::{DataType, Fields};
use lakehead_connector::{Result, Value};
use lakehead_formats::{FieldIds, MappedName, normalize};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::error::{unreadable, unsupported};
use crate::values::Primitive;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Schema {
    #[serde(default)]
    pub(crate) schema_id: i32,
    pub(crate) fields: Vec<Field>,
    /// The fields by which other engines take two rows for the same.
    #[serde(default)]
    pub(crate) identifier_field_ids: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Field {
    pub(crate) id: i32,
    pub(crate) name: String,
    #[serde(rename = "type")]
    pub(crate) kind: Type,
    #[serde(default)]
    pub(crate) required: bool,
    /// Its value in the rows from before it was added.
    initial_default: Option<Json>,
    write_default: Option<Json>,
    doc: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, rename_all_fields = "kebab-case")]
pub(crate) enum Type {
    Named(String),
    Struct {
        fields: Vec<Field>,
    },
    List {
        element_id: i32,
        element: Box<Type>,
        #[serde(default)]
        element_required: bool,
    },
    Map {
        key_id: i32,
        key: Box<Type>,
        value_id: i32,
        value: Box<Type>,
        #[serde(default)]
        value_required: bool,
    },
}

impl Schema {
    pub(crate) fn json(&self) -> Json {
        let mut json = Type::Struct {
            fields: self.fields.clone(),
        }
        .json();
        json["schema-id"] = self.schema_id.into();
        json["identifier-field-ids"] = self.identifier_field_ids.clone().into();
        json
    }
}

impl Type {
    fn json(&self) -> Json {
        match self {
            Self::Named(name) => name.as_str().into(),
            Self::Struct { fields } => {
                json!({"type": "struct", "fields": Vec::from_iter(fields.iter().map(Field::json))})
            }
            Self::List {
                element_id,
                element,
                element_required,
            } => {
                json!({"type": "list", "element-id": element_id, "element": element.json(), "element-required": element_required})
            }
            Self::Map {
                key_id,
                key,
                value_id,
                value,
                value_required,
            } => json!({
                "type": "map", "key-id": key_id, "key": key.json(), "value-id": value_id, "value": value.json(), "value-required": value_required,
            }),
        }
    }

    pub(crate) fn primitive(&self) -> Option<Primitive> {
        match self {
            Self::Named(name) => Primitive::named(name),
            _ => None,
        }
    }

    /// What is required in it is not nullable.
    pub(crate) fn arrow(&self) -> Result<DataType> {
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
            Self::List {
                element,
                element_required,
                ..
            } => DataType::new_list(element.arrow()?, !element_required),
            Self::Map {
                key,
                value,
                value_required,
                ..
            } => {
                let (key, value) = (
                    Field::new("key", key.arrow()?, false),
                    Field::new("value", value.arrow()?, !value_required),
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
                ..
            } => element.uuids(*element_id),
            Self::Map {
                key_id,
                key,
                value_id,
                value,
                ..
            } => [key.uuids(*key_id), value.uuids(*value_id)].concat(),
            _ => Vec::new(),
        }
    }

    /// The fields of each struct in it, at any depth.
    fn structs(&self) -> Vec<&[Field]> {
        match self {
            Self::Named(_) => Vec::new(),
            Self::Struct { fields } => structs(fields),
            Self::List { element, .. } => element.structs(),
            Self::Map { key, value, .. } => [key.structs(), value.structs()].concat(),
        }
    }
}

impl Field {
    /// One that may be null.
    pub(crate) fn new(id: i32, name: &str, kind: Type) -> Self {
        Self {
            id,
            name: name.to_owned(),
            kind,
            required: false,
            initial_default: None,
            write_default: None,
            doc: None,
        }
    }

    pub(crate) fn primitive(&self) -> Option<Primitive> {
        self.kind.primitive()
    }

    fn json(&self) -> Json {
        let mut json = json!({"id": self.id, "name": self.name, "required": self.required, "type": self.kind.json()});
        let further = [
            ("doc", &self.doc.as_deref().map(Json::from)),
            ("initial-default", &self.initial_default),
            ("write-default", &self.write_default),
        ];
        for (name, value) in further
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.clone()?)))
        {
            json[name] = value;
        }
        json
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

/// `fields`, and then the fields of each struct within them.
pub(crate) fn structs(fields: &[Field]) -> Vec<&[Field]> {
    [fields]
        .into_iter()
        .chain(fields.iter().flat_map(|field| field.kind.structs()))
        .collect()
}

/// `fields`, and all that are within them.
pub(crate) fn all_fields(fields: &[Field]) -> Vec<&Field> {
    structs(fields).into_iter().flatten().collect()
}

/// What is required is not nullable.
pub(crate) fn columns(fields: &[Field]) -> Result<Fields> {
    let column = |field: &Field| {
        let data_type = field
            .kind
            .arrow()
            .map_err(|error| error.at(format_args!("column {}", field.name)))?;
        Ok(arrow::datatypes::Field::new(
            &field.name,
            data_type,
            !field.required,
        ))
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

    /// Those of a file of position deletes, with or without the data file's path.
    pub(crate) fn of_positions(has_path: bool) -> Result<Self> {
        let field = |id, name, kind: &str| Field::new(id, name, Type::Named(kind.to_owned()));
        let fields = &[
            field(FILE_PATH, "file_path", "string"),
            field(POSITION, "pos", "long"),
        ][usize::from(!has_path)..];
        let mapped = |field: &Field| MappedName {
            names: vec![field.name.clone()],
            field_id: Some(field.id),
            fields: Vec::new(),
        };
        Self::new(fields.into(), &Vec::from_iter(fields.iter().map(mapped)))
    }
}

/// The ids that the format reserves for the columns of position deletes.
pub(crate) const FILE_PATH: i32 = 2_147_483_546;
pub(crate) const POSITION: i32 = 2_147_483_545;
