//! How a stream's columns are found, and how they grow. A type never turns into text later, as a
//! query's may: what reads the rows is planned for it by then.

use std::sync::Arc;

use arrow::datatypes::{DataType, Fields};
use lakehead_connector::{Error, Result, TableSchema, find_field};

use crate::json::MAX_COLUMNS;
use crate::normalize;
use crate::types::{counterparts, merge, widen};

/// A stream's schema: the `declared` columns, those `known` from earlier rows, and whatever
/// `samples` add to them.
pub fn sampled_schema(
    declared: &Fields,
    known: &Fields,
    samples: &[Fields],
) -> Result<TableSchema> {
    let add = |all: DataType, sample: &Fields| {
        widen(&all, &DataType::Struct(sample.clone()), true).unwrap_or(all)
    };
    let (declared, mut columns) = (normalize(declared), known.clone());
    if let DataType::Struct(shown) = samples.iter().fold(DataType::Struct(Fields::empty()), add) {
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
    let mut columns = known.to_vec();
    for (field, index) in shown.iter().zip(counterparts(shown, known)) {
        match index.map(|index| &mut columns[index]) {
            Some(own) if find_field(declared, own.name()).is_some() => {}
            Some(own) if own.data_type() == field.data_type() => {}
            Some(own) => {
                let wider = grown_type(
                    own.data_type(),
                    field.data_type(),
                    settled.contains(own.name()),
                );
                Arc::make_mut(own).set_data_type(wider);
            }
            None => columns.push(Arc::clone(field)),
        }
    }
    match normalize(&columns.into()) {
        columns if columns.len() > MAX_COLUMNS => Err(Error::invalid(format!(
            "the records have over {MAX_COLUMNS} different fields. Read them as text, and take from that what you need."
        ))),
        columns => Ok(columns),
    }
}

fn grown_type(known: &DataType, shown: &DataType, is_settled: bool) -> DataType {
    let rule = |known: &DataType, shown: &DataType, _| {
        let wider = match known {
            DataType::Null => Some(shown.clone()),
            _ if is_settled || known.is_nested() => None,
            _ => widen(known, shown, true).filter(|wider| !wider.is_string()),
        };
        Some(wider.unwrap_or_else(|| known.clone()))
    };
    merge(known, shown, false, &rule).unwrap_or_else(|| known.clone())
}
