//! Columns and their types, as a statement or an option declares them.

use arrow::datatypes::{DataType, Field, Fields};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakehead_connector::{Error, Result, same_name};

use super::words::{Parsing, eat, list};
use crate::error::from_engine;
use crate::types;

const MAX_NESTING: usize = 32;

pub(crate) struct Column {
    pub(crate) name: String,
    sql_type: Option<SqlType>,
    pub(super) is_nullable: bool,
}

/// Nested types are parsed here, since the engine knows neither `MAP<K, V>` nor `STRUCT<a:INT>`.
enum SqlType {
    Plain(ast::DataType),
    Array(Box<SqlType>),
    Map(Box<[SqlType; 2]>),
    Struct(Vec<(String, SqlType)>),
}

/// A list of columns, perhaps in parentheses.
pub(crate) fn columns(tokens: Vec<TokenWithSpan>, state: &SessionState) -> Result<Fields> {
    super::limits::check_statement(&tokens)?;
    let mut parser =
        Parser::new(&GenericDialect).with_tokens_with_locations(with_brackets_apart(&tokens));
    let columns = match parser.peek_token() == Token::LParen {
        true => list(&mut parser, column),
        false => parser.parse_comma_separated(column),
    };
    let columns = columns.and_then(|columns| parser.expect_token(&Token::EOF).map(|_| columns));
    fields(&columns.map_err(from_engine)?, state)
}

/// In a type, `>>` closes two brackets.
pub(super) fn with_brackets_apart(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let apart = |token: &TokenWithSpan| match token.token {
        Token::ShiftRight => vec![TokenWithSpan::new(Token::Gt, token.span); 2],
        _ => vec![token.clone()],
    };
    tokens.iter().flat_map(apart).collect()
}

pub(super) fn fields(columns: &[Column], state: &SessionState) -> Result<Fields> {
    let mut fields: Vec<Field> = Vec::new();
    for column in columns {
        let name = &column.name;
        if fields.iter().any(|field| same_name(field.name(), name)) {
            return Err(Error::invalid(format!(
                "it declares the column {name} twice"
            )));
        }
        let untyped = || Error::invalid(format!("it needs a type for {name}"));
        fields.push(Field::new(
            name,
            column.data_type(state)?.ok_or_else(untyped)?,
            column.is_nullable,
        ));
    }
    Ok(fields.into())
}

impl Column {
    pub(super) fn untyped(name: String) -> Self {
        Self {
            name,
            sql_type: None,
            is_nullable: true,
        }
    }

    pub(super) fn is_typed(&self) -> bool {
        self.sql_type.is_some()
    }

    pub(super) fn data_type(&self, state: &SessionState) -> Result<Option<DataType>> {
        let data_type = self
            .sql_type
            .as_ref()
            .map(|sql_type| sql_type.to_arrow(state));
        data_type
            .transpose()
            .map_err(|error| error.at(format_args!("column {}", self.name)))
    }
}

/// A name, and perhaps a type.
pub(super) fn column(parser: &mut Parser<'_>) -> Parsing<Column> {
    let name = parser.parse_identifier()?.value;
    let is_bare = matches!(parser.peek_token().token, Token::Comma | Token::RParen);
    let sql_type = (!is_bare).then(|| SqlType::parse(parser, 0)).transpose()?;
    let is_nullable = eat(parser, "NULL") || !eat(parser, "NOT NULL");
    if eat(parser, "COMMENT") {
        parser.parse_literal_string()?;
    }
    Ok(Column {
        name,
        sql_type,
        is_nullable,
    })
}

impl SqlType {
    fn parse(parser: &mut Parser<'_>, depth: usize) -> Parsing<Self> {
        if depth > MAX_NESTING {
            return Err(ParserError::ParserError(format!(
                "a type is nested over {MAX_NESTING} deep{}. Declare the inner part as VARCHAR.",
                parser.peek_token().span.start
            )));
        }
        let is_nested = parser.peek_nth_token(1) == Token::Lt;
        let mut opens = |word| is_nested && eat(parser, word) && parser.consume_token(&Token::Lt);
        let mut nested = match ["ARRAY", "MAP", "STRUCT"]
            .into_iter()
            .find(|word| opens(word))
        {
            None => return parser.parse_data_type().map(Self::Plain),
            Some("ARRAY") => Self::Array(Box::new(Self::parse(parser, depth + 1)?)),
            Some("MAP") => {
                let key = Self::parse(parser, depth + 1)?;
                parser.expect_token(&Token::Comma)?;
                Self::Map(Box::new([key, Self::parse(parser, depth + 1)?]))
            }
            Some(_) => Self::Struct(parser.parse_comma_separated(|parser| {
                let name = parser.parse_identifier()?.value;
                let _ = parser.consume_token(&Token::Colon);
                Ok((name, Self::parse(parser, depth + 1)?))
            })?),
        };
        parser.expect_token(&Token::Gt)?;
        if parser.consume_tokens(&[Token::LBracket, Token::RBracket]) {
            nested = Self::Array(Box::new(nested));
        }
        Ok(nested)
    }

    fn to_arrow(&self, state: &SessionState) -> Result<DataType> {
        let field = |name: &str, sql_type: &Self| {
            sql_type
                .to_arrow(state)
                .map(|data_type| Field::new(name, data_type, true))
        };
        Ok(match self {
            Self::Plain(sql_type) => types::to_arrow(sql_type, state)?,
            Self::Array(element) => DataType::new_list(element.to_arrow(state)?, true),
            Self::Map(parts) => {
                let (key, value) = (
                    field("key", &parts[0])?.with_nullable(false),
                    field("value", &parts[1])?,
                );
                Field::new_map("", "entries", key, value, false, true)
                    .data_type()
                    .clone()
            }
            Self::Struct(fields) => DataType::Struct(
                fields
                    .iter()
                    .map(|(name, sql_type)| field(name, sql_type))
                    .collect::<Result<_>>()?,
            ),
        })
    }
}
