//! Cuts CSV text into records, and knows the line that each starts on.

use std::io::BufRead;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use lakehead_connector::{Error, Result};

use crate::guard::failed;
use crate::text::{MAX_RECORD_BYTES, not_utf8};

/// One record. It is reused from line to line.
#[derive(Clone, Default)]
pub(super) struct Record {
    pub(super) line: u64,
    text: String,
    /// Where each field ends in `text`, and whether it was quoted.
    ends: Vec<(usize, bool)>,
}

impl Record {
    pub(super) fn width(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn size(&self) -> usize {
        self.text.len() + self.ends.len()
    }

    pub(super) fn field(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before].0);
        &self.text[start..self.ends[index].0]
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|index| self.field(index))
    }

    /// Whether it has the fields of `header`. Where files were joined, a byte-order mark may come
    /// first, and then the first field keeps its quotes.
    pub(super) fn repeats(&self, header: &Self) -> bool {
        self.width() == header.width()
            && (1..self.width()).all(|it| self.field(it) == header.field(it))
            && self
                .field(0)
                .trim_start_matches('\u{feff}')
                .trim_matches('"')
                == header.field(0)
    }

    pub(super) fn is_quoted(&self, index: usize) -> bool {
        self.ends[index].1
    }
}

pub(super) struct Records<R> {
    text: R,
    parser: Reader,
    delimiter: u8,
    quote: Option<u8>,
    /// Whether a space after a delimiter is part of it.
    pub(super) is_spaced: bool,
    /// Whether a blank line is a row of nulls.
    pub(super) keeps_blanks: bool,
    line: u64,
    after_carriage_return: bool,
    unescaped: Vec<u8>,
}

impl<R: BufRead> Records<R> {
    pub(super) fn new(text: R, delimiter: u8, quote: Option<u8>, first_line: u64) -> Self {
        let mut parser = ReaderBuilder::new();
        parser
            .delimiter(delimiter)
            .quoting(quote.is_some())
            .quote(quote.unwrap_or(b'"'));
        Self {
            text,
            parser: parser.build(),
            delimiter,
            quote,
            is_spaced: false,
            keeps_blanks: false,
            line: first_line,
            after_carriage_return: false,
            unescaped: vec![0; 1024],
        }
    }

    /// Goes on in other text, which starts on `line`.
    pub(super) fn restart(&mut self, text: R, line: u64) {
        (self.text, self.line, self.after_carriage_return) = (text, line, false);
        self.parser.reset();
    }

    /// Reads the next record that is not blank. Returns false at the end.
    pub(super) fn next(&mut self, record: &mut Record) -> Result<bool> {
        if self.keeps_blanks
            && !self.after_carriage_return
            && self.text.fill_buf().map_err(failed)?.starts_with(b"\n")
        {
            self.text.consume(1);
            *record = Record {
                line: self.line,
                text: String::new(),
                ends: vec![(0, false)],
            };
            self.line += 1;
            return Ok(true);
        }
        while self.skip_line_ends()? {
            record.line = self.line;
            record.ends.clear();
            let mut length = 0;
            while !self.read_field(record, &mut length)? {}
            let text = str::from_utf8(&self.unescaped[..length]).ok();
            let text = text.filter(|it| record.ends.iter().all(|end| it.is_char_boundary(end.0)));
            text.ok_or_else(|| not_utf8(record.line))?
                .clone_into(&mut record.text);
            // A spreadsheet saves a blank row as its delimiters, and a lone `""` is a value.
            let is_one_value = matches!(record.ends[..], [(_, true)]);
            if self.keeps_blanks || is_one_value || !record.text.trim_ascii().is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns whether any text follows.
    fn skip_line_ends(&mut self) -> Result<bool> {
        loop {
            match self.text.fill_buf().map_err(failed)?.first().copied() {
                Some(end @ (b'\r' | b'\n')) => {
                    self.line += u64::from(end == b'\r' || !self.after_carriage_return);
                    self.after_carriage_return = end == b'\r';
                    self.text.consume(1);
                }
                next => return Ok(next.is_some()),
            }
        }
    }

    /// Returns whether the field is the record's last.
    fn read_field(&mut self, record: &mut Record, length: &mut usize) -> Result<bool> {
        let is_first = record.ends.is_empty();
        if self.is_spaced && !is_first && self.text.fill_buf().map_err(failed)?.starts_with(b" ") {
            self.text.consume(1);
        }
        let first = self.text.fill_buf().map_err(failed)?.first().copied();
        let quote = self.quote.filter(|&it| Some(it) == first);
        let (start, mut quotes, mut last) = (*length, 0, None);
        let is_last = loop {
            let input = self.text.fill_buf().map_err(failed)?;
            let (outcome, read, written) = self
                .parser
                .read_field(input, &mut self.unescaped[*length..]);
            let raw = &input[..read];
            if let Some(quote) = quote {
                quotes += raw.iter().filter(|&&it| it == quote).count();
                let is_content = |it: &&u8| **it != self.delimiter && !it.is_ascii_whitespace();
                last = raw.iter().rfind(is_content).copied().or(last);
            }
            self.after_carriage_return = raw.last() == Some(&b'\r');
            self.text.consume(read);
            *length += written;
            match outcome {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::OutputFull if *length < MAX_RECORD_BYTES => {
                    self.unescaped.resize(*length * 2, 0)
                }
                ReadFieldResult::OutputFull => return Err(too_long(record.line)),
                ReadFieldResult::Field { record_end } => break record_end,
                ReadFieldResult::End => break true,
            }
        };
        if quote.is_some() {
            // The parser accepts anything, and a stray quote would swallow the lines after it.
            if quotes % 2 == 1 || last != quote {
                return Err(Error::invalid(format!(
                    "line {} has a quote that does not close at the end of its field. Mend it, \
                     or set the option quote to '' if quotes are plain text in this file.",
                    self.line
                )));
            }
            self.line += memchr::memchr_iter(b'\n', &self.unescaped[start..*length]).count() as u64;
        }
        self.line += u64::from(is_last);
        record.ends.push((*length, quote.is_some()));
        if record.ends.len() * size_of::<(usize, bool)>() > MAX_RECORD_BYTES {
            return Err(too_long(record.line));
        }
        Ok(is_last)
    }
}

fn too_long(line: u64) -> Error {
    Error::invalid(format!(
        "the record on line {line} is over {} MiB. Look for a quote that does not close.",
        MAX_RECORD_BYTES >> 20
    ))
}
