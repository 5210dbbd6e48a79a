//! Hive's way of spelling a partition as a folder's name.

use std::borrow::Cow;

use arrow::datatypes::DataType;
use percent_encoding::percent_decode_str;

/// A folder's name of the form `key=value`, decoded.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub(crate) key: String,
    /// `None` where the name spells a null whatever the key's type.
    text: Option<String>,
}

impl Segment {
    /// Splits first and decodes second, so an escaped `=` belongs to the key or the value.
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let (key, value) = name.split_once('=').filter(|(key, _)| !key.is_empty())?;
        let is_null = matches!(
            value,
            "__HIVE_DEFAULT_PARTITION__" | "__DEFAULT_PARTITION__"
        );
        Some(Self {
            key: unescape(key).into_owned(),
            text: (!is_null).then(|| unescape(value).into_owned()),
        })
    }

    /// The value of a key of this type. Only text can be empty, or be the word `NULL`.
    pub(crate) fn value(&self, data_type: &DataType) -> Option<&str> {
        match data_type.is_string() {
            true => self.text.as_deref(),
            false => self.evidence(),
        }
    }

    /// The value, unless it may be a null, which says nothing of the key's type.
    pub(crate) fn evidence(&self) -> Option<&str> {
        self.text
            .as_deref()
            .filter(|it| !matches!(*it, "" | "NULL"))
    }
}

/// Decodes `%XX` once. Escapes that are malformed, or are not UTF-8, stay as they are.
pub(crate) fn unescape(text: &str) -> Cow<'_, str> {
    percent_decode_str(text)
        .decode_utf8()
        .unwrap_or(text.into())
}
