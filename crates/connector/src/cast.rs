//! The one walk that gives nested values another type.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Fields};

use crate::Result;

/// The rules of one kind of cast. The way through lists, maps and structs is the same for all.
#[doc(hidden)]
pub trait Cast {
    /// Converts values that the walk does not take apart, or whose type is `to` already.
    fn leaf(&self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef>;

    /// For each `wanted` field, its position in `given`. One that has none becomes null.
    fn sources(&self, given: &StructArray, wanted: &Fields) -> Result<Vec<Option<usize>>>;

    /// `values` in the type `to`.
    fn apply(&self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        use DataType::*;
        let nulls = values.nulls().cloned();
        Ok(match (values.data_type(), to) {
            (from, _) if from == to => self.leaf(values, to)?,
            (Null, _) => new_null_array(to, values.len()),
            (Dictionary(_, plain), _) => self.apply(&cast(values, plain)?, to)?,
            (
                LargeList(element)
                | FixedSizeList(element, _)
                | ListView(element)
                | LargeListView(element),
                _,
            ) => self.apply(&cast(values, &List(Arc::clone(element)))?, to)?,
            (List(_), List(element)) => {
                let list = values.as_list::<i32>();
                let (offsets, start, count) = rebased(list.offsets());
                let elements =
                    self.apply(&list.values().slice(start, count), element.data_type())?;
                Arc::new(ListArray::try_new(
                    Arc::clone(element),
                    offsets,
                    elements,
                    nulls,
                )?)
            }
            (Map(..), Map(entry, sorted)) if let Struct(fields) = entry.data_type() => {
                let map = values.as_map();
                let (offsets, start, count) = rebased(map.offsets());
                let parts = map.entries().columns().iter().zip(fields);
                let parts = parts
                    .map(|(part, field)| self.apply(&part.slice(start, count), field.data_type()));
                let entries =
                    StructArray::try_new(fields.clone(), parts.collect::<Result<_>>()?, None)?;
                Arc::new(MapArray::try_new(
                    Arc::clone(entry),
                    offsets,
                    entries,
                    nulls,
                    *sorted,
                )?)
            }
            (Struct(_), Struct(wanted)) => {
                let given = values.as_struct();
                let child = |(field, source): (&FieldRef, Option<usize>)| match source {
                    Some(position) => self.apply(given.column(position), field.data_type()),
                    None => Ok(new_null_array(field.data_type(), values.len())),
                };
                let children = wanted.iter().zip(self.sources(given, wanted)?).map(child);
                let children = children.collect::<Result<_>>()?;
                Arc::new(StructArray::try_new_with_length(
                    wanted.clone(),
                    children,
                    nulls,
                    values.len(),
                )?)
            }
            _ => self.leaf(values, to)?,
        })
    }
}

/// The offsets from zero, and the start and the number of the elements that they span. A slice of lists still has the
/// elements of the other rows, which must not fail it.
fn rebased(offsets: &OffsetBuffer<i32>) -> (OffsetBuffer<i32>, usize, usize) {
    let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    let rebased = match start {
        0 => offsets.clone(),
        _ => OffsetBuffer::from_lengths(offsets.lengths()),
    };
    (rebased, start, end - start)
}
