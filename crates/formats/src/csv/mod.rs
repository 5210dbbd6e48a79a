//! CSV, as programs and spreadsheets save it.

mod dialect;
mod records;

use std::io::{self, BufRead, Read};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use lakehead_connector::{Error, ReadContext, Result, find_field};

use self::dialect::Dialect;
use self::records::{Record, Records};
use crate::binding::Binding;
use crate::format::HEADLESS;
use crate::guard::failed;
use crate::text::{Decoder, Fault, Fits, Spelling, Text, TextColumn, not_utf8};
use crate::types::{distinct_name, normalize};
use crate::{FileOptions, FileSchema, FileSplit, Format, OWN_PREFIX};

/// How much of a file's start decides its dialect.
const HEAD_BYTES: u64 = 64 << 10;

pub(crate) fn infer(
    text: Text,
    options: &FileOptions,
    budget: u64,
    path: &str,
    cx: &ReadContext,
) -> Result<FileSchema> {
    let mut rows = Rows::open(text, options, path, cx)?;
    let mut fits = vec![Fits::default(); rows.names.len()];
    let (mut count, mut text_bytes) = (0, 0);
    while text_bytes < budget && rows.advance()? {
        for (position, fits) in fits.iter_mut().enumerate() {
            if let Some(text) = rows.value(position) {
                fits.observe(text.trim_ascii(), rows.spelling);
            }
        }
        count += 1;
        text_bytes += rows.record.size() as u64;
    }
    let columns = rows
        .names
        .iter()
        .zip(fits)
        .enumerate()
        .filter_map(|(position, (name, fits))| {
            let is_padding = rows.unnamed.contains(&position) && fits.is_blank();
            (!is_padding).then(|| Field::new(name, fits.data_type(), true))
        });
    let columns = normalize(&columns.collect());
    Ok(FileSchema {
        format: Format::Csv,
        columns,
        rows: count,
        text_bytes,
    })
}

pub(crate) fn decoder(
    text: Text,
    split: &Arc<FileSplit>,
    cx: &ReadContext,
) -> Result<(Binding, Box<dyn Decoder>)> {
    let (scan, table) = (&split.scan, &split.scan.table);
    let rows = Rows::open(text, &table.options, &split.file.path, cx)?;
    let is_known = |name: &str| find_field(table.schema.columns().fields(), name).is_some();
    let has_header = table.options.header != Some(false);
    if has_header
        && !table.inferred
        && !rows.names.is_empty()
        && !rows.names.iter().any(|it| is_known(it))
    {
        return Err(Error::invalid(
            "its first line names none of the table's columns. Set the option header to false if \
             the file has no header, or skip_rows to skip a title.",
        ));
    }
    // A column with no name counts only once it shows a value. Until then it is padding.
    let is_padding =
        |position: &usize| rows.unnamed.contains(position) && !is_known(&rows.names[*position]);
    let (padding, positions): (Vec<_>, Vec<_>) = (0..rows.names.len()).partition(is_padding);
    let columns: Fields = positions
        .iter()
        .map(|&it| Field::new(&rows.names[it], DataType::Null, true))
        .collect();
    let header = FileSchema {
        format: Format::Csv,
        columns,
        rows: 0,
        text_bytes: 0,
    };
    let binding = Binding::new(split, &header, !has_header, cx)?;
    let column = |&stored: &usize| {
        let field = Arc::clone(binding.target(stored)?);
        let values = TextColumn::new(field.data_type(), rows.spelling, table.inferred);
        Some(Column {
            position: positions[stored],
            field,
            values,
        })
    };
    let columns = binding.stored().iter().filter_map(column).collect();
    let padding = if scan.every_column {
        padding
    } else {
        Vec::new()
    };
    Ok((
        binding,
        Box::new(CsvDecoder {
            rows,
            columns,
            padding,
        }),
    ))
}

struct CsvDecoder {
    rows: Rows,
    columns: Vec<Column>,
    /// Positions that must stay empty, or the table lacks a column.
    padding: Vec<usize>,
}

struct Column {
    position: usize,
    field: FieldRef,
    values: TextColumn,
}

