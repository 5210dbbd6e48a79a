//! `CREATE VIEW`. Its query is kept as its tokens.

use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakehead_connector::Result;

use super::grammar::Grammar;
use super::template::filled;
use super::words::{Parsing, creation, eat, expect, is_word, list, table_name, taken};
use super::{Statement, is_significant};
use crate::error::from_engine;

pub(crate) struct CreateView {
    pub(crate) name: Ident,
    pub(crate) or_replace: bool,
    pub(crate) is_temporary: bool,
    pub(crate) if_not_exists: bool,
    pub(crate) query: Statement,
}

impl CreateView {
    /// Parses one, if the statement is one.
    pub(crate) fn parse(Statement(tokens): &Statement) -> Result<Option<Self>> {
        let first = tokens.iter().find(|token| is_significant(token));
        if !first.is_some_and(|first| is_word(first, "CREATE")) {
            return Ok(None);
        }
        let parser = &mut Grammar::parser(tokens.clone());
        let Some((or_replace, is_temporary)) = creation(parser, "VIEW") else {
            return Ok(None);
        };
        let head = |parser: &mut Parser<'_>| {
            let (if_not_exists, name) = (eat(parser, "IF NOT EXISTS"), table_name(parser)?);
            let has_columns = parser.peek_token() == Token::LParen;
            let columns = has_columns
                .then(|| {
                    taken(parser, tokens, |parser| {
                        list(parser, Parser::parse_identifier)
                    })
                })
                .transpose()?;
            expect(parser, "AS")?;
            Parsing::Ok((if_not_exists, name, columns))
        };
        let (if_not_exists, name, columns) = head(parser).map_err(from_engine)?;
        let query: &[TokenWithSpan] = &tokens[parser.index().min(tokens.len())..];
        let query = match columns {
            Some(columns) => filled("SELECT * FROM (?) AS named ?", &[query, &columns])?,
            None => query.to_vec(),
        };
        Ok(Some(Self {
            name,
            or_replace,
            is_temporary,
            if_not_exists,
            query: Statement(query),
        }))
    }
}
