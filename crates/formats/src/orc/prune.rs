//! Rules stripes out by their statistics.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Float64Array, Int64Array, StringArray,
    TimestampMillisecondArray,
};
use arrow::compute::cast;
use lakehead_connector::{Statistics, Value};
use orc_rust::reader::metadata::FileMetadata;
use orc_rust::schema::DataType as OrcType;
use orc_rust::statistics::{ColumnStatistics, TypeStatistics};
use orc_rust::stripe::StripeMetadata;

use crate::binding::{Binding, Filtered};

/// No time zone is further than this from UTC, in milliseconds.
const DAY: i64 = 86_400_000;

/// Before about then, a calendar may move a time by days.
const YEAR_1600: i64 = -11_676_096_000_000;

pub(super) fn may_match(file: &FileMetadata, stripe: &StripeMetadata, binding: &Binding) -> bool {
    let filtered = binding.filtered();
    binding.may_match(&|name: &str| {
        let column = filtered.iter().find(|column| column.field.name() == name);
        column
            .and_then(|column| statistics(file, stripe, column))
            .unwrap_or_default()
    })
}

fn statistics(
    file: &FileMetadata,
    stripe: &StripeMetadata,
    column: &Filtered<'_>,
) -> Option<Statistics> {
    let orc_type = file.root_data_type().children()[column.position].data_type();
    let written = stripe.column_statistics().get(orc_type.column_index())?;
    let bounds = bounds(written, orc_type).map(|bounds| column.bounds(&bounds));
    let mut known = match bounds.map(<[Value; 2]>::try_from) {
        Some(Ok([min, max])) => Statistics::between(min, max),
        _ => Statistics::default(),
    };
    // A count that was never written reads as zero, so zero alone proves nothing.
    known.may_hold_value = written.number_of_values() > 0 || !written.has_null();
    known.may_hold_null = written.number_of_values() != stripe.number_of_rows();
    if let Some(TypeStatistics::Double { sum: Some(sum), .. }) = written.type_statistics() {
        known.may_hold_nan = sum.is_nan();
    }
    Some(known)
}

/// The least and the greatest value, where the writer's can be trusted.
fn bounds(written: &ColumnStatistics, orc_type: &OrcType) -> Option<ArrayRef> {
    Some(match written.type_statistics()? {
        &TypeStatistics::Integer { min, max, .. } => Arc::new(Int64Array::from(vec![min, max])),
        // Rows that start with a NaN have it for both bounds, which hides them from the stripe's.
        TypeStatistics::Double { sum: Some(sum), .. } if sum.is_nan() => return None,
        &TypeStatistics::Double { min, max, .. } => Arc::new(Float64Array::from(vec![min, max])),
        &TypeStatistics::Date { min, max } => Arc::new(Date32Array::from(vec![min, max])),
        &TypeStatistics::Bucket { true_count } => {
            let all = true_count == written.number_of_values();
            Arc::new(BooleanArray::from(vec![all, true_count > 0]))
        }
        // Old writers ordered text by UTF-16, which agrees with UTF-8 against an ASCII bound.
        // CHAR may be padded in the data and not in its bounds.
        TypeStatistics::String {
            lower_bound,
            upper_bound,
            is_exact_max,
            ..
        } if !matches!(orc_type, OrcType::Char { .. }) => {
            let min = lower_bound.is_ascii().then_some(lower_bound.as_str());
            let max = (upper_bound.is_ascii() && *is_exact_max).then_some(upper_bound.as_str());
            Arc::new(StringArray::from(vec![min, max]))
        }
        // ORC 1.5 and 1.6 left the bounds of short decimals at zero.
        TypeStatistics::Decimal { min, max, .. } if !is_zero(min) || !is_zero(max) => {
            let texts = StringArray::from(vec![min.as_str(), max.as_str()]);
            cast(&texts, &orc_type.to_arrow_data_type()).ok()?
        }
        // Writers disagree on the zone of these, and older ones leave them out.
        &TypeStatistics::Timestamp {
            min_utc, max_utc, ..
        } if (min_utc, max_utc) != (0, 0) && min_utc > YEAR_1600 => {
            let widened = vec![min_utc.checked_sub(DAY), max_utc.checked_add(DAY)];
            Arc::new(TimestampMillisecondArray::from(widened))
        }
        _ => return None,
    })
}

fn is_zero(decimal: &str) -> bool {
    decimal.bytes().all(|byte| b"0.-".contains(&byte))
}
