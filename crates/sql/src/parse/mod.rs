//! Text becomes statements. Queries are parsed by the engine, and the rest here.

mod alter;
mod catalog;
mod command;
mod create;
pub(crate) mod edit;
mod grammar;
mod history;
mod hive;
mod limits;
mod tokens;
mod words;
mod write;

use datafusion::sql::parser::{self, DFParserBuilder};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use lakehead_connector::{Error, Result};

pub(crate) use self::alter::AlterColumns;
pub(crate) use self::catalog::CatalogCommand;
pub(crate) use self::command::{AlterTable, Command};
pub(crate) use self::create::{CreateTable, columns};
use self::grammar::Grammar;
pub(crate) use self::history::HistoryCommand;
pub(crate) use self::words::PartitionSpec;
pub(crate) use self::write::{CopyTo, Insert};
use crate::error::from_engine;

/// One SQL statement. It is parsed when it is executed.
#[derive(Clone)]
pub struct Statement(pub(crate) Vec<TokenWithSpan>);

impl Statement {
    /// The statements of a script, which semicolons part.
    pub fn split(script: &str) -> Result<Vec<Self>> {
        // Hive escapes a quote with a backslash, as its manual does in `"quoteChar" = "\""`.
        let as_hive = |error| match script.to_uppercase().contains("EXTERNAL TABLE") {
            true => {
                let script = script.replace(r#""\"""#, r#"'"'"#);
                tokenize(&script)
                    .or_else(|_| tokenize(&script.replace(r"\'", "''")))
                    .or(Err(error))
            }
            false => Err(error),
        };
        let tokens = tokenize(script).or_else(as_hive)?;
        let parts = tokens.split(|token| token.token == Token::SemiColon);
        Ok(parts
            .filter(|part| part.iter().any(is_significant))
            .map(|part| Self(part.to_vec()))
            .collect())
    }

    /// Whether more must be typed before `script` can run: it has a statement with no semicolon.
    #[doc(hidden)]
    pub fn is_unfinished(script: &str) -> bool {
        let is_open = |tokens: Vec<TokenWithSpan>| {
            tokens
                .into_iter()
                .rfind(is_significant)
                .is_some_and(|token| token.token != Token::SemiColon)
        };
        match tokenize(script) {
            Ok(tokens) => is_open(tokens),
            Err(_) => !script.ends_with("\n\n"),
        }
    }

    pub(crate) fn command(&self) -> Result<Command> {
        limits::check_statement(&self.0)?;
        Command::parse(&self.0).map_err(from_engine)
    }
}

pub(crate) fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    limits::check_script(text)?;
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
    tokens.map_err(|error| from_engine(ParserError::from(error)))
}

pub(crate) fn is_significant(token: &TokenWithSpan) -> bool {
    !matches!(token.token, Token::Whitespace(_))
}

/// A query, perhaps under `EXPLAIN`, as the engine parsed it.
pub(crate) struct Parsed(pub(crate) parser::Statement);

impl Parsed {
    pub(crate) fn new(tokens: Vec<TokenWithSpan>) -> Result<Self> {
        limits::check_statement(&tokens)?;
        let mut tokens = tokens::tidied(tokens)?;
        let start = tokens
            .iter()
            .take_while(|token| precedes_query(token))
            .count();
        if lacks_select(&tokens[start..]) {
            tokens.splice(start..start, tokenize("SELECT * ")?);
        }
        let grammar = Grammar::of(&tokens);
        let mut parser = DFParserBuilder::new(tokens)
            .with_dialect(grammar)
            .build()
            .map_err(from_engine)?;
        let statement = parser.parse_statement().map_err(from_engine)?;
        parser
            .parser
            .expect_token(&Token::EOF)
            .map_err(from_engine)?;
        Ok(Self(statement))
    }

    /// The query. Any other statement is refused.
    pub(crate) fn query(&mut self) -> Result<&mut ast::Query> {
        let mut statement = &mut self.0;
        while let parser::Statement::Explain(explain) = statement {
            statement = &mut explain.statement;
        }
        let text = statement.to_string();
        if let parser::Statement::Statement(inner) = statement
            && let ast::Statement::Query(query) = inner.as_mut()
        {
            return Ok(query);
        }
        let opening: Vec<_> = text.split_whitespace().take(2).collect();
        Err(Error::unsupported(format!(
            "{} … is not supported here. These statements are: SELECT, EXPLAIN SELECT, COPY, INSERT, UPDATE, DELETE FROM, \
             MERGE INTO, TRUNCATE, CREATE TABLE, ALTER TABLE, MSCK REPAIR TABLE, DROP TABLE, DESCRIBE, SHOW TABLES, \
             SHOW PARTITIONS, RESTORE, OPTIMIZE, VACUUM and SET.",
            opening.join(" ")
        )))
    }
}

fn precedes_query(token: &TokenWithSpan) -> bool {
    match &token.token {
        Token::Word(word) => {
            [Keyword::EXPLAIN, Keyword::ANALYZE, Keyword::VERBOSE].contains(&word.keyword)
        }
        _ => !is_significant(token),
    }
}

/// Whether it is like `FROM t WHERE …`. The parser takes `FROM t` only with no clause after it.
fn lacks_select(tokens: &[TokenWithSpan]) -> bool {
    let mut depth = 0;
    let mut keywords = tokens
        .iter()
        .filter(|token| is_significant(token))
        .map(|token| {
            depth +=
                i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
            match &token.token {
                Token::Word(word) if depth == 0 => word.keyword,
                _ => Keyword::NoKeyword,
            }
        });
    keywords.next() == Some(Keyword::FROM) && keywords.all(|keyword| keyword != Keyword::SELECT)
}

/// One expression, with nothing after it.
pub(crate) fn expression(tokens: Vec<TokenWithSpan>) -> Result<ast::ExprWithAlias> {
    limits::check_statement(&tokens)?;
    let mut parser = Grammar::parser(tokens);
    let expr = parser.parse_expr().map_err(from_engine)?;
    parser.expect_token(&Token::EOF).map_err(from_engine)?;
    Ok(ast::ExprWithAlias { expr, alias: None })
}
