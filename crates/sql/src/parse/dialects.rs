//! What to write in the place of other engines' syntax, once a statement has failed to parse.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakehead_connector::Error;
use regex::Regex;

use super::is_significant;

/// Each pattern is for the statement's tokens in upper case, with a space between two, and `?` for one in quotes.
const HINTS: [(&str, &str); 13] = [
    (
        r"^ALTER TABLE .* RENAME TO ",
        "A table cannot be renamed. Declare the new name with the same LOCATION, and DROP the old.",
    ),
    (
        r"^COPY [^ ]+ FROM ",
        "To load a file, write INSERT INTO table FROM 'file'.",
    ),
    (
        r"^(CREATE|ALTER) .* DEFAULT ",
        "A column has no DEFAULT. Give its value in each INSERT.",
    ),
    (
        r"^CREATE .* USING ",
        "For USING format, write STORED AS format.",
    ),
    (
        r"^INSERT OR | ON CONFLICT ",
        "INSERT into a table with a PRIMARY KEY replaces the row with the same key. For other rules, use MERGE INTO.",
    ),
    // An insert's query is parsed by itself.
    (
        r"^BY NAME ",
        "There is no INSERT … BY NAME. List the columns after the table's name.",
    ),
    (
        r" RETURNING ",
        "There is no RETURNING. Query the table afterwards.",
    ),
    (r"^PIVOT ", "Write PIVOT table ON column USING aggregate."),
    (
        r"^UNPIVOT ",
        "Write UNPIVOT table ON columns. To keep nulls, write FROM table UNPIVOT INCLUDE NULLS (value FOR name IN (columns)).",
    ),
    (
        r" USING SAMPLE ",
        "For USING SAMPLE, write TABLESAMPLE BERNOULLI (percent).",
    ),
    (r" LAMBDA [^ ]+ :", NO_LAMBDA),
    (r"\[ .* FOR [^ ]+ IN ", NO_LAMBDA),
    (
        r" STRUCT \( ",
        "The type of a struct is written STRUCT<name TYPE, …>.",
    ),
];

pub(crate) const NO_LAMBDA: &str =
    "To work on each element of a list, unnest it, and gather the results with list.";

pub(super) fn with_hint(error: Error, tokens: &[TokenWithSpan]) -> Error {
    let spelled = |token: &TokenWithSpan| match &token.token {
        Token::Word(word) if word.quote_style.is_some() => "?".to_owned(),
        Token::SingleQuotedString(_) => "?".to_owned(),
        other => other.to_string().to_uppercase(),
    };
    let words = tokens.iter().filter(|token| is_significant(token));
    let text = Vec::from_iter(words.map(spelled)).join(" ");
    let is_found = |pattern| Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(&text));
    match HINTS.iter().find(|(pattern, _)| is_found(pattern)) {
        Some((_, hint)) => error.with_hint(*hint),
        None => error,
    }
}
