//! The statements on catalogs and schemas.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use lakehead_connector::Options;

use super::words::{Parsing, eat, expect, list, option, table_name};

pub(crate) enum CatalogCommand {
    Attach {
        url: String,
        name: String,
        options: Options,
        if_not_exists: bool,
    },
    Detach {
        name: String,
        if_exists: bool,
    },
    Use(String),
    CreateSchema {
        name: String,
        location: Option<String>,
        if_not_exists: bool,
    },
    DropSchema {
        name: String,
        if_exists: bool,
    },
    ShowCatalogs,
    /// Those of one catalog, or of all.
    ShowSchemas(Option<String>),
    /// Those of a schema or a catalog, or else of the current one.
    ShowTables(Option<String>),
}

impl CatalogCommand {
    /// Parses one, if one comes next.
    pub(super) fn parse(parser: &mut Parser<'_>) -> Parsing<Option<Self>> {
        let any = |parser: &mut Parser<'_>, choices: &[&str]| {
            choices.iter().any(|words| eat(parser, words))
        };
        let name = |parser: &mut Parser<'_>| table_name(parser).map(|name| name.value);
        let within = |parser: &mut Parser<'_>| {
            any(parser, &["FROM", "IN"])
                .then(|| name(parser))
                .transpose()
        };
        Ok(Some(if any(parser, &["ATTACH DATABASE", "ATTACH"]) {
            let (if_not_exists, url) =
                (eat(parser, "IF NOT EXISTS"), parser.parse_literal_string()?);
            expect(parser, "AS")?;
            let name = parser.parse_identifier()?.value;
            let has_options = eat(parser, "OPTIONS") || parser.peek_token() == Token::LParen;
            let options = has_options
                .then(|| list(parser, option))
                .transpose()?
                .into_iter()
                .flatten()
                .collect();
            Self::Attach {
                url,
                name,
                options,
                if_not_exists,
            }
        } else if any(parser, &["DETACH DATABASE", "DETACH"]) {
            Self::Detach {
                if_exists: eat(parser, "IF EXISTS"),
                name: name(parser)?,
            }
        } else if eat(parser, "USE") {
            Self::Use(name(parser)?)
        } else if any(
            parser,
            &["CREATE SCHEMA", "CREATE DATABASE", "CREATE NAMESPACE"],
        ) {
            Self::CreateSchema {
                if_not_exists: eat(parser, "IF NOT EXISTS"),
                name: name(parser)?,
                location: eat(parser, "LOCATION")
                    .then(|| parser.parse_literal_string())
                    .transpose()?,
            }
        } else if any(parser, &["DROP SCHEMA", "DROP DATABASE", "DROP NAMESPACE"]) {
            let command = Self::DropSchema {
                if_exists: eat(parser, "IF EXISTS"),
                name: name(parser)?,
            };
            eat(parser, "RESTRICT");
            command
        } else if eat(parser, "SHOW CATALOGS") {
            Self::ShowCatalogs
        } else if any(
            parser,
            &["SHOW SCHEMAS", "SHOW DATABASES", "SHOW NAMESPACES"],
        ) {
            Self::ShowSchemas(within(parser)?)
        } else if eat(parser, "SHOW TABLES") {
            Self::ShowTables(within(parser)?)
        } else {
            return Ok(None);
        }))
    }
}
