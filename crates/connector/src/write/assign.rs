//! Gives written values the type of their column, and refuses those that this would change.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, StringArray, StructArray, new_null_array,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Float64Type};

use crate::{Cast, Error, FieldIndex, Result, find_field, formatter, type_name};

/// `values` in the type of `column`, as `INSERT` gives them to it. One that does not fit is an error
/// that names both.
///
/// A number may be rounded only to a float, and a timestamp only to its column's unit. The fields
/// of a struct match by name.
pub fn assign(values: &ArrayRef, column: &Field) -> Result<ArrayRef> {
    Assignment.apply(values, column.data_type()).map_err(|error| {
        let (name, data_type) = (column.name(), type_name(column.data_type()));
        Error::invalid(format!(
            "a value does not fit the column {name}, which is {data_type}: {error}. Cast or round it."
        ))
    })
}

struct Assignment;

impl Cast for Assignment {
    fn leaf(&self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        use DataType::*;
        match (values.data_type(), to) {
            (from, _) if from == to => Ok(Arc::clone(values)),
            // A time with no zone is taken as UTC, and an instant stays the same instant.
            (&Timestamp(unit, Some(_)), Timestamp(_, None)) => {
                self.leaf(&cast(&cast(values, &Int64)?, &Timestamp(unit, None))?, to)
            }
            (from, _) if is_unrelated(from, to) => {
                match (0..values.len()).find(|&row| values.is_valid(row)) {
                    None => Ok(new_null_array(to, values.len())),
                    Some(row) => {
                        let value = formatter(values, "")?.value(row).to_string();
                        Err(Error::invalid(format!(
                            "{value:.60} is {}",
                            type_name(from)
                        )))
                    }
                }
            }
            _ => scalars(values, to),
        }
    }

    fn sources(&self, given: &StructArray, wanted: &Fields) -> Result<Vec<Option<usize>>> {
        let (own, known) = (FieldIndex::new(given.fields()), FieldIndex::new(wanted));
        let is_extra = |field: &&FieldRef| {
            known.find(field.name()).is_none() && !is_typeless(field.data_type())
        };
        match given.fields().iter().find(is_extra) {
            Some(extra) => Err(Error::invalid(format!("it has no field {}", extra.name()))),
            None => Ok(wanted
                .iter()
                .map(|field| Some(own.find(field.name())?.0))
                .collect()),
        }
    }
}

/// Whether it can hold nothing but nulls.
fn is_typeless(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => fields.iter().all(|field| is_typeless(field.data_type())),
        other => other.is_null(),
    }
}

/// Arrow would count ticks, or wrap a value in a list.
fn is_unrelated(from: &DataType, to: &DataType) -> bool {
    from.is_numeric() && to.is_temporal()
        || from.is_temporal() && to.is_numeric()
        || from.is_nested() != to.is_nested()
}

