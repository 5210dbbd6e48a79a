//! Cuts text into blocks that can be decoded at once.
//!
//! Only a parser can tell where a record ends, so each cut is a guess. The decoder of the block
//! before it confirms the guess, by ending just there. If it does not, the text is given back from
//! where it did end, and is cut anew.

use std::io::{BufRead, Cursor};

use bytes::Bytes;
use lakehead_connector::Result;
use memchr::{memchr, memchr_iter, memmem, memrchr, memrchr_iter};

use super::Text;
use crate::guard::failed;

pub(crate) const BLOCK_BYTES: usize = 2 << 20;

/// A place between two records.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Place {
    pub(crate) line: u64,
    pub(crate) manner: Manner,
}

/// All that the text before a place has shown of how to read the rest.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Manner {
    Csv {
        escape: Option<u8>,
        expects_blanks: bool,
    },
    Json {
        framing: u8,
    },
}

pub(crate) struct Block {
    pub(crate) bytes: Bytes,
    /// The line that it starts on, as far as line feeds tell.
    pub(crate) line: u64,
    pub(crate) is_last: bool,
}

/// What a record most likely starts after, or with.
enum Boundary {
    /// A line feed that no quote is open at.
    Line { quote: Option<u8> },
    /// This text, so many bytes into which the record starts.
    Marker(Vec<u8>, usize),
}

pub(crate) struct Blocks {
    text: Text,
    /// What has been read past the last cut.
    held: Bytes,
    line: u64,
    boundary: Boundary,
    has_ended: bool,
}

impl Blocks {
    /// For records that end in a line feed, unless that is within quotes.
    pub(crate) fn of_lines(text: Text, line: u64, quote: Option<u8>) -> Self {
        Self {
            text,
            held: Bytes::new(),
            line,
            boundary: Boundary::Line { quote },
            has_ended: false,
        }
    }

    /// For records that start `offset` bytes into a `marker`.
    pub(crate) fn of_marked(text: Text, line: u64, marker: Vec<u8>, offset: usize) -> Self {
        Self {
            boundary: Boundary::Marker(marker, offset),
            ..Self::of_lines(text, line, None)
        }
    }

    /// The next block, of about `size` bytes, and more than half of that unless it is the last.
    pub(crate) fn next(&mut self, size: usize) -> Result<Block> {
        if self.held.len() < size {
            self.held = self.filled(size)?.into();
        }
        let cut = match self.has_ended {
            true => self.held.len(),
            false => self.boundary.last_in(&self.held[..size]),
        };
        let (bytes, line) = (self.held.split_to(cut), self.line);
        self.line += memchr_iter(b'\n', &bytes).count() as u64;
        Ok(Block {
            bytes,
            line,
            is_last: self.has_ended,
        })
    }

    /// What is held, and more text up to `size` bytes.
    fn filled(&mut self, size: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(size);
        bytes.extend_from_slice(&self.held);
        while bytes.len() < size && !self.has_ended {
            let more = self.text.fill_buf().map_err(failed)?;
            let count = more.len().min(size - bytes.len());
            bytes.extend_from_slice(&more[..count]);
            self.text.consume(count);
            self.has_ended = count == 0;
        }
        Ok(bytes)
    }

    /// Takes back the last text that it gave, which starts on `line`.
    pub(crate) fn give_back(&mut self, parts: impl IntoIterator<Item = Bytes>, line: u64) {
        let parts: Vec<_> = parts.into_iter().chain([self.held.clone()]).collect();
        (self.held, self.line, self.has_ended) = (parts.concat().into(), line, false);
    }
}

impl Boundary {
    fn last_in(&self, text: &[u8]) -> usize {
        let found = match self {
            Self::Line { quote: None } => memrchr(b'\n', text).map(|at| at + 1),
            Self::Line { quote: Some(quote) } => {
                let quotes = |text| memchr_iter(*quote, text).count();
                // To find no quote is quicker than to count none.
                let first = memchr(*quote, text).unwrap_or(text.len());
                let (mut before, mut end) = (quotes(&text[first..]), text.len());
                let is_outside = |&at: &usize| {
                    before -= quotes(&text[at..std::mem::replace(&mut end, at)]);
                    before % 2 == 0
                };
                // An inch mark, say, is a quote that never closes.
                let outside = memrchr_iter(b'\n', text)
                    .take_while(|&at| at > text.len() / 2)
                    .find(is_outside);
                outside.or_else(|| memrchr(b'\n', text)).map(|at| at + 1)
            }
            Self::Marker(marker, offset) => memmem::rfind(text, marker).map(|at| at + offset),
        };
        // A carriage return stays with the line feed that may follow it.
        let anywhere = text.len() - usize::from(text.ends_with(b"\r"));
        found.filter(|&at| at > text.len() / 2).unwrap_or(anywhere)
    }
}

impl Block {
    pub(crate) fn text(&self) -> Text {
        Box::new(Cursor::new(self.bytes.clone()))
    }
}
