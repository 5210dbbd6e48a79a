//! `CREATE TABLE`.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Field, Fields};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{self, Ident};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakehead_connector::{Error, Options, PARTITIONING, Result, TableDefinition, same_name};

use super::hive::HiveClauses;
use super::words::{Parsing, eat, list, option, table_name, word_or_text};
use super::{Statement, is_significant};
use crate::error::from_engine;
use crate::types;

const MAX_NESTING: usize = 32;

pub(crate) struct CreateTable {
    pub(crate) name: Ident,
    pub(crate) or_replace: bool,
    pub(crate) if_not_exists: bool,
    /// What follows `AS`.
    pub(crate) query: Option<Statement>,
    columns: Vec<Column>,
    location: Option<String>,
    storage: Storage,
    hive: HiveClauses,
}

/// The clauses that `CREATE` and `COPY` share.
#[derive(Default)]
pub(crate) struct Storage {
    pub(crate) format: Option<String>,
    pub(crate) keys: Vec<Column>,
    pub(crate) options: Options,
    pub(crate) primary_key: Vec<String>,
}

pub(crate) struct Column {
    pub(crate) name: String,
    sql_type: Option<SqlType>,
    is_nullable: bool,
}

/// Nested types are parsed here, since the engine knows neither `MAP<K, V>` nor `STRUCT<a:INT>`.
enum SqlType {
    Plain(ast::DataType),
    Array(Box<SqlType>),
    Map(Box<[SqlType; 2]>),
    Struct(Vec<(String, SqlType)>),
}

