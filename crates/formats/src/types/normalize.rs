//! One spelling for each type, whatever wrote the file.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, make_array};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use lakehead_connector::Result;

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
        List(inner)
        | LargeList(inner)
        | FixedSizeList(inner, _)
        | ListView(inner)
        | LargeListView(inner) => DataType::new_list(plain(inner.data_type()), true),
        Struct(fields) => {
            let field = |field: &FieldRef| Field::new(field.name(), plain(field.data_type()), true);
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
        List(inner) => List(map_leaves(inner, replace)),
        LargeList(inner) => LargeList(map_leaves(inner, replace)),
        ListView(inner) => ListView(map_leaves(inner, replace)),
        LargeListView(inner) => LargeListView(map_leaves(inner, replace)),
        FixedSizeList(inner, size) => FixedSizeList(map_leaves(inner, replace), *size),
        Map(inner, sorted) => Map(map_leaves(inner, replace), *sorted),
        Struct(fields) => Struct(
            fields
                .iter()
                .map(|field| map_leaves(field, replace))
                .collect(),
        ),
        leaf => replace(leaf),
    };
    Arc::new(field.clone().with_data_type(data_type))
}

/// Does for a column what [`map_leaves`] does for its field.
pub(crate) fn map_leaf_arrays(
    column: &ArrayRef,
    replace: &mut impl FnMut(&ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    use DataType::*;
    if !column.data_type().is_nested() || matches!(column.data_type(), Dictionary(..)) {
        return replace(column);
    }
    let (data, mut leaves) = (column.to_data(), Vec::new());
    let mut child = |child: &ArrayData| {
        let replaced = map_leaf_arrays(&make_array(child.clone()), replace)?;
        map_leaves(
            &Field::new("", replaced.data_type().clone(), true),
            &mut |leaf| {
                leaves.push(leaf.clone());
                Null
            },
        );
        Ok(replaced.into_data())
    };
    let children = data
        .child_data()
        .iter()
        .map(&mut child)
        .collect::<Result<_>>()?;
    let (field, mut leaves) = (
        Field::new("", column.data_type().clone(), true),
        leaves.into_iter(),
    );
    let field = map_leaves(&field, &mut |leaf| {
        leaves.next().unwrap_or_else(|| leaf.clone())
    });
    let rebuilt = data
        .into_builder()
        .data_type(field.data_type().clone())
        .child_data(children);
    Ok(make_array(rebuilt.build()?))
}
