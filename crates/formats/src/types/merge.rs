//! The one walk that merges two sets of normalized columns.

use std::sync::Arc;

use arrow::datatypes::{DataType, Fields};

use super::normalize::map_of;
use super::{counterparts, entry_types};

/// `known`, with the columns and the nested fields that only `given` has added at the end. Where the
/// two have other types, `rule` gives the one to take, or `None` if they clash. It is told whether
/// they are those of a list's elements.
pub fn merge_fields(
    known: &Fields,
    given: &Fields,
    rule: &impl Fn(&DataType, &DataType, bool) -> Option<DataType>,
) -> Option<Fields> {
    let mut fields = known.to_vec();
    for (field, position) in given.iter().zip(counterparts(given, known)) {
        match position.map(|position| &mut fields[position]) {
            Some(own) if own.data_type() == field.data_type() => {}
            Some(own) => {
                let merged = merge(own.data_type(), field.data_type(), false, rule)?;
                Arc::make_mut(own).set_data_type(merged);
            }
            None => fields.push(Arc::clone(field)),
        }
    }
    Some(fields.into())
}

pub(crate) fn merge(
    known: &DataType,
    given: &DataType,
    is_element: bool,
    rule: &impl Fn(&DataType, &DataType, bool) -> Option<DataType>,
) -> Option<DataType> {
    use DataType::*;
    Some(match (known, given) {
        _ if known == given => known.clone(),
        (Struct(known), Struct(given)) => Struct(merge_fields(known, given, rule)?),
        (List(known), List(given)) => DataType::new_list(
            merge(known.data_type(), given.data_type(), true, rule)?,
            true,
        ),
        (Map(known, _), Map(given, _)) => {
            let (known, given) = (
                entry_types(known.data_type())?,
                entry_types(given.data_type())?,
            );
            map_of(
                merge(known.0, given.0, false, rule)?,
                merge(known.1, given.1, false, rule)?,
            )
        }
        _ => rule(known, given, is_element)?,
    })
}
