//! The statements that are not queries.

use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Statement;
use super::alter::AlterColumns;
use super::catalog::CatalogCommand;
use super::columns::with_brackets_apart;
use super::create::{CreateTable, split_query};
use super::edit::Edit;
use super::grammar::Grammar;
use super::history::HistoryCommand;
use super::words::{
    Parsing, PartitionSpec, creation, eat, expect, is_word, key_value, list, table_name,
    word_or_text,
};
use super::words::{is_any_word, starts_query};
use super::write::{CopyTo, Insert};
use crate::error::near_secret;
use crate::settings::TIME_ZONE;

/// The words after which a statement gives options or settings.
const VALUES_FOLLOW: [&str; 5] = [
    "ATTACH",
    "OPTIONS",
    "TBLPROPERTIES",
    "SERDEPROPERTIES",
    "SET",
];

pub(crate) enum Command {
    Query,
    Create(Box<CreateTable>),
    CreateTemporary(Box<CreateTable>),
    DropView { name: Ident, if_exists: bool },
    Drop { name: Ident, if_exists: bool },
    Alter(AlterTable),
    AlterColumns(Ident, AlterColumns),
    Repair(Ident),
    Copy(CopyTo),
    Insert(Insert),
    Edit(Box<Edit>),
    History(Ident, HistoryCommand),
    Describe(Ident),
    DescribeQuery(Statement),
    ShowFunctions,
    Catalog(CatalogCommand),
    ShowPartitions(Ident),
    Set { name: String, value: String },
}

/// `ALTER TABLE … ADD | DROP PARTITION`
pub(crate) struct AlterTable {
    pub(crate) table: Ident,
    pub(crate) adds: bool,
    /// Whether it said `IF EXISTS` or `IF NOT EXISTS`.
    pub(crate) is_lenient: bool,
    /// Each with its location, if it has one.
    pub(crate) partitions: Vec<(PartitionSpec, Option<String>)>,
}

impl Command {
    pub(super) fn parse(tokens: &[TokenWithSpan]) -> Parsing<Self> {
        let parser = &mut Grammar::parser(tokens.to_vec());
        Self::parse_with(parser, tokens).map_err(|error| {
            let precedes_values = |token| is_any_word(token, &VALUES_FOLLOW);
            // After the `SET` of an update there are expressions.
            match tokens
                .iter()
                .take(parser.index())
                .take_while(|token| !is_word(token, "UPDATE"))
                .any(precedes_values)
            {
                true => near_secret(error),
                false => error,
            }
        })
    }

    fn parse_with(parser: &mut Parser<'_>, tokens: &[TokenWithSpan]) -> Parsing<Self> {
        let command = if let Some((or_replace, is_temporary)) = creation(parser, "TABLE") {
            let start = parser.index().min(tokens.len());
            let (clauses, query) = split_query(&tokens[start..]);
            *parser = Grammar::parser([&tokens[..start], &with_brackets_apart(clauses)].concat());
            creation(parser, "TABLE");
            let table = Box::new(CreateTable::parse(parser, or_replace, query)?);
            if is_temporary {
                Self::CreateTemporary(table)
            } else {
                Self::Create(table)
            }
        } else if let Some((table, command)) = HistoryCommand::parse(parser)? {
            Self::History(table, command)
        } else if eat(parser, "DROP TABLE") {
            let if_exists = eat(parser, "IF EXISTS");
            Self::Drop {
                name: table_name(parser)?,
                if_exists,
            }
        } else if eat(parser, "DROP VIEW") {
            Self::DropView {
                if_exists: eat(parser, "IF EXISTS"),
                name: table_name(parser)?,
            }
        } else if eat(parser, "SHOW FUNCTIONS") {
            Self::ShowFunctions
        } else if eat(parser, "ALTER TABLE") {
            let table = table_name(parser)?;
            match AlterColumns::parse(parser, tokens)? {
                Some(alteration) => Self::AlterColumns(table, alteration),
                None => Self::Alter(AlterTable::parse(parser, table)?),
            }
        } else if eat(parser, "MSCK REPAIR TABLE") {
            Self::Repair(table_name(parser)?)
        } else if eat(parser, "COPY") {
            Self::Copy(CopyTo::parse(parser, tokens)?)
        } else if eat(parser, "INSERT") {
            Self::Insert(Insert::parse(parser, tokens)?)
        } else if let Some(edit) = Edit::parse(parser, tokens)? {
            Self::Edit(Box::new(edit))
        } else if let Some(command) = CatalogCommand::parse(parser)? {
            Self::Catalog(command)
        } else if eat(parser, "SHOW PARTITIONS") {
            Self::ShowPartitions(table_name(parser)?)
        } else if ["SHOW COLUMNS FROM", "DESCRIBE", "DESC"]
            .iter()
            .any(|words| eat(parser, words))
        {
            let (next, after) = (parser.peek_token(), parser.peek_nth_token(1).token);
            let rest = tokens[parser.index().min(tokens.len())..].to_vec();
            if starts_query(&next) {
                return Ok(Self::DescribeQuery(Statement(rest)));
            } else if after == Token::LParen {
                return Ok(Self::DescribeQuery(Statement(
                    [vec![TokenWithSpan::wrap(Token::make_keyword("FROM"))], rest].concat(),
                )));
            }
            eat(parser, "TABLE");
            Self::Describe(table_name(parser)?)
        } else if eat(parser, "SET TIME ZONE") {
            Self::Set {
                name: TIME_ZONE.to_owned(),
                value: word_or_text(parser)?,
            }
        } else if eat(parser, "SET") {
            let name = word_or_text(parser)?;
            if !eat(parser, "TO") {
                parser.expect_token(&Token::Eq)?;
            }
            Self::Set {
                name,
                value: word_or_text(parser)?,
            }
        } else {
            return Ok(Self::Query);
        };
        parser.expect_token(&Token::EOF).map(|_| command)
    }
}

impl AlterTable {
    fn parse(parser: &mut Parser<'_>, table: Ident) -> Parsing<Self> {
        let adds = eat(parser, "ADD");
        if !adds && !eat(parser, "DROP") {
            return parser.expected(
                "ADD, RENAME, DROP or ALTER COLUMN, SET TBLPROPERTIES, ADD PARTITION or DROP PARTITION",
                parser.peek_token(),
            );
        }
        let is_lenient = eat(parser, if adds { "IF NOT EXISTS" } else { "IF EXISTS" });
        let mut partitions = Vec::new();
        while partitions.is_empty()
            || parser.consume_token(&Token::Comma)
            || parser.peek_token() != Token::EOF
        {
            expect(parser, "PARTITION")?;
            let spec = list(parser, key_value)?;
            partitions.push((
                spec,
                (adds && eat(parser, "LOCATION"))
                    .then(|| parser.parse_literal_string())
                    .transpose()?,
            ));
        }
        Ok(Self {
            table,
            adds,
            is_lenient,
            partitions,
        })
    }
}
