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

/// The type of a map, as a table spells it.
pub fn map_of(key: DataType, value: DataType) -> DataType {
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
    Arc::new(match (field.data_type(), children(field.data_type())) {
        (DataType::Struct(_), within) | (_, within @ [_, ..]) => with_children(
            field,
            within
                .iter()
                .map(|child| map_leaves(child, replace))
                .collect(),
        ),
        (leaf, []) => field.clone().with_data_type(replace(leaf)),
    })
}

/// The fields directly within a nested type.
pub(crate) fn children(data_type: &DataType) -> &[FieldRef] {
    use DataType::*;
    match data_type {
        List(one)
        | LargeList(one)
        | ListView(one)
        | LargeListView(one)
        | FixedSizeList(one, _)
        | Map(one, _) => std::slice::from_ref(one),
        Struct(fields) => fields,
        _ => &[],
    }
}

/// `field`, with these in place of its [`children`].
pub(crate) fn with_children(field: &Field, children: Fields) -> Field {
    use DataType::*;
    let data_type = match (field.data_type(), children.first().cloned()) {
        (List(_), Some(one)) => List(one),
        (LargeList(_), Some(one)) => LargeList(one),
        (ListView(_), Some(one)) => ListView(one),
        (LargeListView(_), Some(one)) => LargeListView(one),
        (FixedSizeList(_, size), Some(one)) => FixedSizeList(one, *size),
        (Map(_, sorted), Some(one)) => Map(one, *sorted),
        (Struct(_), _) => Struct(children),
        (other, _) => other.clone(),
    };
    field.clone().with_data_type(data_type)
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
