//! `COPY` and `INSERT`. The query inside each is kept as its tokens.

use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Statement;
use super::columns::Column;
use super::create::Storage;
use super::words::{
    Parsing, PartitionSpec, eat, expect, key_value, list, table_name, taken, word_or_text,
};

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
            if eat(parser, "WITH") || parser.peek_token() == Token::LParen {
                list(parser, |parser| duckdb_option(parser, &mut storage))?;
            } else if !storage.parse(parser)? {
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

/// One of the options that DuckDB lists after the path, as in `(FORMAT csv, HEADER)`.
fn duckdb_option(parser: &mut Parser<'_>, storage: &mut Storage) -> Parsing<()> {
    let name = word_or_text(parser)?.to_lowercase();
    if name == "partition_by" {
        let is_listed = parser.peek_token() == Token::LParen;
        let names = if is_listed {
            list(parser, word_or_text)?
        } else {
            vec![word_or_text(parser)?]
        };
        storage.keys = names.into_iter().map(Column::untyped).collect();
        return Ok(());
    }
    let is_bare = matches!(parser.peek_token().token, Token::Comma | Token::RParen);
    let value = if is_bare {
        "true".to_owned()
    } else {
        word_or_text(parser)?
    };
    match name.as_str() {
        "format" => storage.format = Some(value.to_lowercase()),
        "overwrite" | "append" if is_bare => storage.options.set(
            "mode",
            if name == "append" {
                "append"
            } else {
                "replace"
            },
        ),
        _ => storage.options.set(own_option(&name), value),
    }
    Ok(())
}

/// Lakehead's name for one of DuckDB's options of a file.
pub(crate) fn own_option(name: &str) -> &str {
    match name {
        "delim" | "sep" => "delimiter",
        "nullstr" => "null",
        "skip" => "skip_rows",
        "dateformat" => "date_format",
        "decimal_separator" => "decimal",
        "union_by_name" => "merge_schema",
        other => other,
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
    // It ends at the bracket that is open, if one is.
    let mut depth = 0;
    let skip = |parser: &mut Parser<'_>| loop {
        match parser.peek_token().token {
            Token::EOF => return Ok(()),
            Token::RParen if depth == 0 => return Ok(()),
            token => depth += i32::from(token == Token::LParen) - i32::from(token == Token::RParen),
        }
        parser.advance_token();
    };
    taken(parser, tokens, skip).map(Statement)
}