impl Decoder for CsvDecoder {
    fn push(&mut self) -> Result<Option<usize>, Fault> {
        if !self.rows.advance()? {
            return Ok(None);
        }
        let line = self.rows.record.line;
        for Column {
            position,
            field,
            values,
        } in &mut self.columns
        {
            values
                .push(self.rows.value(*position), line)
                .map_err(|it| it.within(field.name()))?;
        }
        let is_filled = |&&position: &&usize| {
            !self
                .rows
                .value(position)
                .unwrap_or("")
                .trim_ascii()
                .is_empty()
        };
        match self.padding.iter().find(is_filled) {
            Some(&position) => {
                Err(Fault::misfit(line, "is new".to_owned()).within(&self.rows.names[position]))
            }
            None => Ok(Some(self.rows.record.size())),
        }
    }

    fn finish(&mut self) -> Result<Vec<ArrayRef>, Fault> {
        let finish = |it: &mut Column| {
            it.values
                .finish()
                .map_err(|fault| fault.within(it.field.name()))
        };
        self.columns.iter_mut().map(finish).collect()
    }
}

/// The records below the header, each as wide as it is.
struct Rows {
    records: Records<Text>,
    record: Record,
    /// Whether `record` is the file's first, is data, and has not been handed out yet.
    is_pending: bool,
    names: Vec<String>,
    /// The positions that the header leaves empty.
    unnamed: Vec<usize>,
    /// How many fields a record needs: all but the unnamed ones at the end.
    min_width: usize,
    first_line: u64,
    spelling: Spelling,
    null: Option<String>,
    keeps_empty_text: bool,
}

impl Rows {
    fn open(mut text: Text, options: &FileOptions, path: &str, cx: &ReadContext) -> Result<Self> {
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
        if head.iter().take(2).any(|&it| it == 0) {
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
        let name = path.rsplit('/').next().unwrap_or(path);
        let is_own = name.starts_with(OWN_PREFIX);
        if is_own {
            options.decimal.get_or_insert(b'.');
            options.header.get_or_insert(!name.contains(HEADLESS));
        }
        let dialect = Dialect::detect(&head, line, &options)?;
        if let Some(number) = dialect.doubt {
            cx.warn(format!(
                "{path}: {number} is read as a fraction. If the point separates thousands, set \
                 the option decimal to ',', which keeps such values as text."
            ));
        }
        let text: Text = Box::new(io::Cursor::new(head).chain(text));
        let mut records = Records::new(text, dialect.delimiter, dialect.quote, line);
        records.is_spaced = dialect.is_spaced;
        records.keeps_blanks = is_own;
        let mut record = Record::default();
        let has_records = records.next(&mut record)?;
        let has_header = options.header != Some(false);
        let written: Vec<_> = match has_records {
            true => record
                .fields()
                .map(|it| if has_header { it.trim() } else { "" })
                .collect(),
            false => Vec::new(),
        };
        let is_unnamed = |position: &usize| has_header && written[*position].is_empty();
        Ok(Self {
            names: distinct_names(&written),
            unnamed: (0..written.len()).filter(is_unnamed).collect(),
            min_width: (0..written.len())
                .rfind(|it| !is_unnamed(it))
                .map_or(0, |last| last + 1),
            first_line: record.line,
            is_pending: has_records && !has_header,
            spelling: Spelling::Csv(dialect.decimal),
            // With no quotes, only a null that has its own spelling leaves room for empty text.
            keeps_empty_text: dialect.quote.is_none() && options.null.is_some(),
            null: options.null,
            records,
            record,
        })
    }

    /// Moves to the next record. Returns false at the end.
    fn advance(&mut self) -> Result<bool> {
        if !std::mem::take(&mut self.is_pending) && !self.records.next(&mut self.record)? {
            return Ok(false);
        }
        let (width, expected) = (self.record.width(), self.names.len());
        if width >= self.min_width && (expected..width).all(|it| self.record.field(it).is_empty()) {
            return Ok(true);
        }
        Err(Error::invalid(format!(
            "line {} has {width} fields, and line {} has {expected}. Mend the line, or set the \
             option delimiter, quote or skip_rows.",
            self.record.line, self.first_line
        )))
    }

    fn value(&self, position: usize) -> Option<&str> {
        let text = (position < self.record.width()).then(|| self.record.field(position))?;
        let is_null =
            text.is_empty() && !self.keeps_empty_text || Some(text) == self.null.as_deref();
        (!is_null || self.record.is_quoted(position)).then_some(text)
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
