//! A partitioning as a user spells it: `day(ts), bucket(16, id), region`.

use std::fmt;

use lakehead_connector::{Error, Options, PARTITIONING, Result};

use super::Transform;

/// A transform of the column with some name.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    /// The transform.
    pub transform: Transform,
    /// The column's name.
    pub column: String,
}

impl Term {
    /// Those of the option [`PARTITIONING`], or else the partition columns `keys`.
    pub fn declared<'a>(
        options: &Options,
        keys: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<Self>> {
        match options.get(PARTITIONING) {
            Some(text) => parts(text).map(Self::parse).collect(),
            None => Ok(keys.map(Self::identity).collect()),
        }
    }

    pub(crate) fn identity(column: &str) -> Self {
        Self {
            transform: Transform::Identity,
            column: column.to_owned(),
        }
    }

    fn parse(text: &str) -> Result<Self> {
        use Transform::*;
        let Some((name, rest)) = text.split_once('(').filter(|_| !text.starts_with('"')) else {
            return Ok(Self::identity(&unquoted(text)));
        };
        let number = |text: &str| {
            text.parse::<i32>()
                .ok()
                .filter(|&number| number > 0)
                .map(i32::unsigned_abs)
        };
        let arguments = Vec::from_iter(rest.strip_suffix(')').into_iter().flat_map(parts));
        let term = match arguments[..] {
            [column] => Some((vec![Identity, Year, Month, Day, Hour], column)),
            [one, other] => [(one, other), (other, one)]
                .into_iter()
                .find_map(|(width, column)| {
                    Some((
                        vec![Bucket(number(width)?), Truncate(number(width)?)],
                        column,
                    ))
                }),
            _ => None,
        };
        let name = name.trim_end().to_lowercase();
        let is_named =
            |transform: &Transform| transform.name() == name.strip_suffix('s').unwrap_or(&name);
        term.and_then(|(transforms, column)| Some(Self { transform: transforms.into_iter().find(is_named)?, column: unquoted(column) }))
            .ok_or_else(|| {
                Error::invalid(format!("a table cannot be partitioned by {text:.80}."))
                    .with_hint("Use a column, its year, month, day or hour, bucket(N, column) or truncate(N, column), with N from 1 up.")
            })
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, column) = (self.transform.name(), &self.column);
        match self.transform {
            Transform::Identity => f.write_str(column),
            Transform::Bucket(number) | Transform::Truncate(number) => {
                write!(f, "{name}({number}, {column})")
            }
            _ => write!(f, "{name}({column})"),
        }
    }
}

/// What the commas part that are in neither quotes nor brackets.
fn parts(text: &str) -> impl Iterator<Item = &str> {
    let (mut is_quoted, mut is_bracketed) = (false, false);
    let is_between = move |letter| {
        match letter {
            '"' => is_quoted = !is_quoted,
            '(' | ')' if !is_quoted => is_bracketed = letter == '(',
            _ => {}
        }
        letter == ',' && !is_quoted && !is_bracketed
    };
    text.split(is_between).map(str::trim)
}

fn unquoted(name: &str) -> String {
    let inner = name
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    inner.map_or_else(|| name.to_owned(), |inner| inner.replace("\"\"", "\""))
}
