//! The types that a table gives back for those that it is given.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use lakehead_connector::{Error, Result};
use lakehead_formats::normalize;

/// The type in which a format holds a type that formats differ on, or its refusal.
type Own = fn(&DataType) -> Result<DataType>;

/// `columns` in the types that a table gives back, or an error that names one it cannot hold.
/// A column or a field that has held only nulls has no type yet, and is left out.
pub fn storable(columns: &Fields, own: Own) -> Result<Fields> {
    Ok(normalize(&fields(&normalize(columns), own)?))
}

fn fields(given: &Fields, own: Own) -> Result<Fields> {
    let (mut kept, mut names) = (Vec::new(), HashSet::new());
    for field in given {
        let name = field.name();
        if name.is_empty() || !names.insert(name.to_lowercase()) {
            return Err(Error::invalid(format!(
                "the name '{name}' is empty, or is there twice but for letter case. Rename it."
            )));
        }
        let stored = stored(field.data_type(), own)
            .map_err(|error| error.at(format_args!("column {name}")))?;
        kept.extend(stored.map(|data_type| Field::new(name, data_type, true)));
    }
    Ok(kept.into())
}

fn stored(data_type: &DataType, own: Own) -> Result<Option<DataType>> {
    use DataType::*;
    // An empty list is a value, so it needs a type now, and text can hold whatever comes.
    let element = |field: &FieldRef| {
        Ok::<_, Error>(Field::new(
            field.name(),
            stored(field.data_type(), own)?.unwrap_or(Utf8),
            field.is_nullable(),
        ))
    };
    Ok(Some(match data_type {
        Null => return Ok(None),
        Struct(given) => {
            return Ok(Some(fields(given, own)?)
                .filter(|fields| !fields.is_empty())
                .map(Struct));
        }
        List(inner) => List(element(inner)?.into()),
        Map(entry, _) if let Struct(parts) = entry.data_type() => {
            let parts: Fields = parts.iter().map(element).collect::<Result<_>>()?;
            Map(Field::new_struct("entries", parts, false).into(), false)
        }
        UInt8 => own(&Int16)?,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Timestamp(_, zone) => Timestamp(TimeUnit::Microsecond, zone.as_ref().map(|_| "UTC".into())),
        Boolean
        | Int32
        | Int64
        | Float32
        | Float64
        | Utf8
        | Utf8View
        | Binary
        | Date32
        | Decimal128(_, 0..) => data_type.clone(),
        other => own(other)?,
    }))
}
