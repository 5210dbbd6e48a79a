//! What the parser would misread in a query, or refuse in words that help nobody.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakehead_connector::{Error, Result};

use super::is_significant;
use super::words::keyword;

pub(super) fn tidied(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    check_frames(&tokens)?;
    let mut tidy: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    for mut token in tokens {
        if let Token::SingleQuotedString(name) = &token.token
            && ends_in_version_as_of(&tidy)
        {
            // The parser takes only a number there, and never looks at its digits.
            token.token = Token::Number(format!("'{name}'"), false);
        }
        match (tidy.last_mut().map(|last| &mut last.token), &token.token) {
            // The `_000` of `1_000` would be an alias.
            (Some(Token::Number(digits, _)), Token::Word(word)) if word.quote_style.is_none() => {
                let more = word.value.replace('_', "");
                if more.is_empty() || !more.bytes().all(|digit| digit.is_ascii_digit()) {
                    return Err(Error::invalid(format!(
                        "{digits}{word}{} is no number. If {word} is a name, put a space before it.",
                        token.span.start
                    )));
                }
                *digits += &more;
            }
            (Some(Token::Number(digits, _)), Token::Number(fraction, _))
                if !digits.contains('.') =>
            {
                *digits += fraction
            }
            (_, Token::LParen) => {
                drop_materialized(&mut tidy);
                tidy.push(token);
            }
            _ => tidy.push(token),
        }
    }
    Ok(tidy)
}

/// Puts `SELECT *` before each query like `FROM t WHERE …`. The parser takes `FROM t` only with no clause after it.
pub(super) fn with_select(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    #[derive(Default)]
    struct Level {
        /// Its first word, but for those of `EXPLAIN` and `WITH`.
        start: Option<(usize, Keyword)>,
        has_select: bool,
    }
    let (mut levels, mut lacking) = (vec![Level::default()], Vec::new());
    let mut end = |level: Level| {
        lacking.extend(
            level
                .start
                .filter(|start| start.1 == Keyword::FROM && !level.has_select)
                .map(|start| start.0),
        )
    };
    for (at, token) in tokens
        .iter()
        .enumerate()
        .filter(|(_, token)| is_significant(token))
    {
        let word = keyword(&token.token);
        let depth = levels.len();
        let level = &mut levels[depth - 1];
        level.has_select |= word == Keyword::SELECT;
        let follows_with = matches!(level.start, Some((_, Keyword::WITH))) && word == Keyword::FROM;
        if follows_with
            || level.start.is_none()
                && !matches!(word, Keyword::EXPLAIN | Keyword::ANALYZE | Keyword::VERBOSE)
        {
            level.start = Some((at, word));
        }
        match token.token {
            Token::LParen => levels.push(Level::default()),
            Token::RParen if depth > 1 => levels.pop().into_iter().for_each(&mut end),
            _ => {}
        }
    }
    levels.into_iter().for_each(end);
    lacking.sort_unstable();
    for at in lacking.into_iter().rev() {
        tokens.splice(
            at..at,
            [Token::make_keyword("SELECT"), Token::Mul].map(TokenWithSpan::wrap),
        );
    }
    tokens
}

fn ends_in_version_as_of(tokens: &[TokenWithSpan]) -> bool {
    let last = tokens
        .iter()
        .rev()
        .filter(|token| is_significant(token))
        .take(3);
    last.map(|token| keyword(&token.token))
        .eq([Keyword::OF, Keyword::AS, Keyword::VERSION])
}

/// Drops the end of `AS MATERIALIZED` or `AS NOT MATERIALIZED`, which changes no row.
fn drop_materialized(tokens: &mut Vec<TokenWithSpan>) {
    use Keyword::{AS, MATERIALIZED, NOT};
    let before = tokens
        .iter()
        .enumerate()
        .rev()
        .filter(|(_, token)| is_significant(token));
    let last: Vec<_> = before
        .take(3)
        .map(|(at, token)| (at, keyword(&token.token)))
        .collect();
    if let [(_, MATERIALIZED), (at, AS), ..] | [(_, MATERIALIZED), (_, NOT), (at, AS)] = last[..] {
        tokens.truncate(at + 1);
    }
}

/// The parser does not know the clause, and would only say that it expected a bracket.
fn check_frames(tokens: &[TokenWithSpan]) -> Result<()> {
    let keywords = tokens
        .iter()
        .filter(|token| is_significant(token))
        .map(|token| keyword(&token.token));
    let excludes = |pair: &[Keyword]| {
        matches!(
            pair,
            [
                Keyword::PRECEDING | Keyword::FOLLOWING | Keyword::ROW,
                Keyword::EXCLUDE
            ]
        )
    };
    match keywords.collect::<Vec<_>>().windows(2).any(excludes) {
        true => Err(crate::error::refusal(
            "EXCLUDE in a window's frame. Use two frames, one on each side of the row.",
        )),
        false => Ok(()),
    }
}
