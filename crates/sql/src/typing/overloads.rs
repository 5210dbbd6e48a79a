//! Functions of text that are given lists or bytes. The engine would make text of those first, so
//! that the length of `[1, 2]` would be 6.

use arrow::compute::kernels::length::length;
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::functions::string::concat;
use datafusion::functions::unicode::{character_length, reverse};
use datafusion::functions_nested::concat::array_concat_udf;
use datafusion::functions_nested::length::array_length_udf;
use datafusion::functions_nested::reverse::array_reverse_udf;
use datafusion::logical_expr::Expr;

use super::Typer;
use super::cast::{cast_expr, implicit};
use super::kernel::over_arrays;
use super::operand::{Operand, exactly};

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

/// `concat` or `reverse`, of lists or else of text.
pub(super) fn of_either(name: &str, arguments: Vec<Operand>, typer: &Typer<'_>) -> Result<Expr> {
    let mut typed = arguments
        .iter()
        .map(|argument| &argument.data_type)
        .filter(|own| !own.is_null())
        .peekable();
    let are_lists = typed.peek().is_some() && typed.all(DataType::is_list);
    match (name, are_lists) {
        ("concat", true) => {
            let lists = arguments
                .into_iter()
                .filter(|list| !list.data_type.is_null());
            typer.plain_call(&array_concat_udf(), lists.collect())
        }
        // It makes text of any value.
        ("concat", false) => {
            let as_text = |argument: Operand| match argument.data_type.is_list() {
                true => typer.operand(cast_expr(argument, &DataType::Utf8View, typer.zone, false)?),
                false => Ok(argument),
            };
            let texts = arguments.into_iter().map(as_text);
            typer.plain_call(&concat(), texts.collect::<Result<_>>()?)
        }
        (_, true) => typer.plain_call(&array_reverse_udf(), arguments),
        (_, false) => typer.plain_call(&reverse(), arguments),
    }
}
