//! Applies a predicate to columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, Scalar};
use arrow::compute::kernels::cmp;
use arrow::compute::kernels::comparison::starts_with;
use arrow::compute::{and_kleene, cast, is_null, not, or_kleene};
use arrow::datatypes::{DataType, Float64Type};
use arrow::error::ArrowError;

use crate::{Comparison, Error, Predicate, Result, Value};

type Connective = fn(&BooleanArray, &BooleanArray) -> Result<BooleanArray, ArrowError>;

impl Predicate {
    /// The truth of the predicate for each row, with null for unknown.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        let column = |name: &str| {
            let missing = || Error::invalid(format!("a predicate names no column: {name}"));
            batch.column_by_name(name).ok_or_else(missing)
        };
        let rows = batch.num_rows();
        match self {
            Self::Compare(name, comparison, value) => compare(column(name)?, *comparison, value),
            Self::In(name, values) => {
                let column = column(name)?;
                let equal = values
                    .iter()
                    .map(|value| compare(column, Comparison::Eq, value));
                join(equal, or_kleene, false, rows)
            }
            Self::IsNull(name) => Ok(is_null(column(name)?)?),
            Self::StartsWith(name, prefix) => {
                let column = column(name)?;
                Ok(starts_with(
                    column,
                    &scalar(&prefix.as_str().into(), column)?,
                )?)
            }
            Self::And(parts) => join(
                parts.iter().map(|part| part.evaluate(batch)),
                and_kleene,
                true,
                rows,
            ),
            Self::Or(parts) => join(
                parts.iter().map(|part| part.evaluate(batch)),
                or_kleene,
                false,
                rows,
            ),
            Self::Not(inner) => Ok(not(&inner.evaluate(batch)?)?),
        }
    }
}

fn join(
    mut parts: impl Iterator<Item = Result<BooleanArray>>,
    connective: Connective,
    neutral: bool,
    rows: usize,
) -> Result<BooleanArray> {
    let start = BooleanArray::from(vec![neutral; rows]);
    parts.try_fold(start, |truth, part| Ok(connective(&truth, &part?)?))
}

fn compare(column: &ArrayRef, comparison: Comparison, value: &Value) -> Result<BooleanArray> {
    if column.data_type().is_floating() {
        // Arrow's kernels order floats by their bits, which tells the zeros and the NaNs apart.
        let holds = |float: f64| Some(comparison.holds(Value::Float(float).compare(value)?));
        let floats = cast(column, &DataType::Float64)?;
        let floats = floats.as_primitive::<Float64Type>();
        return Ok(floats.iter().map(|float| float.and_then(holds)).collect());
    }
    let kernel = match comparison {
        Comparison::Eq => cmp::eq,
        Comparison::NotEq => cmp::neq,
        Comparison::Lt => cmp::lt,
        Comparison::LtEq => cmp::lt_eq,
        Comparison::Gt => cmp::gt,
        Comparison::GtEq => cmp::gt_eq,
    };
    Ok(kernel(column, &scalar(value, column)?)?)
}

fn scalar(value: &Value, like: &ArrayRef) -> Result<Scalar<Arc<dyn Array>>> {
    Ok(Scalar::new(Value::to_column([value], like.data_type())?))
}
