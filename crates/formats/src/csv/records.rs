//! Cuts CSV text into records, and knows the line that each starts on.

use std::cmp::Ordering;
use std::io::{self, BufRead, Cursor, Read};
use std::iter;

use bytes::Bytes;
use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use lakehead_connector::{Error, Result};

use super::plain::{Lines, Marks};
use super::record::Record;
use crate::guard::failed;
use crate::text::{Block, Blocks, MAX_RECORD_BYTES, Manner, Place, Text, bad_line, not_utf8};

/// How much text shows whether quotes are escaped with a backslash.
const LOOKAHEAD_BYTES: u64 = 64 << 10;

pub(super) struct Records {
    text: Text,
    parser: Reader,
    delimiter: u8,
    quote: Option<u8>,
    /// `None` until a field shows it.
    escape: Option<u8>,
    /// Whether a space after a delimiter is part of it.
    pub(super) is_spaced: bool,
    /// Whether the file is named as Spark names its own, in which `\\` is one backslash.
    pub(super) is_from_spark: bool,
    /// Once it is known, a blank record with this many fields is a row of nulls.
    pub(super) width: Option<usize>,
    line: u64,
    after_carriage_return: bool,
    unescaped: Vec<u8>,
    separators: Vec<u32>,
    consumed: usize,
    /// Whether the text ends where a block was cut, and whether a record needs text from beyond that.
    is_cut: bool,
    has_run_dry: bool,
}

enum Next {
    Record,
    BlankLine,
    End,
}

fn parser(delimiter: u8, quote: Option<u8>, escape: Option<u8>) -> Reader {
    let mut parser = ReaderBuilder::new();
    parser
        .delimiter(delimiter)
        .quoting(quote.is_some())
        .quote(quote.unwrap_or(b'"'));
    parser.escape(escape.filter(|_| escape != quote)).build()
}

impl Records {
    pub(super) fn new(
        text: Text,
        delimiter: u8,
        quote: Option<u8>,
        escape: Option<u8>,
        first_line: u64,
    ) -> Self {
        Self {
            text,
            parser: parser(delimiter, quote, escape),
            delimiter,
            quote,
            escape,
            is_spaced: false,
            is_from_spark: false,
            width: None,
            line: first_line,
            after_carriage_return: false,
            unescaped: vec![0; 1024],
            separators: Vec::new(),
            consumed: 0,
            is_cut: false,
            has_run_dry: false,
        }
    }

    /// Goes on in other text, which starts on `line`.
    pub(super) fn restart(&mut self, text: Text, line: u64) {
        (self.text, self.line, self.after_carriage_return) = (text, line, false);
        self.parser.reset();
    }

    pub(super) fn fork(&self) -> Self {
        Self {
            is_spaced: self.is_spaced,
            is_from_spark: self.is_from_spark,
            width: self.width,
            ..Self::new(
                Box::new(io::empty()),
                self.delimiter,
                self.quote,
                self.escape,
                self.line,
            )
        }
    }

    pub(super) fn enter(&mut self, block: &Block) {
        // A parser drops a byte-order mark from the first text that it sees, and this is not the file's start.
        self.parser.read_field(b"\n", &mut [0]);
        (self.text, self.line, self.is_cut) = (block.text(), block.line, !block.is_last);
    }

    pub(super) fn place(&self, expects_blanks: bool) -> Place {
        Place {
            line: self.line,
            manner: Manner::Csv {
                escape: self.escape,
                expects_blanks,
            },
        }
    }

    pub(super) fn consumed(&self) -> usize {
        self.consumed
    }

    pub(super) fn take_rest(&mut self) -> Blocks {
        let text = std::mem::replace(&mut self.text, Box::new(io::empty()));
        Blocks::of_lines(text, self.line, self.quote)
    }

