//! Matches a file's fields to a table's by their ids, at any depth.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, make_array};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use lakehead_connector::{Error, Result};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde::{Deserialize, Serialize};

use crate::types::{children, with_children};

/// How a table's fields are found in its Parquet files. The default finds them by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FieldIds {
    /// The name of the column or field with each id.
    pub names: BTreeMap<i32, String>,
    /// The ids of the fields that have none in a file. With this, no field is found by its name in the table.
    pub mapping: Option<Vec<MappedName>>,
    /// Those whose 16 bytes are a UUID, whether or not a file says so.
    pub uuids: BTreeSet<i32>,
}

/// The id of the fields that have one of some names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct MappedName {
    /// The names.
    pub names: Vec<String>,
    /// The id, if the table has such a field.
    pub field_id: Option<i32>,
    /// The same for the fields within them. The parts of a list and a map are called `element`, `key` and `value`.
    #[serde(default)]
    pub fields: Vec<Self>,
}

impl FieldIds {
    /// A file's `columns` under the table's names. `written` are the same with their ids as metadata.
    pub(crate) fn rename(&self, columns: &Fields, written: &Fields) -> Result<Fields> {
        let mapping = self.mapping.as_deref();
        if mapping.is_some_and(<[_]>::is_empty)
            && written.iter().all(|field| id_of(field).is_none())
        {
            return Err(Error::invalid(
                "its columns have no ids, and the table has no mapping from names to ids.",
            )
            .with_hint("Set the table's property schema.name-mapping.default."));
        }
        Ok(self.rename_fields(columns, written, mapping.unwrap_or_default()))
    }

    fn rename_fields(
        &self,
        fields: &[FieldRef],
        written: &[FieldRef],
        mapping: &[MappedName],
    ) -> Fields {
        let rename = |(position, (field, written)): (usize, (&FieldRef, &FieldRef))| {
            let mapped = find(mapping, written.name());
            let name = match id_of(written)
                .or(mapped.and_then(|mapped| mapped.field_id))
                .and_then(|id| self.names.get(&id))
            {
                Some(name) => name.clone(),
                None if self.mapping.is_some() => format!("\0{position}"),
                None => field.name().clone(),
            };
            self.rename_within(field, written, mapped).with_name(name)
        };
        fields.iter().zip(written).enumerate().map(rename).collect()
    }

    fn rename_within(&self, field: &Field, written: &Field, mapped: Option<&MappedName>) -> Field {
        let mapping = mapped.map_or(&[][..], |mapped| &mapped.fields);
        let parts = |field: &Field, written: &Field, names: &[&str]| {
            let parts = children(field.data_type())
                .iter()
                .zip(children(written.data_type()))
                .zip(names);
            let parts = parts.map(|((part, written), name)| {
                self.rename_within(part, written, find(mapping, name))
            });
            with_children(field, parts.collect())
        };
        match (field.data_type(), children(written.data_type())) {
            (DataType::Struct(fields), written) => {
                with_children(field, self.rename_fields(fields, written, mapping))
            }
            (DataType::Map(entry, _), [written]) => {
                with_children(field, vec![parts(entry, written, &["key", "value"])].into())
            }
            _ => parts(field, written, &["element"]),
        }
    }
}

/// The names that lead to each of `fields`, and to those within them, that has an id. They lie at `above`.
pub(crate) fn paths_by_id<'a>(
    fields: &'a [FieldRef],
    above: &[&'a str],
) -> BTreeMap<i32, Vec<&'a str>> {
    let paths = |field: &'a FieldRef| {
        let path = [above, &[field.name()]].concat();
        paths_by_id(children(field.data_type()), &path)
            .into_iter()
            .chain(id_of(field).map(|id| (id, path)))
    };
    fields.iter().flat_map(paths).collect()
}

/// `field` with the id that a Parquet file is to give it.
pub fn with_field_id(field: Field, id: i32) -> Field {
    field.with_metadata([(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())].into())
}

fn id_of(field: &Field) -> Option<i32> {
    field
        .metadata()
        .get(PARQUET_FIELD_ID_META_KEY)?
        .parse()
        .ok()
}

fn find<'a>(mapping: &'a [MappedName], name: &str) -> Option<&'a MappedName> {
    mapping
        .iter()
        .find(|mapped| mapped.names.iter().any(|known| known == name))
}

/// A column as it was decoded, with the fields of its structs called as in `named`.
pub(crate) fn called_as(column: &ArrayRef, named: &DataType) -> Result<ArrayRef> {
    fn rename(data: ArrayData, named: &DataType) -> Result<ArrayData> {
        let (own, mut fields, mut values) = (
            Field::new("", data.data_type().clone(), true),
            Vec::new(),
            Vec::new(),
        );
        if children(own.data_type()).is_empty() {
            return Ok(data);
        }
        for ((field, child), named) in children(own.data_type())
            .iter()
            .zip(data.child_data())
            .zip(children(named))
        {
            let child = rename(child.clone(), named.data_type())?;
            fields.push(Field::new(
                named.name(),
                child.data_type().clone(),
                field.is_nullable(),
            ));
            values.push(child);
        }
        let data_type = with_children(&own, fields.into()).data_type().clone();
        Ok(data
            .into_builder()
            .data_type(data_type)
            .child_data(values)
            .build()?)
    }
    match column.data_type().is_nested() {
        true => rename(column.to_data(), named).map(make_array),
        false => Ok(Arc::clone(column)),
    }
}
