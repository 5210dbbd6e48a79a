//! What the brackets of a statement tell, before it can be parsed.

use std::ops::Range;

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::parse::is_significant;
use crate::parse::words::keyword;

/// The clauses `WITH …` that hold at the end of `tokens`, as far as their tables are whole. The outermost is first.
pub(super) fn common_tables(tokens: &[TokenWithSpan]) -> Vec<Range<usize>> {
    #[derive(Default)]
    struct Level {
        with: Range<usize>,
        is_listing: bool,
        is_table: bool,
    }
    let (mut levels, mut last) = (vec![Level::default()], Keyword::NoKeyword);
    for (at, token) in tokens
        .iter()
        .enumerate()
        .filter(|(_, token)| is_significant(token))
    {
        let (word, depth) = (keyword(&token.token), levels.len());
        let level = &mut levels[depth - 1];
        match token.token {
            Token::LParen => levels.push(Level {
                is_table: matches!(last, Keyword::AS | Keyword::MATERIALIZED),
                ..Level::default()
            }),
            Token::RParen if depth > 1 => {
                if levels.pop().is_some_and(|inner| inner.is_table) && levels[depth - 2].is_listing
                {
                    levels[depth - 2].with.end = at + 1;
                }
            }
            _ if word == Keyword::WITH && level.with.is_empty() => {
                (level.with, level.is_listing) = (at..at, true)
            }
            _ => level.is_listing &= !matches!(word, Keyword::SELECT | Keyword::FROM),
        }
        last = word;
    }
    levels
        .into_iter()
        .map(|level| level.with)
        .filter(|with| !with.is_empty())
        .collect()
}

/// The positions that are outside all brackets, up to one that closes a bracket before them.
pub(super) fn top_level(tokens: &[TokenWithSpan]) -> impl Iterator<Item = usize> {
    let depths = tokens.iter().scan(0, |depth, token| {
        *depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        (*depth >= 0).then_some(*depth)
    });
    depths
        .enumerate()
        .filter(|(_, depth)| *depth == 0)
        .map(|(at, _)| at)
}

pub(super) fn level_length(tokens: &[TokenWithSpan]) -> usize {
    top_level(tokens).last().map_or(0, |last| last + 1)
}
