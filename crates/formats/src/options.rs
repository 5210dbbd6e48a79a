//! The options that say how text is read.

use encoding_rs::Encoding;
use lakehead_connector::{Options, Result};
use serde::{Deserialize, Serialize};

/// How CSV and JSON files are read. Whatever is not set is found out from each file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TextOptions {
    pub(crate) header: Option<bool>,
    pub(crate) delimiter: Option<u8>,
    /// `Some(None)` turns quoting off.
    pub(crate) quote: Option<Option<u8>>,
    pub(crate) decimal: Option<u8>,
    pub(crate) null: Option<String>,
    pub(crate) skip_rows: usize,
    pub(crate) encoding: Option<String>,
}

impl TextOptions {
    /// Reads `header`, `delimiter`, `quote`, `decimal`, `null`, `skip_rows` and `encoding`.
    pub fn new(options: &Options) -> Result<Self> {
        let quote = |it: &str| {
            if it.is_empty() {
                Some(None)
            } else {
                character(it).map(Some)
            }
        };
        let decimal = |it: &str| character(it).filter(|it| b".,".contains(it));
        let encoding = |it: &str| {
            Some(
                Encoding::for_label_no_replacement(it.as_bytes())?
                    .name()
                    .to_owned(),
            )
        };
        Ok(Self {
            header: options.flag("header")?,
            delimiter: options.parse("delimiter", "one ASCII character, or \\t", character)?,
            quote: options.parse("quote", "one ASCII character, or empty for none", quote)?,
            decimal: options.parse("decimal", "a point or a comma", decimal)?,
            null: options.get("null").map(str::to_owned),
            skip_rows: options
                .parse("skip_rows", "a number of lines", |it| it.parse().ok())?
                .unwrap_or(0),
            encoding: options.parse("encoding", "an encoding such as windows-1252", encoding)?,
        })
    }
}

fn character(text: &str) -> Option<u8> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Some(b'\t'),
        b"\\001" => Some(1),
        &[byte] if !b"\r\n".contains(&byte) => Some(byte),
        _ => None,
    }
}
