//! DuckDB's `SUMMARIZE`, its short `PIVOT` and `UNPIVOT`, and its `ASOF JOIN`, in words that the parser knows.

mod pivot;
mod scopes;

use datafusion::sql::sqlparser::ast::TableFactor;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakehead_connector::Result;

use self::pivot::{OpenPivot, Pivot, unpivot};
use self::scopes::level_length;
use super::edit::Tokens;
use super::grammar::Grammar;
use super::template::filled;
use super::words::{is_any_word, is_word, starts_query};
use super::{Statement, is_significant, limits};
use crate::error::refusal;

/// The table function that `SUMMARIZE` becomes.
pub(crate) const SUMMARY: &str = "summary_of";

const JOINS: [&str; 7] = ["JOIN", "INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"];

pub(crate) enum Spelled {
    Done(Statement),
    /// It must be told some values, and then spelled again.
    Open(OpenPivot),
}

impl Statement {
    /// The innermost comes first, so that the parser can read all that the next one holds.
    pub(crate) fn spelled(&self) -> Result<Spelled> {
        limits::check_statement(&self.0)?;
        let mut tokens = self.0.clone();
        for at in (0..tokens.len()).rev() {
            let Some(word) = ["ASOF", "GLOBAL", "PIVOT", "SUMMARIZE", "UNPIVOT"]
                .into_iter()
                .find(|word| is_word(&tokens[at], word))
            else {
                continue;
            };
            let (before, end) = (&tokens[..at], at + level_length(&tokens[at..]));
            let rest = &tokens[at + 1..end];
            let spelled = match word {
                // The parser's own ASOF has another form. So it is told that such a join is global, which no other is.
                "ASOF" | "GLOBAL" => {
                    let next = rest.iter().find(|token| is_significant(token));
                    let starts_join = next.is_some_and(|next| is_any_word(next, &JOINS));
                    if let Token::Word(own) = &mut tokens[at].token {
                        own.keyword = if word == "ASOF" && starts_join {
                            Keyword::GLOBAL
                        } else {
                            Keyword::NoKeyword
                        };
                    }
                    None
                }
                _ if !may_precede_query(before, word != "SUMMARIZE") => None,
                "SUMMARIZE" => summary(rest)?,
                "UNPIVOT" => unpivot(rest)?,
                _ => match Pivot::parse(rest)? {
                    Some(pivot) if let Some(open) = pivot.open(&tokens, at)? => {
                        return Ok(Spelled::Open(open));
                    }
                    pivot => pivot.map(|pivot| pivot.spelled()).transpose()?,
                },
            };
            if let Some(spelled) = spelled {
                tokens.splice(at..end, spelled);
            }
        }
        Ok(Spelled::Done(Self(tokens)))
    }

    /// The same for a statement that is kept, and run many times.
    pub(crate) fn spelled_once_for_all(&self) -> Result<Self> {
        match self.spelled()? {
            Spelled::Done(statement) => Ok(statement),
            Spelled::Open(_) => Err(refusal(
                "a PIVOT whose columns may change, in a view or a stream. List them, as in ON month IN (1, 2).",
            )),
        }
    }
}

fn summary(rest: &[TokenWithSpan]) -> Result<Option<Tokens>> {
    let mut parser = Grammar::parser(rest.to_vec());
    let next = parser.peek_token();
    let query = if next == Token::LParen {
        "SELECT * FROM (?)"
    } else if starts_query(&next) {
        "?"
    } else if matches!(
        parser.parse_table_factor(),
        Ok(TableFactor::Table { alias: None, .. })
    ) && parser.peek_token() == Token::EOF
    {
        "SELECT * FROM ?"
    } else {
        return Ok(None);
    };
    filled(&format!("SELECT * FROM {SUMMARY}(({query}))"), &[rest]).map(Some)
}

/// Whether a query may come next. After any bracket it may only if it `is_unmistakable`, since an alias may too.
fn may_precede_query(before: &[TokenWithSpan], is_unmistakable: bool) -> bool {
    let words = || before.iter().filter(|token| is_significant(token));
    let (Some(first), Some(last)) = (words().next(), words().next_back()) else {
        return true;
    };
    let is_first_query = || !words().any(|token| is_any_word(token, &["SELECT", "FROM", "VALUES"]));
    match last.token {
        Token::LParen => true,
        Token::RParen if is_unmistakable => true,
        _ if is_word(first, "CREATE") => is_word(last, "AS") && is_first_query(),
        _ if is_word(first, "INSERT") => {
            last.token != Token::Period
                && !is_any_word(last, &["INTO", "OVERWRITE", "TABLE"])
                && is_first_query()
        }
        _ => is_any_word(last, &["EXPLAIN", "ANALYZE", "DESCRIBE"]),
    }
}
