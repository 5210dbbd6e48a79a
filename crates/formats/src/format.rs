//! Which format a file is in, by its name or by its first bytes.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What the names of the files that Lakehead writes start with.
pub(crate) const OWN_PREFIX: &str = "lakehead-0";

/// What the name of such a CSV file holds if it has no header.
pub(crate) const HEADLESS: &str = "headless.";

const CODECS: [&str; 10] = [
    "gz", "gzip", "zst", "zstd", "bz2", "xz", "lz4", "snappy", "deflate", "br",
];

/// The stems of the files that people and tools leave beside data.
const NOTES: &str = "authors changelog config datapackage dockerfile done licence license lock \
    makefile manifest metadata notice readme ready schema success todo version";
/// The extensions of notes, programs, markers and checksums, and of files that are not finished.
const NOT_DATA: &str = "_copying_ c cfg conf crc crdownload db doc docx done dvc htm html ini \
    inprogress ipynb jpeg jpg lck lock manifest md meta metadata ok part partial pdf pid png \
    pptx properties py r rst sh sha sql success svg swp temp tmp toml xml yaml yml";
/// The extensions of data in formats that are not read.
const OTHER_DATA: &str = "arrow feather rar tar tgz xls xlsx zip";

/// A file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    /// Apache Parquet.
    Parquet,
    /// Apache ORC.
    Orc,
    /// Apache Avro's container files. They are only read.
    Avro,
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
    /// It looks like data that cannot be read, or may be a copy: `a.xlsx`, `a.csv.bak`.
    Doubtful,
    /// Its extension is not known.
    Unknown,
    /// It is another kind of file, or one that is still being written.
    Other,
}

impl Format {
    /// The format that an extension or a `STORED AS` names.
    pub fn named(name: &str) -> Option<Self> {
        match name.to_lowercase().as_str() {
            "parquet" | "parq" | "pq" => Some(Self::Parquet),
            "orc" => Some(Self::Orc),
            "avro" => Some(Self::Avro),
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
            [b'O', b'b', b'j', 1, ..] => Some(Self::Avro),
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
            Self::Avro => "Avro",
            Self::Csv => "CSV",
            Self::Json => "JSON",
        })
    }
}

impl Naming {
    /// Whether a file's name ends in that of a codec.
    pub fn is_compressed(name: &str) -> bool {
        Self::uncompressed(name) != name
    }

    /// A file's name without that of a codec at its end.
    pub fn uncompressed(name: &str) -> &str {
        let parts = name.rsplit_once('.');
        parts
            .filter(|(_, last)| CODECS.contains(last))
            .map_or(name, |(stem, _)| stem)
    }

    /// Whether a file is named as one that describes data, like `manifest.json` or `README`.
    pub fn is_note(name: &str) -> bool {
        let stem = name.split('.').next().unwrap_or(name);
        NOTES.split(' ').any(|note| note.eq_ignore_ascii_case(stem))
    }

    /// Whether a file is named as engines name the parts of a table: `000000_0`, `part-00000`.
    pub fn is_part(name: &str) -> bool {
        let is_digit = |letter: char| letter.is_ascii_digit();
        let after_number = name.trim_start_matches(is_digit).strip_prefix('_');
        name.starts_with("part-")
            || name.starts_with(is_digit)
                && after_number
                    .is_some_and(|rest| rest.starts_with(is_digit) || rest.starts_with("part"))
    }

    /// Reads a file's name.
    pub fn of(name: &str) -> Self {
        let name = name.to_lowercase();
        // Codecs, counters and times may follow the extension, as in `a.json.2026-01-01.gz`.
        let mut extensions = name.split('.').skip(1).collect::<Vec<_>>();
        extensions.retain(|part| !CODECS.contains(part) && !is_counter(part));
        // With a counter, `part` and `r` are no longer an unfinished file and a program.
        let is_piece = extensions.last().is_some_and(|&last| {
            last != without_counter(last) && matches!(without_counter(last), "part" | "r")
        });
        let mut extensions = extensions.into_iter().rev().map(without_counter);
        let is_among = |list: &str, extension| list.split(' ').any(|known| known == extension);
        match extensions.next() {
            Some(last) if let Some(format) = Format::named(last) => Self::Says(format),
            Some("dat" | "tbl" | "log") => Self::Text,
            _ if Self::is_note(&name) || name.ends_with("_$folder$") => Self::Other,
            None => Self::Silent,
            Some("txt") => Self::Text,
            Some(last) if is_among(NOT_DATA, last) && !is_piece => Self::Other,
            Some(last) if is_among(OTHER_DATA, last) => Self::Doubtful,
            Some(_) if extensions.any(|earlier| Format::named(earlier).is_some()) => Self::Doubtful,
            Some(_) => Self::Unknown,
        }
    }
}

/// A number or a time, or Spark's `c000`.
fn is_counter(part: &str) -> bool {
    let digits = part.strip_prefix('c').unwrap_or(part);
    digits.starts_with(|first: char| first.is_ascii_digit())
        && digits
            .bytes()
            .all(|byte| byte.is_ascii_digit() || b"-_:+tz".contains(&byte))
}

/// `csv` for `csv000` and for `csv-20260101`.
fn without_counter(extension: &str) -> &str {
    let start = extension.find(|letter: char| letter.is_ascii_digit());
    match start.map(|start| extension.split_at(start)) {
        Some((word, counter)) if is_counter(counter) => word.trim_end_matches(['-', '_']),
        _ => extension,
    }
}
