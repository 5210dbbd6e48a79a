//! The options that say how files are reached, read and written.

use encoding_rs::Encoding;
use lakehead_connector::{Error, Options, Result};
use lakehead_store::Access;
use serde::{Deserialize, Serialize};

use crate::Format;
use crate::format::{HEADLESS, OWN_PREFIX};
use crate::notation::Notation;

/// How a table's files are reached, read and written. Whatever is not set is found out from each file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileOptions {
    /// The way to their store.
    pub access: Access,
    pub(crate) compression: Option<Codec>,
    pub(crate) header: Option<bool>,
    pub(crate) delimiter: Option<u8>,
    /// `Some(None)` turns quoting off.
    pub(crate) quote: Option<Option<u8>>,
    /// What stands before a quote within quotes. It is the quote itself where that is doubled.
    pub(crate) escape: Option<u8>,
    pub(crate) decimal: Option<u8>,
    pub(crate) notation: Notation,
    pub(crate) null: Option<String>,
    pub(crate) skip_rows: usize,
    pub(crate) encoding: Option<String>,
    pub(crate) int96_is_instant: bool,
}

impl FileOptions {
    /// The names of the options that say how text is read.
    pub const TEXT_OPTIONS: [&str; 10] = [
        "header",
        "delimiter",
        "quote",
        "escape",
        "decimal",
        "thousands",
        "date_format",
        "null",
        "skip_rows",
        "encoding",
    ];

    /// Reads `compression`, `int96`, the [options of text](Self::TEXT_OPTIONS) and those of [`Access`].
    pub fn new(options: &Options) -> Result<Self> {
        let quote = |text: &str| {
            if text.is_empty() {
                Some(None)
            } else {
                character(text).map(Some)
            }
        };
        let notation = Notation::new(options)?;
        let decimal = |text: &str| {
            character(text)
                .filter(|&mark| b".,".contains(&mark) && notation.thousands != Some(mark.into()))
        };
        let encoding = |text: &str| {
            Some(
                Encoding::for_label_no_replacement(text.as_bytes())?
                    .name()
                    .to_owned(),
            )
        };
        Ok(Self {
            access: Access::new(options)?,
            compression: options.parse(
                "compression",
                "snappy, zstd, gzip or none",
                Codec::named,
            )?,
            header: options.flag("header")?,
            delimiter: options.parse("delimiter", "one ASCII character, or \\t", character)?,
            quote: options.parse("quote", "one ASCII character, or empty for none", quote)?,
            escape: options.parse("escape", "one ASCII character", character)?,
            int96_is_instant: options.parse("int96", "local or instant", |kind| {
                ["local", "instant"].iter().position(|known| *known == kind)
            })? == Some(1),
            decimal: options
                .parse(
                    "decimal",
                    "a point or a comma, and unlike thousands",
                    decimal,
                )?
                .or(notation.decimal()),
            notation,
            null: options.get("null").map(str::to_owned),
            skip_rows: options
                .parse("skip_rows", "a number of lines", |text| text.parse().ok())?
                .unwrap_or(0),
            encoding: options.parse("encoding", "an encoding such as windows-1252", encoding)?,
        })
    }

    /// The same, with what the name of a file that Lakehead wrote says of it.
    #[must_use]
    pub fn for_file(mut self, path: &str) -> Self {
        let name = path.rsplit('/').next().unwrap_or(path);
        if name.starts_with(OWN_PREFIX) {
            self.decimal.get_or_insert(b'.');
            self.header.get_or_insert(!name.contains(HEADLESS));
        }
        self
    }

    /// Whether the user has said that CSV has no header.
    pub fn is_headless(&self) -> bool {
        self.header == Some(false)
    }

    /// Hive's way to say that files have a header is to skip their first line.
    pub(crate) fn writes_header(&self) -> bool {
        self.header != Some(false) || self.skip_rows == 1
    }

    /// Refuses options under which the text that would be written would not read back.
    pub(crate) fn check_writable(&self, format: Format) -> Result<()> {
        let skips_a_header =
            format == Format::Csv && self.header == Some(false) && self.skip_rows == 1;
        let obstacles = [
            ("compression", self.compression == Some(Codec::Snappy)),
            (
                "escape",
                self.escape
                    .is_some_and(|escape| Some(escape) != self.quote.unwrap_or(Some(b'"'))),
            ),
            ("date_format", self.notation.date_format.is_some()),
            ("thousands", self.notation.thousands.is_some()),
            ("decimal", self.decimal == Some(b',')),
            (
                "encoding",
                self.encoding
                    .as_ref()
                    .is_some_and(|encoding| encoding != "UTF-8"),
            ),
            ("skip_rows", self.skip_rows > 0 && !skips_a_header),
        ];
        match obstacles.iter().find(|(_, is_set)| *is_set) {
            Some((name, _)) => Err(Error::unsupported(format!(
                "{format} cannot be written with this value of the option {name}. Leave it out, or \
                 give it to the source alone, in the OPTIONS of CREATE EXTERNAL TABLE."
            ))),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Codec {
    None,
    Snappy,
    Gzip,
    Zstd,
}

impl Codec {
    fn named(name: &str) -> Option<Self> {
        match name.to_lowercase().as_str() {
            "none" | "uncompressed" => Some(Self::None),
            "snappy" => Some(Self::Snappy),
            "gzip" | "zlib" => Some(Self::Gzip),
            "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }
}

fn character(text: &str) -> Option<u8> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Some(b'\t'),
        b"\\001" | b"\\u0001" => Some(1),
        &[byte] if !b"\r\n".contains(&byte) => Some(byte),
        _ => None,
    }
}
