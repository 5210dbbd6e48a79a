//! Rows on standard output, written as they arrive.

mod csv;
mod json;
mod table;

use std::borrow::Cow;
use std::io::{self, BufWriter, Stdout};

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::Schema;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use clap::ValueEnum;

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(super) enum Format {
    /// Aligned columns, for people
    #[default]
    Table,
    /// A header, then a line for each row
    Csv,
    /// One array of objects
    Json,
    /// One object to a line
    Jsonl,
}

/// Writes one result. Each call flushes what it wrote.
pub(super) trait Writer {
    fn write(&mut self, batch: &RecordBatch) -> io::Result<()>;

    fn finish(&mut self) -> io::Result<()>;
}

type Out = BufWriter<Stdout>;

pub(super) fn writer(format: Format, schema: &Schema) -> Box<dyn Writer> {
    let out = BufWriter::with_capacity(64 << 10, io::stdout());
    match format {
        Format::Table => Box::new(table::TableWriter::new(out, schema)),
        Format::Csv => Box::new(csv::CsvWriter::new(out, schema)),
        Format::Json | Format::Jsonl => {
            Box::new(json::JsonWriter::new(out, schema, format == Format::Json))
        }
    }
}

/// Shows values as text.
fn formatter(column: &dyn Array) -> io::Result<ArrayFormatter<'_>> {
    const OPTIONS: FormatOptions<'static> = FormatOptions::new().with_null("NULL");
    ArrayFormatter::try_new(column, &OPTIONS).map_err(io::Error::other)
}

/// Appends the text of one value. A date that no calendar has is an error.
fn show(formatter: &ArrayFormatter<'_>, row: usize, into: &mut String) -> io::Result<()> {
    formatter.value(row).write(into).map_err(io::Error::other)
}

/// Text with its control characters escaped, so that data cannot steer a terminal.
pub(super) fn printable(text: &str) -> Cow<'_, str> {
    let escaped = |it: char| {
        if it.is_control() {
            it.escape_default().to_string()
        } else {
            it.to_string()
        }
    };
    match text.contains(char::is_control) {
        true => text.chars().map(escaped).collect(),
        false => text.into(),
    }
}
