//! One spelling for each type, whatever wrote the file.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};

use super::entry_types;

/// The columns as a table shows them: nullable, with no metadata, and with text as views.
pub fn normalize(columns: &Fields) -> Fields {
    let column = |field: &FieldRef| match plain(field.data_type()) {
        DataType::Utf8 => Field::new(field.name(), DataType::Utf8View, true),
        other => Field::new(field.name(), other, true),
    };
    columns.iter().map(column).collect()
}

fn plain(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        LargeUtf8 | Utf8View => Utf8,
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Float16 => Float32,
        Date64 => Date32,
        &(Decimal32(digits, scale) | Decimal64(digits, scale)) => Decimal128(digits, scale),
        Dictionary(_, values) => plain(values),
        List(it) | LargeList(it) | FixedSizeList(it, _) | ListView(it) | LargeListView(it) => {
            DataType::new_list(plain(it.data_type()), true)
        }
        Struct(fields) => {
            let field = |it: &FieldRef| Field::new(it.name(), plain(it.data_type()), true);
            Struct(fields.iter().map(field).collect())
        }
        Map(entry, _) if let Some((key, value)) = entry_types(entry.data_type()) => {
            map_of(plain(key), plain(value))
        }
        other => other.clone(),
    }
}

pub(super) fn map_of(key: DataType, value: DataType) -> DataType {
    let entry = vec![
        Field::new("key", key, false),
        Field::new("value", value, true),
    ];
    DataType::Map(Arc::new(Field::new_struct("entries", entry, false)), false)
}

/// A field with each type at its leaves replaced, depth first and in order.
pub(crate) fn map_leaves(
    field: &Field,
    replace: &mut impl FnMut(&DataType) -> DataType,
) -> FieldRef {
    use DataType::*;
    let data_type = match field.data_type() {
        List(it) => List(map_leaves(it, replace)),
        LargeList(it) => LargeList(map_leaves(it, replace)),
        ListView(it) => ListView(map_leaves(it, replace)),
        LargeListView(it) => LargeListView(map_leaves(it, replace)),
        FixedSizeList(it, size) => FixedSizeList(map_leaves(it, replace), *size),
        Map(it, sorted) => Map(map_leaves(it, replace), *sorted),
        Struct(fields) => Struct(fields.iter().map(|it| map_leaves(it, replace)).collect()),
        leaf => replace(leaf),
    };
    Arc::new(field.clone().with_data_type(data_type))
}
