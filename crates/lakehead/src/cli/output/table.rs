//! Aligned columns. The first rows set the widths, so that a long result can stream.

use std::io::{self, Write};
use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use lakehead_connector::formatter;
use unicode_width::UnicodeWidthStr;

use super::{Out, Writer, printable};

/// How many rows are seen before any is written.
const MEASURED_ROWS: usize = 1000;
/// A longer value is written whole, and does not widen the other rows of its column.
const MAX_WIDTH: usize = 120;

pub(super) struct TableWriter {
    out: Out,
    columns: Vec<Column>,
    /// The header and the first rows, until there are enough to set the widths.
    held: Option<Vec<Vec<String>>>,
}

struct Column {
    width: usize,
    is_number: bool,
}

impl TableWriter {
    pub(super) fn new(out: Out, schema: &Schema) -> Self {
        let fields = || schema.fields().iter();
        Self {
            out,
            columns: fields()
                .map(|field| Column {
                    width: 0,
                    is_number: field.data_type().is_numeric(),
                })
                .collect(),
            held: Some(vec![fields().map(|field| field.name().clone()).collect()]),
        }
    }

    pub(super) fn add(&mut self, rows: Vec<Vec<String>>) -> io::Result<()> {
        match &mut self.held {
            Some(held) => held.extend(rows),
            None => rows.iter().try_for_each(|cells| self.row(cells))?,
        }
        Ok(())
    }

    fn release(&mut self) -> io::Result<()> {
        let Some(rows) = self.held.take() else {
            return Ok(());
        };
        for (index, column) in self.columns.iter_mut().enumerate() {
            let widths = rows
                .iter()
                .flat_map(|row| row[index].split('\n'))
                .map(|line| printable(line).width());
            column.width = widths.max().unwrap_or(0).min(MAX_WIDTH);
        }
        self.row(&rows[0])?;
        let rules: Vec<_> = self
            .columns
            .iter()
            .map(|column| "─".repeat(column.width + 2))
            .collect();
        writeln!(self.out, "{}", rules.join("┼"))?;
        rows[1..].iter().try_for_each(|row| self.row(row))
    }

    /// A value with line breaks, such as a plan, takes several lines.
    fn row(&mut self, cells: &[String]) -> io::Result<()> {
        let height = cells
            .iter()
            .map(|cell| cell.lines().count())
            .max()
            .unwrap_or(0)
            .max(1);
        let mut cells: Vec<_> = cells.iter().map(|cell| cell.split('\n')).collect();
        for _ in 0..height {
            let padded = cells.iter_mut().zip(&self.columns).map(|(lines, column)| {
                let text = printable(lines.next().unwrap_or_default());
                let padding = " ".repeat(column.width.saturating_sub(text.width()));
                if column.is_number {
                    format!(" {padding}{text} ")
                } else {
                    format!(" {text}{padding} ")
                }
            });
            writeln!(
                self.out,
                "{}",
                padded.collect::<Vec<_>>().join("│").trim_end()
            )?;
        }
        Ok(())
    }
}

/// Some rows of a batch, as text.
pub(super) fn cells(batch: &RecordBatch, rows: Range<usize>) -> io::Result<Vec<Vec<String>>> {
    let formatters = batch
        .columns()
        .iter()
        .map(|column| formatter(column, "NULL"));
    let formatters: Vec<_> = formatters
        .collect::<Result<_, _>>()
        .map_err(io::Error::other)?;
    let row = |row| {
        formatters
            .iter()
            .map(|formatter| formatter.value(row).try_to_string())
            .collect()
    };
    rows.map(row)
        .collect::<Result<_, _>>()
        .map_err(io::Error::other)
}

impl Writer for TableWriter {
    fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.add(cells(batch, 0..batch.num_rows())?)?;
        if self
            .held
            .as_ref()
            .is_some_and(|held| held.len() > MEASURED_ROWS)
        {
            self.release()?;
        }
        self.out.flush()
    }

    fn show(&mut self) -> io::Result<()> {
        self.release()?;
        self.out.flush()
    }

    fn finish(&mut self) -> io::Result<()> {
        self.show()
    }
}
