//! Functions of text that are given lists or bytes. The engine would make text of those first, so
//! that the length of `[1, 2]` would be 6.

use arrow::compute::kernels::length::length;
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::functions::unicode::character_length;
use datafusion::functions_nested::concat::array_concat_udf;
use datafusion::functions_nested::length::array_length_udf;
use datafusion::functions_nested::reverse::array_reverse_udf;
use datafusion::logical_expr::Expr;

use super::Typer;
use super::cast::implicit;
use super::kernel::over_arrays;
use super::operand::{Operand, exactly};
use crate::error::invalid;

/// `length` and `len`.
pub(super) fn length_of(arguments: Vec<Operand>, typer: &Typer<'_>) -> Result<Expr> {
    let [value] = exactly("length", arguments)?;
    if value.data_type.is_list() {
        let count = typer.plain_call(&array_length_udf(), vec![value])?;
        typer.cast(count, &DataType::Int64, false)
    } else if value.data_type.is_binary() {
        let bytes = implicit(value, &DataType::Binary, typer.zone)?;
        Ok(over_arrays(
            "length_in_bytes",
            [bytes],
            DataType::Int32,
            |[bytes]| Ok(length(bytes)?),
        ))
    } else {
        typer.plain_call(&character_length(), vec![value])
    }
}

/// The call of the function for lists that `name` stands for, if it is given lists.
pub(super) fn of_lists(
    name: &str,
    arguments: &[Operand],
    typer: &Typer<'_>,
) -> Option<Result<Expr>> {
    let list = arguments
        .iter()
        .find(|argument| argument.data_type.is_list())?;
    let is_list = |argument: &Operand| argument.data_type.is_list() || argument.data_type.is_null();
    match name {
        "reverse" => Some(typer.plain_call(&array_reverse_udf(), arguments.to_vec())),
        "concat" if arguments.iter().all(is_list) => {
            Some(typer.plain_call(&array_concat_udf(), arguments.to_vec()))
        }
        _ if OF_TEXT.contains(&name) => Some(Err(invalid(format!(
            "{name} takes text, and not {}. Make text of it with array_to_string, or use a function of lists.",
            list.type_name()
        )))),
        _ => None,
    }
}

const OF_TEXT: [&str; 8] = [
    "concat_ws",
    "find_in_set",
    "initcap",
    "left",
    "lpad",
    "right",
    "rpad",
    "translate",
];
