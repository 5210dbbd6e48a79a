//! JSON becomes values of a given type. What does not fit is null.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, StringViewArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::error::Result;

use super::document::Json;
use crate::typing::cast::convert;
use crate::typing::time::zone::Zone;

pub(super) fn column(
    values: Vec<Option<Json<'_>>>,
    to: &DataType,
    zone: &Zone,
) -> Result<ArrayRef> {
    let values = values
        .into_iter()
        .map(|value| value.filter(|value| !value.is_null()));
    Ok(match to {
        DataType::Struct(fields) => {
            let objects = values
                .map(|value| value.map(Json::members).transpose())
                .collect::<Result<Vec<_>>>()?;
            let child = |field: &FieldRef| {
                let members = objects.iter().map(|members| {
                    Some(
                        members
                            .as_ref()?
                            .iter()
                            .find(|(key, _)| key == field.name())?
                            .1,
                    )
                });
                column(members.collect(), field.data_type(), zone)
            };
            let (children, nulls) = (
                fields.iter().map(child).collect::<Result<_>>()?,
                present(&objects),
            );
            Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                children,
                nulls,
                objects.len(),
            )?)
        }
        DataType::List(element) => {
            let lists = values
                .map(|value| value.map_or(Ok(None), Json::elements))
                .collect::<Result<Vec<_>>>()?;
            let offsets = OffsetBuffer::from_lengths(
                lists.iter().map(|list| list.as_ref().map_or(0, Vec::len)),
            );
            let elements = lists.iter().flatten().flatten().copied().map(Some);
            let elements = column(elements.collect(), element.data_type(), zone)?;
            Arc::new(ListArray::try_new(
                Arc::clone(element),
                offsets,
                elements,
                present(&lists),
            )?)
        }
        _ => {
            // A cast of a number rounds it, where one of text would refuse it.
            let text = |value: Json<'_>| match value.fraction().filter(|_| to.is_integer()) {
                Some(number) => Ok(Some(number.round_ties_even().to_string())),
                // A double would lose some of its digits.
                None if to.is_decimal()
                    && let Some(digits) = value.plain_fraction() =>
                {
                    Ok(Some(digits.to_owned()))
                }
                None => value.text(),
            };
            let texts = values
                .map(|value| value.map_or(Ok(None), text))
                .collect::<Result<StringViewArray>>()?;
            convert(&(Arc::new(texts) as ArrayRef), to, zone, true)?
        }
    })
}

fn present<T>(values: &[Option<T>]) -> Option<NullBuffer> {
    Some(values.iter().map(Option::is_some).collect())
}
