//! Records that come a few at a time, as a stream's do. A bad one spoils no other.

mod decoder;
mod file;
mod framing;
mod growth;
mod lines;
mod recipe;
mod typed;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};
use bytes::Bytes;
use lakehead_connector::{ReadContext, Result};

pub use self::decoder::RecordDecoder;
pub use self::file::{Decoded, TextFile, decoded};
pub use self::framing::without_zeros;
pub use self::growth::sampled_schema;
use self::lines::Lines;
pub use self::recipe::Recipe;
use self::typed::Typed;
use crate::record::Syntax;
use crate::{Context, RawRecord, RecordFormat, avro, csv, json, widen_key};

impl Context {
    /// The records of some of its file that starts on `line`, and ends with a whole one.
    pub fn records(&self, text: &Bytes, line: u64) -> Result<Vec<RawRecord>> {
        match self.format {
            RecordFormat::Avro => avro::records(&self.head, text, line)
                .map_err(|error| avro::in_a_file(error).in_file(&self.path)),
            format => Ok(format.records(text, line, &self.options)),
        }
    }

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
            .filter(|field| self.constant(field.name()).is_none())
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

    fn syntax(&self, is_sampling: bool, cx: &ReadContext) -> Result<Box<dyn Syntax>> {
        Ok(Box::new(Typed(match self.format {
            RecordFormat::Json => Box::new(json::JsonSyntax {
                sample: is_sampling.then(|| (self.path.clone(), cx.clone())),
            }),
            RecordFormat::Csv => Box::new(
                csv::CsvSyntax::new(self, is_sampling, cx).map_err(|error| error.at(&self.path))?,
            ),
            RecordFormat::Text => Box::new(Lines),
            // Each of its records has a schema, and a syntax that is given none shows no column.
            RecordFormat::Avro => Box::new(json::JsonSyntax { sample: None }),
        })))
    }
}
