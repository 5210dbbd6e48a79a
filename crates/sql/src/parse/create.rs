//! `CREATE TABLE`.

use std::collections::BTreeMap;

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakehead_connector::{Error, Options, PARTITIONING, Result, TableDefinition};

use super::columns::{Column, column, fields};
use super::hive::HiveClauses;
use super::words::{Parsing, eat, is_word, list, option, starts_query, table_name, word_or_text};
use super::{Statement, is_significant};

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
                .filter(|key| !has_transform || key.is_typed())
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

/// The clauses of a table, and the query that follows them after `AS`, if one does.
pub(super) fn split_query(tokens: &[TokenWithSpan]) -> (&[TokenWithSpan], Option<Statement>) {
    let precedes_query = |&at: &usize| {
        let mut rest = tokens[at + 1..].iter();
        is_word(&tokens[at], "AS")
            && rest
                .find(|token| is_significant(token))
                .is_some_and(starts_query)
    };
    match (0..tokens.len()).find(precedes_query) {
        Some(at) => (&tokens[..at], Some(Statement(tokens[at + 1..].to_vec()))),
        None => (tokens, None),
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
