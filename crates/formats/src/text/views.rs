//! Builds a column of texts. Arrow's builder calls `memcpy` for each, which is most of what a short one costs.

use std::mem::{replace, take};

use arrow::array::{ByteView, StringViewArray};
use arrow::buffer::Buffer;

use super::slots::Slots;

/// A text of so few bytes lies in its view.
const INLINE_BYTES: usize = 12;
const BUFFER_BYTES: usize = 1 << 20;

pub(super) struct Views {
    views: Slots<u128>,
    /// The longer texts: the buffers that are full, and the next.
    buffers: Vec<Buffer>,
    next: Vec<u8>,
}

impl Views {
    pub(super) fn new() -> Self {
        Self {
            views: Slots::new(),
            buffers: Vec::new(),
            next: Vec::new(),
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, text: Option<&str>) {
        let view = match text.map(str::as_bytes) {
            Some(short) if short.len() <= INLINE_BYTES => {
                Some(packed(short) << u32::BITS | short.len() as u128)
            }
            long => long.map(|long| self.stored(long)),
        };
        self.views.push(view);
    }

    fn stored(&mut self, text: &[u8]) -> u128 {
        if self.next.len() + text.len() > BUFFER_BYTES && !self.next.is_empty() {
            let full = replace(&mut self.next, Vec::with_capacity(BUFFER_BYTES));
            self.buffers.push(full.into());
        }
        let view = ByteView {
            length: text.len().try_into().expect("a record is far below 4 GiB"),
            prefix: packed(&text[..size_of::<u32>()]) as u32,
            buffer_index: self.buffers.len() as u32,
            offset: self.next.len() as u32,
        };
        self.next.extend_from_slice(text);
        view.as_u128()
    }

    #[expect(
        unsafe_code,
        reason = "to check the texts again would cost as much as Arrow's builder"
    )]
    pub(super) fn finish(&mut self) -> StringViewArray {
        let (mut buffers, last) = (take(&mut self.buffers), take(&mut self.next));
        buffers.extend((!last.is_empty()).then(|| last.into()));
        let (views, nulls) = self.views.finish();
        // SAFETY: `push` has made each view from a whole `str`, which lies in the view with zeros after
        // it, or where the view says. The view of a null is that of an empty text.
        unsafe { StringViewArray::new_unchecked(views, buffers, nulls) }
    }
}

/// Up to 12 bytes as a number, with the first lowest. Three loads that may overlap take the place of a loop.
#[inline(always)]
pub(super) fn packed(bytes: &[u8]) -> u128 {
    #[inline(always)]
    fn word(bytes: &[u8], at: usize) -> u64 {
        match bytes[at..].first_chunk() {
            Some(&word) => u32::from_le_bytes(word).into(),
            None => 0,
        }
    }
    let byte = |at: usize| u64::from(bytes[at]) << (8 * at);
    match bytes.len().checked_sub(4) {
        Some(last) => {
            let middle = last.min(4);
            let low = word(bytes, 0) | word(bytes, middle) << (8 * middle);
            let high = word(bytes, last).unbounded_shr(64 - 8 * last as u32);
            u128::from(low) | u128::from(high) << 64
        }
        None if bytes.is_empty() => 0,
        None => (byte(0) | byte(bytes.len() / 2) | byte(bytes.len() - 1)).into(),
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Array;

    use super::*;

    #[test]
    fn texts_of_every_length_come_back_in_a_valid_array() {
        let lengths = (0..40).chain([BUFFER_BYTES / 2, BUFFER_BYTES, 13, 5]);
        let text = |length| {
            "abcdéfghijk"
                .chars()
                .cycle()
                .take(length)
                .collect::<String>()
        };
        let texts: Vec<_> = lengths
            .map(|length| Some(text(length)))
            .chain([None])
            .collect();
        let mut views = Views::new();
        for _ in 0..2 {
            texts.iter().for_each(|text| views.push(text.as_deref()));
            let array = views.finish();
            array.to_data().validate_full().unwrap();
            assert!(array.iter().eq(texts.iter().map(Option::as_deref)));
        }
    }
}
