//! `UPDATE`, `DELETE`, `TRUNCATE` and `MERGE`. Their expressions and tables are kept as tokens.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Ident, Query, TableFactor, Visit, Visitor};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};
use lakehead_connector::RowStatement;

use super::words::{Parsing, column_path, eat, expect, is_any_word, list, table_name, taken};

pub(crate) type Tokens = Vec<TokenWithSpan>;

/// The words that end a table's name, and so are no alias.
const AFTER_TABLE: [&str; 7] = ["LIMIT", "ON", "ORDER", "RETURNING", "SET", "USING", "WHERE"];

pub(crate) struct Edit {
    pub(crate) statement: RowStatement,
    /// What comes before its first word: nothing, or `WITH` and its tables.
    pub(crate) with: Tokens,
    pub(crate) table: Ident,
    pub(crate) alias: Option<Ident>,
    /// The tables after `USING`, or after the `FROM` of an update.
    pub(crate) source: Option<Tokens>,
    /// What the source of a `MERGE` goes by: its alias, or else its name.
    pub(crate) source_name: Option<Ident>,
    /// That after `WHERE`, or after `ON`.
    pub(crate) condition: Option<Tokens>,
    /// The first that applies to a row counts.
    pub(crate) clauses: Vec<Clause>,
}

pub(crate) struct Clause {
    pub(crate) when: When,
    pub(crate) condition: Option<Expression>,
    pub(crate) action: Action,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum When {
    Matched,
    /// A row of the source has no counterpart.
    NotMatched,
    /// A row of the table has none.
    NotMatchedBySource,
}

pub(crate) enum Action {
    Nothing,
    Delete,
    Update(Assignments),
    Insert(Assignments),
}

pub(crate) enum Assignments {
    /// Each column takes the source's of its name.
    All,
    /// Each of these takes the expression at its position. With none, all the table's columns do.
    Listed(Vec<Vec<String>>, Vec<Expression>),
}

pub(crate) struct Expression {
    pub(crate) tokens: Tokens,
    /// Where it names a column with no table before it, outside any subquery.
    pub(crate) bare_names: Vec<Span>,
    /// Whether it is just a column, which no row can make fail.
    pub(crate) is_column: bool,
}

impl Edit {
    /// Parses one, if one comes next. `tokens` are the parser's.
    pub(super) fn parse(
        parser: &mut Parser<'_>,
        tokens: &[TokenWithSpan],
    ) -> Parsing<Option<Self>> {
        let opening = |parser: &mut Parser<'_>| {
            let with = taken(parser, tokens, |parser| {
                match eat(parser, "WITH RECURSIVE") || eat(parser, "WITH") {
                    true => parser.parse_comma_separated(Parser::parse_cte).map(drop),
                    false => Ok(()),
                }
            })?;
            match [
                "DELETE FROM",
                "MERGE INTO",
                "TRUNCATE TABLE",
                "TRUNCATE",
                "UPDATE",
            ]
            .into_iter()
            .find(|words| eat(parser, words))
            {
                Some(words) => Ok((with, words)),
                None => parser.expected("a statement", parser.peek_token()),
            }
        };
        // A query is left for the engine to parse, which may be costly.
        let may_edit = |token| is_any_word(token, &["DELETE", "MERGE", "TRUNCATE", "UPDATE"]);
        let Some((with, words)) = tokens
            .iter()
            .any(may_edit)
            .then(|| parser.try_parse(opening).ok())
            .flatten()
        else {
            return Ok(None);
        };
        let mut edit = Self {
            statement: RowStatement::Delete,
            with,
            table: table_name(parser)?,
            alias: None,
            source: None,
            source_name: None,
            condition: None,
            clauses: Vec::new(),
        };
        let mut action = Action::Delete;
        if !words.starts_with("TRUNCATE") {
            edit.alias = alias(parser)?;
            if words == "MERGE INTO" {
                return edit.merge(parser, tokens).map(Some);
            }
            if words == "UPDATE" {
                expect(parser, "SET")?;
                (edit.statement, action) = (
                    RowStatement::Update,
                    Action::Update(assignments(parser, tokens)?),
                );
            }
            if eat(parser, if words == "UPDATE" { "FROM" } else { "USING" }) {
                edit.source = Some(taken(parser, tokens, |parser| {
                    parser.parse_comma_separated(Parser::parse_table_and_joins)
                })?);
            }
            edit.condition = eat(parser, "WHERE")
                .then(|| taken(parser, tokens, Parser::parse_expr))
                .transpose()?;
        }
        if edit.statement == RowStatement::Delete
            && edit.condition.is_none()
            && edit.source.is_none()
        {
            edit.statement = RowStatement::Truncate;
        }
        edit.clauses.push(Clause {
            when: When::Matched,
            condition: None,
            action,
        });
        Ok(Some(edit))
    }

