//! How a stream's columns are found, and how they grow. A type never turns into text later, as a
//! query's may: what reads the rows is planned for it by then.

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use lakehead_connector::{Error, Result, TableSchema};

use crate::json::MAX_COLUMNS;
use crate::normalize;
use crate::types::{counterparts, widen};

/// A stream's schema: the `declared` columns, those `known` from earlier rows, and whatever
/// `samples` add to them.
pub fn sampled_schema(
    declared: &Fields,
    known: &Fields,
    samples: &[Fields],
) -> Result<TableSchema> {
    let merge = |all: DataType, sample: &Fields| {
        widen(&all, &DataType::Struct(sample.clone()), true).unwrap_or(all)
    };
    let (declared, mut columns) = (normalize(declared), known.clone());
    if let DataType::Struct(shown) = samples
        .iter()
        .fold(DataType::Struct(Fields::empty()), merge)
    {
        columns = grown(&columns, &shown, &declared, &[])?;
    }
    Ok(TableSchema::new(grown(&declared, &columns, &declared, &[])?).provisional(true))
}

/// `known`, with what `shown` adds. A `declared` column stays as it is, and a `settled` one only
/// gains fields.
pub(super) fn grown(
    known: &Fields,
    shown: &Fields,
    declared: &Fields,
    settled: &[String],
) -> Result<Fields> {
    let grow = |field: &Field, other: &DataType| match lakehead_connector::find_field(
        declared,
        field.name(),
    ) {
        Some(_) => field.data_type().clone(),
        None => grown_type(field.data_type(), other, settled.contains(field.name())),
    };
    match normalize(&merged(known, shown, grow)) {
        columns if columns.len() > MAX_COLUMNS => Err(Error::invalid(format!(
            "the records have over {MAX_COLUMNS} different fields. Read them as text, and take from that what you need."
        ))),
        columns => Ok(columns),
    }
}

fn merged(known: &Fields, shown: &Fields, grow: impl Fn(&Field, &DataType) -> DataType) -> Fields {
    let mut fields = known.to_vec();
    for (field, index) in shown.iter().zip(counterparts(shown, known)) {
        match index {
            Some(index) => {
                fields[index] = with_type(&known[index], grow(&known[index], field.data_type()))
            }
            None => fields.push(FieldRef::clone(field)),
        }
    }
    fields.into()
}

fn grown_type(known: &DataType, shown: &DataType, is_settled: bool) -> DataType {
    use DataType::*;
    match (known, shown) {
        (Null, _) => shown.clone(),
        (Struct(known), Struct(shown)) => Struct(merged(known, shown, |field, other| {
            grown_type(field.data_type(), other, is_settled)
        })),
        (List(known), List(shown)) => List(with_type(
            known,
            grown_type(known.data_type(), shown.data_type(), is_settled),
        )),
        _ if is_settled || known.is_nested() => known.clone(),
        _ => widen(known, shown, true)
            .filter(|wider| !wider.is_string())
            .unwrap_or_else(|| known.clone()),
    }
}

fn with_type(field: &Field, data_type: DataType) -> FieldRef {
    field.clone().with_data_type(data_type).into()
}
