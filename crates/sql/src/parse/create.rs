//! `CREATE EXTERNAL TABLE`.

use arrow::datatypes::Field;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{self, Ident};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;
use lakehead_connector::{Error, Options, Result, TableDefinition, same_name};

use super::word_or_text;
use crate::types;

pub(crate) struct CreateTable {
    pub(crate) name: Ident,
    pub(crate) or_replace: bool,
    pub(crate) if_not_exists: bool,
    columns: Vec<Column>,
    keys: Vec<Column>,
    format: Option<String>,
    location: Option<String>,
    options: Options,
}

struct Column {
    name: String,
    sql_type: Option<ast::DataType>,
}

impl CreateTable {
    /// Parses what follows `TABLE`. The clauses may come in any order.
    pub(super) fn parse(parser: &mut Parser<'_>, or_replace: bool) -> Result<Self, ParserError> {
        use Keyword::*;
        let if_not_exists = parser.parse_keywords(&[IF, NOT, EXISTS]);
        let mut table = Self {
            name: parser.parse_identifier()?,
            or_replace,
            if_not_exists,
            columns: Vec::new(),
            keys: Vec::new(),
            format: None,
            location: None,
            options: Options::default(),
        };
        if parser.peek_token() == Token::LParen {
            table.columns = list(parser, column)?;
        }
        while parser.peek_token() != Token::EOF {
            if table.format.is_none() && parser.parse_keywords(&[STORED, AS]) {
                table.format = Some(word_or_text(parser)?);
            } else if table.keys.is_empty() && parser.parse_keywords(&[PARTITIONED, BY]) {
                table.keys = list(parser, column)?;
            } else if table.location.is_none() && parser.parse_keyword(LOCATION) {
                table.location = Some(parser.parse_literal_string()?);
            } else if parser.parse_keyword(OPTIONS) {
                for (name, value) in list(parser, option)? {
                    table.options.set(&name, value);
                }
            } else {
                let clauses = "one each of STORED AS, PARTITIONED BY, LOCATION and OPTIONS";
                return parser.expected(clauses, parser.peek_token());
            }
        }
        Ok(table)
    }

    pub(crate) fn definition(&self, state: &SessionState) -> Result<TableDefinition> {
        let refuse =
            |problem: String| Error::invalid(format!("table {} {problem}", self.name.value));
        let location = self
            .location
            .as_ref()
            .ok_or_else(|| refuse("needs a LOCATION".to_owned()))?;
        let data_type = |it: &Column| {
            let data_type = it.sql_type.as_ref().map(|it| types::to_arrow(it, state));
            data_type
                .transpose()
                .map_err(|error| error.at(format_args!("column {}", it.name)))
        };
        let mut columns: Vec<Field> = Vec::new();
        for column in &self.columns {
            let name = &column.name;
            if columns.iter().any(|it| same_name(it.name(), name)) {
                return Err(refuse(format!("declares the column {name} twice")));
            }
            let data_type =
                data_type(column)?.ok_or_else(|| refuse(format!("needs a type for {name}")))?;
            columns.push(Field::new(name, data_type, true));
        }
        let mut definition = TableDefinition::new(location).with_columns(columns);
        for key in &self.keys {
            definition = definition.with_key(&key.name, data_type(key)?);
        }
        definition.format = self.format.as_deref().map(str::to_lowercase);
        definition.options = self.options.clone();
        Ok(definition)
    }
}

fn list<'a, T>(
    parser: &mut Parser<'a>,
    item: fn(&mut Parser<'a>) -> Result<T, ParserError>,
) -> Result<Vec<T>, ParserError> {
    parser.expect_token(&Token::LParen)?;
    let items = parser.parse_comma_separated(item)?;
    parser.expect_token(&Token::RParen)?;
    Ok(items)
}

/// A name, and perhaps a type. Any file may lack a column, so `NOT NULL` cannot be promised, and
/// is read past like a comment.
fn column(parser: &mut Parser<'_>) -> Result<Column, ParserError> {
    let name = parser.parse_identifier()?.value;
    let is_bare = matches!(parser.peek_token().token, Token::Comma | Token::RParen);
    let sql_type = (!is_bare).then(|| parser.parse_data_type()).transpose()?;
    let _ = parser.parse_keywords(&[Keyword::NOT, Keyword::NULL])
        || parser.parse_keyword(Keyword::NULL);
    if parser.parse_keyword(Keyword::COMMENT) {
        parser.parse_literal_string()?;
    }
    Ok(Column { name, sql_type })
}

fn option(parser: &mut Parser<'_>) -> Result<(String, String), ParserError> {
    let name = word_or_text(parser)?;
    let _ = parser.consume_token(&Token::Eq);
    Ok((name, word_or_text(parser)?))
}
