//! The pieces that statements are made of.

use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

pub(super) type Parsing<T> = Result<T, ParserError>;

pub(super) fn keyword(token: &Token) -> Keyword {
    match token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

/// Takes `words`, which spaces part, if they all come next.
pub(super) fn eat(parser: &mut Parser<'_>, words: &str) -> bool {
    let is_next = |(ahead, word)| is_word(parser.peek_nth_token_ref(ahead), word);
    let found = words.split(' ').enumerate().all(is_next);
    if found {
        words.split(' ').for_each(|_| parser.advance_token());
    }
    found
}

pub(super) fn expect(parser: &mut Parser<'_>, words: &str) -> Parsing<()> {
    if eat(parser, words) {
        Ok(())
    } else {
        parser.expected(words, parser.peek_token())
    }
}

/// Takes `CREATE` and all up to `kind`, if they come next. Returns whether it replaces, and whether it is temporary.
pub(super) fn creation(parser: &mut Parser<'_>, kind: &str) -> Option<(bool, bool)> {
    let parse = |parser: &mut Parser<'_>| {
        expect(parser, "CREATE")?;
        let manner = (
            eat(parser, "OR REPLACE"),
            eat(parser, "TEMP") || eat(parser, "TEMPORARY"),
        );
        eat(parser, "EXTERNAL");
        expect(parser, kind).map(|()| manner)
    };
    parser.try_parse(parse).ok()
}

/// A table's name. Dots are part of it, so Hive's `db.sales` is one name.
pub(super) fn table_name(parser: &mut Parser<'_>) -> Parsing<Ident> {
    let mut name = parser.parse_identifier()?;
    while parser.consume_token(&Token::Period) {
        name = Ident::new(format!(
            "{}.{}",
            name.value,
            parser.parse_identifier()?.value
        ));
    }
    Ok(name)
}

/// The name of a column, and those of any fields within it.
pub(super) fn column_path(parser: &mut Parser<'_>) -> Parsing<Vec<String>> {
    let mut path = vec![parser.parse_identifier()?.value];
    while parser.consume_token(&Token::Period) {
        path.push(parser.parse_identifier()?.value);
    }
    Ok(path)
}

/// A quoted text, a number, or words joined by dots.
pub(super) fn word_or_text(parser: &mut Parser<'_>) -> Parsing<String> {
    let sign = if parser.consume_token(&Token::Minus) {
        "-"
    } else {
        ""
    };
    match parser.peek_token().token {
        Token::Number(digits, _) => {
            parser.advance_token();
            Ok(format!("{sign}{digits}"))
        }
        Token::SingleQuotedString(_) | Token::Word(_) if sign.is_empty() => {
            Ok(table_name(parser)?.value)
        }
        _ => parser.expected("a word, a number or a quoted text", parser.peek_token()),
    }
}

/// Items in parentheses, parted by commas.
pub(super) fn list<'a, T>(
    parser: &mut Parser<'a>,
    mut item: impl FnMut(&mut Parser<'a>) -> Parsing<T>,
) -> Parsing<Vec<T>> {
    parser.expect_token(&Token::LParen)?;
    let mut items = vec![item(parser)?];
    while parser.consume_token(&Token::Comma) {
        items.push(item(parser)?);
    }
    parser.expect_token(&Token::RParen)?;
    Ok(items)
}

/// `name value` or `name = value`.
pub(super) fn option(parser: &mut Parser<'_>) -> Parsing<(String, String)> {
    let name = word_or_text(parser)?;
    let _ = parser.consume_token(&Token::Eq);
    Ok((name, word_or_text(parser)?))
}

/// Some partition columns, each with the text of its value or `None` for null.
pub(crate) type PartitionSpec = Vec<(String, Option<String>)>;

/// `key = value`
pub(super) fn key_value(parser: &mut Parser<'_>) -> Parsing<(String, Option<String>)> {
    let key = parser.parse_identifier()?.value;
    parser.expect_token(&Token::Eq)?;
    if eat(parser, "NULL") {
        return Ok((key, None));
    }
    // A parameter that is neither text nor an integer comes as a cast.
    if parser.peek_nth_token(1) == Token::LParen && eat(parser, "arrow_cast") {
        return Ok((key, list(parser, word_or_text)?.into_iter().next()));
    }
    let _ = eat(parser, "DATE") || eat(parser, "TIMESTAMP");
    Ok((
        key,
        Some(word_or_text(parser)?).filter(|value| value != "__HIVE_DEFAULT_PARTITION__"),
    ))
}

/// The tokens that `parse` takes.
pub(super) fn taken<'a, T>(
    parser: &mut Parser<'a>,
    tokens: &[TokenWithSpan],
    parse: impl FnOnce(&mut Parser<'a>) -> Parsing<T>,
) -> Parsing<Vec<TokenWithSpan>> {
    let start = parser.index().min(tokens.len());
    parse(parser)?;
    Ok(tokens[start..parser.index().min(tokens.len())].to_vec())
}

pub(super) fn is_word(token: &TokenWithSpan, wanted: &str) -> bool {
    matches!(&token.token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}

pub(super) fn is_any_word(token: &TokenWithSpan, wanted: &[&str]) -> bool {
    wanted.iter().any(|word| is_word(token, word))
}

pub(super) fn starts_query(token: &TokenWithSpan) -> bool {
    token.token == Token::LParen || is_any_word(token, &["SELECT", "WITH", "FROM", "VALUES"])
}
