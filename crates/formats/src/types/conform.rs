//! Gives a file's column the table's type, and lets no value change on the way.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, RecordBatch, RecordBatchOptions, StringArray,
    StructArray, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Fields, Float32Type, Float64Type, SchemaRef};
use arrow::util::display::array_value_to_string;
use lakehead_connector::{Cast, Error, Result, type_name};

use super::{counterpart, counterparts, entry_types, widen};

/// Whether a column of the normalized type `from` can be read as `to`, if its values fit.
pub(crate) fn can_read(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Struct(theirs), Struct(ours)) => ours.iter().all(|field| {
            counterpart(field.name(), ours, theirs)
                .is_none_or(|index| can_read(theirs[index].data_type(), field.data_type()))
        }),
        (List(from), List(to)) => can_read(from.data_type(), to.data_type()),
        (Map(from, _), Map(to, _)) => entry_types(from.data_type())
            .zip(entry_types(to.data_type()))
            .is_some_and(|(from, to)| can_read(from.0, to.0) && can_read(from.1, to.1)),
        (Null, _) => true,
        (_, Null) => false,
        _ => keeps_order(from, to) || to.is_string() && !from.is_nested(),
    }
}

/// Whether values keep their order when read as `to`, so that their bounds still hold.
pub(crate) fn keeps_order(from: &DataType, to: &DataType) -> bool {
    from.is_numeric() && to.is_numeric() || widen(from, to, false).is_some()
}

/// A stored column as a scan gives it in the type `to`. Fields of structs match by name, and a value
/// that would change is an error.
pub fn conform(column: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Reading.apply(column, to)
}

/// The same rows under the names that `columns` have, at any depth. Only names may differ.
pub fn relabel(batch: &RecordBatch, columns: &SchemaRef) -> Result<RecordBatch> {
    let values = batch.columns().iter().zip(columns.fields());
    let values = values.map(|(values, column)| Relabeling.apply(values, column.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        Arc::clone(columns),
        values.collect::<Result<_>>()?,
        &options,
    )?)
}

struct Reading;

impl Cast for Reading {
    fn leaf(&self, column: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        use DataType::*;
        Ok(match (column.data_type(), to) {
            (Float32, Float32) => one_nan::<Float32Type>(column, f32::NAN),
            (Float64, Float64) => one_nan::<Float64Type>(column, f64::NAN),
            (from, to) if from == to => Arc::clone(column),
            (from, _) if from.is_string() && column.null_count() == column.len() => {
                new_null_array(to, column.len())
            }
            (from, FixedSizeBinary(16)) if from.is_string() => {
                uuids(cast(column, &Utf8)?.as_string())?
            }
            // An instant stays the same instant, where a cast would shift it into the new zone.
            (&Timestamp(from, _), &Timestamp(unit, _)) => {
                let ticks = cast(&cast(column, &Int64)?, &Timestamp(from, None))?;
                cast(&cast(&exact(&ticks, &Timestamp(unit, None))?, &Int64)?, to)?
            }
            _ if to.is_floating() => self.leaf(&exact(column, to)?, to)?,
            _ => exact(column, to)?,
        })
    }

    fn sources(&self, given: &StructArray, wanted: &Fields) -> Result<Vec<Option<usize>>> {
        Ok(counterparts(wanted, given.fields()))
    }
}

/// The bytes of UUIDs, which a query sees as text.
fn uuids(texts: &StringArray) -> Result<ArrayRef> {
    let parse = |text: &str| {
        uuid::Uuid::try_parse(text).map_err(|_| Error::invalid(format!("'{text:.60}' is no UUID")))
    };
    let all: Vec<_> = texts
        .iter()
        .map(|text| text.map(parse).transpose())
        .collect::<Result<_>>()?;
    Ok(Arc::new(
        FixedSizeBinaryArray::try_from_sparse_iter_with_size(all.into_iter(), 16)?,
    ))
}

struct Relabeling;

impl Cast for Relabeling {
    fn leaf(&self, values: &ArrayRef, _: &DataType) -> Result<ArrayRef> {
        Ok(Arc::clone(values))
    }

    fn sources(&self, given: &StructArray, _: &Fields) -> Result<Vec<Option<usize>>> {
        Ok((0..given.num_columns()).map(Some).collect())
    }
}

/// Casts, and casts back to see that nothing was rounded.
fn exact(column: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let (from, converted) = (column.data_type(), cast(column, to)?);
    let cannot_round = from == to
        || !to.is_primitive()
        || from.is_integer() && to.is_integer()
        || from.is_floating() && to.is_floating() && from.primitive_width() < to.primitive_width();
    if cannot_round {
        return Ok(converted);
    }
    let back = arrow::compute::cast(&converted, from)?;
    if &back == column {
        return Ok(converted);
    }
    let changed = |&row: &usize| back.slice(row, 1) != column.slice(row, 1);
    let value = array_value_to_string(column, (0..column.len()).find(changed).unwrap_or(0))?;
    Err(Error::invalid(format!(
        "{value} would change as {}",
        type_name(to)
    )))
}

/// A value that does not fit is an error, and no null.
pub(crate) fn cast(column: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(column, to, &strict)?)
}

/// Arrow sorts a NaN whose sign bit is set, as x86 makes them, below every number. In SQL every
/// NaN is the greatest, and pruning by statistics counts on that.
fn one_nan<T: ArrowPrimitiveType>(column: &ArrayRef, nan: T::Native) -> ArrayRef {
    let floats = column.as_primitive::<T>();
    let is_nan = |float: T::Native| float.partial_cmp(&float).is_none();
    match floats
        .values()
        .iter()
        .fold(false, |any, &float| any | is_nan(float))
    {
        true => Arc::new(floats.unary::<_, T>(|float| if is_nan(float) { nan } else { float })),
        false => Arc::clone(column),
    }
}
