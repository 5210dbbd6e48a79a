//! Columns as JSON, the way that Spark spells a struct. Delta's metadata and the row log both do.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, Fields, TimeUnit};
use lakehead_connector::{Error, Result};
use serde_json::{Value as Json, json};

/// Where a field's metadata has the `VARCHAR(n)` that it was declared with.
pub const DECLARED_TEXT: &str = "__CHAR_VARCHAR_TYPE_STRING";

/// A function that names a field by its JSON, and gives it any metadata.
pub type Label<'a> = &'a dyn Fn(&Json) -> Option<(String, HashMap<String, String>)>;

/// The label of a field under its own name.
pub fn own_name(field: &Json) -> Option<(String, HashMap<String, String>)> {
    Some((field["name"].as_str()?.to_owned(), HashMap::new()))
}

/// The fields of a struct, which are nullable where it says so.
pub fn read(spelled: &Json, label: Label<'_>) -> Result<Fields> {
    let malformed = || Error::damaged("a schema lacks a field's name or type");
    let field = |field: &Json| {
        let (name, metadata) = label(field).ok_or_else(malformed)?;
        let data_type = read_type(&field["type"], label)
            .map_err(|error| error.at(format_args!("column {name}")))?;
        Ok(Field::new(name, data_type, field["nullable"] != false).with_metadata(metadata))
    };
    spelled["fields"]
        .as_array()
        .ok_or_else(malformed)?
        .iter()
        .map(field)
        .collect()
}

fn read_type(spelled: &Json, label: Label<'_>) -> Result<DataType> {
    use DataType::*;
    let name = spelled
        .as_str()
        .or(spelled["type"].as_str())
        .unwrap_or_default();
    let part = |name: &str, key: &str, is_nullable| {
        Ok::<_, Error>(Field::new(
            name,
            read_type(&spelled[key], label)?,
            is_nullable,
        ))
    };
    let decimal = || {
        let (digits, scale) = name
            .strip_prefix("decimal(")?
            .strip_suffix(')')?
            .split_once(',')?;
        let (digits, scale): (u8, u8) = (digits.trim().parse().ok()?, scale.trim().parse().ok()?);
        ((1..=DECIMAL128_MAX_PRECISION).contains(&digits) && scale <= digits)
            .then_some(Decimal128(digits, scale as i8))
    };
    Ok(match name {
        "struct" => Struct(read(spelled, label)?),
        "array" => List(part("item", "elementType", spelled["containsNull"] != false)?.into()),
        "map" => {
            let value = part("value", "valueType", spelled["valueContainsNull"] != false)?;
            Map(
                Field::new_struct(
                    "entries",
                    vec![part("key", "keyType", false)?, value],
                    false,
                )
                .into(),
                false,
            )
        }
        "udt" => read_type(&spelled["sqlType"], label)?,
        "variant" => Struct(
            ["metadata", "value"]
                .map(|name| Arc::new(Field::new(name, Binary, true)))
                .into(),
        ),
        "void" => Null,
        "boolean" => Boolean,
        "byte" => Int8,
        "short" => Int16,
        "integer" => Int32,
        "long" => Int64,
        "float" => Float32,
        "double" => Float64,
        "string" => Utf8,
        "binary" => Binary,
        "date" => Date32,
        "timestamp" => Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        "timestamp_ntz" => Timestamp(TimeUnit::Microsecond, None),
        "time(6)" => Time64(TimeUnit::Microsecond),
        // Files hold these as months, and as microseconds.
        _ if name.starts_with("interval year") || name.starts_with("interval month") => Int32,
        _ if name.starts_with("interval ") => Int64,
        _ => decimal().ok_or_else(|| {
            Error::unsupported(format!("Lakehead does not read the type {name:.60}"))
        })?,
    })
}

/// A type that a table can hold. `earlier` is how it was spelled before it was widened, or null.
/// Comments, nullability and the like carry over from that.
pub fn spell(data_type: &DataType, earlier: &Json) -> Json {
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
                let spelled = spell(field.data_type(), &earlier["type"]);
                let mut metadata = earlier["metadata"].as_object().cloned().unwrap_or_default();
                if spelled != earlier["type"]
                    && (spelled.is_string() || earlier["type"].is_string())
                {
                    metadata.retain(|name, _| {
                        ![DECLARED_TEXT, "delta.typeChanges"].contains(&name.as_str())
                    });
                }
                json!({
                    "name": field.name(),
                    "type": spelled,
                    "nullable": earlier["nullable"] != false,
                    "metadata": metadata,
                })
            };
            json!({"type": "struct", "fields": fields.iter().map(field).collect::<Json>()})
        }
        List(element) => json!({
            "type": "array",
            "elementType": spell(element.data_type(), &earlier["elementType"]),
            "containsNull": earlier["containsNull"] != false,
        }),
        Map(entry, _) if let Struct(parts) = entry.data_type() => json!({
            "type": "map",
            "keyType": spell(parts[0].data_type(), &earlier["keyType"]),
            "valueType": spell(parts[1].data_type(), &earlier["valueType"]),
            "valueContainsNull": earlier["valueContainsNull"] != false,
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
        Time64(_) => "time(6)".into(),
        _ => "string".into(),
    }
}
