//! The types that Delta has, and its way to spell them.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use delta_kernel::engine::arrow_conversion::TryFromKernel;
use delta_kernel::schema::StructType;
use lakehead_connector::{Error, Result, find_field, type_name};
use lakehead_formats::normalize;
use serde_json::{Value as Json, json};

/// `columns` in the types that a Delta table gives back, or an error that names one it cannot hold.
/// A column or a field that has held only nulls has no type yet, and is left out.
pub fn storable(columns: &Fields) -> Result<Fields> {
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
        kept.extend(stored.map(|it| Field::new(name, it, true)));
    }
    Ok(kept.into())
}

fn stored(data_type: &DataType) -> Result<Option<DataType>> {
    use DataType::*;
    // An empty list is a value, so it needs a type now, and text can hold whatever comes.
    let element = |it: &FieldRef| {
        Ok::<_, Error>(Field::new(
            it.name(),
            stored(it.data_type())?.unwrap_or(Utf8),
            it.is_nullable(),
        ))
    };
    Ok(Some(match data_type {
        Null => return Ok(None),
        Struct(given) => return Ok(Some(fields(given)?).filter(|it| !it.is_empty()).map(Struct)),
        List(it) => List(element(it)?.into()),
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

/// `known`, with the columns and the nested fields that only `given` has added at the end. Both
/// are [`storable`].
pub fn widened(known: &Fields, given: &Fields) -> Fields {
    let wider = |field: &FieldRef| match find_field(given, field.name()) {
        Some((_, other)) => wider_field(field, other),
        None => FieldRef::clone(field),
    };
    let new = given
        .iter()
        .filter(|it| find_field(known, it.name()).is_none());
    known.iter().map(wider).chain(new.cloned()).collect()
}

fn wider_field(known: &FieldRef, given: &FieldRef) -> FieldRef {
    use DataType::*;
    let wider = match (known.data_type(), given.data_type()) {
        (Struct(known), Struct(given)) => Struct(widened(known, given)),
        (List(known), List(given)) => List(wider_field(known, given)),
        (Map(known, sorted), Map(given, _)) => Map(wider_field(known, given), *sorted),
        (known, _) => known.clone(),
    };
    known.as_ref().clone().with_data_type(wider).into()
}

/// [`storable`] columns, as a table's metadata spells them.
pub fn columns_to_json(columns: &Fields) -> String {
    spell(&DataType::Struct(columns.clone()), &Json::Null).to_string()
}

/// The reverse of [`columns_to_json`].
pub fn columns_from_json(json: &[u8]) -> Result<Fields> {
    let schema: StructType = serde_json::from_slice(json)
        .map_err(|error| Error::damaged(format!("it is not a schema ({error})")))?;
    Ok(normalize(Schema::try_from_kernel(&schema)?.fields()))
}

/// `earlier` is how the type was spelled before it was widened. Comments and the like carry over.
pub(super) fn spell(data_type: &DataType, earlier: &Json) -> Json {
    use DataType::*;
    match data_type {
        Struct(fields) => {
            let known = earlier["fields"].as_array().into_iter().flatten();
            let known: HashMap<_, _> = known.map(|field| (field["name"].as_str(), field)).collect();
            let field = |field: &FieldRef| {
                let earlier = known
                    .get(&Some(field.name().as_str()))
                    .copied()
                    .unwrap_or(&Json::Null);
                json!({
                    "name": field.name(),
                    "type": spell(field.data_type(), &earlier["type"]),
                    "nullable": earlier["nullable"] != false,
                    "metadata": earlier["metadata"].as_object().cloned().unwrap_or_default(),
                })
            };
            json!({"type": "struct", "fields": fields.iter().map(field).collect::<Json>()})
        }
        List(it) => json!({
            "type": "array",
            "elementType": spell(it.data_type(), &earlier["elementType"]),
            "containsNull": true,
        }),
        Map(entry, _) if let Struct(parts) = entry.data_type() => json!({
            "type": "map",
            "keyType": spell(parts[0].data_type(), &earlier["keyType"]),
            "valueType": spell(parts[1].data_type(), &earlier["valueType"]),
            "valueContainsNull": true,
        }),
        Decimal128(digits, scale) => format!("decimal({digits},{scale})").into(),
        Boolean => "boolean".into(),
        Int8 => "byte".into(),
        Int16 => "short".into(),
        Int32 => "integer".into(),
        Int64 => "long".into(),
        Float32 => "float".into(),
        Float64 => "double".into(),
        Binary => "binary".into(),
        Date32 => "date".into(),
        Timestamp(_, Some(_)) => "timestamp".into(),
        Timestamp(_, None) => "timestamp_ntz".into(),
        _ => "string".into(),
    }
}

/// Whether a timestamp with no zone is anywhere in the type. It takes a table feature.
pub(super) fn has_zoneless_time(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => fields.iter().any(|it| has_zoneless_time(it.data_type())),
        DataType::List(it) | DataType::Map(it, _) => has_zoneless_time(it.data_type()),
        other => matches!(other, DataType::Timestamp(_, None)),
    }
}