fn scalars(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let from = values.data_type();
    // By way of its text, 1.1 becomes those digits, and not those of the nearest double.
    let texts = (to.is_decimal() && (from.is_floating() || from.is_string()))
        .then(|| cast(values, &DataType::Utf8).map(|texts| without_exponents(&texts)))
        .transpose()?;
    let converted = cast(texts.as_ref().unwrap_or(values), to)
        .map_err(|_| Error::invalid(format!("it is {}", type_name(from))))?;
    let is_lost = |&row: &usize| values.is_valid(row) && converted.is_null(row);
    if converted.null_count() > values.null_count()
        && let Some(row) = (0..values.len()).find(is_lost)
    {
        let value = formatter(values, "")?.value(row).to_string();
        return Err(Error::invalid(match from.is_string() {
            true => format!("'{value:.60}' is not of that type"),
            false => format!("{value} is out of its range"),
        }));
    }
    let changed = match (texts, to) {
        (Some(texts), DataType::Decimal128(_, scale)) => texts
            .as_string::<i32>()
            .iter()
            .position(|other| other.is_some_and(|text| decimals(text) > i32::from(*scale))),
        (_, DataType::Float32) if from.is_floating() => {
            let [before, after] = [values, &converted].map(|array| cast(array, &DataType::Float64));
            let (before, after) = (before?, after?);
            let mut pairs = before
                .as_primitive::<Float64Type>()
                .iter()
                .zip(after.as_primitive::<Float64Type>());
            pairs.position(|(a, b)| a.map(f64::is_finite) != b.map(f64::is_finite))
        }
        (_, DataType::Date32) if from.is_string() => {
            let stamps = cast(
                values,
                &DataType::Timestamp(arrow::datatypes::TimeUnit::Microsecond, None),
            )?;
            first_difference(&stamps, &cast(&converted, stamps.data_type())?)?
        }
        _ if from.is_numeric() && !to.is_string() && (from.is_integer() || !to.is_floating())
            || *to == DataType::Date32 =>
        {
            first_difference(values, &cast(&converted, from)?)?
        }
        _ => None,
    };
    match changed {
        Some(row) => Err(Error::invalid(format!(
            "{} would change",
            formatter(values, "")?.value(row)
        ))),
        None => Ok(converted),
    }
}

/// Arrow writes the float 0.000001 as `1e-6`, and reads no decimal that has an exponent.
fn without_exponents(texts: &ArrayRef) -> ArrayRef {
    let plain = |text: &str| {
        let (mantissa, exponent) = text.trim().split_once(['e', 'E'])?;
        let (sign, unsigned) = mantissa.split_at(usize::from(mantissa.starts_with(['-', '+'])));
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let exponent = exponent
            .parse::<i8>()
            .ok()
            .filter(|_| unsigned.contains(|digit: char| digit.is_ascii_digit()))?;
        let zeros = "0".repeat(exponent.unsigned_abs().into());
        let digits = format!("{zeros}{whole}{fraction}{zeros}");
        let (whole, fraction) = digits
            .split_at_checked((zeros.len() + whole.len()).checked_add_signed(exponent.into())?)?;
        Some(format!(
            "{sign}0{}.{fraction}",
            whole.trim_start_matches('0')
        ))
    };
    let strings = texts.as_string::<i32>();
    if !strings
        .value_data()
        .iter()
        .any(|byte| matches!(byte, b'e' | b'E'))
    {
        return Arc::clone(texts);
    }
    let texts = strings.iter();
    Arc::new(StringArray::from_iter(texts.map(|text| {
        text.map(|text| plain(text).map_or(Cow::Borrowed(text), Cow::Owned))
    })))
}

/// How many places after the point a number needs.
fn decimals(text: &str) -> i32 {
    text.trim().split_once('.').map_or(0, |(_, fraction)| {
        fraction.trim_end_matches('0').len() as i32
    })
}

fn first_difference(given: &ArrayRef, kept: &ArrayRef) -> Result<Option<usize>> {
    if given == kept {
        return Ok(None);
    }
    let (a, b) = (formatter(given, "")?, formatter(kept, "")?);
    // The two zeros have different bits, and are one number.
    let differs = |&row: &usize| {
        let texts = [&a, &b].map(|formatter| formatter.value(row).to_string());
        given.is_valid(row) && texts[0] != texts[1] && texts[0] != "-0.0"
    };
    Ok((0..given.len()).find(differs))
}

/// Refuses rows that lack a value in one of the columns that are declared `NOT NULL`.
#[doc(hidden)]
pub fn check_not_null(rows: &RecordBatch, required: &[String]) -> Result<()> {
    let lacks_value = |name: &&String| match find_field(rows.schema_ref().fields(), name) {
        Some((position, _)) => rows.column(position).logical_null_count() > 0,
        None => rows.num_rows() > 0,
    };
    match required.iter().find(lacks_value) {
        Some(name) => Err(Error::invalid(format!(
            "the column {name} is NOT NULL, and a row has no value for it. Give it one, or leave the row out."
        ))),
        None => Ok(()),
    }
}
