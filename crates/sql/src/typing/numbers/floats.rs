//! The engine orders floats by their bits. So a NaN with its sign set, which is what `0 / 0` gives
//! on most processors, comes before every number, and -0.0 comes before 0.0.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float32Array, Float64Array, RecordBatch};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::error::Result;
use datafusion::logical_expr::Expr;

use crate::typing::kernel::over_arrays;
use crate::typing::operand::Operand;

pub(crate) fn one_nan(double: f64) -> f64 {
    if double.is_nan() { f64::NAN } else { double }
}

/// The same floats, with one NaN for all.
pub(crate) fn with_one_nan(values: &ArrayRef) -> ArrayRef {
    if let Some(doubles) = values.as_primitive_opt::<Float64Type>()
        && doubles
            .values()
            .iter()
            .fold(false, |any, double| any | double.is_nan())
    {
        Arc::new(doubles.unary::<_, Float64Type>(one_nan))
    } else if let Some(floats) = values.as_primitive_opt::<Float32Type>()
        && floats
            .values()
            .iter()
            .fold(false, |any, float| any | float.is_nan())
    {
        Arc::new(floats.unary::<_, Float32Type>(|float| one_nan(float.into()) as f32))
    } else {
        Arc::clone(values)
    }
}

/// Rows from a table, with one NaN for all.
pub(crate) fn rows_with_one_nan(rows: RecordBatch) -> arrow::error::Result<RecordBatch> {
    match rows
        .columns()
        .iter()
        .any(|column| column.data_type().is_floating())
    {
        true => RecordBatch::try_new(
            rows.schema(),
            rows.columns().iter().map(with_one_nan).collect(),
        ),
        false => Ok(rows),
    }
}

/// The same floats, with one zero for both.
pub(crate) fn one_zero(Operand { expr, data_type }: Operand) -> Expr {
    over_arrays(
        "one_zero",
        [expr],
        data_type,
        |[values]| -> Result<ArrayRef> {
            Ok(match values.data_type() {
                DataType::Float32 => {
                    let floats: Float32Array = values
                        .as_primitive::<Float32Type>()
                        .unary(|float| float + 0.0);
                    Arc::new(floats)
                }
                DataType::Float64 => {
                    let doubles: Float64Array = values
                        .as_primitive::<Float64Type>()
                        .unary(|double| double + 0.0);
                    Arc::new(doubles)
                }
                _ => Arc::clone(values),
            })
        },
    )
}