    fn merge(mut self, parser: &mut Parser<'_>, tokens: &[TokenWithSpan]) -> Parsing<Self> {
        self.statement = RowStatement::Merge;
        expect(parser, "USING")?;
        let source = |parser: &mut Parser<'_>| {
            self.source_name = match parser.parse_table_factor()? {
                TableFactor::Table {
                    alias: Some(alias), ..
                }
                | TableFactor::Derived {
                    alias: Some(alias), ..
                }
                | TableFactor::NestedJoin {
                    alias: Some(alias), ..
                } => Some(alias.name),
                TableFactor::Table { name, .. } => {
                    name.0.last().and_then(|part| part.as_ident()).cloned()
                }
                _ => None,
            };
            Ok(())
        };
        self.source = Some(taken(parser, tokens, source)?);
        expect(parser, "ON")?;
        self.condition = Some(taken(parser, tokens, Parser::parse_expr)?);
        while self.clauses.is_empty() || parser.peek_token() != Token::EOF {
            self.clauses.push(Clause::parse(parser, tokens)?);
        }
        Ok(self)
    }
}

impl Clause {
    fn parse(parser: &mut Parser<'_>, tokens: &[TokenWithSpan]) -> Parsing<Self> {
        let kinds = [
            ("WHEN MATCHED", When::Matched),
            ("WHEN NOT MATCHED BY SOURCE", When::NotMatchedBySource),
            ("WHEN NOT MATCHED BY TARGET", When::NotMatched),
            ("WHEN NOT MATCHED", When::NotMatched),
        ];
        let Some((_, when)) = kinds.into_iter().find(|(words, _)| eat(parser, words)) else {
            return parser.expected("WHEN MATCHED or WHEN NOT MATCHED", parser.peek_token());
        };
        let condition = eat(parser, "AND")
            .then(|| Expression::parse(parser, tokens))
            .transpose()?;
        expect(parser, "THEN")?;
        let action = match when {
            _ if eat(parser, "DO NOTHING") => Action::Nothing,
            When::NotMatched if eat(parser, "INSERT") => Action::Insert(inserted(parser, tokens)?),
            When::NotMatched => {
                return parser.expected("INSERT or DO NOTHING", parser.peek_token());
            }
            _ if eat(parser, "DELETE") => Action::Delete,
            _ if eat(parser, "UPDATE SET") => Action::Update(
                match when == When::Matched && parser.consume_token(&Token::Mul) {
                    true => Assignments::All,
                    false => assignments(parser, tokens)?,
                },
            ),
            _ => return parser.expected("UPDATE SET, DELETE or DO NOTHING", parser.peek_token()),
        };
        Ok(Self {
            when,
            condition,
            action,
        })
    }
}

fn alias(parser: &mut Parser<'_>) -> Parsing<Option<Ident>> {
    let is_named = eat(parser, "AS")
        || matches!(&parser.peek_token_ref().token, Token::Word(word)
            if word.quote_style.is_some() || !AFTER_TABLE.iter().any(|own| word.value.eq_ignore_ascii_case(own)));
    is_named.then(|| parser.parse_identifier()).transpose()
}

/// `column = expression`, any number of times.
fn assignments(parser: &mut Parser<'_>, tokens: &[TokenWithSpan]) -> Parsing<Assignments> {
    let (mut columns, mut values) = (Vec::new(), Vec::new());
    while columns.is_empty() || parser.consume_token(&Token::Comma) {
        columns.push(column_path(parser)?);
        parser.expect_token(&Token::Eq)?;
        values.push(Expression::parse(parser, tokens)?);
    }
    Ok(Assignments::Listed(columns, values))
}

/// What follows `INSERT`.
fn inserted(parser: &mut Parser<'_>, tokens: &[TokenWithSpan]) -> Parsing<Assignments> {
    if parser.consume_token(&Token::Mul) {
        return Ok(Assignments::All);
    }
    let columns = (parser.peek_token() == Token::LParen)
        .then(|| list(parser, column_path))
        .transpose()?;
    expect(parser, "VALUES")?;
    Ok(Assignments::Listed(
        columns.unwrap_or_default(),
        list(parser, |parser| Expression::parse(parser, tokens))?,
    ))
}

impl Expression {
    fn parse(parser: &mut Parser<'_>, tokens: &[TokenWithSpan]) -> Parsing<Self> {
        let (mut names, mut is_column) = (BareNames::default(), false);
        let tokens = taken(parser, tokens, |parser| {
            let expr = parser.parse_expr()?;
            is_column = matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
            let ControlFlow::Continue(()) = expr.visit(&mut names);
            Ok(())
        })?;
        Ok(Self {
            tokens,
            bare_names: names.found,
            is_column,
        })
    }
}

#[derive(Default)]
struct BareNames {
    /// How many subqueries it is in.
    depth: usize,
    found: Vec<Span>,
}

impl Visitor for BareNames {
    type Break = std::convert::Infallible;

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<Self::Break> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<Self::Break> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Self::Break> {
        if let (Expr::Identifier(name), 0) = (expr, self.depth) {
            self.found.push(name.span);
        }
        ControlFlow::Continue(())
    }
}
