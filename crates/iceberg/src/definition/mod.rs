//! A table's columns and properties, as they are or as a commit is to leave them.

mod alter;
mod names;

use std::collections::HashMap;

use arrow::datatypes::{self, DataType, Fields, TimeUnit};
use lakehead_connector::{Error, Result, type_name};
use lakehead_formats::with_field_id;
use lakehead_table::Rules;

pub(crate) use self::alter::alteration_between;
use self::names::Names;
use crate::metadata::TableMetadata;
use crate::properties::{HAS_PRIMARY_KEY, Properties};
use crate::schema::{Field, Schema, Type, all_fields, columns};
use crate::values::Primitive;

type Leaf = fn(Primitive) -> DataType;

#[derive(Clone)]
pub(crate) struct Definition {
    pub(crate) schema: Schema,
    /// The highest id that any field has had.
    pub(crate) last_id: i32,
    pub(crate) names: Names,
    pub(crate) properties: Properties,
}

/// See [`lakehead_table::storable`].
pub(crate) fn storable(columns: &Fields) -> Result<Fields> {
    lakehead_table::storable(columns, |data_type| match data_type {
        DataType::Int8 | DataType::Int16 => Ok(DataType::Int32),
        DataType::Time32(_) | DataType::Time64(_) => Ok(DataType::Time64(TimeUnit::Microsecond)),
        other => Err(
            Error::unsupported(format!("Iceberg has no type for {}.", type_name(other)))
                .with_hint("Cast it, for instance to VARCHAR."),
        ),
    })
}

impl Definition {
    /// That of a table which is yet to have columns.
    pub(crate) fn empty() -> Self {
        let schema = Schema {
            schema_id: 0,
            fields: Vec::new(),
            identifier_field_ids: Vec::new(),
        };
        Self {
            schema,
            last_id: 0,
            names: Names::default(),
            properties: Properties::new(),
        }
    }

    /// That of `table`, with one of its schemas.
    pub(crate) fn new(table: &TableMetadata, schema: &Schema) -> Result<Self> {
        Ok(Self {
            schema: schema.clone(),
            last_id: table.last_column_id,
            names: Names::of(table)?,
            properties: table.properties.clone(),
        })
    }

    /// The same with just these columns, which are storable. Those that it has under their names keep their ids.
    pub(crate) fn with_columns(&self, columns: &Fields) -> Self {
        let mut new = self.clone();
        new.schema.fields = new.fields(&self.schema.fields, columns);
        let kept = all_fields(&new.schema.fields);
        let identifiers = Vec::from_iter(
            self.schema
                .identifier_field_ids
                .iter()
                .copied()
                .filter(|&id| kept.iter().any(|field| field.id == id)),
        );
        new.schema.identifier_field_ids = identifiers;
        new.names.cover(&new.schema);
        new
    }

    fn fields(&mut self, known: &[Field], wanted: &Fields) -> Vec<Field> {
        let known: HashMap<_, _> = known.iter().map(|field| (&field.name, field)).collect();
        let field = |wanted: &datatypes::FieldRef| {
            let (old, new_id) = (known.get(wanted.name()).copied(), self.last_id + 1);
            let mut field = old.cloned().unwrap_or_else(|| {
                Field::new(new_id, wanted.name(), Type::Struct { fields: Vec::new() })
            });
            if !old.is_some_and(|old| can_become(&old.kind, wanted.data_type())) {
                (self.last_id, field.id) = (new_id, new_id);
                old.inspect(|old| self.names.pass_on(old.id, new_id));
            }
            field.kind = self.kind(
                old.map(|old| &old.kind),
                wanted.data_type(),
                field.id == new_id,
            );
            field
        };
        wanted.iter().map(field).collect()
    }

