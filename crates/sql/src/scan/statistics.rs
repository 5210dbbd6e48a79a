//! What is known of a scan's rows before it starts.

use arrow::datatypes::Schema;
use lakehead_connector::{Estimate, ReadContext, Result, Support, Value};
use lakehead_planner::{Query, Table};

/// The share of rows that a condition is taken to keep, where nothing more is known.
pub(crate) const KEPT_SHARE: f64 = 0.2;
/// About what a value takes in a file.
const STORED_VALUE_BYTES: u64 = 4;

#[derive(Default)]
pub(crate) struct Profile {
    /// The rows of the table, and those that the scan gives.
    pub(crate) rows: Option<(f64, f64)>,
    /// One for each column that it gives, or none.
    pub(crate) columns: Vec<Spread>,
}

/// What is known of a column's values.
#[derive(Clone, Copy)]
pub(crate) struct Spread {
    /// The least and the greatest, as [`as_number`] has them.
    pub(crate) bounds: Option<(f64, f64)>,
    pub(crate) distinct: Option<f64>,
}

impl Profile {
    pub(super) async fn new(
        table: &Table,
        query: &Query,
        columns: &Schema,
        cx: &ReadContext,
    ) -> Result<Self> {
        let Some(estimate) = table.estimate(cx).await? else {
            // A join may yet rule partitions out by any partition column that it is given.
            let has_key = columns
                .fields()
                .iter()
                .any(|column| table.schema().is_key(column.name()));
            let bytes = if has_key {
                None
            } else {
                table.remaining_bytes(&query.conditions, cx).await
            };
            let row_bytes = STORED_VALUE_BYTES * table.schema().data_columns().len().max(1) as u64;
            let rows = bytes.map(|bytes| (bytes / row_bytes) as f64);
            return Ok(Self {
                rows: rows.zip(rows),
                columns: Vec::new(),
            });
        };
        let exact = query
            .conditions
            .iter()
            .filter(|condition| table.support(condition) == Support::Exact);
        let rows = estimate.rows as f64;
        Ok(Self {
            rows: Some((rows, rows * KEPT_SHARE.powi(exact.count() as i32))),
            columns: columns
                .fields()
                .iter()
                .map(|column| spread(&estimate, column.name()))
                .collect(),
        })
    }
}

fn spread(estimate: &Estimate, column: &str) -> Spread {
    let bounds = estimate.bounds.get(column);
    Spread {
        bounds: bounds.and_then(|bounds| as_number(bounds.start()).zip(as_number(bounds.end()))),
        distinct: estimate.distinct.get(column).map(|&count| count as f64),
    }
}

/// A value of a type that has a next value, which is greater by one.
pub(crate) fn as_number(value: &Value) -> Option<f64> {
    match *value {
        Value::Int(number) | Value::Timestamp(number) => Some(number as f64),
        Value::UInt(number) => Some(number as f64),
        Value::Decimal(digits) => Some(digits as f64),
        Value::Date(days) => Some(days.into()),
        _ => None,
    }
}
