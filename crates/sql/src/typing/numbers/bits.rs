//! `<<` and `>>`. The engine's own drop bits, and take a count of 64 for one of 0.

use arrow::array::{AsArray, Decimal128Array};
use arrow::datatypes::{DataType, Decimal128Type};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Operator};
use lakehead_connector::type_name;

use crate::error::invalid;
use crate::typing::cast::implicit;
use crate::typing::kernel::{complete, over_arrays};
use crate::typing::operand::Operand;
use crate::typing::time::zone::Zone;

/// Holds every integer.
const WIDE: DataType = DataType::Decimal128(20, 0);

pub(crate) fn shift(value: Operand, op: Operator, count: Operand, zone: &Zone) -> Result<Expr> {
    let is_whole = |side: &Operand| side.data_type.is_integer() || side.data_type.is_null();
    if !is_whole(&value) || !is_whole(&count) {
        let (value, count) = (value.type_name(), count.type_name());
        return Err(invalid(format!(
            "there is no {value} {op} {count}. Cast them to integers."
        )));
    }
    let returns = match value.data_type {
        DataType::UInt64 => DataType::UInt64,
        _ => DataType::Int64,
    };
    let operands = [implicit(value, &WIDE, zone)?, implicit(count, &WIDE, zone)?];
    Ok(over_arrays(
        op.to_string(),
        operands,
        returns.clone(),
        move |inputs| {
            let [values, counts] = inputs
                .each_ref()
                .map(AsArray::as_primitive::<Decimal128Type>);
            let shifted = values.iter().zip(counts).map(|(value, count)| {
                let count = u64::try_from(count?).ok()?.min(64);
                match op {
                    Operator::BitwiseShiftLeft => value?.checked_mul(1 << count),
                    _ => Some(value? >> count),
                }
            });
            let shifted = shifted.collect::<Decimal128Array>().with_data_type(WIDE);
            complete(
                inputs,
                arrow::compute::cast(&shifted, &returns)?,
                |[value, count]| {
                    format!(
                        "overflow: {value} {op} {count} does not fit in {}",
                        type_name(&returns)
                    )
                },
            )
        },
    ))
}
