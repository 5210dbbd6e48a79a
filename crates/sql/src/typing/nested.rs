//! Structs and lists.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, ListArray, StructArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{is_null, nullif, take};
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::functions::core::get_field;
use datafusion::logical_expr::{ColumnarValue, Expr, Operator};
use datafusion::physical_expr_common::datum::apply_cmp;

use super::cast::{cast, implicit};
use super::kernel::over_arrays;
use super::operand::Operand;
use super::time::span;
use super::time::zone::Zone;
use super::unify::common_type;
use crate::error::invalid;

/// The fields of a null struct may hold anything, and the engine hands them out as they are.
/// This gives the same structs with null in those fields.
pub(super) fn masked(Operand { expr, data_type }: Operand) -> Expr {
    let DataType::Struct(fields) = data_type else {
        return expr;
    };
    let nullable = fields
        .iter()
        .map(|field| field.as_ref().clone().with_nullable(true));
    let fields: arrow::datatypes::Fields = nullable.collect();
    over_arrays(
        "masked",
        [expr],
        DataType::Struct(fields.clone()),
        move |[structs]| {
            let (columns, nulls) = (masked_fields(structs)?, structs.nulls().cloned());
            let masked =
                StructArray::try_new_with_length(fields.clone(), columns, nulls, structs.len())?;
            Ok(Arc::new(masked))
        },
    )
}

pub(super) fn masked_fields(structs: &ArrayRef) -> Result<Vec<ArrayRef>> {
    let absent = is_null(structs)?;
    let masked = |column: &ArrayRef| match structs.null_count() {
        0 => Ok(Arc::clone(column)),
        _ if column.data_type().is_null() => Ok(Arc::clone(column)),
        _ => Ok(nullif(column, &absent)?),
    };
    structs.as_struct().columns().iter().map(masked).collect()
}

/// One step into a struct or a map.
pub(super) fn field(parent: Operand, name: Expr) -> Expr {
    get_field().call(vec![masked(parent), name])
}

/// The same lists, without the elements that lie outside them or under a null.
pub(super) fn compacted(lists: &ListArray) -> Result<ListArray> {
    let ranges = lists.offsets().windows(2).enumerate();
    let ranges: Vec<_> = ranges
        .map(|(row, ends)| ends[0] as u32..ends[usize::from(lists.is_valid(row))] as u32)
        .collect();
    let offsets = OffsetBuffer::from_lengths(ranges.iter().map(ExactSizeIterator::len));
    let kept = UInt32Array::from_iter_values(ranges.into_iter().flatten());
    let (element, _, values, nulls) = lists.clone().into_parts();
    Ok(ListArray::try_new(
        element,
        offsets,
        take(&values, &kept, None)?,
        nulls,
    )?)
}

/// `value op ANY (list)`. The engine says false where a null leaves it open.
pub(super) fn any_element(
    value: Operand,
    op: Operator,
    list: Operand,
    zone: &Zone,
) -> Result<Expr> {
    let element = match &list.data_type {
        DataType::List(element)
        | DataType::LargeList(element)
        | DataType::FixedSizeList(element, _) => element.data_type().clone(),
        DataType::Null => DataType::Null,
        _ => {
            return Err(invalid(format!(
                "ANY and ALL take a subquery or a list, and not {}",
                list.type_name()
            )));
        }
    };
    let to = common_type(
        &[value.clone(), Operand::new(list.expr.clone(), element)],
        zone,
    )?;
    let operands = [
        implicit(value, &to, zone)?,
        cast(list, &DataType::new_list(to, true), zone)?.expr,
    ];
    Ok(over_arrays(
        format!("{op} ANY"),
        operands,
        DataType::Boolean,
        move |[values, lists]| {
            let lists = compacted(lists.as_list())?;
            let lengths = lists.offsets().lengths().enumerate();
            let rows = lengths.flat_map(|(row, length)| std::iter::repeat_n(row as u32, length));
            let repeated = take(values, &UInt32Array::from_iter_values(rows), None)?;
            let mut sides = [repeated, Arc::clone(lists.values())];
            for side in sides
                .iter_mut()
                .filter(|side| matches!(side.data_type(), DataType::Interval(_)))
            {
                *side = span::lengths(side)?;
            }
            let sides = sides.map(ColumnarValue::Array);
            let truths: ArrayRef =
                apply_cmp(op, &sides[0], &sides[1])?.into_array(lists.values().len())?;
            let any = lists.offsets().windows(2).enumerate().map(|(row, ends)| {
                let own = truths
                    .as_boolean()
                    .slice(ends[0] as usize, (ends[1] - ends[0]) as usize);
                let is_found = own.true_count() > 0;
                (lists.is_valid(row) && (is_found || own.null_count() == 0)).then_some(is_found)
            });
            Ok(Arc::new(any.collect::<BooleanArray>()))
        },
    ))
}
