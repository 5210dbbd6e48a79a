//! The types that Delta has.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use lakehead_connector::{Error, Result, type_name};
use lakehead_formats::normalize;
use serde_json::Value as Json;

/// `columns` in the types that a Delta table gives back, or an error that names one it cannot hold.
/// A column or a field that has held only nulls has no type yet, and is left out.
pub(crate) fn storable(columns: &Fields) -> Result<Fields> {
    Ok(normalize(&fields(&normalize(columns))?))
}

fn fields(given: &Fields) -> Result<Fields> {
    let (mut kept, mut names) = (Vec::new(), HashSet::new());
    for field in given {
        let name = field.name();
        if name.is_empty() || !names.insert(name.to_lowercase()) {
            return Err(Error::invalid(format!(
                "the name '{name}' is empty, or is there twice but for letter case. Rename it."
            )));
        }
        let stored =
            stored(field.data_type()).map_err(|error| error.at(format_args!("column {name}")))?;
        kept.extend(stored.map(|data_type| Field::new(name, data_type, true)));
    }
    Ok(kept.into())
}

fn stored(data_type: &DataType) -> Result<Option<DataType>> {
    use DataType::*;
    // An empty list is a value, so it needs a type now, and text can hold whatever comes.
    let element = |field: &FieldRef| {
        Ok::<_, Error>(Field::new(
            field.name(),
            stored(field.data_type())?.unwrap_or(Utf8),
            field.is_nullable(),
        ))
    };
    Ok(Some(match data_type {
        Null => return Ok(None),
        Struct(given) => {
            return Ok(Some(fields(given)?)
                .filter(|fields| !fields.is_empty())
                .map(Struct));
        }
        List(inner) => List(element(inner)?.into()),
        Map(entry, _) if let Struct(parts) = entry.data_type() => {
            let parts: Fields = parts.iter().map(element).collect::<Result<_>>()?;
            Map(Field::new_struct("entries", parts, false).into(), false)
        }
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Timestamp(_, zone) => Timestamp(TimeUnit::Microsecond, zone.as_ref().map(|_| "UTC".into())),
        Boolean
        | Int8
        | Int16
        | Int32
        | Int64
        | Float32
        | Float64
        | Utf8
        | Utf8View
        | Binary
        | Date32
        | Decimal128(_, 0..) => data_type.clone(),
        other => {
            return Err(Error::unsupported(format!(
                "Delta has no type for {}. Cast it, for instance to VARCHAR.",
                type_name(other)
            )));
        }
    }))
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
