//! SQL of Lakehead's own making. What a user has written goes in as tokens, and never as text.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakehead_connector::Result;

use super::edit::Tokens;
use super::tokenize;

/// The words of `template`, with one of `parts` for each `?`.
pub(crate) fn filled(template: &str, parts: &[&[TokenWithSpan]]) -> Result<Tokens> {
    let mut tokens = Vec::new();
    for (index, words) in template.split('?').enumerate() {
        tokens.extend(
            tokenize(words)?
                .into_iter()
                .map(|token| TokenWithSpan::wrap(token.token)),
        );
        tokens.extend_from_slice(parts.get(index).copied().unwrap_or_default());
    }
    Ok(tokens)
}

/// A name in quotes.
pub(crate) fn name(text: &str) -> Tokens {
    vec![TokenWithSpan::wrap(Token::make_word(text, Some('"')))]
}
