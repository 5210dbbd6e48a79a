//! Aggregates that choose among a group's values. Each is made of one that the engine has, so it also works
//! in a window, and spills. Of values that tie, the choice never depends on the order of the rows.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Float64Array, ListArray, UInt32Array, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Float64Type};
use arrow::row::{RowConverter, SortField};
use datafusion::error::Result;
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::Expr;

use super::Caller;
use crate::error::invalid;
use crate::typing::Typer;
use crate::typing::cast::cast;
use crate::typing::kernel::over_arrays;
use crate::typing::operand::Operand;

/// The `value` of the row with the greatest or the least `key`, of those rows that have both. The two are packed
/// into bytes that sort as the key does.
pub(super) fn at_extreme(
    value: Operand,
    key: Operand,
    is_greatest: bool,
    call: &Caller<'_>,
    typer: &Typer<'_>,
) -> Result<Expr> {
    let key = typer.operand(typer.key(key.expr)?)?;
    let types = [key.data_type, value.data_type.clone()];
    let codec = Arc::new(RowConverter::new(types.clone().map(SortField::new).into())?);
    let packer = Arc::clone(&codec);
    let packed = over_arrays(
        "packed",
        [key.expr, value.expr],
        DataType::Binary,
        move |inputs| {
            let (rows, nulls) = (
                packer.convert_columns(inputs)?,
                inputs.each_ref().map(|input| input.logical_nulls()),
            );
            let is_whole = |row| nulls.iter().flatten().all(|nulls| nulls.is_valid(row));
            let packed = rows
                .iter()
                .enumerate()
                .map(|(row, bytes)| is_whole(row).then(|| bytes.data()));
            Ok(Arc::new(packed.collect::<BinaryArray>()))
        },
    );
    let extreme = call(
        if is_greatest { max_udaf() } else { min_udaf() },
        vec![packed],
    )?;
    let nulls = codec.convert_columns(
        &types
            .each_ref()
            .map(|data_type| new_null_array(data_type, 1)),
    )?;
    Ok(over_arrays(
        "unpacked",
        [extreme],
        value.data_type,
        move |[packed]| {
            let parser = codec.parser();
            let rows = packed
                .as_binary::<i32>()
                .iter()
                .map(|bytes| bytes.map_or(nulls.row(0), |bytes| parser.parse(bytes)));
            Ok(arrow::compute::cast(
                &codec.convert_rows(rows)?[1],
                &types[1],
            )?)
        },
    ))
}

/// Of those that are equally frequent, the least.
pub(super) fn most_frequent(value: Operand, call: &Caller<'_>, typer: &Typer<'_>) -> Result<Expr> {
    let (returns, lists) = (value.data_type.clone(), all(value, call, typer)?);
    Ok(over_arrays("mode", [lists], returns, |[lists]| {
        among_sorted(lists, |_, sorted| {
            let runs = sorted.chunk_by(|first, second| first.0 == second.0);
            Some(runs.rev().max_by_key(|run| run.len())?[0].1)
        })
    }))
}

/// The first value, in their order, with which at least `share` of them is reached.
pub(super) fn at_share(
    value: Operand,
    share: Operand,
    call: &Caller<'_>,
    typer: &Typer<'_>,
) -> Result<Expr> {
    let (returns, operands) = (
        value.data_type.clone(),
        [all(value, call, typer)?, checked_share(share, typer)?],
    );
    Ok(over_arrays(
        "quantile_disc",
        operands,
        returns,
        |[lists, shares]| {
            among_sorted(lists, |row, sorted| {
                // The product of doubles may lie just above a whole number that it should equal.
                let count = sorted.len() as f64
                    * shares.as_primitive::<Float64Type>().value(row)
                    * (1.0 - f64::EPSILON);
                Some(sorted.get((count.ceil() as usize).saturating_sub(1))?.1)
            })
        },
    ))
}

