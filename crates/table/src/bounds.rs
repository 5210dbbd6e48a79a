//! Measures a new file's statistics.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, RecordBatch, StringArray};
use arrow::compute::{concat, max, max_string, max_string_view, min, min_string, min_string_view};
use arrow::datatypes::{ArrowPrimitiveType, DataType, FieldRef, Fields};
use arrow::downcast_primitive_array;
use lakehead_connector::{Result, Value};

use crate::{Bounds, FileStatistics};

/// As many columns as other writers keep statistics for.
const MAX_COLUMNS: usize = 32;
/// A longer text is bounded by its start.
const MAX_CHARACTERS: usize = 32;

pub(crate) struct Measurer(Vec<Column>);

struct Column {
    position: usize,
    field: FieldRef,
    nulls: usize,
    /// The least and the greatest value of each batch.
    extremes: Vec<ArrayRef>,
}

impl Measurer {
    pub(crate) fn new(columns: &Fields) -> Self {
        let flat = columns
            .iter()
            .enumerate()
            .filter(|(_, field)| !field.data_type().is_nested());
        let column = |(position, field): (usize, &FieldRef)| Column {
            position,
            field: Arc::clone(field),
            nulls: 0,
            extremes: Vec::new(),
        };
        Self(flat.take(MAX_COLUMNS).map(column).collect())
    }

    pub(crate) fn observe(&mut self, batch: &RecordBatch) {
        for column in &mut self.0 {
            let values = batch.column(column.position);
            column.nulls += values.null_count();
            column.extremes.extend(extremes(values));
        }
    }

    pub(crate) fn finish(self) -> Result<FileStatistics> {
        let bounds = |column: Column| {
            let parts: Vec<_> = column.extremes.iter().map(AsRef::as_ref).collect();
            let both = if parts.is_empty() {
                None
            } else {
                extremes(&concat(&parts)?)
            };
            let both = both.map(|both| Value::from_column(&both)).transpose()?;
            let extremes = both.and_then(|both| shortened(both.try_into().ok()?));
            Ok(Bounds {
                column: column.field.name().clone(),
                data_type: column.field.data_type().clone(),
                nulls: column.nulls as u64,
                extremes,
            })
        };
        self.0
            .into_iter()
            .map(bounds)
            .collect::<Result<_>>()
            .map(FileStatistics::Measured)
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

/// Long texts are rounded outwards.
fn shortened(extremes: [Value; 2]) -> Option<[Value; 2]> {
    let [Value::Text(least), Value::Text(greatest)] = &extremes else {
        return Some(extremes);
    };
    let mut rest = greatest.chars();
    let mut upper: String = rest.by_ref().take(MAX_CHARACTERS).collect();
    match rest.next() {
        Some(char::MAX) => return None,
        Some(_) => upper.push(char::MAX),
        None => {}
    }
    Some([least.chars().take(MAX_CHARACTERS).collect(), upper].map(Value::Text))
}
