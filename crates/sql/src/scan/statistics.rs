//! A source's estimate becomes the engine's statistics.

use arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};
use lakehead_connector::{Estimate, Support, Value};
use lakehead_planner::{Query, Table};

/// The share of rows that a condition is taken to keep.
pub(crate) const KEPT_SHARE: f64 = 0.2;

/// Nothing in them is exact, so the engine never answers a query from them.
pub(super) fn statistics(
    estimate: Option<&Estimate>,
    table: &Table,
    query: &Query,
    columns: &Schema,
) -> Statistics {
    let mut known = Statistics::new_unknown(columns);
    let exact = query
        .conditions
        .iter()
        .filter(|condition| table.support(condition) == Support::Exact);
    let rows = estimate.map(|estimate| {
        (estimate.rows as f64 * KEPT_SHARE.powi(exact.count() as i32)).ceil() as usize
    });
    known.num_rows = rows
        .into_iter()
        .chain(query.limit)
        .min()
        .map_or(Precision::Absent, Precision::Inexact);
    let column = |field: &FieldRef| {
        // Beyond these the engine's arithmetic on intervals has gaps, which would fail the query.
        let is_counted =
            field.data_type().is_signed_integer() || *field.data_type() == DataType::Date32;
        let bounds = estimate?.bounds.get(field.name()).filter(|_| is_counted)?;
        let bounds = Value::to_column([bounds.start(), bounds.end()], field.data_type()).ok()?;
        let bound = |row| {
            ScalarValue::try_from_array(&bounds, row)
                .ok()
                .map(Precision::Inexact)
        };
        Some(
            ColumnStatistics::new_unknown()
                .with_min_value(bound(0)?)
                .with_max_value(bound(1)?),
        )
    };
    known.column_statistics = columns
        .fields()
        .iter()
        .map(|field| column(field).unwrap_or_default())
        .collect();
    known
}
