//! Which format a file is in, by its name or by its first bytes.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What the names of the files that Lakehead writes start with. In such a CSV file a blank row is
/// a row of nulls, where in any other it is a spreadsheet's padding.
pub(crate) const OWN_PREFIX: &str = "lakehead-0";

/// What the name of such a CSV file holds if it has no header.
pub(crate) const HEADLESS: &str = "headless.";

const CODECS: [&str; 10] = [
    "gz", "gzip", "zst", "zstd", "bz2", "xz", "lz4", "snappy", "deflate", "br",
];

/// A file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    /// Apache Parquet.
    Parquet,
    /// Apache ORC.
    Orc,
    /// Delimited text.
    Csv,
    /// JSON objects, one to a line or in an array.
    Json,
}

/// What a file's name says about its content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    /// Its extension is that of a format.
    Says(Format),
    /// Nothing: Hive's `000000_0` and Spark's `part-0.c000` may hold anything.
    Silent,
    /// Only that it is text, as `.txt` does.
    Text,
    /// It is another kind of file.
    Other,
}

impl Format {
    /// The format that an extension or a `STORED AS` names.
    pub fn named(name: &str) -> Option<Self> {
        match name.to_lowercase().as_str() {
            "parquet" | "parq" | "pq" => Some(Self::Parquet),
            "orc" => Some(Self::Orc),
            "csv" | "tsv" | "psv" => Some(Self::Csv),
            "json" | "jsonl" | "ndjson" => Some(Self::Json),
            _ => None,
        }
    }

    /// Whether files in this format have no schema of their own.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Csv | Self::Json)
    }

    /// Whether files in the two formats can make up one table.
    pub fn mixes_with(self, other: Self) -> bool {
        self == other || !self.is_text() && !other.is_text()
    }

    /// The binary format whose files start with `head`.
    pub(crate) fn by_magic(head: &[u8]) -> Option<Self> {
        match head {
            [b'P', b'A', b'R', b'1' | b'E', next, ..] if !is_textual(*next) => Some(Self::Parquet),
            // Text can start with these three letters too, so look for a byte that text lacks.
            [b'O', b'R', b'C', rest @ ..] if !rest.iter().copied().all(is_textual) => {
                Some(Self::Orc)
            }
            _ => None,
        }
    }
}

fn is_textual(byte: u8) -> bool {
    !byte.is_ascii_control() || byte.is_ascii_whitespace()
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Parquet => "Parquet",
            Self::Orc => "ORC",
            Self::Csv => "CSV",
            Self::Json => "JSON",
        })
    }
}

impl Naming {
    /// Whether a file's name ends in that of a codec.
    pub fn is_compressed(name: &str) -> bool {
        name.rsplit_once('.')
            .is_some_and(|(_, it)| CODECS.contains(&it))
    }

    /// Reads a file's name.
    pub fn of(name: &str) -> Self {
        const NOTES: [&str; 5] = ["readme", "license", "licence", "notice", "manifest"];
        let name = name.to_lowercase();
        let (stem, extensions) = name.split_once('.').unwrap_or((&name, ""));
        let extension = extensions
            .rsplit('.')
            .find(|it| !CODECS.contains(it))
            .unwrap_or("");
        let is_counter = || {
            extension
                .trim_start_matches('c')
                .bytes()
                .all(|it| it.is_ascii_digit())
        };
        match Format::named(extension) {
            Some(format) => Self::Says(format),
            None if NOTES.contains(&stem) => Self::Other,
            None if extension != "c" && is_counter() => Self::Silent,
            None if ["txt", "dat", "tbl", "log"].contains(&extension) => Self::Text,
            None => Self::Other,
        }
    }
}
