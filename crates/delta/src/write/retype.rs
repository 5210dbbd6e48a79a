//! A column that a stream's first records typed too narrowly gets the type that later ones need.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Fields, Schema};
use lakehead_connector::{Error, Result, find_field};
use lakehead_formats::conform;

/// `known`, with fractions where it has integers and `given` has those, and with the elements of
/// `given` where its lists have only the type that an empty one gets.
pub fn retyped(known: &Fields, given: &Fields) -> Fields {
    let field = |field: &FieldRef| match find_field(given, field.name()) {
        Some((_, other)) => retyped_field(field, other.data_type()),
        None => FieldRef::clone(field),
    };
    known.iter().map(field).collect()
}

fn retyped_field(known: &FieldRef, given: &DataType) -> FieldRef {
    use DataType::*;
    let wider = match (known.data_type(), given) {
        (Int64, Float64 | Decimal128(..)) => given.clone(),
        (Struct(known), Struct(given)) => Struct(retyped(known, given)),
        (List(known), List(_)) if *known.data_type() == Utf8 => given.clone(),
        (List(known), List(given)) => List(retyped_field(known, given.data_type())),
        (known, _) => known.clone(),
    };
    known.as_ref().clone().with_data_type(wider).into()
}

/// Rows in their [`retyped`] columns. A value that would change is an error.
pub(super) fn converted(rows: &RecordBatch, columns: &Fields) -> Result<RecordBatch> {
    if rows.schema_ref().fields() == columns {
        return Ok(rows.clone());
    }
    let convert = |(values, column): (&ArrayRef, &FieldRef)| {
        let converted = check_no_text(values, column.data_type())
            .and_then(|()| conform(values, column.data_type()));
        converted.map_err(|error| error.at(format_args!("column {}", column.name())))
    };
    let values = rows
        .columns()
        .iter()
        .zip(columns)
        .map(convert)
        .collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(
        Arc::new(Schema::new(columns.clone())),
        values,
    )?)
}

fn check_no_text(values: &ArrayRef, to: &DataType) -> Result<()> {
    match (values.data_type(), to) {
        (DataType::List(_), DataType::List(element)) => {
            check_no_text(values.as_list::<i32>().values(), element.data_type())
        }
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let mut children = values.as_struct().columns().iter().zip(fields);
            children.try_for_each(|(child, field)| check_no_text(child, field.data_type()))
        }
        (from, _) if from.is_string() && !to.is_string() && values.null_count() < values.len() => {
            Err(Error::invalid("its lists hold text"))
        }
        _ => Ok(()),
    }
}
