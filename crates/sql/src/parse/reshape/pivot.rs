//! The short forms of `PIVOT` and `UNPIVOT` become the standard ones.

use std::ops::{ControlFlow, Range};

use datafusion::sql::sqlparser::ast::{Expr, visit_expressions};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakehead_connector::{Error, Result, same_name};

use super::scopes::{common_tables, top_level};
use crate::error::from_engine;
use crate::parse::edit::Tokens;
use crate::parse::grammar::Grammar;
use crate::parse::template::{filled, name};
use crate::parse::words::{Parsing, eat, expect, is_word, list, taken};
use crate::parse::{Statement, tokens};

/// How many columns of values a `PIVOT` may find.
const MAX_VALUES: usize = 1_000;

/// The words that may follow one, as they may any query.
const ENDINGS: [&str; 6] = ["ORDER", "LIMIT", "OFFSET", "UNION", "EXCEPT", "INTERSECT"];

/// A statement with a `PIVOT` that lists no values for one of its keys.
pub(crate) struct OpenPivot {
    /// It gives them as text, in order.
    pub(crate) query: Statement,
    tokens: Tokens,
    key: Range<usize>,
    is_only_key: bool,
}

impl OpenPivot {
    pub(crate) fn with_values(mut self, values: Vec<String>) -> Result<Statement> {
        let value = |value: String| {
            let text = vec![TokenWithSpan::wrap(Token::SingleQuotedString(
                value.clone(),
            ))];
            // As a name, it matches in any letter case.
            if self.is_only_key && !value.is_empty() {
                filled("? AS ?", &[&text, &name(&value)])
            } else {
                Ok(text)
            }
        };
        let values = listed(values.into_iter().map(value).collect::<Result<Vec<_>>>()?);
        let key = filled(
            " CAST(? AS VARCHAR) IN (?) ",
            &[&self.tokens[self.key.clone()], &values],
        )?;
        self.tokens.splice(self.key, key);
        Ok(Statement(self.tokens))
    }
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

/// An expression, and its tokens with any alias, which may lack its `AS`.
fn aliased(parser: &mut Parser<'_>, rest: &[TokenWithSpan]) -> Parsing<(Expr, Tokens)> {
    let (start, expr) = (parser.index(), parser.parse_expr()?);
    let (mut tokens, next) = (
        rest[start..parser.index().min(rest.len())].to_vec(),
        parser.peek_token(),
    );
    let is_bare_alias = matches!(next.token, Token::Word(_))
        && !ENDINGS
            .iter()
            .chain(&["GROUP", "INTO"])
            .any(|word| is_word(&next, word));
    if eat(parser, "AS") || is_bare_alias {
        tokens.push(TokenWithSpan::wrap(Token::make_keyword("AS")));
        tokens.extend(taken(parser, rest, Parser::parse_identifier)?);
    }
    Ok((expr, tokens))
}

/// What is left.
fn ending(parser: &Parser<'_>, rest: &[TokenWithSpan]) -> Parsing<Tokens> {
    match parser.peek_token() {
        next if next == Token::EOF || ENDINGS.iter().any(|word| is_word(&next, word)) => {
            Ok(rest[parser.index().min(rest.len())..].to_vec())
        }
        next => parser.expected("ORDER BY, LIMIT or the end", next),
    }
}

pub(super) fn unpivot(rest: &[TokenWithSpan]) -> Result<Option<Tokens>> {
    let Some((mut parser, table)) = after_on(rest) else {
        return Ok(None);
    };
    let mut names = ["name", "value"].map(name);
    let mut parse = |parser: &mut Parser<'_>| {
        let columns = listed(parser.parse_comma_separated(|parser| Ok(aliased(parser, rest)?.1))?);
        if eat(parser, "INTO") {
            for (word, name) in ["NAME", "VALUE"].into_iter().zip(&mut names) {
                expect(parser, word)?;
                *name = taken(parser, rest, Parser::parse_identifier)?;
            }
        }
        Parsing::Ok((columns, ending(parser, rest)?))
    };
    let (columns, ending) = parse(&mut parser).map_err(from_engine)?;
    filled(
        "SELECT * FROM ? UNPIVOT (? FOR ? IN (?)) ?",
        &[&table, &names[1], &names[0], &columns, &ending],
    )
    .map(Some)
}

/// `PIVOT table ON keys USING aggregates GROUP BY groups`
#[derive(Default)]
pub(super) struct Pivot {
    table: Tokens,
    keys: Vec<Key>,
    aggregates: Vec<Tokens>,
    groups: Vec<Tokens>,
    /// The columns that the keys and the aggregates name.
    named: Vec<String>,
    ending: Tokens,
}

struct Key {
    expr: Tokens,
    place: Range<usize>,
    values: Vec<Tokens>,
}

impl Pivot {
    /// Parses what follows the word, unless that is not the start of one.
    pub(super) fn parse(rest: &[TokenWithSpan]) -> Result<Option<Self>> {
        let Some((mut parser, table)) = after_on(rest) else {
            return Ok(None);
        };
        Self {
            table,
            ..Self::default()
        }
        .with_clauses(&mut parser, rest)
        .map(Some)
        .map_err(from_engine)
    }

