//! A record of a stream, and what each format must offer to make columns of some.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use bytes::Bytes;
use lakehead_connector::{Error, Result, same_name};
use serde::{Deserialize, Serialize};

use crate::FileOptions;
use crate::text::{Fault, Typing};

/// The formats that can be read a record at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RecordFormat {
    /// One object to a line.
    Json,
    /// Delimited text.
    Csv,
    /// Each line is a row, with the column `line`.
    Text,
    /// Avro's container file, in which a record's number stands for its line.
    Avro,
}

/// One record.
#[derive(Clone)]
pub struct RawRecord {
    /// `None` is a record with no value, which becomes a row of nulls.
    pub bytes: Option<Bytes>,
    /// The line that it starts on, in a file.
    pub line: u64,
    /// What it was written in, unless it is text in the format of its [`Context`].
    pub schema: Option<Arc<dyn RecordSchema>>,
}

impl RawRecord {
    /// A record of text that is in no file.
    pub fn text(bytes: Option<Bytes>) -> Self {
        Self {
            bytes,
            line: 1,
            schema: None,
        }
    }

    /// One that was written in `schema`.
    pub fn of(schema: Arc<dyn RecordSchema>, bytes: Bytes) -> Self {
        Self {
            schema: Some(schema),
            ..Self::text(Some(bytes))
        }
    }

    /// One that is known to be bad, for this `reason`.
    pub fn bad(reason: impl Into<String>) -> Self {
        Self::of(
            Arc::new(Unreadable(Error::invalid(reason), Fields::empty())),
            Bytes::new(),
        )
    }
}

/// The schema of records that are not text, such as Avro's.
pub trait RecordSchema: Send + Sync {
    /// The columns that every record has.
    fn columns(&self) -> &Fields;

    /// The values of each of those. It fails if any of the `records` is bad.
    fn decode(&self, records: &[&[u8]]) -> Result<Vec<ArrayRef>>;
}

struct Unreadable(Error, Fields);

impl RecordSchema for Unreadable {
    fn columns(&self) -> &Fields {
        &self.1
    }

    fn decode(&self, _: &[&[u8]]) -> Result<Vec<ArrayRef>> {
        Err(self.0.clone())
    }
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
    /// The first records of that file, from which CSV learns its dialect and its names, and Avro its schema.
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
