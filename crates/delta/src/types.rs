//! The types that Delta has.

use arrow::datatypes::{DataType, Fields};
use lakehead_connector::{Error, Result, type_name};
use serde_json::Value as Json;

/// See [`lakehead_table::storable`].
pub(crate) fn storable(columns: &Fields) -> Result<Fields> {
    lakehead_table::storable(columns, |data_type| match data_type {
        DataType::Int8 | DataType::Int16 => Ok(data_type.clone()),
        other => Err(Error::unsupported(format!(
            "Delta has no type for {}. Cast it, for instance to VARCHAR.",
            type_name(other)
        ))),
    })
}

/// Whether a timestamp with no zone is anywhere in the type. It takes a table feature.
pub(crate) fn has_zoneless_time(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => fields
            .iter()
            .any(|field| has_zoneless_time(field.data_type())),
        DataType::List(inner) | DataType::Map(inner, _) => has_zoneless_time(inner.data_type()),
        other => matches!(other, DataType::Timestamp(_, None)),
    }
}

/// A type in `spelled` that is read as some other, and so would be written back as that.
pub(crate) fn foreign_type(spelled: &Json) -> Option<&str> {
    match spelled.as_str().or(spelled["type"].as_str())? {
        "struct" => {
            let mut fields = spelled["fields"].as_array()?.iter();
            fields.find_map(|field| foreign_type(&field["type"]))
        }
        "array" => foreign_type(&spelled["elementType"]),
        "map" => foreign_type(&spelled["keyType"]).or(foreign_type(&spelled["valueType"])),
        name @ ("variant" | "void" | "udt") => Some(name),
        name => name.starts_with("interval").then_some(name),
    }
}
