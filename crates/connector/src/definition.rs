//! What a user says about a table.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Fields};

use crate::{Error, Result, TableSchema};

/// A table as the user named it: by a location alone, or with `CREATE EXTERNAL TABLE`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TableDefinition {
    /// A path or a URL.
    pub location: String,
    /// What `STORED AS` said, in lower case: a connector's name or one of its aliases.
    pub format: Option<String>,
    /// The declared columns. If there are none, the connector finds them out.
    pub columns: Fields,
    /// The declared partition keys, outermost first.
    pub keys: Vec<KeyDefinition>,
    /// The options, all of which the connector knows.
    pub options: Options,
    /// How to find out what was not declared.
    pub inference: Inference,
}

impl TableDefinition {
    /// The table at `location`, with nothing declared.
    pub fn new(location: impl Into<String>) -> Self {
        Self {
            location: location.into(),
            ..Self::default()
        }
    }

    /// Names the connector.
    #[must_use]
    pub fn with_format(mut self, format: &str) -> Self {
        self.format = Some(format.to_lowercase());
        self
    }

    /// Declares the columns.
    #[must_use]
    pub fn with_columns(mut self, columns: impl Into<Fields>) -> Self {
        self.columns = columns.into();
        self
    }

    /// Declares the next partition key. With no type, it has that of the column of its name, or
    /// else an inferred one.
    #[must_use]
    pub fn with_key(mut self, name: impl Into<String>, data_type: Option<DataType>) -> Self {
        let name = name.into();
        self.keys.push(KeyDefinition { name, data_type });
        self
    }

    /// Whether the option `partitions` says `catalog`. A source that takes this option then leaves
    /// the listing to the planner.
    pub fn lists_partitions_in_catalog(&self) -> Result<bool> {
        let parse = |it: &str| {
            ["store", "catalog"]
                .iter()
                .position(|known| known.eq_ignore_ascii_case(it))
        };
        Ok(self
            .options
            .parse("partitions", "store or catalog", parse)?
            == Some(1))
    }

    /// Sets an option.
    #[must_use]
    pub fn with_option(mut self, name: &str, value: impl Into<String>) -> Self {
        self.options.set(name, value);
        self
    }
}

/// A declared partition key.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KeyDefinition {
    /// The key's name.
    pub name: String,
    /// Its type, if that was declared with the key.
    pub data_type: Option<DataType>,
}

/// How much effort a connector spends on a schema that was not declared.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Inference {
    /// As little as gives an answer.
    #[default]
    Sample,
    /// A bounded look across the table: the small sample lacked something, or the engine cannot
    /// plan a second time.
    WideSample,
    /// None: an earlier scan asked for this schema.
    Known(Arc<TableSchema>),
}

/// A table's options. Names match in any case. Values may be secrets, so `Debug` hides them.
#[derive(Clone, Default, PartialEq)]
pub struct Options(BTreeMap<String, String>);

impl Options {
    /// Sets an option, in place of any earlier value.
    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(name.to_lowercase(), value.into());
    }

    /// The value of an option.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(&name.to_lowercase()).map(String::as_str)
    }

    /// An option's value as `parse` reads it. If it cannot, the error says what was `expected`.
    pub fn parse<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let refusal = || Error::invalid(format!("the option '{name}' must be {expected}"));
        let parse = |value| parse(value).ok_or_else(refusal);
        self.get(name).map(parse).transpose()
    }

    /// The value of an option that is `true` or `false`.
    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.parse(name, "true or false", |it| it.to_lowercase().parse().ok())
    }

    /// Whether an option's name, or a text that may hold one, speaks of a value that must never be
    /// stored or shown.
    pub fn is_secret(name: &str) -> bool {
        let name = name.to_lowercase();
        [
            "secret",
            "password",
            "passphrase",
            "token",
            "access_key",
            "key.pem",
            "jaas",
            "oauthbearer.config",
        ]
        .iter()
        .any(|it| name.contains(it))
    }

    /// Refuses an option that is not `known`. A name that ends in `.` stands for all that start
    /// with it.
    pub fn check(&self, known: &[&str]) -> Result<()> {
        let Some(unknown) = self.0.keys().find(|it| !is_among(it, known)) else {
            return Ok(());
        };
        let known = Vec::from_iter(known.iter().copied().collect::<BTreeSet<_>>());
        Err(Error::invalid(match known.is_empty() {
            true => format!("unknown option '{unknown}'. There are none to set."),
            false => format!(
                "unknown option '{unknown}'. These are known: {}.",
                known.join(", ")
            ),
        }))
    }

    /// Each name with its value, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }
}

impl<N: AsRef<str>, V: Into<String>> Extend<(N, V)> for Options {
    fn extend<I: IntoIterator<Item = (N, V)>>(&mut self, options: I) {
        for (name, value) in options {
            self.set(name.as_ref(), value);
        }
    }
}

impl<N: AsRef<str>, V: Into<String>> FromIterator<(N, V)> for Options {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(options: I) -> Self {
        let mut all = Self::default();
        all.extend(options);
        all
    }
}

pub(crate) fn is_among(option: &str, known: &[&str]) -> bool {
    known
        .iter()
        .any(|it| *it == option || it.ends_with('.') && option.starts_with(it))
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