    fn with_clauses(mut self, parser: &mut Parser<'_>, rest: &[TokenWithSpan]) -> Parsing<Self> {
        self.keys = parser.parse_comma_separated(|parser| {
            let start = parser.index();
            self.note(&parser.parse_subexpr(GenericDialect.prec_value(Precedence::Between))?);
            let place = start..parser.index().min(rest.len());
            let values =
                eat(parser, "IN").then(|| list(parser, |parser| Ok(aliased(parser, rest)?.1)));
            Ok(Key {
                expr: rest[place.clone()].to_vec(),
                place,
                values: values.transpose()?.unwrap_or_default(),
            })
        })?;
        if eat(parser, "USING") {
            self.aggregates = parser.parse_comma_separated(|parser| {
                let (start, (expr, tokens)) = (parser.peek_token(), aliased(parser, rest)?);
                self.note(&expr);
                match expr {
                    Expr::Function(_) => Ok(tokens),
                    _ => parser.expected("an aggregate for the PIVOT, such as sum(amount)", start),
                }
            })?;
        }
        if eat(parser, "GROUP BY") {
            self.groups = parser
                .parse_comma_separated(|parser| taken(parser, rest, Parser::parse_identifier))?;
        }
        Ok(Self {
            ending: ending(parser, rest)?,
            ..self
        })
    }

    fn note(&mut self, expr: &Expr) {
        let _: ControlFlow<()> = visit_expressions(expr, |part| {
            let column = match part {
                Expr::Identifier(column) => Some(&column.value),
                Expr::CompoundIdentifier(parts) => parts.first().map(|column| &column.value),
                _ => None,
            };
            self.named.extend(
                column
                    .filter(|column| !self.named.iter().any(|known| same_name(known, column)))
                    .cloned(),
            );
            ControlFlow::Continue(())
        });
    }

    /// What it must be told, if anything. It starts `at` this one of a statement's `tokens`.
    pub(super) fn open(&self, tokens: &[TokenWithSpan], at: usize) -> Result<Option<OpenPivot>> {
        let Some(key) = self.keys.iter().find(|key| key.values.is_empty()) else {
            return Ok(None);
        };
        let template = format!(
            "SELECT DISTINCT CAST(? AS VARCHAR) FROM ? WHERE (?) IS NOT NULL ORDER BY 1 LIMIT {}",
            MAX_VALUES + 1
        );
        let query = filled(&template, &[&key.expr, &self.table, &key.expr])?;
        let within = |query: Tokens, with| {
            filled("? SELECT * FROM (?) ORDER BY 1", &[&tokens[with], &query])
        };
        Ok(Some(OpenPivot {
            query: Statement(
                common_tables(&tokens[..at])
                    .into_iter()
                    .try_rfold(query, within)?,
            ),
            tokens: tokens.to_vec(),
            key: at + 1 + key.place.start..at + 1 + key.place.end,
            is_only_key: self.keys.len() == 1,
        }))
    }

    pub(super) fn spelled(&self) -> Result<Tokens> {
        let count = self
            .keys
            .iter()
            .try_fold(1_usize, |count, key| count.checked_mul(key.values.len()));
        if count.is_none_or(|count| count > MAX_VALUES) {
            return Err(
                Error::invalid(format!("the PIVOT would have over {MAX_VALUES} columns."))
                    .with_hint("Choose some values, as in ON month IN (1, 2)."),
            );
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
        let (mut table, mut columns) = (self.table.clone(), filled("*", &[])?);
        // It groups by the columns that it has no other use for. So each group is a copy, and the rest are left out.
        if !self.groups.is_empty() {
            let copies =
                Vec::from_iter((0..self.groups.len()).map(|index| name(&format!("group {index}"))));
            let renamed = |from: &[Tokens], to: &[Tokens]| {
                from.iter()
                    .zip(to)
                    .map(|(from, to)| filled("? AS ?", &[from, to]))
                    .collect::<Result<Vec<_>>>()
            };
            let given = renamed(&self.groups, &copies)?
                .into_iter()
                .chain(self.named.iter().map(|column| name(column)));
            table = filled("(SELECT ? FROM ?)", &[&listed(given), &table])?;
            columns = filled(
                "?, * EXCLUDE (?)",
                &[&listed(renamed(&copies, &self.groups)?), &listed(copies)],
            )?;
        }
        let aggregates = if self.aggregates.is_empty() {
            filled("count(*)", &[])?
        } else {
            listed(self.aggregates.clone())
        };
        let keys = listed(self.keys.iter().map(|key| key.expr.clone()));
        filled(
            "SELECT * FROM (SELECT ? FROM ? PIVOT (? FOR (?) IN (?))) ?",
            &[
                &columns,
                &table,
                &aggregates,
                &keys,
                &listed(values),
                &self.ending,
            ],
        )
    }
}

fn listed(items: impl IntoIterator<Item = Tokens>) -> Tokens {
    Vec::from_iter(items).join(&TokenWithSpan::wrap(Token::Comma))
}
