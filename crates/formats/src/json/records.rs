//! Cuts JSON text into records, and knows the line that each starts on.

use std::io::{self, Cursor, Read};

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use lakehead_connector::{Error, Result};

use super::{has_joint, surrogates};
use crate::guard::failed;
use crate::text::{
    BYTE_ORDER_MARK, Block, Blocks, MAX_RECORD_BYTES, Manner, Place, Text, bad_line, not_utf8,
};

const REFILL_BYTES: usize = 256 << 10;

/// How the records of a file follow one another.
#[derive(Clone, Copy, PartialEq)]
enum Framing {
    /// Each is a line, so finding its end takes no parsing.
    Lines,
    /// Each may span lines, and white space parts them.
    Documents,
    /// They are the elements of an array, and no comma is due: none has been read since its start or the last comma.
    ArrayStart,
    /// They are the elements of an array, so a comma or its end comes next.
    Array,
    /// The array has ended.
    Done,
}

pub(super) struct Records {
    text: Text,
    buffer: Vec<u8>,
    /// Where the unread part of `buffer` starts, and on which line.
    start: usize,
    line: u64,
    framing: Framing,
    /// How much text came before `buffer`.
    passed: usize,
    /// Whether the text ends where a block was cut, and whether a record has run into that end.
    is_cut: bool,
    has_run_dry: bool,
}

impl Records {
    pub(super) fn new(text: Text, line: u64) -> Result<Self> {
        let mut records = Self {
            text,
            buffer: Vec::new(),
            start: 0,
            line,
            framing: Framing::Documents,
            passed: 0,
            is_cut: false,
            has_run_dry: false,
        };
        if records.peek()? == Some(b'[') {
            records.start += 1;
            records.framing = Framing::ArrayStart;
        } else {
            let first = records
                .unread()
                .split(|&byte| byte == b'\n')
                .next()
                .unwrap_or_default();
            let mut parser = parser(first);
            if first.len() < records.unread().len()
                && parser.next_skip().is_ok()
                && parser.finish().is_ok()
                && !has_joint(records.unread())
            {
                records.framing = Framing::Lines;
            }
        }
        Ok(records)
    }

    pub(super) fn fork(&self) -> Self {
        Self {
            text: Box::new(io::empty()),
            buffer: Vec::new(),
            start: 0,
            passed: 0,
            has_run_dry: false,
            ..*self
        }
    }

    pub(super) fn enter(&mut self, block: &Block) {
        (self.text, self.line, self.is_cut) = (block.text(), block.line, !block.is_last);
    }

    pub(super) fn place(&self) -> Place {
        Place {
            line: self.line,
            manner: Manner::Json {
                framing: self.framing as u8,
            },
        }
    }

    pub(super) fn consumed(&self) -> usize {
        self.passed + self.start
    }

    pub(super) fn take_rest(&mut self) -> Blocks {
        /// Enough of a record to hold the start of its first key.
        const OPENING_BYTES: usize = 6;
        let is_lines = self.framing == Framing::Lines;
        let unread = self.unread();
        // Other records are likely to start as the next one does, and as far into their line.
        let marker = memchr::memchr(b'{', unread)
            .filter(|_| !is_lines)
            .map(|at| {
                let from = unread[..at]
                    .iter()
                    .rposition(|byte| !matches!(byte, b' ' | b'\t'))
                    .unwrap_or(0);
                (
                    unread[from..unread.len().min(at + OPENING_BYTES)].to_vec(),
                    at - from,
                )
            });
        let unread = Cursor::new(self.buffer.split_off(self.start));
        let text = Box::new(unread.chain(std::mem::replace(&mut self.text, Box::new(io::empty()))));
        match marker {
            Some((marker, offset)) => Blocks::of_marked(text, self.line, marker, offset),
            None => Blocks::of_lines(text, self.line, None),
        }
    }

