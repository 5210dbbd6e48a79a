//! CSV and JSON.

use std::io::{self, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use lakehead_formats::{CsvEncoder, FileOptions, JsonEncoder};

use super::{Format, Out, Writer, for_output};

pub(super) struct TextWriter {
    out: Out,
    format: Format,
    csv: CsvEncoder,
    /// What has not been written yet. A CSV's header waits here for the first rows.
    text: String,
    has_rows: bool,
}

impl TextWriter {
    pub(super) fn new(out: Out, schema: &Schema, format: Format) -> Self {
        let (csv, mut text) = (CsvEncoder::new(&FileOptions::default()), String::new());
        if format == Format::Csv {
            // With quotes, any name can be written.
            let _ = csv.header(schema, &mut text);
        }
        Self {
            out,
            format,
            csv,
            text,
            has_rows: false,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(for_output(&self.text).as_bytes())?;
        self.text.clear();
        self.out.flush()
    }
}

impl Writer for TextWriter {
    fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        let encoded = match self.format {
            Format::Csv => self.csv.encode(batch, &mut self.text),
            _ => JsonEncoder::STRICT.encode(batch, &mut self.text),
        };
        encoded.map_err(io::Error::other)?;
        if self.format == Format::Json {
            let objects = std::mem::take(&mut self.text);
            for object in for_output(&objects).lines() {
                let opening = if std::mem::replace(&mut self.has_rows, true) {
                    ','
                } else {
                    '['
                };
                write!(self.out, "{opening}\n{object}")?;
            }
        }
        self.flush()
    }

    fn finish(&mut self) -> io::Result<()> {
        if self.format == Format::Json {
            self.text
                .push_str(if self.has_rows { "\n]\n" } else { "[]\n" });
        }
        self.flush()
    }
}
