//! Records of text that come a few at a time, as a stream's do. A bad one spoils no other.

mod decoder;
mod file;
mod framing;
mod growth;
mod lines;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Fields};
use bytes::Bytes;
use lakehead_connector::{ReadContext, Result, same_name};
use serde::{Deserialize, Serialize};

pub use self::decoder::RecordDecoder;
pub use self::file::{Decoded, TextFile, decoded};
pub use self::framing::{RecordFormat, without_zeros};
pub use self::growth::sampled_schema;
use self::lines::Lines;
use crate::text::{Fault, Typing};
use crate::{FileOptions, csv, json, widen_key};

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
    /// The columns that `records` show.
    pub fn infer(&self, records: &[RawRecord], cx: &ReadContext) -> Result<Fields> {
        Ok(self.shown(self.syntax(true, cx)?.as_mut(), records))
    }

    /// Refuses a CSV file that has `shown` none of the `known` columns, as its header is likely a row.
    pub fn check_header(&self, shown: &Fields, known: &Fields) -> Result<()> {
        let own = |all: &Fields| {
            all.iter()
                .filter(|column| self.constant(column.name()).is_none())
                .cloned()
                .collect()
        };
        match self.format == RecordFormat::Csv && !self.head.is_empty() {
            true => csv::check_names(&own(shown), &own(known), &self.options)
                .map_err(|error| error.at(&self.path)),
            false => Ok(()),
        }
    }

    fn shown(&self, syntax: &mut dyn Syntax, records: &[RawRecord]) -> Fields {
        let own = syntax.infer(records);
        let own = own
            .iter()
            .filter(|it| self.constant(it.name()).is_none())
            .cloned();
        let constant = |(name, value): &(String, Option<String>)| {
            Arc::new(Field::new(
                name,
                widen_key(&DataType::Null, value.as_deref().into_iter()),
                true,
            ))
        };
        crate::normalize(&own.chain(self.constants.iter().map(constant)).collect())
    }

    fn constant(&self, column: &str) -> Option<Option<&str>> {
        self.constants
            .iter()
            .find(|(name, _)| same_name(name, column))
            .map(|(_, value)| value.as_deref())
    }

    fn syntax(&self, is_sampling: bool, cx: &ReadContext) -> Result<Box<dyn Syntax>> {
        Ok(match self.format {
            RecordFormat::Json => Box::new(json::JsonSyntax {
                sample: is_sampling.then(|| (self.path.clone(), cx.clone())),
            }),
            RecordFormat::Csv => Box::new(
                csv::CsvSyntax::new(self, is_sampling, cx).map_err(|error| error.at(&self.path))?,
            ),
            RecordFormat::Text => Box::new(Lines),
        })
    }
}
