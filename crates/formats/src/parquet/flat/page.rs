//! One data page, from which any of its rows can be picked.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use bytes::Bytes;
use lakehead_connector::{Error, Result};
use parquet::basic::Encoding;
use parquet::column::page::Page;

use super::runs::Runs;
use super::values::{Picks, Shape, Values};
use crate::guard::unreadable;
use crate::parquet::rows::Window;

pub(super) struct DataPage {
    /// Those of the row group that it holds.
    pub(super) rows: Range<u32>,
    /// `None` if it has no nulls.
    present: Option<Present>,
    /// The dictionary, if it has codes.
    values: Arc<Values>,
    codes: Option<Runs>,
}

/// Some rows of one page, whose values are not yet looked up.
pub(in crate::parquet) struct Piece {
    values: Arc<Values>,
    /// Under a null, it is the number of values.
    picks: Picks,
    nulls: Option<NullBuffer>,
    is_coded: bool,
}

/// The rows that have a value.
struct Present {
    bits: BooleanBuffer,
    /// Each 64 of the bits, and how many are set before them.
    words: Vec<(u64, u32)>,
}

fn damaged() -> Error {
    unreadable("a page is cut short, or refers to a value that it lacks")
}

impl DataPage {
    pub(super) fn new(
        page: &Page,
        rows: Range<u32>,
        is_optional: bool,
        shape: &Shape,
        dictionary: Option<&Arc<Values>>,
    ) -> Result<Self> {
        let (levels, body) = parts(page, is_optional).ok_or_else(damaged)?;
        let bits = is_optional.then(|| Runs::new(levels, 1)?.bits(rows.len()));
        let bits = bits.map(|bits| bits.ok_or_else(damaged)).transpose()?;
        let count = bits
            .as_ref()
            .map_or(rows.len(), BooleanBuffer::count_set_bits);
        let (values, codes) = match (page.encoding(), dictionary) {
            (encoding, _) if encoding == Encoding::PLAIN || count == 0 => {
                (Arc::new(Values::new(shape, body, count)?), None)
            }
            (Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY, Some(dictionary)) => {
                let codes = body
                    .first()
                    .and_then(|&width| Runs::new(body.slice(1..), width));
                (Arc::clone(dictionary), Some(codes.ok_or_else(damaged)?))
            }
            _ => return Err(damaged()),
        };
        let present = bits.filter(|_| count < rows.len()).map(Present::new);
        Ok(Self {
            rows,
            present,
            values,
            codes,
        })
    }

    /// `window` lies within the page.
    pub(super) fn piece(&mut self, window: Window<'_>) -> Result<Piece> {
        let (mut picks, present) = self.positions(window);
        if let Some(runs) = &mut self.codes {
            let codes = match picks {
                Picks::Span(span) => runs.values(span.start as usize..span.end as usize),
                Picks::List(mut list) => runs.look_up(&mut list).map(|()| list),
            };
            let count = self.values.len() as u32;
            let is_sound =
                |codes: &Vec<u32>| codes.iter().fold(true, |all, &code| all & (code < count));
            picks = Picks::List(codes.filter(is_sound).ok_or_else(damaged)?);
        }
        let present = present.filter(|present| picks.len() < present.len());
        if let Some(present) = &present {
            picks = Picks::List(spread(picks, present, self.values.len() as u32));
        }
        Ok(Piece {
            values: Arc::clone(&self.values),
            picks,
            nulls: present.map(NullBuffer::new),
            is_coded: self.codes.is_some(),
        })
    }

    /// Where the rows' values are among the page's, and which of the rows have one.
    fn positions(&self, window: Window<'_>) -> (Picks, Option<BooleanBuffer>) {
        let first = self.rows.start;
        match (window, &self.present) {
            (Window::Span(span), None) => (Picks::Span(span.start - first..span.end - first), None),
            (Window::List(rows), None) => (
                Picks::List(rows.iter().map(|row| row - first).collect()),
                None,
            ),
            (Window::Span(span), Some(present)) => (
                Picks::Span(present.before(span.start - first)..present.before(span.end - first)),
                Some(
                    present
                        .bits
                        .slice((span.start - first) as usize, span.len()),
                ),
            ),
            (Window::List(rows), Some(present)) => {
                let (mut positions, mut count) = (vec![0; rows.len()], 0);
                let bits = BooleanBuffer::collect_bool(rows.len(), |index| {
                    let row = rows[index] - first;
                    positions[count] = present.before(row);
                    count += usize::from(present.has(row));
                    present.has(row)
                });
                positions.truncate(count);
                (Picks::List(positions), Some(bits))
            }
        }
    }
}

/// The levels that tell a page's nulls, and its values.
fn parts(page: &Page, is_optional: bool) -> Option<(Bytes, Bytes)> {
    let bytes = page.buffer();
    let (start, length) = match *page {
        Page::DataPageV2 {
            rep_levels_byte_len,
            def_levels_byte_len,
            ..
        } => (rep_levels_byte_len, def_levels_byte_len),
        _ if is_optional => (4, u32::from_le_bytes(*bytes.first_chunk()?)),
        _ => (0, 0),
    };
    let levels = bytes.get(start as usize..start as usize + length as usize)?;
    Some((
        bytes.slice_ref(levels),
        bytes.slice(start as usize + levels.len()..),
    ))
}

/// A pick for every row, with `absent` for those that have none.
fn spread(picks: Picks, present: &BooleanBuffer, absent: u32) -> Vec<u32> {
    let picks = match picks {
        Picks::Span(span) => span.collect(),
        Picks::List(list) => list,
    };
    let (mut all, mut done) = (vec![absent; present.len()], 0);
    for (start, end) in present.set_slices() {
        all[start..end].copy_from_slice(&picks[done..done + end - start]);
        done += end - start;
    }
    all
}

impl Present {
    fn new(bits: BooleanBuffer) -> Self {
        let (chunks, mut before) = (bits.bit_chunks(), 0);
        let counted = |word: u64| {
            before += word.count_ones();
            (word, before - word.count_ones())
        };
        Self {
            words: chunks.iter_padded().map(counted).collect(),
            bits,
        }
    }

    #[inline]
    fn has(&self, row: u32) -> bool {
        self.words[row as usize / 64].0 >> (row % 64) & 1 == 1
    }

    /// How many rows before this one have a value.
    #[inline]
    fn before(&self, row: u32) -> u32 {
        let (word, before) = self.words[row as usize / 64];
        before + (word & ((1 << (row % 64)) - 1)).count_ones()
    }
}

impl Piece {
    /// Each row's place in the dictionary, if they are written so. A null's is one past its end.
    pub(in crate::parquet) fn codes(&self) -> Option<&[u32]> {
        match &self.picks {
            Picks::List(codes) if self.is_coded => Some(codes),
            _ => None,
        }
    }

    /// How many values its codes refer to.
    pub(in crate::parquet) fn dictionary_len(&self) -> usize {
        self.values.len()
    }

    /// The value for each code, and so a null at the end.
    pub(in crate::parquet) fn dictionary(&self) -> Result<ArrayRef> {
        let count = self.values.len();
        let nulls = BooleanBuffer::collect_bool(count + 1, |code| code < count);
        self.values.pick(
            Picks::List((0..=count as u32).collect()),
            Some(nulls.into()),
        )
    }

    pub(in crate::parquet) fn into_array(self) -> Result<ArrayRef> {
        match self.picks {
            Picks::List(codes) if self.is_coded => self.values.look_up(codes, self.nulls),
            picks => self.values.pick(picks, self.nulls),
        }
    }
}
