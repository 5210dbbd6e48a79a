//! DuckDB's `SUMMARIZE`, its short `PIVOT` and `UNPIVOT`, and its `ASOF JOIN`, in words that the parser knows.

use std::ops::{ControlFlow, Range};

use datafusion::sql::sqlparser::ast::{Expr, TableFactor, visit_expressions};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakehead_connector::{Error, Result};

use super::edit::Tokens;
use super::grammar::Grammar;
use super::words::{Parsing, eat, expect, keyword, list, taken};
use super::{Statement, is_significant, limits, tokenize, tokens};
use crate::error::{from_engine, refusal};

/// The table function that `SUMMARIZE` becomes.
pub(crate) const SUMMARY: &str = "summary_of";

/// How many columns of values a `PIVOT` may find.
const MAX_PIVOT_VALUES: usize = 1_000;

pub(crate) enum Spelled {
    Done(Statement),
    /// It must be told some values, and then spelled again.
    Open(OpenPivot),
}

/// A statement with a `PIVOT` that lists no values for one of its columns.
pub(crate) struct OpenPivot {
    /// It gives them as text, in order.
    pub(crate) query: Statement,
    tokens: Tokens,
    /// Where their list belongs.
    at: usize,
}

impl OpenPivot {
    pub(crate) fn with_values(mut self, values: Vec<String>) -> Result<Statement> {
        let values = values
            .into_iter()
            .map(|value| vec![TokenWithSpan::wrap(Token::SingleQuotedString(value))]);
        self.tokens
            .splice(self.at..self.at, filled(" IN (?) ", &[&listed(values)])?);
        Ok(Statement(self.tokens))
    }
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
            let next = tokens[at + 1..].iter().find(|token| is_significant(token));
            let before = tokens[..at].iter().rfind(|token| is_significant(token));
            let starts_join = next.is_some_and(|next| {
                ["JOIN", "INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"]
                    .iter()
                    .any(|word| is_word(next, word))
            });
            let starts_query = before.is_none_or(|before| {
                matches!(before.token, Token::LParen | Token::RParen)
                    || ["AS", "EXPLAIN", "ANALYZE"]
                        .iter()
                        .any(|word| is_word(before, word))
            });
            let follows_as =
                before.is_some_and(|before| is_word(before, "AS") || before.token == Token::RParen);
            let end = at + level_length(&tokens[at..]);
            let rest = &tokens[at + 1..end];
            let spelled = match word {
                "GLOBAL" if starts_join && !follows_as => return Err(refusal("GLOBAL JOIN")),
                // The parser's own ASOF has another form. It marks a join as global, which none is otherwise.
                "ASOF" if starts_join => {
                    if let Token::Word(word) = &mut tokens[at].token {
                        word.keyword = Keyword::GLOBAL;
                    }
                    None
                }
                "SUMMARIZE" if starts_query && !follows_as => summary(rest)?,
                "UNPIVOT" if starts_query => unpivot(rest)?,
                "PIVOT" if starts_query && let Some(pivot) = Pivot::parse(rest)? => {
                    match pivot.keys.iter().find(|key| key.values.is_empty()) {
                        Some(key) => {
                            let (query, at) =
                                (pivot.values_of(key, &tokens[..at])?, at + 1 + key.end);
                            return Ok(Spelled::Open(OpenPivot { query, tokens, at }));
                        }
                        None => Some(pivot.spelled()?),
                    }
                }
                _ => None,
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
    let next = parser.peek_token().token;
    if next == Token::LParen
        || matches!(
            keyword(&next),
            Keyword::SELECT | Keyword::WITH | Keyword::FROM | Keyword::VALUES
        )
    {
        return filled(&format!("SELECT * FROM {SUMMARY}((?))"), &[rest]).map(Some);
    }
    let is_table = matches!(
        parser.parse_table_factor(),
        Ok(TableFactor::Table { alias: None, .. })
    ) && parser.peek_token() == Token::EOF;
    is_table
        .then(|| {
            filled(
                &format!("SELECT * FROM {SUMMARY}((SELECT * FROM ?))"),
                &[rest],
            )
        })
        .transpose()
}

/// A parser that has read a table and `ON`, its tokens, and those of the table.
fn after_on(rest: &[TokenWithSpan]) -> Option<(Parser<'static>, Tokens)> {
    let on = top_level(rest).find(|&at| is_word(&rest[at], "ON"))?;
    let table = tokens::with_select(
        [
            &[TokenWithSpan::wrap(Token::make_keyword("FROM"))],
            &rest[..on],
        ]
        .concat(),
    );
    let mut parser = Grammar::parser(table);
    let is_table = parser.consume_tokens(&[
        Token::make_keyword("SELECT"),
        Token::Mul,
        Token::make_keyword("FROM"),
    ]) && parser.parse_table_factor().is_ok()
        && parser.peek_token() == Token::EOF;
    let mut parser = Grammar::parser(rest.to_vec());
    while parser.index() <= on {
        parser.next_token_no_skip();
    }
    is_table.then(|| (parser, rest[..on].to_vec()))
}

fn unpivot(rest: &[TokenWithSpan]) -> Result<Option<Tokens>> {
    let Some((mut parser, table)) = after_on(rest) else {
        return Ok(None);
    };
    let mut names =
        ["name", "value"].map(|name| vec![TokenWithSpan::wrap(Token::make_word(name, Some('"')))]);
    let mut parse = |parser: &mut Parser<'_>| {
        let columns = taken(parser, rest, |parser| {
            parser.parse_comma_separated(Parser::parse_expr_with_alias)
        })?;
        if eat(parser, "INTO") {
            for (word, name) in ["NAME", "VALUE"].into_iter().zip(&mut names) {
                expect(parser, word)?;
                *name = taken(parser, rest, Parser::parse_identifier)?;
            }
        }
        Parsing::Ok(columns)
    };
    let columns = parse(&mut parser).map_err(from_engine)?;
    let tail = &rest[parser.index().min(rest.len())..];
    filled(
        "SELECT * FROM ? UNPIVOT (? FOR ? IN (?)) ?",
        &[&table, &names[1], &names[0], &columns, tail],
    )
    .map(Some)
}

