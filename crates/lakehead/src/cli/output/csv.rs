//! CSV. A null is an empty field, empty text is `""`, and a nested value is JSON.

use std::io::{self, Write};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;

use super::json::Encoder;
use super::{Out, Writer, formatter, show};

pub(super) struct CsvWriter {
    out: Out,
    /// The names of the columns, until they are written.
    header: Vec<String>,
}

impl CsvWriter {
    pub(super) fn new(out: Out, schema: &Schema) -> Self {
        let header = schema.fields().iter().map(|it| it.name().clone()).collect();
        Self { out, header }
    }

    fn write_header(&mut self) -> io::Result<()> {
        let header = std::mem::take(&mut self.header);
        let mut names = header.iter().enumerate();
        names.try_for_each(|(index, name)| self.field(Some(name), index + 1 == header.len()))
    }

    fn field(&mut self, text: Option<&str>, is_last: bool) -> io::Result<()> {
        match text {
            Some(text) if text.is_empty() || text.contains([',', '"', '\r', '\n']) => {
                write!(self.out, "\"{}\"", text.replace('"', "\"\""))?;
            }
            text => self.out.write_all(text.unwrap_or_default().as_bytes())?,
        }
        self.out.write_all(if is_last { b"\n" } else { b"," })
    }
}

type Cells<'a> = Box<dyn Fn(usize, &mut String) -> io::Result<()> + 'a>;

fn cells(column: &ArrayRef) -> io::Result<Cells<'_>> {
    if column.data_type().is_nested() {
        let encoder = Encoder::new(column)?;
        return Ok(Box::new(move |row, into| encoder.write(row, into)));
    }
    let formatter = formatter(column)?;
    Ok(Box::new(move |row, into| show(&formatter, row, into)))
}

impl Writer for CsvWriter {
    fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.write_header()?;
        let columns = batch
            .columns()
            .iter()
            .map(|it| Ok((cells(it)?, it.logical_nulls())));
        let (columns, mut text) = (columns.collect::<io::Result<Vec<_>>>()?, String::new());
        for row in 0..batch.num_rows() {
            for (index, (cells, nulls)) in columns.iter().enumerate() {
                text.clear();
                cells(row, &mut text)?;
                let is_valid = nulls.as_ref().is_none_or(|it| it.is_valid(row));
                self.field(is_valid.then_some(&text), index + 1 == columns.len())?;
            }
        }
        self.out.flush()
    }

    fn finish(&mut self) -> io::Result<()> {
        self.write_header()?;
        self.out.flush()
    }
}
