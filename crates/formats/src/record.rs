//! A record of text, and what each format must offer to make columns of some.

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use bytes::Bytes;
use lakehead_connector::{Result, same_name};
use serde::{Deserialize, Serialize};

use crate::FileOptions;
use crate::text::{Fault, Typing};

/// The formats that can be read a record at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RecordFormat {
    /// One object to a line.
    Json,
    /// Delimited text.
    Csv,
    /// Each line is a row, with the column `line`.
    Text,
}

/// One record.
#[derive(Clone, Debug)]
pub struct RawRecord {
    /// `None` is a record with no value, which becomes a row of nulls.
    pub bytes: Option<Bytes>,
    /// The line that it starts on, in a file.
    pub line: u64,
}

/// What some records have in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Context {
    /// Their format.
    pub format: RecordFormat,
    /// How to read that.
    pub options: FileOptions,
    /// The columns that the user declared.
    pub declared: Fields,
    /// Their file, if they have one.
    pub path: String,
    /// The first records of that file, from which CSV learns its dialect and its names.
    #[serde(with = "serde_bytes")]
    pub head: Vec<u8>,
    /// Columns that have one value for them all, as a partition's keys do.
    pub constants: Vec<(String, Option<String>)>,
}

/// How one format's records become columns.
pub(crate) trait Syntax {
    /// The columns that the sound ones among `records` show.
    fn infer(&mut self, records: &[RawRecord]) -> Fields;

    /// The `columns` that have a typing, and whether each record gave a row. A blank one does not.
    /// If `is_closed`, any other field is a fault.
    fn decode(
        &mut self,
        records: &[RawRecord],
        columns: &Fields,
        typings: &[Option<Typing>],
        is_closed: bool,
    ) -> Result<(Vec<ArrayRef>, Vec<bool>), Fault>;
}

impl Context {
    pub(crate) fn constant(&self, column: &str) -> Option<Option<&str>> {
        self.constants
            .iter()
            .find(|(name, _)| same_name(name, column))
            .map(|(_, value)| value.as_deref())
    }
}