    /// Reads the next record that is a row. Returns false at the end.
    pub(super) fn next(&mut self, record: &mut Record) -> Result<bool> {
        while !self.has_run_dry {
            match self.skip_line_end()? {
                Next::End => break,
                Next::BlankLine if self.width == Some(1) => {
                    *record = Record::null(self.line - 1);
                    return Ok(true);
                }
                Next::BlankLine => continue,
                Next::Record => record.line = self.line,
            }
            let before = (self.consumed, self.line, self.escape);
            let read = self.read_record(record);
            if self.has_run_dry {
                (self.consumed, self.line, self.escape) = before;
                break;
            }
            read?;
            self.end_line()?;
            if self.width.is_some_and(|width| record.width() >= width) || !record.is_blank() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn read_record(&mut self, record: &mut Record) -> Result<()> {
        record.ends.clear();
        let mut length = 0;
        while !self.read_field(record, &mut length)? {}
        let text = str::from_utf8(&self.unescaped[..length]).ok();
        let text = text.filter(|text| record.ends.iter().all(|end| text.is_char_boundary(end.0)));
        text.ok_or_else(|| not_utf8(record.line))?
            .clone_into(&mut record.text);
        Ok(())
    }

    /// Shows `take` up to `most` of the next lines, as far as they need no parser. It answers how
    /// many of them it has taken. Returns those, and their bytes.
    pub(super) fn plain_lines<E: From<Error>>(
        &mut self,
        most: usize,
        take: impl FnOnce(&Lines<'_>) -> Result<usize, E>,
    ) -> Result<(usize, usize), E> {
        let Some(width) = self.width.filter(|_| !self.is_spaced && !self.has_run_dry) else {
            return Ok((0, 0));
        };
        // Until the escape is known, a backslash may be it.
        let escape = self
            .escape
            .or(Some(b'\\'))
            .filter(|&escape| Some(escape) != self.quote);
        let marks = Marks {
            delimiter: self.delimiter,
            quote: self.quote,
            escape,
        };
        let lines = Lines::cut(
            self.text.fill_buf().map_err(failed)?,
            marks,
            width,
            most,
            self.line,
            &mut self.separators,
        );
        let count = if lines.len() == 0 { 0 } else { take(&lines)? };
        let bytes = lines.start(count * width);
        self.consume(bytes);
        self.line += count as u64;
        Ok((count, bytes))
    }

    /// Steps over the line feed that follows a carriage return.
    fn end_line(&mut self) -> Result<()> {
        if std::mem::take(&mut self.after_carriage_return)
            && self.text.fill_buf().map_err(failed)?.starts_with(b"\n")
        {
            self.consume(1);
        }
        Ok(())
    }

    fn consume(&mut self, bytes: usize) {
        self.text.consume(bytes);
        self.consumed += bytes;
    }

    fn skip_line_end(&mut self) -> Result<Next> {
        match self.text.fill_buf().map_err(failed)?.first().copied() {
            Some(end @ (b'\r' | b'\n')) => {
                self.consume(1);
                (self.line, self.after_carriage_return) = (self.line + 1, end == b'\r');
                self.end_line().map(|()| Next::BlankLine)
            }
            Some(_) => Ok(Next::Record),
            None => Ok(Next::End),
        }
    }

    /// Spark escapes a quote with a backslash, where others double it. The first quoted field with
    /// either decides. For a backslash, the text from there on is read both ways.
    fn find_escape(&mut self, quote: u8, fields_before: usize) -> io::Result<()> {
        let field = &self.text.fill_buf()?[1..];
        let is_doubled = match memchr::memchr2(b'\\', quote, field).map(|at| &field[at..]) {
            Some([b'\\', rest @ ..]) => rest.starts_with(b"\\"),
            Some(&[_, next, ..]) if next == quote => {
                self.escape = Some(quote);
                return Ok(());
            }
            _ => return Ok(()),
        };
        let mut ahead = Vec::new();
        self.text
            .by_ref()
            .take(LOOKAHEAD_BYTES)
            .read_to_end(&mut ahead)?;
        self.has_run_dry |= self.is_cut && ahead.len() < LOOKAHEAD_BYTES as usize;
        let ahead = Bytes::from(ahead);
        let sound_records = |escape| {
            let text = Box::new(Cursor::new(ahead.clone()));
            let (mut records, mut record) = (
                Self::new(text, self.delimiter, self.quote, Some(escape), 1),
                Record::default(),
            );
            records.is_spaced = self.is_spaced;
            // The text starts within a record, after these many fields.
            let mut before = fields_before;
            let widths = iter::from_fn(|| {
                records
                    .next(&mut record)
                    .ok()?
                    .then(|| std::mem::take(&mut before) + record.width())
            });
            widths
                .map(|width| 1 + usize::from(Some(width) == self.width))
                .sum::<usize>()
        };
        self.escape = Some(match sound_records(b'\\').cmp(&sound_records(quote)) {
            Ordering::Greater => b'\\',
            Ordering::Equal if is_doubled && self.is_from_spark => b'\\',
            _ => quote,
        });
        self.parser = parser(self.delimiter, self.quote, self.escape);
        let rest = std::mem::replace(&mut self.text, Box::new(io::empty()));
        self.text = Box::new(Cursor::new(ahead).chain(rest));
        Ok(())
    }

    /// Returns whether the field is the record's last.
    fn read_field(&mut self, record: &mut Record, length: &mut usize) -> Result<bool> {
        let is_first = record.ends.is_empty();
        if self.is_spaced && !is_first && self.text.fill_buf().map_err(failed)?.starts_with(b" ") {
            self.consume(1);
        }
        let first = self.text.fill_buf().map_err(failed)?.first().copied();
        let quote = self.quote.filter(|&quote| Some(quote) == first);
        if let Some(quote) = quote.filter(|_| self.escape.is_none()) {
            self.find_escape(quote, record.width()).map_err(failed)?;
        }
        let (start, mut quotes, mut last) = (*length, 0, None);
        let is_last = loop {
            let input = self.text.fill_buf().map_err(failed)?;
            self.has_run_dry |= input.is_empty() && self.is_cut;
            let (outcome, read, written) = self
                .parser
                .read_field(input, &mut self.unescaped[*length..]);
            let raw = &input[..read];
            if let Some(quote) = quote {
                quotes += raw.iter().filter(|&&byte| byte == quote).count();
                let is_content =
                    |byte: &&u8| **byte != self.delimiter && !byte.is_ascii_whitespace();
                last = raw.iter().rfind(is_content).copied().or(last);
            }
            self.after_carriage_return = raw.last() == Some(&b'\r');
            self.consume(read);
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
            let within = self.unescaped[start..*length]
                .iter()
                .filter(|&&byte| Some(byte) == quote)
                .count();
            let is_escaped = self.escape.is_some() && self.escape != quote;
            let is_closed = quotes == 2 + 2 * within
                || is_escaped && (2 + within..2 + 2 * within).contains(&quotes);
            if !is_closed || last != quote {
                return Err(bad_line(
                    self.line,
                    "it has a quote that does not close at the end of its field. Fix it, \
                     set the option escape to '\\' if a backslash escapes quotes, or set the option quote \
                     to '' if quotes are plain text in this file.",
                ));
            }
            self.line += memchr::memchr_iter(b'\n', &self.unescaped[start..*length]).count() as u64;
        }
        self.line += u64::from(is_last);
        record.ends.push((*length, quote.is_some()));
        if record.width() * size_of::<(usize, bool)>() > MAX_RECORD_BYTES {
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
