//! What `ALTER TABLE` does to columns and properties.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakehead_connector::Alteration;

use super::edit::Tokens;
use super::words::{Parsing, column_path, eat, expect, list, option, word_or_text};

pub(crate) enum AlterColumns {
    /// Names, each with its type.
    Add(Tokens),
    /// A column, and a name with its new type.
    Widen(Vec<String>, Tokens),
    Other(Alteration),
}

impl AlterColumns {
    /// Parses what follows the table's name, unless that is about partitions. `tokens` are the parser's.
    pub(super) fn parse(
        parser: &mut Parser<'_>,
        tokens: &[TokenWithSpan],
    ) -> Parsing<Option<Self>> {
        let rest = |parser: &mut Parser<'_>| {
            let rest = tokens.get(parser.index()..).unwrap_or_default().to_vec();
            while parser.next_token() != Token::EOF {}
            rest
        };
        let any = |parser: &mut Parser<'_>, phrases: &[&str]| {
            phrases.iter().any(|words| eat(parser, words))
        };
        Ok(Some(if any(parser, &["ADD COLUMNS", "ADD COLUMN"]) {
            Self::Add(rest(parser))
        } else if any(parser, &["RENAME COLUMN"]) {
            let column = column_path(parser)?;
            expect(parser, "TO")?;
            Self::Other(Alteration::Rename(column, parser.parse_identifier()?.value))
        } else if any(parser, &["DROP COLUMN"]) {
            Self::Other(Alteration::Drop(column_path(parser)?))
        } else if any(parser, &["ALTER COLUMN", "ALTER"]) {
            let column = column_path(parser)?;
            eat(parser, "SET DATA");
            expect(parser, "TYPE")?;
            let name = super::template::name(&column.join("."));
            Self::Widen(column, [name, rest(parser)].concat())
        } else if any(parser, &["SET TBLPROPERTIES"]) {
            let properties = list(parser, option)?
                .into_iter()
                .map(|(name, value)| (name, Some(value)));
            Self::Other(Alteration::SetProperties(properties.collect()))
        } else if any(
            parser,
            &["UNSET TBLPROPERTIES IF EXISTS", "UNSET TBLPROPERTIES"],
        ) {
            let names = list(parser, word_or_text)?
                .into_iter()
                .map(|name| (name, None));
            Self::Other(Alteration::SetProperties(names.collect()))
        } else {
            return Ok(None);
        }))
    }
}
