//! Rows on standard output, written as they arrive.

mod fitted;
mod table;
mod text;

use std::borrow::Cow;
use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::Schema;
use clap::ValueEnum;

use super::Stop;
use crate::Error;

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

    /// Writes any rows that it holds back, since no more may come for a while.
    fn show(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()>;
}

type Out = BufWriter<Stdout>;

pub(super) fn writer(format: Format, schema: &Schema) -> Box<dyn Writer> {
    let out = BufWriter::with_capacity(64 << 10, io::stdout());
    match format {
        Format::Table => Box::new(table::TableWriter::new(out, schema)),
        _ => Box::new(text::TextWriter::new(out, schema, format)),
    }
}

/// A table that fits the terminal, with the first and the last of over `most_rows` rows.
pub(super) fn fitted(schema: &Schema, most_rows: usize) -> Box<dyn Writer> {
    let width = terminal_size::terminal_size().map_or(80, |(width, _)| width.0.into());
    Box::new(fitted::FittedWriter::new(schema, most_rows, width))
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        indicatif::HumanCount(count),
        if count == 1 { "" } else { "s" }
    )
}

/// Text with its control characters escaped, so that data cannot steer a terminal.
pub(super) fn printable(text: &str) -> Cow<'_, str> {
    let escaped = |letter: char| {
        if steers(letter) {
            letter.escape_default().to_string()
        } else {
            letter.to_string()
        }
    };
    match text.contains(steers) {
        true => text.chars().map(escaped).collect(),
        false => text.into(),
    }
}

/// The two ranges turn the direction of what follows them on the line.
fn steers(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// CSV or JSON for standard output: exact in a pipe or a file, and printable on a terminal.
pub(super) fn for_output(text: &str) -> Cow<'_, str> {
    if !io::stdout().is_terminal() {
        return text.into();
    }
    let lines: Vec<_> = text.split('\n').map(printable).collect();
    lines.join("\n").into()
}

pub(super) fn texts(values: impl Iterator<Item = String>) -> ArrayRef {
    Arc::new(values.map(Some).collect::<StringArray>())
}

pub(super) fn write<'a>(
    format: Format,
    columns: impl IntoIterator<Item = (&'a str, ArrayRef)>,
) -> Result<(), Stop> {
    write_batch(
        format,
        &RecordBatch::try_from_iter(columns).map_err(Error::from)?,
    )
}

pub(super) fn write_batch(format: Format, batch: &RecordBatch) -> Result<(), Stop> {
    let mut writer = writer(format, &batch.schema());
    writer.write(batch)?;
    Ok(writer.finish()?)
}
