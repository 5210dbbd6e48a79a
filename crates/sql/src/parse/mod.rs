//! Text becomes statements. Queries are parsed by the engine, and the rest here.

mod alter;
mod catalog;
mod columns;
mod command;
mod create;
mod dialects;
pub(crate) mod edit;
mod grammar;
mod history;
mod hive;
mod limits;
mod reshape;
pub(crate) mod template;
mod tokens;
mod view;
mod words;
mod write;

use datafusion::error::DataFusionError;
use datafusion::sql::parser::{self, DFParserBuilder};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace};
use lakehead_connector::{Error, Result, same_name};

pub(crate) use self::alter::AlterColumns;
pub(crate) use self::catalog::CatalogCommand;
pub(crate) use self::columns::columns;
pub(crate) use self::command::{AlterTable, Command};
pub(crate) use self::create::CreateTable;
pub(crate) use self::dialects::NO_LAMBDA;
use self::grammar::Grammar;
pub(crate) use self::history::HistoryCommand;
pub(crate) use self::reshape::{SUMMARY, Spelled};
pub(crate) use self::view::CreateView;
pub(crate) use self::words::PartitionSpec;
pub(crate) use self::write::{CopyTo, Insert, own_option};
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

    /// The statement as SQL, which gives the same tokens.
    pub(crate) fn text(&self) -> String {
        let spelled = |TokenWithSpan { token, .. }: &TokenWithSpan| match token {
            Token::Whitespace(
                Whitespace::SingleLineComment { .. } | Whitespace::MultiLineComment(_),
            ) => " ".to_owned(),
            // A parameter's sign must not make a comment of the one before it.
            Token::Number(digits, _) if digits.starts_with('-') => format!(" {digits}"),
            Token::SingleQuotedString(text)
            | Token::EscapedStringLiteral(text)
            | Token::UnicodeStringLiteral(text)
            | Token::NationalStringLiteral(text) => {
                format!("'{}'", text.replace('\'', "''"))
            }
            Token::DollarQuotedString(text) => text.to_string(),
            Token::Word(word) if word.quote_style.is_some() => {
                format!("\"{}\"", word.value.replace('"', "\"\""))
            }
            other => other.to_string(),
        };
        self.0
            .iter()
            .map(spelled)
            .collect::<String>()
            .trim()
            .to_owned()
    }

    /// Whether any of its words is this name.
    pub(crate) fn has_name(&self, name: &str) -> bool {
        self.0
            .iter()
            .any(|token| matches!(&token.token, Token::Word(word) if same_name(&word.value, name)))
    }

    pub(crate) fn command(&self) -> Result<Command> {
        limits::check_statement(&self.0)?;
        Command::parse(&self.0).map_err(|error| dialects::with_hint(from_engine(error), &self.0))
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
        let tokens = tokens::tidied(tokens)?;
        let tokens = tokens::with_select(tokens);
        let parse = || {
            let mut parser = DFParserBuilder::new(tokens.clone())
                .with_dialect(Grammar::of(&tokens))
                .build()?;
            let statement = parser.parse_statement()?;
            parser.parser.expect_token(&Token::EOF)?;
            Ok(Self(statement))
        };
        parse().map_err(|error: DataFusionError| dialects::with_hint(from_engine(error), &tokens))
    }

    /// The query. Any other statement is refused.
    pub(crate) fn query(&mut self) -> Result<&mut ast::Query> {
        let mut statement = &mut self.0;
        while let parser::Statement::Explain(explain) = statement {
            statement = &mut explain.statement;
        }
        let text = match statement {
            parser::Statement::Statement(inner) => match inner.as_mut() {
                ast::Statement::Query(query) => return Ok(query),
                other => other.to_string(),
            },
            other => other.to_string(),
        };
        let opening: Vec<_> = text.split_whitespace().take(2).collect();
        Err(Error::unsupported(format!(
            "{} … is not supported here. These statements are: SELECT, EXPLAIN, SUMMARIZE, PIVOT, UNPIVOT, COPY, INSERT, UPDATE, \
             DELETE FROM, MERGE INTO, TRUNCATE, CREATE and DROP of a TABLE, a VIEW or a SCHEMA, ALTER TABLE, MSCK REPAIR TABLE, \
             DESCRIBE, SHOW, RESTORE, OPTIMIZE, VACUUM, ATTACH, DETACH, USE and SET.",
            opening.join(" ")
        )))
    }
}

/// One type, with nothing after it.
pub(crate) fn data_type(text: &str) -> Option<ast::DataType> {
    let tokens = tokenize(text).ok()?;
    limits::check_statement(&tokens).ok()?;
    let mut parser = Grammar::parser(tokens);
    parser
        .parse_data_type()
        .ok()
        .filter(|_| parser.peek_token() == Token::EOF)
}

/// One expression, with nothing after it.
pub(crate) fn expression(tokens: Vec<TokenWithSpan>) -> Result<ast::ExprWithAlias> {
    limits::check_statement(&tokens)?;
    let mut parser = Grammar::parser(tokens);
    let expr = parser.parse_expr().map_err(from_engine)?;
    parser.expect_token(&Token::EOF).map_err(from_engine)?;
    Ok(ast::ExprWithAlias { expr, alias: None })
}
