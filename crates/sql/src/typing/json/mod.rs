//! The functions on JSON. There is no type for it: a document is text.

mod document;
mod encode;
mod path;
mod shape;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, StringViewArray};
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, lit};

use self::document::Json;
use self::path::Path;
use super::cast::implicit;
use super::kernel::over_arrays;
use super::operand::{Operand, exactly};
use super::text::{list_of_texts, lists_of};
use super::time::zone::Zone;
use crate::error::{invalid, unsupported};

pub(super) const FUNCTIONS: [&str; 8] = [
    "from_json",
    "get_json_object",
    "json_array_length",
    "json_extract",
    "json_extract_string",
    "json_keys",
    "json_valid",
    "to_json",
];

pub(super) fn call(name: &str, mut arguments: Vec<Operand>, zone: &Zone) -> Result<Expr> {
    match name {
        "to_json" => {
            let [value] = exactly(name, arguments)?;
            Ok(encoded(value, zone))
        }
        "json_valid" => {
            let [value] = exactly(name, arguments)?;
            Ok(over_arrays(
                name,
                [as_document(value, zone)?],
                DataType::Boolean,
                |[texts]| {
                    let valid = texts
                        .as_string_view()
                        .iter()
                        .map(|text| Some(Json::parse(text?).is_ok()));
                    Ok(Arc::new(valid.collect::<BooleanArray>()))
                },
            ))
        }
        // The structure has become a null of its type.
        "from_json" => {
            let [value, like] = exactly(name, arguments)?;
            let (to, own) = (like.data_type.clone(), zone.clone());
            Ok(over_arrays(
                name,
                [as_document(value, zone)?],
                like.data_type,
                move |[texts]| {
                    let documents = texts
                        .as_string_view()
                        .iter()
                        .map(|text| text.map(Json::parse).transpose());
                    shape::column(documents.collect::<Result<_>>()?, &to, &own)
                },
            ))
        }
        _ => {
            if arguments.len() == 1 && matches!(name, "json_array_length" | "json_keys") {
                arguments.push(Operand::new(lit("$"), DataType::Utf8));
            }
            at_path(name, exactly(name, arguments)?, zone)
        }
    }
}

/// A function of what a path leads to.
fn at_path(name: &str, [value, path]: [Operand; 2], zone: &Zone) -> Result<Expr> {
    let finds_many = path
        .text()
        .map(Path::parse)
        .transpose()?
        .is_some_and(|path| path.has_wildcard());
    let path = match &path.data_type {
        index if index.is_integer() => implicit(path, &DataType::Int64, zone)?,
        text if text.is_string() || text.is_null() => implicit(path, &DataType::Utf8View, zone)?,
        _ => {
            return Err(unsupported(format_args!(
                "a path of {} in {name}. Give one text or one index.",
                path.type_name()
            )));
        }
    };
    // Spark gives null for text that is no JSON.
    let (operands, is_lenient) = ([as_document(value, zone)?, path], name == "get_json_object");
    let show: fn(Json<'_>) -> Result<Option<String>> = match name {
        "json_extract" => |json| json.compact().map(Some),
        _ => |json| json.text(),
    };
    Ok(match name {
        "json_array_length" => over_arrays(name, operands, DataType::Int64, |inputs| {
            let lengths = by_one(inputs, false, |json| {
                Ok(Some(json.elements()?.map_or(0, |all| all.len() as i64)))
            });
            Ok(Arc::new(Int64Array::from(lengths?)))
        }),
        "json_keys" => over_arrays(name, operands, list_of_texts(), |inputs| {
            let keys = |json: Json<'_>| {
                Ok(Some(
                    json.members()?
                        .into_iter()
                        .map(|(key, _)| Some(key))
                        .collect(),
                ))
            };
            Ok(lists_of(by_one(inputs, false, keys)?))
        }),
        _ if finds_many && !is_lenient => {
            over_arrays(name, operands, list_of_texts(), move |inputs| {
                let all = by_path(inputs, false, |path, json| {
                    path.find(json)?
                        .into_iter()
                        .map(show)
                        .collect::<Result<_>>()
                        .map(Some)
                });
                Ok(lists_of(all?))
            })
        }
        _ => over_arrays(name, operands, DataType::Utf8View, move |inputs| {
            Ok(Arc::new(StringViewArray::from_iter(by_one(
                inputs, is_lenient, show,
            )?)))
        }),
    })
}

fn by_one<T>(
    inputs: &[ArrayRef; 2],
    is_lenient: bool,
    each: impl Fn(Json<'_>) -> Result<Option<T>>,
) -> Result<Vec<Option<T>>> {
    by_path(inputs, is_lenient, |path, json| match path.has_wildcard() {
        true => Err(invalid(
            "a JSON path may have a * only as a constant, in json_extract or json_extract_string",
        )),
        false => path.find(json)?.pop().map_or(Ok(None), &each),
    })
}

/// What `each` gives for each row that has a document and a path.
fn by_path<T>(
    [texts, paths]: &[ArrayRef; 2],
    is_lenient: bool,
    each: impl Fn(&Path, Json<'_>) -> Result<Option<T>>,
) -> Result<Vec<Option<T>>> {
    let paths = Path::of_column(paths)?;
    let row = |(text, path): (Option<&str>, &Option<Arc<Path>>)| match (text.map(Json::parse), path)
    {
        (Some(Ok(json)), Some(path)) => each(path, json),
        (Some(Err(error)), Some(_)) if !is_lenient => Err(error),
        _ => Ok(None),
    };
    texts.as_string_view().iter().zip(&paths).map(row).collect()
}

/// Text is taken for JSON. Any other value, such as a struct, stands for its JSON.
fn as_document(value: Operand, zone: &Zone) -> Result<Expr> {
    match &value.data_type {
        DataType::Binary | DataType::BinaryView | DataType::Null => {
            implicit(value, &DataType::Utf8View, zone)
        }
        text if text.is_string() => implicit(value, &DataType::Utf8View, zone),
        _ => Ok(encoded(value, zone)),
    }
}

fn encoded(value: Operand, zone: &Zone) -> Expr {
    let is_json = matches!(&value.expr, Expr::ScalarFunction(call) if matches!(call.name(), "json_extract" | "to_json"));
    if is_json && value.data_type.is_string() {
        return value.expr;
    }
    let zone = zone.clone();
    over_arrays(
        "to_json",
        [value.expr],
        DataType::Utf8View,
        move |[values]| {
            Ok(Arc::new(StringViewArray::from_iter(encode::values(
                values, &zone,
            )?)))
        },
    )
}
