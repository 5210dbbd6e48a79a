//! Text becomes statements. Queries are parsed by the engine, and the rest here.

mod create;

use datafusion::sql::parser::{self, DFParserBuilder};
use datafusion::sql::sqlparser::ast::{self, Ident};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use lakehead_connector::{Error, Result};

pub(crate) use self::create::CreateTable;
use crate::error::from_engine;

/// One SQL statement. It is parsed when it is executed.
#[derive(Clone)]
pub struct Statement(pub(crate) Vec<TokenWithSpan>);

impl Statement {
    /// The statements of a script, which semicolons part.
    pub fn split(script: &str) -> Result<Vec<Self>> {
        let tokens = tokenize(script)?;
        let parts = tokens.split(|it| it.token == Token::SemiColon);
        Ok(parts
            .filter(|it| it.iter().any(is_significant))
            .map(|it| Self(it.to_vec()))
            .collect())
    }

    /// Whether more must be typed before `script` can run: it has a statement with no semicolon.
    pub fn is_unfinished(script: &str) -> bool {
        let is_open = |tokens: Vec<TokenWithSpan>| {
            tokens
                .into_iter()
                .rfind(is_significant)
                .is_some_and(|it| it.token != Token::SemiColon)
        };
        match tokenize(script) {
            Ok(tokens) => is_open(tokens),
            Err(_) => !script.ends_with("\n\n"),
        }
    }

    pub(crate) fn command(&self) -> Result<Command> {
        let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(self.0.clone());
        let Some(command) = own_command(&mut parser).map_err(from_engine)? else {
            return Ok(Command::Query);
        };
        parser.expect_token(&Token::EOF).map_err(from_engine)?;
        Ok(command)
    }
}

pub(crate) enum Command {
    Query,
    Create(CreateTable),
    Drop { name: Ident, if_exists: bool },
    Describe(Ident),
    ShowTables,
    ShowPartitions(Ident),
    Set { name: String, value: String },
}

fn own_command(parser: &mut Parser<'_>) -> Result<Option<Command>, ParserError> {
    use Keyword::*;
    let command = if parser.parse_keywords(&[CREATE, EXTERNAL, TABLE]) {
        Command::Create(CreateTable::parse(parser, false)?)
    } else if parser.parse_keywords(&[CREATE, OR, REPLACE, EXTERNAL, TABLE]) {
        Command::Create(CreateTable::parse(parser, true)?)
    } else if parser.parse_keywords(&[DROP, TABLE]) {
        let if_exists = parser.parse_keywords(&[IF, EXISTS]);
        Command::Drop {
            name: parser.parse_identifier()?,
            if_exists,
        }
    } else if parser.parse_keywords(&[SHOW, TABLES]) {
        Command::ShowTables
    } else if parser.parse_keywords(&[SHOW, PARTITIONS]) {
        Command::ShowPartitions(parser.parse_identifier()?)
    } else if parser.parse_keywords(&[SHOW, COLUMNS, FROM])
        || parser.parse_one_of_keywords(&[DESCRIBE, DESC]).is_some()
    {
        let _ = parser.parse_keyword(TABLE);
        Command::Describe(parser.parse_identifier()?)
    } else if parser.parse_keyword(SET) {
        let name = word_or_text(parser)?;
        if !parser.parse_keyword(TO) {
            parser.expect_token(&Token::Eq)?;
        }
        Command::Set {
            name,
            value: word_or_text(parser)?,
        }
    } else {
        return Ok(None);
    };
    Ok(Some(command))
}

/// A quoted text, a number, or words joined by dots.
fn word_or_text(parser: &mut Parser<'_>) -> Result<String, ParserError> {
    let token = parser.next_token();
    match token.token {
        Token::SingleQuotedString(text) | Token::Number(text, _) => Ok(text),
        Token::Word(word) => {
            let mut name = word.value;
            while parser.consume_token(&Token::Period) {
                name = format!("{name}.{}", parser.parse_identifier()?.value);
            }
            Ok(name)
        }
        _ => parser.expected("a word or a quoted text", token),
    }
}

pub(crate) fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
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
        let mut parser = DFParserBuilder::new(tokens).build().map_err(from_engine)?;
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
            "{} … is not supported. These are: SELECT, EXPLAIN, CREATE EXTERNAL TABLE, DROP TABLE, \
             DESCRIBE, SHOW TABLES, SHOW PARTITIONS and SET.",
            opening.join(" ")
        )))
    }
}

/// One expression, with nothing after it.
pub(crate) fn expression(tokens: Vec<TokenWithSpan>) -> Result<ast::ExprWithAlias> {
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
    let expr = parser.parse_expr().map_err(from_engine)?;
    parser.expect_token(&Token::EOF).map_err(from_engine)?;
    Ok(ast::ExprWithAlias { expr, alias: None })
}
