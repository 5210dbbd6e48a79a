//! Most lines of CSV need no parser: each has all its fields, and a quote only at both ends of one.
//! Such lines are cut 64 bytes at a time, with a bit for each byte.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

/// So much is cut at once, which stays in a core's cache while each column is read from it.
const WINDOW_BYTES: usize = 128 << 10;

#[derive(Clone, Copy)]
pub(super) struct Marks {
    pub(super) delimiter: u8,
    pub(super) quote: Option<u8>,
    pub(super) escape: Option<u8>,
}

pub(super) struct Lines<'a> {
    text: &'a str,
    /// Where the delimiter or the line feed after each field is.
    separators: &'a [u32],
    width: usize,
    marks: Marks,
    /// The number of the first.
    pub(super) first: u64,
}

impl<'a> Lines<'a> {
    /// Up to `most` lines of `width` fields from the start of `text`. They end before any line that is
    /// not plain, not whole, or not UTF-8.
    pub(super) fn cut(
        text: &'a [u8],
        marks: Marks,
        width: usize,
        most: usize,
        first: u64,
        separators: &'a mut Vec<u32>,
    ) -> Self {
        let window = &text[..text.len().min(WINDOW_BYTES)];
        let count =
            dispatch!(Level::new(), simd => scan(simd, window, marks, width, most, separators));
        let end = (count * width)
            .checked_sub(1)
            .map_or(0, |last| separators[last] as usize + 1);
        let sound = |_| text.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let text = simdutf8::basic::from_utf8(&text[..end]).unwrap_or_else(sound);
        let fields = separators[..count * width].partition_point(|&at| (at as usize) < text.len())
            / width
            * width;
        Self {
            text,
            separators: &separators[..fields],
            width,
            marks,
            first,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.separators.len() / self.width
    }

    /// Where a field starts, counting on through all the lines.
    #[inline]
    pub(super) fn start(&self, field: usize) -> usize {
        field
            .checked_sub(1)
            .map_or(0, |before| self.separators[before] as usize + 1)
    }

    /// A field's text, and whether it was quoted.
    #[inline(always)]
    pub(super) fn field(&self, line: usize, position: usize) -> (&'a str, bool) {
        let field = line * self.width + position;
        let (start, mut end) = (self.start(field), self.separators[field] as usize);
        let bytes = self.text.as_bytes();
        end -= usize::from(end > start && bytes[end - 1] == b'\r');
        let is_quoted = Some(bytes[start]) == self.marks.quote;
        (
            &self.text[start + usize::from(is_quoted)..end - usize::from(is_quoted)],
            is_quoted,
        )
    }

    /// Whether a line may have no value.
    #[inline]
    pub(super) fn looks_blank(&self, line: usize) -> bool {
        let bytes = &self.text.as_bytes()
            [self.start(line * self.width)..self.start((line + 1) * self.width)];
        bytes.iter().all(|&byte| {
            byte <= b' ' || byte == self.marks.delimiter || Some(byte) == self.marks.quote
        })
    }
}

/// Finds the `separators`, and returns how many lines are plain. It is compiled once for each set of
/// vector instructions.
#[inline(always)]
fn scan(
    simd: impl Simd,
    text: &[u8],
    marks: Marks,
    width: usize,
    most: usize,
    separators: &mut Vec<u32>,
) -> usize {
    // What the last byte of the chunk before was, in the lowest bit.
    let (mut after_separator, mut after_closing, mut after_return, mut was_quoted) =
        (1, 0, 0, false);
    let mut lines = 0;
    separators.clear();
    for (index, chunk) in text.as_chunks::<64>().0.iter().enumerate() {
        let chunk = u8x64::load_array_ref(simd, chunk);
        let mut feeds = bits(chunk, Some(b'\n'));
        let mut found = feeds | bits(chunk, Some(marks.delimiter));
        let mut trouble = 0;
        let (quotes, returns) = (bits(chunk, marks.quote), bits(chunk, Some(b'\r')));
        if was_quoted || after_closing | after_return | quotes | returns != 0 {
            // From each opening quote up to its closing one.
            let quoted = [1, 2, 4, 8, 16, 32]
                .iter()
                .fold(quotes, |odd, shift| odd ^ odd << shift)
                ^ u64::from(was_quoted).wrapping_neg();
            let closing = quotes & !quoted;
            found &= !quoted;
            trouble = quotes & quoted & !(found << 1 | after_separator)
                | (closing << 1 | after_closing) & !(found | returns)
                | (returns << 1 | after_return) & !feeds
                | quoted & (feeds | returns | bits(chunk, marks.escape));
            (after_closing, after_return, was_quoted) =
                (closing >> 63, returns >> 63, quoted >> 63 == 1);
        }
        after_separator = found >> 63;
        let before_trouble = trouble.wrapping_sub(1) & !trouble;
        (found, feeds) = (found & before_trouble, feeds & before_trouble);
        let known = separators.len();
        note(found, index as u32 * 64, separators);
        while feeds != 0 {
            let fields = known + (found & (feeds ^ (feeds - 1))).count_ones() as usize;
            if fields != (lines + 1) * width || lines == most {
                return lines;
            }
            (lines, feeds) = (lines + 1, feeds & (feeds - 1));
        }
        if trouble != 0 {
            break;
        }
    }
    lines
}

/// Adds the position of each bit. Eight at a time, needed or not, spare the processor a guess.
#[inline(always)]
fn note(mut bits: u64, start: u32, positions: &mut Vec<u32>) {
    let count = positions.len() + bits.count_ones() as usize;
    while bits != 0 {
        let mut eight = [0; 8];
        for position in &mut eight {
            *position = start + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
        positions.extend_from_slice(&eight);
    }
    positions.truncate(count);
}

/// A bit for each byte that is `mark`.
#[inline(always)]
fn bits(chunk: u8x64<impl Simd>, mark: Option<u8>) -> u64 {
    match mark {
        Some(mark) => chunk.simd_eq(mark).to_bitmask(),
        None => 0,
    }
}
