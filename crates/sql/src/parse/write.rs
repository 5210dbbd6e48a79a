//! `COPY` and `INSERT`. The query inside each is kept as its tokens.

use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Statement;
use super::create::Storage;
use super::words::{Parsing, PartitionSpec, eat, expect, key_value, list, table_name, taken};

pub(crate) struct CopyTo {
    pub(crate) query: Statement,
    pub(crate) location: String,
    pub(crate) storage: Storage,
}

impl CopyTo {
    /// Parses what follows `COPY`. `tokens` are the parser's.
    pub(super) fn parse(parser: &mut Parser<'_>, tokens: &[TokenWithSpan]) -> Parsing<Self> {
        let query = if parser.consume_token(&Token::LParen) {
            let query = query(parser, tokens)?;
            parser.expect_token(&Token::RParen)?;
            query
        } else {
            let start = parser.index();
            table_name(parser)?;
            let from = TokenWithSpan::wrap(Token::make_keyword("FROM"));
            Statement([&[from], &tokens[start..parser.index().min(tokens.len())]].concat())
        };
        expect(parser, "TO")?;
        let (location, mut storage) = (parser.parse_literal_string()?, Storage::default());
        while parser.peek_token() != Token::EOF {
            if !storage.parse(parser)? {
                return parser.expected(
                    "one each of STORED AS format, PARTITIONED BY (column) and OPTIONS (name 'value')",
                    parser.peek_token(),
                );
            }
        }
        Ok(Self {
            query,
            location,
            storage,
        })
    }
}

pub(crate) struct Insert {
    pub(crate) table: Ident,
    pub(crate) overwrite: bool,
    /// The partition columns to which Hive's `PARTITION` clause gives a value.
    pub(crate) constants: PartitionSpec,
    /// If none are named, the query gives all the other columns in order.
    pub(crate) columns: Vec<Ident>,
    pub(crate) query: Statement,
}

impl Insert {
    /// Parses what follows `INSERT`. `tokens` are the parser's.
    pub(super) fn parse(parser: &mut Parser<'_>, tokens: &[TokenWithSpan]) -> Parsing<Self> {
        let overwrite = eat(parser, "OVERWRITE");
        if !eat(parser, "INTO") && !overwrite {
            return parser.expected("INTO or OVERWRITE", parser.peek_token());
        }
        eat(parser, "TABLE");
        let table = table_name(parser)?;
        let key = |parser: &mut Parser<'_>| match parser.peek_nth_token(1) == Token::Eq {
            true => key_value(parser).map(Some),
            false => parser.parse_identifier().map(|_| None),
        };
        let constants = if eat(parser, "PARTITION") {
            list(parser, key)?
        } else {
            Vec::new()
        };
        let columns = parser
            .maybe_parse(|parser| list(parser, Parser::parse_identifier))?
            .unwrap_or_default();
        let constants = constants.into_iter().flatten().collect();
        Ok(Self {
            table,
            overwrite,
            constants,
            columns,
            query: query(parser, tokens)?,
        })
    }
}

fn query(parser: &mut Parser<'_>, tokens: &[TokenWithSpan]) -> Parsing<Statement> {
    taken(parser, tokens, Parser::parse_query).map(Statement)
}
