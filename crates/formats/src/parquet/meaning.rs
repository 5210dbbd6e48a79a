//! What a Parquet file's values mean, where the library takes them for something else.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::Result;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataBuilder};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor, Type, TypePtr};

use crate::fixes::Fix;

/// The footer as the library must have it. It gives no more rows than the file's total, which some
/// writers leave at zero, and it drops the months of an interval.
pub(super) fn for_decoding(footer: ParquetMetaData) -> Result<ParquetMetaData> {
    let file = footer.file_metadata();
    let rows = footer
        .row_groups()
        .iter()
        .fold(0, |rows, group| group.num_rows().saturating_add(rows));
    let has_interval = file
        .schema_descr()
        .columns()
        .iter()
        .any(|leaf| is_interval(leaf));
    if rows == file.num_rows() && !has_interval {
        return Ok(footer);
    }
    let file = FileMetaData::new(
        file.version(),
        rows,
        file.created_by().map(str::to_owned),
        file.key_value_metadata().cloned(),
        Arc::new(SchemaDescriptor::new(with_intervals_as_bytes(
            &file.schema_descr().root_schema_ptr(),
        )?)),
        file.column_orders().cloned(),
    );
    let mut parts = footer.into_builder();
    Ok(ParquetMetaDataBuilder::new(file)
        .set_row_groups(parts.take_row_groups())
        .set_column_index(parts.take_column_index())
        .set_offset_index(parts.take_offset_index())
        .build())
}

fn is_interval(leaf: &ColumnDescriptor) -> bool {
    leaf.converted_type() == ConvertedType::INTERVAL
}

fn with_intervals_as_bytes(node: &TypePtr) -> Result<TypePtr> {
    Ok(Arc::new(match node.as_ref() {
        Type::GroupType { basic_info, fields } => Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields
                .iter()
                .map(with_intervals_as_bytes)
                .collect::<Result<_>>()?,
        },
        Type::PrimitiveType {
            basic_info: info, ..
        } if info.converted_type() == ConvertedType::INTERVAL => {
            Type::primitive_type_builder(info.name(), Physical::FIXED_LEN_BYTE_ARRAY)
                .with_length(12)
                .with_repetition(info.repetition())
                .with_id(info.has_id().then(|| info.id()))
                .build()?
        }
        Type::PrimitiveType { .. } => return Ok(Arc::clone(node)),
    }))
}

/// Chooses the fix for each leaf in turn, given the type that it is decoded in.
pub(super) fn fixes(footer: &ParquetMetaData) -> impl FnMut(&DataType) -> Option<Fix> {
    let file = footer.file_metadata();
    let note = |name: &str| {
        let mut notes = file.key_value_metadata()?.iter();
        let note = notes.find(|note| note.key.strip_prefix("org.apache.spark.") == Some(name))?;
        Some(note.value.as_deref().unwrap_or_default())
    };
    // Spark always wrote Java's calendar until these versions, and since then says when it does.
    let is_julian = |since: &str, flag| {
        note("version").is_some_and(|version| version < since) || note(flag).is_some()
    };
    let (dates, int96) = (
        is_julian("3.0", "legacyDateTime"),
        is_julian("3.1", "legacyINT96"),
    );
    let zone = note("timeZone")
        .and_then(|name| name.parse().ok())
        .or("UTC".parse().ok());
    // The row groups still have the schema as it was written.
    let schema = footer
        .row_groups()
        .first()
        .map_or(file.schema_descr(), |group| group.schema_descr());
    let mut leaves = schema.columns().iter();
    move |decoded| {
        let leaf = leaves.next()?;
        match decoded {
            DataType::FixedSizeBinary(12) if is_interval(leaf) => Some(Fix::Interval),
            DataType::FixedSizeBinary(16)
                if leaf.logical_type_ref() == Some(&LogicalType::Uuid) =>
            {
                Some(Fix::Uuid)
            }
            DataType::Date32 if dates => Some(Fix::JulianDate),
            DataType::Timestamp(..) if leaf.physical_type() == Physical::INT96 => {
                zone.filter(|_| int96).map(Fix::JulianTime)
            }
            DataType::Timestamp(TimeUnit::Millisecond | TimeUnit::Microsecond, Some(_))
                if dates =>
            {
                zone.map(Fix::JulianTime)
            }
            _ => None,
        }
    }
}
