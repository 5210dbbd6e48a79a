//! `regexp_extract`, `regexp_extract_all` and `split`, which the engine lacks.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListBuilder, StringViewArray, StringViewBuilder};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, lit};
use regex::{Regex, RegexBuilder};

use super::cast::implicit;
use super::kernel::{LastParsed, over_arrays};
use super::operand::Operand;
use super::time::zone::Zone;
use crate::error::invalid;

pub(super) fn list_of_texts() -> DataType {
    DataType::new_list(DataType::Utf8View, true)
}

pub(super) fn lists_of<T: AsRef<str>>(
    lists: impl IntoIterator<Item = Option<Vec<Option<T>>>>,
) -> ArrayRef {
    let mut builder = ListBuilder::new(StringViewBuilder::new());
    builder.extend(lists);
    Arc::new(builder.finish())
}

/// The arguments are the text, the pattern, and perhaps a group's number and flags. No match gives empty text.
pub(super) fn extract(name: &str, arguments: Vec<Operand>, zone: &Zone) -> Result<Expr> {
    if !(2..=4).contains(&arguments.len()) {
        return Err(invalid(format!(
            "{name} takes a text, a pattern, and perhaps the number of a group and flags"
        )));
    }
    let mut arguments = arguments.into_iter();
    let mut next = |to: DataType, default: Expr| match arguments.next() {
        Some(given) => implicit(given, &to, zone),
        None => Ok(default),
    };
    let empty = || {
        lit(datafusion::common::ScalarValue::Utf8View(Some(
            String::new(),
        )))
    };
    let operands = [
        next(DataType::Utf8View, empty())?,
        next(DataType::Utf8View, empty())?,
        next(DataType::Int64, lit(0_i64))?,
        next(DataType::Utf8View, empty())?,
    ];
    Ok(match name == "regexp_extract" {
        true => over_arrays(name, operands, DataType::Utf8View, |inputs| {
            let found = by_regex(inputs, |regex, text, group| {
                let found = match group {
                    0 => regex.find(text),
                    _ => regex.captures(text).and_then(|groups| groups.get(group)),
                };
                found.map_or("", |found| found.as_str())
            });
            Ok(Arc::new(StringViewArray::from(found?)))
        }),
        false => over_arrays(name, operands, list_of_texts(), |inputs| {
            let found = by_regex(inputs, |regex, text, group| {
                regex
                    .captures_iter(text)
                    .map(|groups| Some(groups.get(group)?.as_str()))
                    .collect()
            });
            Ok(lists_of(found?))
        }),
    })
}

/// What `each` gives for each row that has no null.
fn by_regex<'a, T>(
    [texts, patterns, groups, flags]: &'a [ArrayRef; 4],
    each: impl Fn(&Regex, &'a str, usize) -> T,
) -> Result<Vec<Option<T>>> {
    let sources = patterns.as_string_view().iter().zip(flags.as_string_view());
    let rows = texts
        .as_string_view()
        .iter()
        .zip(groups.as_primitive::<Int64Type>())
        .zip(sources);
    let (mut results, mut last) = (Vec::new(), LastParsed::new());
    for row in rows {
        let ((Some(text), Some(group)), (Some(pattern), Some(flags))) = row else {
            results.push(None);
            continue;
        };
        let group = usize::try_from(group)
            .map_err(|_| invalid(format!("there is no group {group}. They count from 1.")))?;
        let regex = last.get((pattern, flags), |(pattern, flags)| {
            compiled(pattern, flags)
        })?;
        results.push(Some(each(regex, text, group)));
    }
    Ok(results)
}

fn compiled(pattern: &str, flags: &str) -> Result<Regex> {
    let mut builder = RegexBuilder::new(pattern);
    for flag in flags.chars() {
        match flag {
            'c' | 'i' => builder.case_insensitive(flag == 'i'),
            's' | 'm' | 'n' | 'p' => builder.dot_matches_new_line(flag == 's'),
            _ => {
                return Err(invalid(format!(
                    "'{flag}' is no flag of a regular expression. There are i, c, s and m."
                )));
            }
        };
    }
    builder.build().map_err(|error| {
        let message = error.to_string();
        let cause = message.rsplit("error: ").next().unwrap_or_default();
        invalid(format!("'{pattern:.60}' is no regular expression: {cause}"))
    })
}

/// The separator is plain text. An empty one parts the characters.
pub(super) fn split(operands: [Operand; 2], zone: &Zone) -> Result<Expr> {
    let [text, separator] = operands.map(|operand| implicit(operand, &DataType::Utf8View, zone));
    Ok(over_arrays(
        "split",
        [text?, separator?],
        list_of_texts(),
        |[texts, separators]| {
            let rows = texts
                .as_string_view()
                .iter()
                .zip(separators.as_string_view());
            Ok(lists_of(rows.map(|(text, separator)| {
                Some(match separator {
                    None => vec![Some(text?)],
                    Some("") => text?.split_inclusive(|_| true).map(Some).collect(),
                    Some(separator) => text?.split(separator).map(Some).collect(),
                })
            })))
        },
    ))
}
