//! The second argument of `from_json` becomes a type. DuckDB writes it as JSON, and Spark as a list of columns.

use datafusion::sql::sqlparser::ast::{
    ArrayElemTypeDef, DataType, Expr, StructBracketKind, StructField, Value,
};
use lakehead_connector::{Error, Result};
use serde_json::Value as Json;

use super::build::{call, name, null_of};
use super::shorthand::plain_arguments;
use crate::parse;

const MAX_NESTING: usize = 32;

pub(super) fn spell_out(expr: &mut Expr) -> Result<()> {
    let Expr::Function(function) = expr else {
        return Ok(());
    };
    if !["from_json", "json_transform"].contains(&function.name.to_string().to_lowercase().as_str())
    {
        return Ok(());
    }
    let usage = || {
        Error::invalid("from_json takes JSON, and its structure as a constant.")
            .with_hint(r#"Write one such as '{"id": "BIGINT", "tags": ["VARCHAR"]}'."#)
    };
    let Some([document, Expr::Value(structure)]) = plain_arguments(function) else {
        return Err(usage());
    };
    let Value::SingleQuotedString(text) = &structure.value else {
        return Err(usage());
    };
    let data_type = match text.trim_start().starts_with(['{', '[', '"']) {
        true => serde_json::from_str(text)
            .ok()
            .and_then(|json| of_json(&json, 0)),
        false => parse::data_type(text).or_else(|| parse::data_type(&format!("STRUCT<{text}>"))),
    };
    *expr = call(
        "from_json",
        [document, null_of(data_type.ok_or_else(usage)?)],
    );
    Ok(())
}

fn of_json(structure: &Json, depth: usize) -> Option<DataType> {
    let inner = |structure| of_json(structure, depth + 1);
    match structure {
        _ if depth > MAX_NESTING => None,
        Json::String(text) => parse::data_type(text),
        Json::Array(list) if let [element] = &list[..] => Some(DataType::Array(
            ArrayElemTypeDef::AngleBracket(Box::new(inner(element)?)),
        )),
        Json::Object(members) if !members.is_empty() => {
            let field = |(key, value): (&String, _)| {
                Some(StructField {
                    field_name: Some(name(key)),
                    field_type: inner(value)?,
                    options: None,
                })
            };
            Some(DataType::Struct(
                members.iter().map(field).collect::<Option<_>>()?,
                StructBracketKind::AngleBrackets,
            ))
        }
        _ => None,
    }
}