/// `PIVOT table ON keys USING aggregates GROUP BY groups`
struct Pivot {
    table: Tokens,
    keys: Vec<Key>,
    aggregates: Option<Tokens>,
    groups: Option<Tokens>,
    /// The columns that the keys and the aggregates name.
    named: Vec<String>,
    tail: Tokens,
}

struct Key {
    expr: Tokens,
    end: usize,
    values: Vec<Tokens>,
}

impl Pivot {
    fn parse(rest: &[TokenWithSpan]) -> Result<Option<Self>> {
        let Some((mut parser, table)) = after_on(rest) else {
            return Ok(None);
        };
        let mut named = Vec::new();
        let mut note = |expr: Expr| {
            let _: ControlFlow<()> = visit_expressions(&expr, |part| {
                let column = match part {
                    Expr::Identifier(column) => Some(column),
                    Expr::CompoundIdentifier(parts) => parts.first(),
                    _ => None,
                };
                named.extend(
                    column
                        .filter(|column| {
                            !named
                                .iter()
                                .any(|known: &String| known.eq_ignore_ascii_case(&column.value))
                        })
                        .map(|column| column.value.clone()),
                );
                ControlFlow::Continue(())
            });
        };
        let mut parse = |parser: &mut Parser<'_>| {
            let keys = parser.parse_comma_separated(|parser| {
                let expr = taken(parser, rest, |parser| {
                    parser
                        .parse_subexpr(GenericDialect.prec_value(Precedence::Between))
                        .map(&mut note)
                })?;
                let end = parser.index().min(rest.len());
                let values = eat(parser, "IN").then(|| {
                    list(parser, |parser| {
                        taken(parser, rest, Parser::parse_expr_with_alias)
                    })
                });
                Ok(Key {
                    expr,
                    end,
                    values: values.transpose()?.unwrap_or_default(),
                })
            })?;
            let aggregates = eat(parser, "USING").then(|| {
                taken(parser, rest, |parser| {
                    parser.parse_comma_separated(|parser| {
                        parser.parse_expr_with_alias().map(|it| note(it.expr))
                    })
                })
            });
            let aggregates = aggregates.transpose()?;
            let groups = eat(parser, "GROUP BY").then(|| {
                taken(parser, rest, |parser| {
                    parser.parse_comma_separated(Parser::parse_identifier)
                })
            });
            Parsing::Ok((keys, aggregates, groups.transpose()?))
        };
        let (keys, aggregates, groups) = parse(&mut parser).map_err(from_engine)?;
        let tail = rest[parser.index().min(rest.len())..].to_vec();
        Ok(Some(Self {
            table,
            keys,
            aggregates,
            groups,
            named,
            tail,
        }))
    }

    /// The query for the values of a key. `before` is all that comes before the `PIVOT`.
    fn values_of(&self, key: &Key, before: &[TokenWithSpan]) -> Result<Statement> {
        let limit = MAX_PIVOT_VALUES + 1;
        let template = format!(
            "SELECT DISTINCT CAST(? AS VARCHAR) FROM ? WHERE (?) IS NOT NULL ORDER BY 1 LIMIT {limit}"
        );
        let query = filled(&template, &[&key.expr, &self.table, &key.expr])?;
        let within = |query: Tokens, with| {
            filled("? SELECT * FROM (?) ORDER BY 1", &[&before[with], &query])
        };
        common_tables(before)
            .into_iter()
            .try_rfold(query, within)
            .map(Statement)
    }

    fn spelled(&self) -> Result<Tokens> {
        let count = self
            .keys
            .iter()
            .try_fold(1_usize, |count, key| count.checked_mul(key.values.len()));
        if count.is_none_or(|count| count > MAX_PIVOT_VALUES) {
            return Err(Error::invalid(format!(
                "the PIVOT would have over {MAX_PIVOT_VALUES} columns."
            ))
            .with_hint("Choose some values, as in ON month IN (1, 2)."));
        }
        let mut values = self.keys[0].values.clone();
        if self.keys.len() > 1 {
            for key in &self.keys[1..] {
                values = values
                    .iter()
                    .flat_map(|first| {
                        key.values
                            .iter()
                            .map(|next| listed([first.clone(), next.clone()]))
                    })
                    .collect();
            }
            values = values
                .iter()
                .map(|parts| filled("(?)", &[parts]))
                .collect::<Result<_>>()?;
        }
        let table = match &self.groups {
            None => self.table.clone(),
            Some(groups) => {
                let named = self
                    .named
                    .iter()
                    .map(|name| vec![TokenWithSpan::wrap(Token::make_word(name, Some('"')))]);
                filled(
                    "(SELECT ? FROM ?)",
                    &[
                        &listed([groups.clone()].into_iter().chain(named)),
                        &self.table,
                    ],
                )?
            }
        };
        let aggregates = self
            .aggregates
            .clone()
            .map_or_else(|| filled("count(*)", &[]), Ok)?;
        let keys = listed(self.keys.iter().map(|key| key.expr.clone()));
        filled(
            "SELECT * FROM ? PIVOT (? FOR (?) IN (?)) ?",
            &[&table, &aggregates, &keys, &listed(values), &self.tail],
        )
    }
}

/// The clauses `WITH …` that hold at the end of `tokens`, as far as their tables are whole. The outermost is first.
fn common_tables(tokens: &[TokenWithSpan]) -> Vec<Range<usize>> {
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

fn is_word(token: &TokenWithSpan, wanted: &str) -> bool {
    matches!(&token.token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}

/// The positions that are outside all brackets, up to one that closes a bracket before them.
fn top_level(tokens: &[TokenWithSpan]) -> impl Iterator<Item = usize> {
    let depths = tokens.iter().scan(0, |depth, token| {
        *depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        (*depth >= 0).then_some(*depth)
    });
    depths
        .enumerate()
        .filter(|(_, depth)| *depth == 0)
        .map(|(at, _)| at)
}

fn level_length(tokens: &[TokenWithSpan]) -> usize {
    top_level(tokens).last().map_or(0, |last| last + 1)
}

fn listed(items: impl IntoIterator<Item = Tokens>) -> Tokens {
    Vec::from_iter(items).join(&TokenWithSpan::wrap(Token::Comma))
}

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
