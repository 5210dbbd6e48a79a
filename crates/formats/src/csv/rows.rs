//! The header of a CSV file, and the rows below it.

use std::io::{self, BufRead, Read};

use arrow::datatypes::{Field, Fields};
use bytes::Bytes;
use lakehead_connector::{ReadContext, Result};

use super::cells::Cells;
use super::decimal::Decimal;
use super::dialect::Dialect;
use super::plain::Lines;
use super::record::Record;
use super::records::Records;
use crate::FileOptions;
use crate::format::OWN_PREFIX;
use crate::guard::failed;
use crate::text::{Fault, Fits, Place, Text, bad_line, not_utf8};
use crate::types::distinct_name;

/// How much of a file's start decides its dialect.
const HEAD_BYTES: u64 = 64 << 10;
const MAX_FIELDS: usize = 100_000;

/// The records below the header, each as wide as it is.
pub(super) struct Rows {
    pub(super) records: Records,
    pub(super) record: Record,
    /// Whether `record` is the file's first, is data, and has not been handed out yet.
    pub(super) is_pending: bool,
    pub(super) names: Vec<String>,
    /// The positions that the header leaves empty.
    pub(super) unnamed: Vec<usize>,
    /// The header, if a row that equals it is an error.
    header: Option<Record>,
    /// How many fields a record needs: all but the unnamed ones at the end.
    min_width: usize,
    pub(super) first_line: u64,
    /// The first few that are data.
    first: Vec<Record>,
    pub(super) cells: Cells,
    /// Whether a blank row needs no warning, as Lakehead wrote it or has warned of one.
    expects_blanks: bool,
    /// How many lines are cut at once. It follows the distance between odd ones, past which the work is lost.
    stride: usize,
}

impl Rows {
    pub(super) fn open(
        mut text: Text,
        options: &FileOptions,
        path: &str,
        cx: &ReadContext,
    ) -> Result<Self> {
        let (mut head, mut options) = (Vec::new(), options.clone());
        text.by_ref()
            .take(HEAD_BYTES)
            .read_to_end(&mut head)
            .map_err(failed)?;
        text.by_ref()
            .take(HEAD_BYTES)
            .read_until(b'\n', &mut head)
            .map_err(failed)?;
        let mut line = options.skip_rows as u64 + 1;
        // UTF-16 with no byte-order mark can pass for UTF-8, but for its zeros.
        if head.iter().take(2).any(|&byte| byte == 0) {
            return Err(not_utf8(line));
        }
        // Excel's own way to name the delimiter.
        if let [
            b's',
            b'e',
            b'p',
            b'=',
            delimiter,
            end @ (b'\r' | b'\n'),
            ref rest @ ..,
        ] = head[..]
        {
            options.delimiter.get_or_insert(delimiter);
            head = rest
                .strip_prefix(b"\n")
                .filter(|_| end == b'\r')
                .unwrap_or(rest)
                .to_vec();
            line += 1;
        }
        let (options, name) = (
            options.for_file(path),
            path.rsplit('/').next().unwrap_or(path),
        );
        let head = Bytes::from(head);
        let dialect = Dialect::detect(&head, line, &options)?;
        for doubt in &dialect.doubts {
            cx.warn(format!("{path}: {doubt}"));
        }
        let text: Text = Box::new(io::Cursor::new(head).chain(text));
        let mut records =
            Records::new(text, dialect.delimiter, dialect.quote, options.escape, line);
        records.is_spaced = dialect.is_spaced;
        records.is_from_spark = name.starts_with("part-") && name.contains("c000.");
        let (has_header, width) = (
            options.header != Some(false),
            dialect.first.first().map_or(1, Record::width),
        );
        let mut record = Record::default();
        // Blank rows above the header are padding.
        records.width = (!has_header).then_some(width);
        let has_records = records.next(&mut record)?;
        records.width = Some(width);
        if has_records && record.width() > MAX_FIELDS {
            return Err(bad_line(
                record.line,
                format!(
                    "it has over {MAX_FIELDS} fields. Look for missing line ends, or split the columns among several files."
                ),
            ));
        }
        let written: Vec<_> = match has_records {
            true => record
                .fields()
                .map(|name| if has_header { name.trim() } else { "" })
                .collect(),
            false => Vec::new(),
        };
        let is_unnamed = |position: &usize| has_header && written[*position].is_empty();
        Ok(Self {
            names: distinct_names(&written),
            unnamed: (0..written.len()).filter(is_unnamed).collect(),
            min_width: (0..written.len())
                .rfind(|position| !is_unnamed(position))
                .map_or(0, |last| last + 1),
            header: (options.header.is_none() && record.width() > 1).then(|| record.clone()),
            first_line: record.line,
            is_pending: has_records && !has_header,
            first: Vec::from_iter(dialect.first.into_iter().skip(usize::from(has_header))),
            cells: Cells {
                decimal: dialect.decimal,
                path: path.to_owned(),
                cx: cx.clone(),
                notation: options.notation,
                // With no quotes, only a null that has its own spelling leaves room for empty text.
                keeps_empty_text: dialect.quote.is_none() && options.null.is_some(),
                null: options.null,
            },
            expects_blanks: name.starts_with(OWN_PREFIX),
            stride: usize::MAX,
            records,
            record,
        })
    }