impl Storage {
    /// Takes one clause, if one comes next.
    pub(super) fn parse(&mut self, parser: &mut Parser<'_>) -> Parsing<bool> {
        if self.format.is_none() && eat(parser, "STORED AS") {
            eat(parser, "INPUTFORMAT");
            self.format = Some(word_or_text(parser)?.to_lowercase());
        } else if self.keys.is_empty()
            && self.options.get(PARTITIONING).is_none()
            && eat(parser, "PARTITIONED BY")
        {
            let (terms, keys): (Vec<_>, Vec<_>) = list(parser, partition_term)?.into_iter().unzip();
            let has_transform = keys.iter().any(Option::is_none);
            if has_transform {
                self.options.set(PARTITIONING, terms.join(", "));
            }
            self.keys = keys
                .into_iter()
                .flatten()
                .filter(|key| !has_transform || key.sql_type.is_some())
                .collect();
        } else if self.primary_key.is_empty() && eat(parser, "PRIMARY KEY") {
            self.primary_key = names(parser)?;
        } else if eat(parser, "OPTIONS") {
            for (name, value) in list(parser, option)? {
                self.options.set(&name, value);
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}

impl CreateTable {
    /// Parses what follows `TABLE`. The clauses may come in any order.
    pub(super) fn parse(
        parser: &mut Parser<'_>,
        or_replace: bool,
        query: Option<Statement>,
    ) -> Parsing<Self> {
        let (if_not_exists, name) = (eat(parser, "IF NOT EXISTS"), table_name(parser)?);
        let (mut location, mut storage, mut hive) =
            (None, Storage::default(), HiveClauses::default());
        let element = |parser: &mut Parser<'_>| {
            let start = parser.peek_token();
            let (column, key) = match eat(parser, "PRIMARY KEY") {
                true => (None, names(parser)?),
                false => {
                    let column = column(parser)?;
                    let is_key = eat(parser, "PRIMARY KEY NOT NULL") || eat(parser, "PRIMARY KEY");
                    let key = Vec::from_iter(is_key.then(|| column.name.clone()));
                    (Some(column), key)
                }
            };
            if !key.is_empty() && !std::mem::replace(&mut storage.primary_key, key).is_empty() {
                return parser.expected("one primary key, such as PRIMARY KEY (a, b)", start);
            }
            Ok(column)
        };
        let elements = (parser.peek_token() == Token::LParen)
            .then(|| list(parser, element))
            .transpose()?;
        let columns = elements.into_iter().flatten().flatten().collect();
        while parser.peek_token() != Token::EOF {
            if location.is_none() && eat(parser, "LOCATION") {
                location = Some(parser.parse_literal_string()?);
            } else if !storage.parse(parser)? && !hive.parse(parser)? {
                let clauses = "one each of STORED AS, PARTITIONED BY, LOCATION and OPTIONS";
                return parser.expected(clauses, parser.peek_token());
            }
        }
        Ok(Self {
            name,
            or_replace,
            if_not_exists,
            query,
            columns,
            location,
            storage,
            hive,
        })
    }

    pub(crate) fn definition(&self, state: &SessionState) -> Result<TableDefinition> {
        let refuse =
            |problem: String| Error::invalid(format!("table {} {problem}", self.name.value));
        let location = self.location.clone().unwrap_or_default();
        let columns = fields(&self.columns, state)
            .map_err(|error| error.at(format_args!("table {}", self.name.value)))?;
        let mut definition = TableDefinition::new(location).with_columns(columns);
        for key in &self.storage.keys {
            definition = definition.with_key(&key.name, key.data_type(state)?);
            if !key.is_nullable {
                return Err(refuse(format!(
                    "has NOT NULL in PARTITIONED BY. Declare {0} among its columns, and write PARTITIONED BY ({0}).",
                    key.name
                )));
            }
        }
        definition.options = self.storage.options.clone();
        definition.format = self
            .hive
            .format(self.storage.format.as_deref(), &mut definition.options)?;
        Ok(definition.with_primary_key(&self.storage.primary_key))
    }

    /// Those of its `TBLPROPERTIES` that a new table is to have, if it keeps any.
    pub(crate) fn properties(&self) -> BTreeMap<String, Option<String>> {
        let own = self.hive.properties.iter().filter(|(name, _)| {
            [
                "delta.",
                "write.",
                "history.",
                "format-version",
                "retention",
            ]
            .iter()
            .any(|known| name.starts_with(known))
        });
        own.map(|(name, value)| (name.to_owned(), Some(value.to_owned())))
            .collect()
    }
}

fn names(parser: &mut Parser<'_>) -> Parsing<Vec<String>> {
    list(parser, |parser| Ok(parser.parse_identifier()?.value))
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

/// The clauses of a table, and the query that follows them after `AS`, if one does.
pub(super) fn split_query(tokens: &[TokenWithSpan]) -> (&[TokenWithSpan], Option<Statement>) {
    use Keyword::{AS, FROM, SELECT, VALUES, WITH};
    let starts_query = |rest: &[TokenWithSpan]| match rest
        .iter()
        .find(|token| is_significant(token))
        .map(|token| &token.token)
    {
        Some(Token::Word(word)) => [SELECT, WITH, FROM, VALUES].contains(&word.keyword),
        next => next == Some(&Token::LParen),
    };
    let is_as = |&at: &usize| matches!(&tokens[at].token, Token::Word(word) if word.keyword == AS);
    match (0..tokens.len())
        .filter(is_as)
        .find(|at| starts_query(&tokens[at + 1..]))
    {
        Some(at) => (&tokens[..at], Some(Statement(tokens[at + 1..].to_vec()))),
        None => (tokens, None),
    }
}

/// In a type, `>>` closes two brackets.
pub(super) fn with_brackets_apart(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let apart = |token: &TokenWithSpan| match token.token {
        Token::ShiftRight => vec![TokenWithSpan::new(Token::Gt, token.span); 2],
        _ => vec![token.clone()],
    };
    tokens.iter().flat_map(apart).collect()
}

fn fields(columns: &[Column], state: &SessionState) -> Result<Fields> {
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

    fn data_type(&self, state: &SessionState) -> Result<Option<DataType>> {
        let data_type = self
            .sql_type
            .as_ref()
            .map(|sql_type| sql_type.to_arrow(state));
        data_type
            .transpose()
            .map_err(|error| error.at(format_args!("column {}", self.name)))
    }
}

/// A part of `PARTITIONED BY` as the option [`PARTITIONING`] spells it, and its column unless it is a transform.
fn partition_term(parser: &mut Parser<'_>) -> Parsing<(String, Option<Column>)> {
    let spelled = |name: String| match name
        .chars()
        .all(|letter| letter.is_alphanumeric() || letter == '_')
    {
        true => name,
        false => format!("\"{}\"", name.replace('"', "\"\"")),
    };
    if parser.peek_nth_token(1) != Token::LParen {
        return column(parser).map(|column| (spelled(column.name.clone()), Some(column)));
    }
    let argument = |parser: &mut Parser<'_>| match parser.peek_token().token {
        Token::Number(..) => Ok(parser.parse_literal_uint()?.to_string()),
        _ => Ok(spelled(parser.parse_identifier()?.value)),
    };
    let (transform, arguments) = (
        spelled(parser.parse_identifier()?.value),
        list(parser, argument)?,
    );
    Ok((format!("{transform}({})", arguments.join(", ")), None))
}

/// A name, and perhaps a type.
fn column(parser: &mut Parser<'_>) -> Parsing<Column> {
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
        let nested = match ["ARRAY", "MAP", "STRUCT"]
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
        parser.expect_token(&Token::Gt).map(|_| nested)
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
