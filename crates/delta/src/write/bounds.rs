//! A new file's statistics, as the log spells them.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, PrimitiveArray, RecordBatch, StringArray, downcast_primitive_array,
};
use arrow::compute::{concat, max, max_string, max_string_view, min, min_string, min_string_view};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Fields, TimestampMicrosecondType};
use arrow::temporal_conversions::timestamp_ms_to_datetime;
use arrow::util::display::array_value_to_string;
use lakehead_connector::Result;
use serde_json::json;

/// As many columns as other writers keep statistics for.
const MAX_COLUMNS: usize = 32;
/// A longer text is bounded by its start.
const MAX_CHARACTERS: usize = 32;

pub(super) struct Bounds {
    rows: usize,
    columns: Vec<Column>,
}

struct Column {
    position: usize,
    name: String,
    nulls: usize,
    /// The least and the greatest value of each batch.
    extremes: Vec<ArrayRef>,
}

impl Bounds {
    pub(super) fn new(columns: &Fields) -> Self {
        let flat = columns
            .iter()
            .enumerate()
            .filter(|(_, it)| !it.data_type().is_nested());
        let columns = flat.take(MAX_COLUMNS).map(|(position, field)| Column {
            position,
            name: json!(field.name()).to_string(),
            nulls: 0,
            extremes: Vec::new(),
        });
        Self {
            rows: 0,
            columns: columns.collect(),
        }
    }

    pub(super) fn observe(&mut self, batch: &RecordBatch) {
        self.rows += batch.num_rows();
        for column in &mut self.columns {
            let values = batch.column(column.position);
            column.nulls += values.null_count();
            column.extremes.extend(extremes(values));
        }
    }

    /// It is put together as text, since a decimal must not pass through a double.
    pub(super) fn to_json(&self) -> Result<String> {
        let [mut least, mut greatest, mut nulls] = [const { Vec::new() }; 3];
        for Column {
            name,
            extremes: parts,
            nulls: count,
            ..
        } in &self.columns
        {
            nulls.push(format!("{name}:{count}"));
            let parts: Vec<_> = parts.iter().map(AsRef::as_ref).collect();
            let both = if parts.is_empty() {
                None
            } else {
                extremes(&concat(&parts)?)
            };
            if let Some((min, max)) = both.and_then(|it| spell(&it, false).zip(spell(&it, true))) {
                least.push(format!("{name}:{min}"));
                greatest.push(format!("{name}:{max}"));
            }
        }
        let [least, greatest, nulls] = [least, greatest, nulls].map(|it| it.join(","));
        Ok(format!(
            r#"{{"numRecords":{},"minValues":{{{least}}},"maxValues":{{{greatest}}},"nullCount":{{{nulls}}}}}"#,
            self.rows
        ))
    }
}

/// The least value and the greatest, if the type has bounds and not all are null.
fn extremes(values: &dyn Array) -> Option<ArrayRef> {
    fn numbers<T: ArrowPrimitiveType>(values: &PrimitiveArray<T>) -> Option<ArrayRef> {
        let both = PrimitiveArray::<T>::from_iter_values([min(values)?, max(values)?]);
        Some(Arc::new(both.with_data_type(values.data_type().clone())))
    }
    let texts = |min: Option<&str>, max: Option<&str>| {
        Some(Arc::new(StringArray::from(vec![min?, max?])) as _)
    };
    downcast_primitive_array!(
        values => numbers(values),
        DataType::Utf8 => texts(min_string(values.as_string::<i32>()), max_string(values.as_string::<i32>())),
        DataType::Utf8View => texts(min_string_view(values.as_string_view()), max_string_view(values.as_string_view())),
        _ => None
    )
}

/// One of two extremes as JSON, rounded outwards. `None` if JSON or other readers cannot hold it.
fn spell(both: &ArrayRef, is_upper: bool) -> Option<String> {
    let row = usize::from(is_upper);
    let in_calendar = |text: String| {
        (text.find('-') == Some(4) && !text.starts_with("0000")).then(|| json!(text).to_string())
    };
    match both.data_type() {
        DataType::Utf8 => {
            let mut rest = both.as_string::<i32>().value(row).chars();
            let mut start: String = rest.by_ref().take(MAX_CHARACTERS).collect();
            match rest.next().filter(|_| is_upper) {
                Some(char::MAX) => return None,
                Some(_) => start.push(char::MAX),
                None => {}
            }
            Some(json!(start).to_string())
        }
        DataType::Timestamp(_, zone) => {
            let micros = both.as_primitive::<TimestampMicrosecondType>().value(row);
            let time = timestamp_ms_to_datetime(
                micros
                    .checked_add(if is_upper { 999 } else { 0 })?
                    .div_euclid(1000),
            )?;
            in_calendar(format!(
                "{}{}",
                time.format("%Y-%m-%dT%H:%M:%S%.3f"),
                if zone.is_some() { "Z" } else { "" }
            ))
        }
        DataType::Date32 => in_calendar(array_value_to_string(both, row).ok()?),
        _ => array_value_to_string(both, row)
            .ok()
            .filter(|it| it.parse().is_ok_and(f64::is_finite)),
    }
}