    /// The type for `wanted` that keeps most of the one that is `known`. The parts of one that `is_new` get new ids.
    fn kind(&mut self, known: Option<&Type>, wanted: &DataType, is_new: bool) -> Type {
        let mut part = |known: Option<(&i32, &Type)>, wanted: &datatypes::Field| {
            let id = known
                .filter(|_| !is_new)
                .map_or(self.last_id + 1, |(&id, _)| id);
            self.last_id = self.last_id.max(id);
            (
                id,
                Box::new(self.kind(known.map(|(_, kind)| kind), wanted.data_type(), is_new)),
            )
        };
        match (known, wanted) {
            (Some(Type::Struct { fields }), DataType::Struct(wanted)) => Type::Struct {
                fields: self.fields(fields, wanted),
            },
            (_, DataType::Struct(wanted)) => Type::Struct {
                fields: self.fields(&[], wanted),
            },
            (_, DataType::List(wanted)) => {
                let (known, element_required) = match known {
                    Some(Type::List {
                        element_id,
                        element,
                        element_required,
                    }) => (Some((element_id, &**element)), *element_required),
                    _ => (None, false),
                };
                let (element_id, element) = part(known, wanted);
                Type::List {
                    element_id,
                    element,
                    element_required,
                }
            }
            (_, DataType::Map(entry, _)) if let DataType::Struct(wanted) = entry.data_type() => {
                let (key, value, value_required) = match known {
                    Some(Type::Map {
                        key_id,
                        key,
                        value_id,
                        value,
                        value_required,
                    }) => (
                        Some((key_id, &**key)),
                        Some((value_id, &**value)),
                        *value_required,
                    ),
                    _ => (None, None, false),
                };
                let ((key_id, key), (value_id, value)) =
                    (part(key, &wanted[0]), part(value, &wanted[1]));
                Type::Map {
                    key_id,
                    key,
                    value_id,
                    value,
                    value_required,
                }
            }
            (Some(known), _) if known.primitive().is_some_and(|own| reads_as(own, wanted)) => {
                known.clone()
            }
            _ => Type::Named(Primitive::name_for(wanted)),
        }
    }

    /// Its columns under their stored names and with their ids, where each primitive type is what `leaf` makes of it.
    pub(crate) fn stored(&self, leaf: Leaf) -> Fields {
        self.label_all(&self.schema.fields, leaf)
    }

    fn label_all(&self, fields: &[Field], leaf: Leaf) -> Fields {
        fields
            .iter()
            .map(|field| self.label(field.id, self.names.stored(field.id), &field.kind, leaf))
            .collect()
    }

    fn label(&self, id: i32, name: &str, kind: &Type, leaf: Leaf) -> datatypes::Field {
        let data_type = match kind {
            Type::Named(_) => kind.primitive().map_or(DataType::Null, leaf),
            Type::Struct { fields } => DataType::Struct(self.label_all(fields, leaf)),
            Type::List {
                element_id,
                element,
                ..
            } => DataType::List(self.label(*element_id, "element", element, leaf).into()),
            Type::Map {
                key_id,
                key,
                value_id,
                value,
                ..
            } => {
                let parts = vec![
                    self.label(*key_id, "key", key, leaf).with_nullable(false),
                    self.label(*value_id, "value", value, leaf),
                ];
                DataType::Map(
                    datatypes::Field::new_struct("key_value", parts, false).into(),
                    false,
                )
            }
        };
        with_field_id(datatypes::Field::new(name, data_type, true), id)
    }

    pub(crate) fn primary_key(&self) -> Vec<String> {
        let ids = self
            .schema
            .identifier_field_ids
            .iter()
            .filter(|_| self.properties.contains_key(HAS_PRIMARY_KEY));
        ids.filter_map(|&id| {
            Some(
                self.schema
                    .fields
                    .iter()
                    .find(|column| column.id == id)?
                    .name
                    .clone(),
            )
        })
        .collect()
    }

    /// What its rows must meet, apart from its primary key.
    pub(crate) fn rules(&self) -> Result<Rules> {
        let key = self.primary_key();
        let others = columns(&self.schema.fields)?
            .iter()
            .filter(|column| !key.contains(column.name()))
            .cloned()
            .collect();
        Ok(Rules::of_columns(&others))
    }

    /// Its properties as a metadata file is to have them.
    pub(crate) fn into_properties(mut self) -> Properties {
        self.names.store(&self.schema, &mut self.properties);
        self.properties
    }
}

fn reads_as(own: Primitive, wanted: &DataType) -> bool {
    own.arrow() == *wanted || own.arrow().is_string() && wanted.is_string()
}

/// Whether a field may keep its id as it gets the type `wanted`. Those within a struct are judged one by one.
fn can_become(known: &Type, wanted: &DataType) -> bool {
    match (known, wanted) {
        (Type::Struct { .. }, DataType::Struct(_)) => true,
        (Type::List { element, .. }, DataType::List(wanted)) => {
            can_become(element, wanted.data_type())
        }
        (Type::Map { key, value, .. }, DataType::Map(entry, _))
            if let DataType::Struct(parts) = entry.data_type() =>
        {
            can_become(key, parts[0].data_type()) && can_become(value, parts[1].data_type())
        }
        _ => known
            .primitive()
            .filter(|_| !wanted.is_nested())
            .is_some_and(|own| {
                reads_as(own, wanted)
                    || Primitive::named(&Primitive::name_for(wanted))
                        .is_some_and(|wider| own.promotes_to(wider))
            }),
    }
}
