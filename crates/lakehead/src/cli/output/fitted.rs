//! A result as one screenful: its first and last rows, and as much of its columns as the width allows.

use std::collections::VecDeque;
use std::io::{self, BufWriter, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::table::{TableWriter, cells};
use super::{Writer, counted, printable};

/// Columns are left out before one is cut to less. A number is never cut.
const LEAST_WIDTH: usize = 20;
const MOST_WIDTH: usize = 120;

/// A space on each side of a cell, and the line between two.
const MARGIN: usize = 3;

const GAP: &str = "…";

pub(super) struct FittedWriter {
    columns: Fields,
    most_rows: usize,
    width: usize,
    first: Vec<Vec<String>>,
    last: VecDeque<Vec<String>>,
    count: u64,
}

impl FittedWriter {
    pub(super) fn new(schema: &Schema, most_rows: usize, width: usize) -> Self {
        Self {
            columns: schema.fields().clone(),
            most_rows,
            width,
            first: Vec::new(),
            last: VecDeque::new(),
            count: 0,
        }
    }

    /// The position and the width of each column that is shown. `None` stands for those in the middle that are not.
    fn layout(&self) -> Vec<Option<(usize, usize)>> {
        let width = |index: usize, most: usize| {
            let values = self.first.iter().chain(&self.last).map(|row| &row[index]);
            let widest = values
                .chain([self.columns[index].name()])
                .map(|text| printable(text).width())
                .max()
                .unwrap_or(0);
            if self.columns[index].data_type().is_numeric() {
                widest
            } else {
                widest.min(most)
            }
        };
        let count = self.columns.len();
        let fits = |shown: &[usize], most| {
            let gap = if shown.len() < count {
                GAP.width() + MARGIN
            } else {
                0
            };
            gap + shown
                .iter()
                .map(|&index| width(index, most) + MARGIN)
                .sum::<usize>()
                <= self.width
        };
        // They are taken from both ends in turn.
        let mut shown = Vec::from_iter((0..count.min(self.width)).map(|turn| {
            if turn % 2 == 0 {
                turn / 2
            } else {
                count - 1 - turn / 2
            }
        }));
        while shown.len() > 1 && !fits(&shown, LEAST_WIDTH) {
            shown.pop();
        }
        let most = (1..=MOST_WIDTH)
            .rev()
            .find(|&most| fits(&shown, most))
            .unwrap_or(1);
        shown.sort_unstable();
        let mut layout =
            Vec::from_iter(shown.iter().map(|&index| Some((index, width(index, most)))));
        if shown.len() < count {
            layout.insert(shown.len().div_ceil(2), None);
        }
        layout
    }
}

impl Writer for FittedWriter {
    fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        let (rows, at_end) = (batch.num_rows(), self.most_rows / 2);
        let at_start = rows.min(self.most_rows - at_end - self.first.len());
        self.first.extend(cells(batch, 0..at_start)?);
        self.last.extend(cells(
            batch,
            at_start.max(rows.saturating_sub(at_end))..rows,
        )?);
        self.last.drain(..self.last.len().saturating_sub(at_end));
        self.count += rows as u64;
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        let (layout, rows) = (self.layout(), self.first.len() + self.last.len());
        let field = |column: &Option<(usize, usize)>| match *column {
            Some((index, width)) => Field::new(
                cut(self.columns[index].name(), width),
                self.columns[index].data_type().clone(),
                true,
            ),
            None => Field::new(GAP, DataType::Utf8, true),
        };
        let fit = |row: &Vec<String>| {
            Vec::from_iter(layout.iter().map(|column| {
                column.map_or(GAP.to_owned(), |(index, width)| cut(&row[index], width))
            }))
        };
        let gap = (self.count > rows as u64).then(|| vec![GAP.to_owned(); layout.len()]);
        let mut table = TableWriter::new(
            BufWriter::new(io::stdout()),
            &Schema::new(Fields::from_iter(layout.iter().map(field))),
        );
        table.add(
            self.first
                .iter()
                .map(fit)
                .chain(gap)
                .chain(self.last.iter().map(fit))
                .collect(),
        )?;
        table.finish()?;

        let part = |all: u64, shown: usize, noun| {
            (all > shown as u64).then(|| format!("{} ({shown} shown)", counted(all, noun)))
        };
        let parts = [
            part(self.count, rows, "row"),
            part(
                self.columns.len() as u64,
                layout.iter().flatten().count(),
                "column",
            ),
        ];
        match Vec::from_iter(parts.into_iter().flatten()).join(", ") {
            parts if parts.is_empty() => Ok(()),
            parts => writeln!(io::stdout(), "{parts}. To see all: .maxrows off"),
        }
    }
}

/// On one line, and no wider than `width`.
fn cut(text: &str, width: usize) -> String {
    let text = printable(text);
    if text.width() <= width {
        return text.into_owned();
    }
    let mut room = width.saturating_sub(GAP.width());
    let fits = |letter: &char| {
        room.checked_sub(letter.width().unwrap_or(0))
            .map(|left| room = left)
            .is_some()
    };
    String::from_iter(text.chars().take_while(fits)) + GAP
}
