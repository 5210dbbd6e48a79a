//! A table's options.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::{Error, Result};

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
        self.parse(name, "true or false", |text| {
            text.to_lowercase().parse().ok()
        })
    }

    /// The names in an option that lists some, as [`PRIMARY_KEY`](crate::PRIMARY_KEY) does.
    pub fn names(&self, name: &str) -> Vec<String> {
        let mut is_quoted = false;
        let parts_names = |character| {
            is_quoted ^= character == '"';
            character == ',' && !is_quoted
        };
        let unquoted = |name: &str| match name
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'))
        {
            Some(inner) => inner.replace("\"\"", "\""),
            None => name.to_owned(),
        };
        let names = self.get(name).map(|list| list.split(parts_names));
        names
            .into_iter()
            .flatten()
            .map(str::trim)
            .map(unquoted)
            .collect()
    }

    /// Whether `option` is one of `names`. A name that ends in `.` stands for all that start with it.
    pub fn is_among(option: &str, names: &[&str]) -> bool {
        names
            .iter()
            .any(|name| *name == option || name.ends_with('.') && option.starts_with(name))
    }

    /// Refuses an option that is not [among](Options::is_among) those that are `known`.
    pub fn check(&self, known: &[&str]) -> Result<()> {
        let Some(unknown) = self.0.keys().find(|option| !Self::is_among(option, known)) else {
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

    /// Keeps only those whose names are `wanted`.
    #[must_use]
    pub fn only(mut self, wanted: impl Fn(&str) -> bool) -> Self {
        self.0.retain(|name, _| wanted(name));
        self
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

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
