//! Values for a script's placeholders. Each becomes tokens, and is never read as SQL.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakehead_connector::{Error, Result, formatter};

use crate::Statement;
use crate::parse::{is_significant, tokenize};

/// Values for `$1` or `$name`. Each `?` stands for the next number.
///
/// A placeholder may stand wherever a literal may, a location included. After `IN` it may be a list.
#[derive(Clone, Debug, Default)]
pub struct Parameters(BTreeMap<String, ArrayRef>);

impl Parameters {
    /// No values.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives a placeholder, by its name or its number, the one value in `value`.
    #[must_use]
    pub fn with(mut self, name: impl ToString, value: ArrayRef) -> Self {
        self.0.insert(name.to_string(), value);
        self
    }

    /// The statements with their placeholders filled. Every value must be used.
    pub fn bind(&self, mut statements: Vec<Statement>) -> Result<Vec<Statement>> {
        let (mut unused, mut anonymous) = (BTreeSet::from_iter(self.0.keys()), 0);
        for Statement(tokens) in &mut statements {
            for TokenWithSpan { token, span } in std::mem::take(tokens) {
                let name = match &token {
                    Token::Placeholder(text) if text == "?" => {
                        anonymous += 1;
                        anonymous.to_string()
                    }
                    Token::Placeholder(text) => text[1..].to_owned(),
                    _ => {
                        tokens.push(TokenWithSpan { token, span });
                        continue;
                    }
                };
                let value = self
                    .0
                    .get(&name)
                    .filter(|value| value.len() == 1)
                    .ok_or_else(|| {
                        Error::invalid(format!("the parameter ${name} has no value. Give it one."))
                    })?;
                unused.remove(&name);
                let follows_in = tokens.iter().rfind(|token| is_significant(token)).is_some_and(
                    |token| matches!(&token.token, Token::Word(word) if word.keyword == Keyword::IN),
                );
                let filling = match value
                    .as_list_opt::<i32>()
                    .filter(|list| follows_in && list.is_valid(0))
                {
                    Some(list) => members(&list.value(0))?,
                    None => literal(value, 0)?,
                };
                tokens.extend(
                    filling
                        .into_iter()
                        .map(|token| TokenWithSpan { token, span }),
                );
            }
        }
        match unused.first() {
            Some(name) => Err(Error::invalid(format!(
                "the SQL has no place for the parameter ${name}"
            ))),
            None => Ok(statements),
        }
    }
}

fn members(values: &ArrayRef) -> Result<Vec<Token>> {
    match values.is_empty() {
        true => Ok(tokenize("(SELECT NULL WHERE false)")?
            .into_iter()
            .map(|token| token.token)
            .collect()),
        false => Ok(enclosed(Token::LParen, elements(values)?, Token::RParen)),
    }
}

fn elements(values: &ArrayRef) -> Result<Vec<Vec<Token>>> {
    (0..values.len()).map(|row| literal(values, row)).collect()
}

fn literal(values: &ArrayRef, row: usize) -> Result<Vec<Token>> {
    let (data_type, text) = (
        values.data_type(),
        formatter(values, "")?.value(row).try_to_string()?,
    );
    let quoted = |text| vec![Token::SingleQuotedString(text)];
    let typed = |value| call("arrow_cast", vec![value, quoted(data_type.to_string())]);
    Ok(match data_type {
        _ if data_type.is_null() || values.is_null(row) => vec![Token::make_keyword("NULL")],
        _ if data_type.is_string() => quoted(text),
        _ if data_type.is_integer() => vec![Token::Number(text, false)],
        DataType::Boolean => vec![Token::make_keyword(&text)],
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
            vec![Token::HexStringLiteral(text)]
        }
        DataType::Duration(_) => {
            let ticks = arrow::compute::cast(values, &DataType::Int64)?;
            let interval = quoted("Interval(MonthDayNano)".to_owned());
            call("arrow_cast", vec![typed(literal(&ticks, row)?), interval])
        }
        DataType::List(_) => enclosed(
            Token::LBracket,
            elements(&values.as_list::<i32>().value(row))?,
            Token::RBracket,
        ),
        DataType::Struct(fields) => {
            let pairs = fields.iter().zip(values.as_struct().columns());
            let pairs = pairs
                .flat_map(|(field, value)| [Ok(quoted(field.name().clone())), literal(value, row)]);
            call("named_struct", pairs.collect::<Result<_>>()?)
        }
        _ => typed(quoted(text)),
    })
}

fn call(function: &str, arguments: Vec<Vec<Token>>) -> Vec<Token> {
    [
        vec![Token::make_word(function, None)],
        enclosed(Token::LParen, arguments, Token::RParen),
    ]
    .concat()
}

fn enclosed(opening: Token, items: Vec<Vec<Token>>, closing: Token) -> Vec<Token> {
    [vec![opening], items.join(&Token::Comma), vec![closing]].concat()
}
