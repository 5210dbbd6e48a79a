//! `LIKE … ESCAPE`, `SIMILAR TO` and replacements. The engine knows only the backslash as an escape, and reads
//! the pattern of `SIMILAR TO` as a regular expression that may match anywhere.

use std::sync::Arc;

use arrow::array::{AsArray, StringViewArray};
use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, Like, Operator, binary_expr, cast};

use super::kernel::over_arrays;

pub(super) fn like(mut like: Like) -> Expr {
    if let Some(escape) = like.escape_char.take().filter(|escape| *escape != '\\') {
        like.expr = Box::new(cast(*like.expr, DataType::Utf8View));
        like.pattern = Box::new(translated(
            "like",
            *like.pattern,
            escape,
            |letter, is_escaped, _| match is_escaped && "%_".contains(letter) || letter == '\\' {
                true => format!("\\{letter}"),
                false => letter.to_string(),
            },
        ));
    }
    Expr::Like(like)
}

pub(super) fn similar_to(like: Like) -> Expr {
    let escape = like.escape_char.unwrap_or('\\');
    let inner = translated(
        "similar",
        *like.pattern,
        escape,
        |letter, is_escaped, in_brackets| match letter {
            '%' | '_' | '^' if in_brackets && !is_escaped => letter.to_string(),
            '%' if !is_escaped => ".*".to_owned(),
            '_' if !is_escaped => ".".to_owned(),
            '.' | '^' | '$' | '\\' => format!("\\{letter}"),
            _ if is_escaped && letter.is_ascii() => format!("\\{letter}"),
            _ => letter.to_string(),
        },
    );
    let whole = over_arrays("anchored", [inner], DataType::Utf8View, |[patterns]| {
        let anchored = patterns.as_string_view().iter();
        let anchored = anchored.map(|pattern| Some(format!("(?s)^(?:{})$", pattern?)));
        Ok(Arc::new(anchored.collect::<StringViewArray>()))
    });
    let op = if like.negated {
        Operator::RegexNotMatch
    } else {
        Operator::RegexMatch
    };
    binary_expr(cast(*like.expr, DataType::Utf8View), op, whole)
}

/// What `regexp_replace` puts in. To the engine, `$1` is a group, as `\1` is.
pub(super) fn replacement(text: Expr) -> Expr {
    translated(
        "replacement",
        text,
        '\\',
        |letter, is_escaped, _| match letter {
            '$' if is_escaped => "\\$$".to_owned(),
            '$' => "$$".to_owned(),
            '&' if is_escaped => "${0}".to_owned(),
            '0'..='9' if is_escaped => format!("${{{letter}}}"),
            // No group has that name. It keeps the backslash from a digit that follows.
            '\\' => "\\${none}".to_owned(),
            _ if is_escaped => format!("\\{letter}"),
            _ => letter.to_string(),
        },
    )
}

/// Each character of the patterns as `spell` has it, which is told whether it was escaped, and whether it is in brackets.
fn translated(
    name: &str,
    pattern: Expr,
    escape: char,
    spell: fn(char, bool, bool) -> String,
) -> Expr {
    let translate = move |pattern: &str| {
        let (mut letters, mut translated, mut depth) = (pattern.chars(), String::new(), 0_usize);
        while let Some(letter) = letters.next() {
            translated += &match letter == escape {
                true => spell(letters.next().unwrap_or(escape), true, depth > 0),
                false => spell(letter, false, depth > 0),
            };
            depth = depth
                .saturating_add_signed(isize::from(letter == '[') - isize::from(letter == ']'));
        }
        translated
    };
    let (name, text) = (format!("{name}_pattern_{escape}"), DataType::Utf8View);
    over_arrays(
        name,
        [cast(pattern, text.clone())],
        text,
        move |[patterns]| {
            let translated = patterns
                .as_string_view()
                .iter()
                .map(|pattern| pattern.map(translate));
            Ok(Arc::new(translated.collect::<StringViewArray>()))
        },
    )
}