/// The point between two values at which `share` of them is reached. The engine's keeps only six digits of the way there.
pub(super) fn interpolated(
    value: Operand,
    share: Operand,
    call: &Caller<'_>,
    typer: &Typer<'_>,
) -> Result<Expr> {
    let operands = [
        all(cast(value, &DataType::Float64, typer.zone)?, call, typer)?,
        checked_share(share, typer)?,
    ];
    Ok(over_arrays(
        "quantile_cont",
        operands,
        DataType::Float64,
        |[lists, shares]| {
            let numbers = lists
                .as_list::<i32>()
                .values()
                .as_primitive::<Float64Type>();
            let quantile = |(positions, share): (Vec<u32>, &f64)| {
                let mut own =
                    Vec::from_iter(positions.into_iter().map(|at| numbers.value(at as usize)));
                let place = own.len().checked_sub(1)? as f64 * share;
                let (_, &mut low, higher) =
                    own.select_nth_unstable_by(place as usize, f64::total_cmp);
                let high = higher
                    .iter()
                    .copied()
                    .min_by(f64::total_cmp)
                    .filter(|high| *high != low && place.fract() > 0.0);
                Some(high.map_or(low, |high| low + (high - low) * place.fract()))
            };
            let groups = present(lists)
                .into_iter()
                .zip(shares.as_primitive::<Float64Type>().values());
            Ok(Arc::new(groups.map(quantile).collect::<Float64Array>()))
        },
    ))
}

fn checked_share(share: Operand, typer: &Typer<'_>) -> Result<Expr> {
    let refusal = || invalid("the share of a quantile is a constant from 0 to 1");
    if share.expr.any_column_refs() {
        return Err(refusal());
    }
    let share = cast(share, &DataType::Float64, typer.zone)?.expr;
    Ok(over_arrays(
        "share",
        [share],
        DataType::Float64,
        move |[shares]| match shares
            .as_primitive::<Float64Type>()
            .iter()
            .all(|share| matches!(share, Some(0.0..=1.0)))
        {
            true => Ok(Arc::clone(shares)),
            false => Err(refusal()),
        },
    ))
}

/// A group's values as a list.
fn all(value: Operand, call: &Caller<'_>, typer: &Typer<'_>) -> Result<Expr> {
    call(array_agg_udaf(), vec![typer.key(value.expr)?])
}

/// `choose` gets a list's row, and its values but for nulls, sorted, and each with its position. It gives one position.
fn among_sorted(
    lists: &ArrayRef,
    choose: impl Fn(usize, &[(&[u8], u32)]) -> Option<u32>,
) -> Result<ArrayRef> {
    let values = lists.as_list::<i32>().values();
    let keys = RowConverter::new(vec![SortField::new(values.data_type().clone())])?
        .convert_columns(&[Arc::clone(values)])?;
    let chosen = present(lists)
        .into_iter()
        .enumerate()
        .map(|(row, positions)| {
            let mut sorted = Vec::from_iter(
                positions
                    .into_iter()
                    .map(|at| (keys.row(at as usize).data(), at)),
            );
            sorted.sort_unstable();
            choose(row, &sorted)
        });
    Ok(take(values, &chosen.collect::<UInt32Array>(), None)?)
}

/// Lists without their nulls. A null list becomes an empty one.
pub(super) fn all_but_nulls(lists: Operand) -> Expr {
    over_arrays("collect_list", [lists.expr], lists.data_type, |[lists]| {
        let (kept, (element, _, values, _)) =
            (present(lists), lists.as_list::<i32>().clone().into_parts());
        let offsets = OffsetBuffer::from_lengths(kept.iter().map(Vec::len));
        let values = take(&values, &UInt32Array::from(kept.concat()), None)?;
        Ok(Arc::new(ListArray::try_new(
            element, offsets, values, None,
        )?))
    })
}

/// For each list, the positions of its elements that are not null.
fn present(lists: &ArrayRef) -> Vec<Vec<u32>> {
    let lists = lists.as_list::<i32>();
    let nulls = lists.values().logical_nulls();
    let positions = |(row, ends): (usize, &[i32])| {
        let is_present = |at: &u32| {
            lists.is_valid(row)
                && nulls
                    .as_ref()
                    .is_none_or(|nulls| nulls.is_valid(*at as usize))
        };
        (ends[0] as u32..ends[1] as u32)
            .filter(is_present)
            .collect()
    };
    lists
        .offsets()
        .windows(2)
        .enumerate()
        .map(positions)
        .collect()
}