    pub(super) fn next(&mut self) -> Result<Option<Record<'_>>> {
        let length = self.next_length();
        let (false, Some(length)) = (self.has_run_dry, length.transpose()) else {
            return Ok(None);
        };
        let (bytes, line) = (&self.buffer[self.start..][..length?], self.line);
        self.start += bytes.len();
        if self.framing != Framing::Lines {
            self.line += newlines(bytes);
        }
        if self.framing == Framing::ArrayStart {
            self.framing = Framing::Array;
        }
        Ok(Some(Record::new(bytes, line)))
    }

    fn next_length(&mut self) -> Result<Option<usize>> {
        if !self.reach_record()? {
            return Ok(None);
        }
        if self.peek()? != Some(b'{') {
            return Err(self.refuse("a record is not a JSON object"));
        }
        match self.framing {
            Framing::Lines => self.line_length().map(Some),
            _ => self.value_length().map(Some),
        }
    }

    /// Steps over what lies between records. Returns whether one follows.
    fn reach_record(&mut self) -> Result<bool> {
        loop {
            match (self.framing, self.peek()?) {
                // Files that were joined keep their byte-order marks.
                (Framing::Lines | Framing::Documents, Some(0xef)) => {
                    if self.unread().len() < BYTE_ORDER_MARK.len() {
                        self.refill()?;
                    }
                    if !self.unread().starts_with(BYTE_ORDER_MARK) {
                        return Ok(true);
                    }
                    self.start += BYTE_ORDER_MARK.len();
                    continue;
                }
                (Framing::Lines | Framing::Documents, next) => return Ok(next.is_some()),
                (Framing::Done, None) => return Ok(false),
                (Framing::Done, Some(_)) => {
                    return Err(self.refuse("text follows the end of the array"));
                }
                (_, None) => return Err(self.refuse("the array does not close")),
                (_, Some(b']')) => self.framing = Framing::Done,
                (Framing::Array, Some(b',')) => self.framing = Framing::ArrayStart,
                (Framing::Array, Some(_)) => return Err(self.refuse("a comma is missing")),
                (Framing::ArrayStart, Some(_)) => return Ok(true),
            }
            self.start += 1;
        }
    }

    fn line_length(&mut self) -> Result<usize> {
        loop {
            match memchr::memchr(b'\n', self.unread()) {
                _ if self.framing != Framing::Lines => return self.value_length(),
                Some(length) => return Ok(length),
                None if self.refill()? => {}
                None => return Ok(self.unread().len()),
            }
        }
    }

    fn value_length(&mut self) -> Result<usize> {
        loop {
            let mut parser = parser(self.unread());
            let error = match parser.next_skip() {
                Ok(()) => return Ok(parser.current_index()),
                Err(error) => error,
            };
            // A value that the buffer cuts off fails within the length of an escape from the end.
            let is_cut = error.index + "\\u0000\\u0000".len() >= self.unread().len();
            if !(is_cut && self.refill()?) {
                return Err(syntax(&error, self.unread(), self.line));
            }
        }
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            match self.unread().first().copied() {
                // A log that was truncated under its writer has zeros up to where that went on.
                Some(space) if space.is_ascii_whitespace() || space == 0 => {
                    self.line += u64::from(space == b'\n');
                    self.start += 1;
                }
                None if self.refill()? => {}
                next => return Ok(next),
            }
        }
    }

    fn unread(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// At least doubles the unread text, so that a long record is scanned few times. Returns
    /// false at the end.
    fn refill(&mut self) -> Result<bool> {
        if self.unread().len() >= MAX_RECORD_BYTES {
            return Err(self.refuse(&format!("a record is over {} MiB", MAX_RECORD_BYTES >> 20)));
        }
        self.passed += self.start;
        self.buffer.drain(..std::mem::take(&mut self.start));
        let wanted = self.buffer.len().max(REFILL_BYTES) as u64;
        let read = self
            .text
            .by_ref()
            .take(wanted)
            .read_to_end(&mut self.buffer);
        surrogates::replace_halves(&mut self.buffer);
        if self.framing == Framing::Lines && has_joint(&self.buffer) {
            self.framing = Framing::Documents;
        }
        let has_more = read.map_err(failed)? > 0;
        self.has_run_dry |= self.is_cut && !has_more;
        Ok(has_more)
    }

    fn refuse(&self, problem: &str) -> Error {
        malformed(self.line, problem)
    }
}

/// One record, parsed as it is walked. Every error names its line.
pub(super) struct Record<'a> {
    parser: Jiter<'a>,
    pub(super) bytes: &'a [u8],
    pub(super) line: u64,
}

impl<'a> Record<'a> {
    pub(super) fn new(bytes: &'a [u8], line: u64) -> Self {
        Self {
            parser: parser(bytes),
            bytes,
            line,
        }
    }

    /// What kind of value comes next.
    pub(super) fn peek(&mut self) -> Result<Peek> {
        self.parser
            .peek()
            .map_err(|error| syntax(&error, self.bytes, self.line))
    }

    /// Enters an object if `is_first`, and returns its next key.
    pub(super) fn key(&mut self, is_first: bool) -> Result<Option<&str>> {
        let key = if is_first {
            self.parser.next_object()
        } else {
            self.parser.next_key()
        };
        key.map_err(|error| syntax(&error, self.bytes, self.line))
    }

    /// Enters an array if `is_first`, and returns whether an element follows.
    pub(super) fn element(&mut self, is_first: bool) -> Result<bool> {
        let next = if is_first {
            self.parser.next_array()
        } else {
            self.parser.array_step()
        };
        Ok(next
            .map_err(|error| syntax(&error, self.bytes, self.line))?
            .is_some())
    }

    pub(super) fn string(&mut self) -> Result<&str> {
        self.parser
            .next_str()
            .map_err(|error| syntax(&error, self.bytes, self.line))
    }

    pub(super) fn skip(&mut self) -> Result<()> {
        self.parser
            .next_skip()
            .map_err(|error| syntax(&error, self.bytes, self.line))
    }

    /// The next value, as it is written.
    pub(super) fn raw(&mut self) -> Result<&'a str> {
        self.peek()?;
        let start = self.parser.current_index();
        self.skip()?;
        str::from_utf8(&self.bytes[start..self.parser.current_index()])
            .map_err(|_| not_utf8(self.line))
    }

    /// Checks that nothing follows the object.
    pub(super) fn finish(&mut self) -> Result<()> {
        self.parser
            .finish()
            .map_err(|error| syntax(&error, self.bytes, self.line))
    }
}

/// Python writes `NaN` and `Infinity`, which JSON lacks.
fn parser(bytes: &[u8]) -> Jiter<'_> {
    Jiter::new(bytes).with_allow_inf_nan()
}

fn newlines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

fn syntax(error: &JiterError, record: &[u8], first_line: u64) -> Error {
    let line = first_line
        + newlines(
            record
                .get(..=error.index)
                .unwrap_or(record)
                .trim_ascii_end(),
        );
    match &error.error_type {
        JiterErrorType::JsonError(JsonErrorType::InvalidUnicodeCodePoint) => not_utf8(line),
        // This is how UTF-16 with no byte-order mark starts.
        _ if record.starts_with(b"{\0") => not_utf8(line),
        problem => malformed(line, &problem.to_string()),
    }
}

pub(super) fn malformed(line: u64, problem: &str) -> Error {
    bad_line(line, format!("{problem}. Fix the line, or remove it."))
}
