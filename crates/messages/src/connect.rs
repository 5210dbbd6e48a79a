//! JSON that carries its Kafka Connect schema. It becomes Avro, whose reader knows the same logical types.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use lakehead_connector::{Error, Result};
use lakehead_formats::avro::{Meaning, Names, Output, Type};
use num_bigint::BigInt;
use serde_json::{Value as Json, json};

use crate::json::{elements, member, members};

/// The type that a Connect schema describes.
pub(crate) fn parse(schema: &[u8]) -> Result<Type> {
    let avro = serde_json::from_slice(schema)
        .ok()
        .and_then(|json| as_avro(&json));
    let avro = avro.ok_or_else(|| {
        Error::invalid(
            "its schema is not one of Kafka Connect's, or has a map whose keys are not strings",
        )
    })?;
    Names::default().parse(avro.to_string().as_bytes())
}

fn as_avro(schema: &Json) -> Option<Json> {
    let mut avro = match schema["type"].as_str()? {
        "struct" => {
            let field =
                |field: &Json| Some(json!({"name": field["field"], "type": as_avro(field)?}));
            json!({"type": "record", "fields": schema["fields"].as_array()?.iter().map(field).collect::<Option<Json>>()?})
        }
        "array" => json!({"type": "array", "items": as_avro(&schema["items"])?}),
        "map" if schema["keys"]["type"] == "string" => {
            json!({"type": "map", "values": as_avro(&schema["values"])?})
        }
        "int8" | "int16" | "int32" => json!({"type": "int"}),
        "int64" => json!({"type": "long"}),
        "float" | "float32" => json!({"type": "float"}),
        "double" | "float64" => json!({"type": "double"}),
        same @ ("boolean" | "string" | "bytes") => json!({"type": same}),
        _ => return None,
    };
    (avro["connect.name"], avro["connect.parameters"]) =
        (schema["name"].clone(), schema["parameters"].clone());
    Some(if schema["optional"] == true {
        json!(["null", avro])
    } else {
        avro
    })
}

/// Adds a value of a type that [`parse`] gave. `None` is a null.
pub(crate) fn encode(kind: &Type, value: Option<&Bytes>, into: &mut Output) -> Result<()> {
    let value = value.filter(|value| *value != "null");
    let misfit = || {
        let shown = String::from_utf8_lossy(value.map_or(b"null", |value| value));
        Error::invalid(format!("{shown:.60} is not what its schema says"))
    };
    match (kind, value) {
        (Type::Union(_), None) => _ = into.integer(0),
        (Type::Union(_), _) => encode(kind.without_null(), value, into.integer(1))?,
        (Type::VariableDecimal(record), _) => encode(record, value, into)?,
        (Type::Record(fields), Some(value)) => {
            let given = members(value).ok_or_else(misfit)?;
            if let Some((name, _)) = given
                .iter()
                .find(|(name, _)| fields.iter().all(|field| field.name != *name))
            {
                return Err(Error::invalid(format!("its schema has no field {name}")));
            }
            for field in fields.iter() {
                encode(&field.kind, member(&given, &field.name), into)
                    .map_err(|error| error.at(&field.name))?;
            }
        }
        (Type::Array(item), Some(value)) => {
            for element in elements(value).ok_or_else(misfit)? {
                encode(item, Some(&element), into.integer(1))?;
            }
            into.integer(0);
        }
        (Type::Map(pair), Some(value)) if let Type::Record(pair) = pair.as_ref() => {
            for (key, value) in members(value).ok_or_else(misfit)? {
                encode(&pair[1].kind, Some(&value), into.integer(1).bytes(key))?;
            }
            into.integer(0);
        }
        _ => value
            .and_then(|value| scalar(kind, str::from_utf8(value).ok()?, into))
            .ok_or_else(misfit)?,
    }
    Ok(())
}

fn scalar(kind: &Type, text: &str, into: &mut Output) -> Option<()> {
    let string = || serde_json::from_str::<String>(text).ok();
    match kind {
        Type::Boolean => into.raw(&[text.parse::<bool>().ok()?.into()]),
        Type::Integer(_) => into.integer(text.parse().ok()?),
        // NaN and the infinities are in quotes.
        Type::Float => into.raw(&text.trim_matches('"').parse::<f32>().ok()?.to_le_bytes()),
        Type::Double => into.raw(&text.trim_matches('"').parse::<f64>().ok()?.to_le_bytes()),
        Type::Bytes(Meaning::Decimal(_, scale)) if !text.starts_with('"') => {
            into.bytes(unscaled(text, *scale)?.to_signed_bytes_be())
        }
        Type::Bytes(Meaning::Decimal(..) | Meaning::Plain(arrow::datatypes::DataType::Binary)) => {
            into.bytes(BASE64_STANDARD.decode(string()?).ok()?)
        }
        Type::Bytes(_) => into.bytes(string()?),
        _ => return None,
    };
    Some(())
}

/// The digits of a `number`, at a `scale` that holds them all. The converter writes one under `decimal.format=NUMERIC`.
fn unscaled(number: &str, scale: u16) -> Option<BigInt> {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let zeros = i64::from(scale) + i64::from(exponent.parse::<i16>().ok()?) - fraction.len() as i64;
    format!("{whole}{fraction}{}", "0".repeat(zeros.try_into().ok()?))
        .parse()
        .ok()
}