    /// Goes on in other text, and warns `cx`.
    pub(super) fn fork(&self, cx: &ReadContext) -> Self {
        Self {
            records: self.records.fork(),
            record: Record::default(),
            names: self.names.clone(),
            unnamed: self.unnamed.clone(),
            header: self.header.clone(),
            first: Vec::new(),
            cells: Cells {
                cx: cx.clone(),
                ..self.cells.clone()
            },
            ..*self
        }
    }

    pub(super) fn place(&self) -> Place {
        self.records.place(self.expects_blanks)
    }

    /// Shows `take` the next rows at once, up to `most` and as far as nothing about them is odd, with
    /// their number. Returns that, and their bytes.
    pub(super) fn plain_rows(
        &mut self,
        most: usize,
        take: impl FnOnce(&Cells, &Lines<'_>, usize) -> Result<(), Fault>,
    ) -> Result<(usize, usize), Fault> {
        if self.is_pending || self.records.width != Some(self.names.len()) {
            return Ok((0, 0));
        }
        let name = self.header.as_ref().map(|header| header.field(1));
        self.records.plain_lines(most.min(self.stride), |lines| {
            let is_odd = |&line: &usize| {
                lines.looks_blank(line) || name.is_some_and(|name| lines.field(line, 1).0 == name)
            };
            let count = (0..lines.len()).find(is_odd).unwrap_or(lines.len());
            self.stride = match count < lines.len() {
                true => 2 * count + 1,
                false => self.stride.saturating_mul(2),
            };
            take(&self.cells, lines, count).map(|()| count)
        })
    }

    /// Moves to the next record. Returns false at the end.
    pub(super) fn advance(&mut self) -> Result<bool> {
        if !std::mem::take(&mut self.is_pending) && !self.records.next(&mut self.record)? {
            return Ok(false);
        }
        if self
            .header
            .as_ref()
            .is_some_and(|header| self.record.repeats(header))
        {
            return Err(bad_line(
                self.record.line,
                "it repeats the header, as in files that were joined. Remove the line, or \
                 set the option header to true if it is a row.",
            ));
        }
        if !self.expects_blanks && self.record.is_blank() {
            self.expects_blanks = true;
            self.cells.cx.warn(format!(
                "{}: line {} has no value, and is read as a row of nulls, as are any others like it.",
                self.cells.path, self.record.line
            ));
        }
        let (width, expected) = (self.record.width(), self.names.len());
        if width >= self.min_width
            && (expected..width).all(|position| self.record.field(position).is_empty())
        {
            return Ok(true);
        }
        Err(bad_line(
            self.record.line,
            format!(
                "it has {width} fields, and line {} has {expected}. Fix the line, or set the \
             option delimiter, quote, escape or skip_rows.",
                self.first_line
            ),
        ))
    }

    /// Narrows the types that each column may have by the current record.
    pub(super) fn observe(&self, fits: &mut [Fits]) {
        for (position, fits) in fits.iter_mut().enumerate() {
            if let Some(text) = self.value(position) {
                let ungrouped = self
                    .cells
                    .notation
                    .number(text)
                    .filter(|_| self.cells.decimal == Decimal::Either);
                let respelled = self
                    .cells
                    .decimal
                    .respelled(ungrouped.as_deref().unwrap_or(text));
                let text = respelled.as_deref().unwrap_or(text).trim_ascii();
                fits.observe_in(text, self.cells.spelling(), &self.cells.notation);
            }
        }
    }

    /// The columns that were observed. One with no name and no value is padding.
    pub(super) fn columns(&self, fits: &[Fits]) -> Fields {
        let column = |(position, (name, fits)): (usize, (&String, &Fits))| {
            let is_padding = self.unnamed.contains(&position) && fits.is_blank();
            (!is_padding).then(|| Field::new(name, fits.data_type(), true))
        };
        self.names
            .iter()
            .zip(fits)
            .enumerate()
            .filter_map(column)
            .collect()
    }

    /// The current record's value at `position`, and its line.
    pub(super) fn cell(&self, position: Option<usize>) -> (Option<&str>, u64) {
        (
            position.and_then(|position| self.value(position)),
            self.record.line,
        )
    }

    /// A column's values in the first few rows, without the nulls.
    pub(super) fn first_values(&self, position: usize) -> impl Iterator<Item = &str> + Clone {
        self.first
            .iter()
            .filter(move |record| position < record.width())
            .map(move |record| record.field(position).trim_ascii())
            .filter(|&text| !text.is_empty() && Some(text) != self.cells.null.as_deref())
    }

    pub(super) fn value(&self, position: usize) -> Option<&str> {
        let text = (position < self.record.width()).then(|| self.record.field(position))?;
        self.cells.value((text, self.record.is_quoted(position)))
    }
}

/// An empty name becomes `column3` by its position, and a repeated one gets `_2`.
fn distinct_names(written: &[&str]) -> Vec<String> {
    let mut taken = std::collections::HashSet::new();
    let name = |(position, &name): (usize, &&str)| match name {
        "" => distinct_name(&format!("column{}", position + 1), &mut taken),
        name => distinct_name(name, &mut taken),
    };
    written.iter().enumerate().map(name).collect()
}
