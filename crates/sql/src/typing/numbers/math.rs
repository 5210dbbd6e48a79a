//! The engine's functions on floats give NaN or infinity where SQL has an error, as in `sqrt(-1)`.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Float64Array};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarUDF};

use super::floats::with_one_nan;
use crate::error::invalid;
use crate::typing::cast::implicit;
use crate::typing::kernel::{over_arrays, over_values, shaped_like, shown};
use crate::typing::operand::Operand;
use crate::typing::time::zone::Zone;

/// The functions that are defined only for some numbers, or may overflow.
pub(crate) const PARTIAL: [&str; 18] = [
    "acos", "acosh", "asin", "atanh", "cos", "cosh", "degrees", "exp", "ln", "log", "log10",
    "log2", "power", "sin", "sinh", "sqrt", "tan", "cot",
];

/// A call on doubles, whose result is finite if its arguments are, and NaN only if one is.
pub(crate) fn checked(
    function: Arc<ScalarUDF>,
    arguments: Vec<Operand>,
    zone: &Zone,
) -> Result<Expr> {
    let doubles = arguments
        .into_iter()
        .map(|argument| implicit(argument, &DataType::Float64, zone));
    let (name, doubles) = (function.name().to_owned(), doubles.collect::<Result<_>>()?);
    Ok(over_values(name, doubles, DataType::Float64, move |call| {
        let (arguments, inputs) = (
            call.args.clone(),
            ColumnarValue::values_to_arrays(&call.args)?,
        );
        let result = function
            .invoke_with_args(call)?
            .into_array(inputs[0].len())?;
        let doubles: Vec<&Float64Array> = inputs.iter().map(AsArray::as_primitive).collect();
        let fails = |&(row, double): &(usize, Option<f64>)| {
            let mut given = doubles.iter().map(|input| input.value(row));
            match double {
                Some(double) if double.is_nan() => !given.any(f64::is_nan),
                Some(double) => double.is_infinite() && given.all(f64::is_finite),
                None => false,
            }
        };
        match result
            .as_primitive::<Float64Type>()
            .iter()
            .enumerate()
            .find(fails)
        {
            Some((row, _)) => {
                let given: Vec<_> = inputs.iter().map(|input| shown(input, row)).collect();
                let call = format!("{}({})", function.name(), given.join(", "));
                Err(invalid(format!("{call} is undefined, or an overflow")))
            }
            None => shaped_like(&arguments, with_one_nan(&result)),
        }
    }))
}

/// The engine's `result` for a number and its places, unless the power of ten has overflowed.
pub(crate) fn rounded(number: Expr, places: Expr, result: Expr) -> Expr {
    let operands = [number, places, result];
    over_arrays(
        "rounded",
        operands,
        DataType::Float64,
        |[numbers, places, results]| {
            let (numbers, places) = (
                numbers.as_primitive::<Float64Type>(),
                places.as_primitive::<Int64Type>(),
            );
            let results = results.as_primitive::<Float64Type>().iter().enumerate();
            let fixed = results.map(|(row, result)| match (result?, numbers.value(row)) {
                (result, _) if result.is_finite() => Some(result),
                (_, number) if places.value(row) < 0 && number.is_finite() => Some(0.0),
                (_, number) => Some(number),
            });
            Ok(Arc::new(fixed.collect::<Float64Array>()))
        },
    )
}
