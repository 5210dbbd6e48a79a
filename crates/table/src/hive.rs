//! Hive's way of spelling a partition as a folder's name.

use std::borrow::Cow;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, FieldRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use lakehead_connector::{Error, Partition, Result, type_name};
use percent_encoding::percent_decode_str;

const NULLS: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "__DEFAULT_PARTITION__"];
/// The longest name that file systems allow.
const MAX_NAME_BYTES: usize = 255;

/// A folder's name of the form `key=value`, decoded.
#[derive(Clone, Debug)]
pub struct Segment {
    /// The name of the partition column.
    pub key: String,
    /// `None` where the name spells a null whatever the column's type.
    text: Option<String>,
    /// Whether it is empty or the bare word `NULL`, which only text can be.
    is_blank: bool,
}

impl Segment {
    /// Splits first and decodes second, so an escaped `=` belongs to the partition column or the value.
    pub fn parse(name: &str) -> Option<Self> {
        let (key, value) = name.split_once('=').filter(|(key, _)| !key.is_empty())?;
        Some(Self {
            key: unescape(key).into_owned(),
            text: (!NULLS.contains(&value)).then(|| unescape(value).into_owned()),
            is_blank: matches!(value, "" | "NULL"),
        })
    }

    /// The value of a partition column of this type.
    pub fn value(&self, data_type: &DataType) -> Option<&str> {
        match data_type.is_string() {
            true => self.text.as_deref(),
            false => self.evidence(),
        }
    }

    /// The value, unless it may be a null, which says nothing of the column's type.
    pub fn evidence(&self) -> Option<&str> {
        self.text.as_deref().filter(|_| !self.is_blank)
    }
}

/// Decodes `%XX` once. Escapes that are malformed, or are not UTF-8, stay as they are.
pub fn unescape(text: &str) -> Cow<'_, str> {
    percent_decode_str(text)
        .decode_utf8()
        .unwrap_or(text.into())
}

/// The text of a partition column's value in one row. A value that its text would not give back is refused.
pub fn spell(key: &FieldRef, column: &ArrayRef, row: usize) -> Result<Option<String>> {
    const SPELLING: FormatOptions<'static> = FormatOptions::new()
        .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.f"))
        .with_timestamp_tz_format(Some("%Y-%m-%d %H:%M:%S%.f%:z"));
    let value = column.slice(row, 1);
    if value.logical_null_count() > 0 {
        return Ok(None);
    }
    let text = ArrayFormatter::try_new(&value, &SPELLING)?
        .value(0)
        .try_to_string()?;
    let partition = [Partition::new(vec![Some(text.clone())])];
    match Partition::to_columns(&partition, std::slice::from_ref(key)) {
        Ok(read) if *read.column(0) == value => Ok(Some(text)),
        _ => Err(Error::invalid(format!(
            "the partition column {} holds {text}, and a folder's name cannot give that back as {}. Cast it to VARCHAR.",
            key.name(),
            type_name(key.data_type())
        ))),
    }
}

/// The path of a partition's folder, below the table's.
pub fn folder(keys: &[FieldRef], values: &[Option<String>]) -> Result<String> {
    let name = |(key, value): (&FieldRef, &Option<String>)| {
        let key = key.name();
        let name = format!(
            "{}={}",
            escape(key),
            value.as_deref().map_or(NULLS[0].to_owned(), escape)
        );
        match value.as_deref() {
            // Spark cannot read a table that has the folder `k=`, and Hive would turn it into null.
            Some("") => Err(Error::invalid(format!(
                "the partition column {key} holds empty text, which cannot name a folder. Write NULLIF({key}, '') for null."
            ))),
            _ if name.len() > MAX_NAME_BYTES => Err(Error::invalid(format!(
                "the partition column {key} has a value too long for a folder's name: {name:.40}… has {} bytes, and \
                 {MAX_NAME_BYTES} fit. Partition by a prefix or a hash of it.",
                name.len()
            ))),
            _ => Ok(name + "/"),
        }
    };
    keys.iter().zip(values).map(name).collect()
}

/// Escapes what Hive does. So is the first letter of text that would pass for null or be hidden.
fn escape(text: &str) -> String {
    let is_mistakable =
        NULLS.contains(&text) || text.eq_ignore_ascii_case("null") || text.starts_with('.');
    let escaped = |(index, letter): (usize, char)| match letter.is_ascii_control()
        || "\"#%'*/:=?\\{[]^".contains(letter)
        || index == 0 && is_mistakable
    {
        true => format!("%{:02X}", u32::from(letter)),
        false => letter.to_string(),
    };
    text.char_indices().map(escaped).collect()
}
