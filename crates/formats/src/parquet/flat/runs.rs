//! Parquet's hybrid of runs and packed bits, in which dictionary codes and nulls are written.
//! `None` is that the bytes end too early, or make no sense.

use std::ops::Range;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use bytes::Bytes;

use crate::varint;

/// So many values are packed together, in as many bytes as each has bits.
const GROUP: usize = 8;
/// Enough to load four bytes at any value of a group that is unpacked whole.
const GROUP_BYTES: usize = 24;

/// A cursor over the values. It is quickest when they are asked for in ascending order.
pub(super) struct Runs {
    bytes: Bytes,
    width: usize,
    /// The values that the current run holds, and where the next run starts in `bytes`.
    span: Range<usize>,
    content: Content,
    next: usize,
}

#[derive(Clone, Copy)]
enum Content {
    Repeated(u32),
    /// From this byte on.
    Packed(usize),
}

impl Runs {
    pub(super) fn new(bytes: Bytes, width: u8) -> Option<Self> {
        (u32::from(width) <= u32::BITS).then_some(Self {
            bytes,
            width: width.into(),
            span: 0..0,
            content: Content::Repeated(0),
            next: 0,
        })
    }

    /// The first `count` values, of one bit each.
    pub(super) fn bits(mut self, count: usize) -> Option<BooleanBuffer> {
        let mut bits = BooleanBufferBuilder::new(count);
        while bits.len() < count {
            self.advance()?;
            let length = self.span.len().min(count - bits.len());
            match self.content {
                Content::Repeated(bit @ (0 | 1)) => bits.append_n(length, bit == 1),
                Content::Repeated(_) => return None,
                Content::Packed(start) => bits.append_packed_range(0..length, &self.bytes[start..]),
            }
        }
        Some(bits.finish())
    }

    pub(super) fn values(&mut self, span: Range<usize>) -> Option<Vec<u32>> {
        macro_rules! by_width {
            ($($width:literal)*) => {
                match self.width {
                    $($width => self.unpacked::<$width>(span),)*
                    _ => {
                        let mut values: Vec<_> = (span.start as u32..span.end as u32).collect();
                        self.look_up(&mut values).map(|()| values)
                    }
                }
            };
        }
        by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20)
    }

    /// Replaces each of some ascending positions with the value there.
    pub(super) fn look_up(&mut self, mut positions: &mut [u32]) -> Option<()> {
        let (width, mask) = (self.width, (1_u64 << self.width) - 1);
        while let Some(&first) = positions.first() {
            self.reach(first as usize)?;
            let (Range { start, end }, bytes) = (self.span.clone(), &self.bytes[..]);
            let within = positions
                .iter_mut()
                .take_while(|position| (**position as usize) < end);
            let done = match self.content {
                Content::Repeated(value) => within.map(|position| *position = value).count(),
                Content::Packed(at) => within
                    .map(|position| {
                        let bit = (*position as usize - start) * width;
                        let word = u64::from_le_bytes(padded(bytes, at + bit / 8));
                        *position = (word >> (bit % 8) & mask) as u32;
                    })
                    .count(),
            };
            positions = &mut positions[done..];
        }
        Some(())
    }

    /// With a constant width, every shift and offset is a constant too.
    fn unpacked<const WIDTH: usize>(&mut self, mut span: Range<usize>) -> Option<Vec<u32>> {
        let mut values = Vec::with_capacity(span.len() + 2 * GROUP);
        while !span.is_empty() {
            self.reach(span.start)?;
            let (done, count) = (values.len(), span.end.min(self.span.end) - span.start);
            match self.content {
                Content::Repeated(value) => values.resize(done + count, value),
                Content::Packed(at) => {
                    let (first, bytes) = (span.start - self.span.start, &self.bytes[..]);
                    let groups = first / GROUP..(first + count).div_ceil(GROUP);
                    values.extend(
                        groups.flat_map(|group| unpack::<WIDTH>(bytes, at + group * WIDTH)),
                    );
                    if first % GROUP > 0 {
                        values.drain(done..done + first % GROUP);
                    }
                    values.truncate(done + count);
                }
            }
            span.start += count;
        }
        Some(values)
    }

    #[inline]
    fn reach(&mut self, position: usize) -> Option<()> {
        if position < self.span.start {
            (self.span, self.next) = (0..0, 0);
        }
        while self.span.end <= position {
            self.advance()?;
        }
        Some(())
    }

    #[inline]
    fn advance(&mut self) -> Option<()> {
        let mut rest = self.bytes.get(self.next..)?;
        let header = u32::try_from(varint::unsigned(&mut rest)?).ok()? as usize;
        let (at, mut count) = (self.bytes.len() - rest.len(), header >> 1);
        if header & 1 == 0 {
            let value = rest.get(..self.width.div_ceil(8))?;
            self.content = Content::Repeated(
                value
                    .iter()
                    .rfold(0, |high, &byte| high << 8 | u32::from(byte)),
            );
            self.next = at + value.len();
        } else {
            let size = count * self.width;
            (self.content, self.next) = (Content::Packed(at), at + size);
            // Some writers do not fill the last group up.
            count = if size <= rest.len() {
                count * GROUP
            } else {
                rest.len() * 8 / self.width
            };
        }
        self.span = self.span.end..self.span.end + count;
        Some(())
    }
}

#[inline(always)]
fn unpack<const WIDTH: usize>(bytes: &[u8], at: usize) -> [u32; GROUP] {
    let unpack = |group: &[u8; GROUP_BYTES]| {
        std::array::from_fn(|index| {
            let word = u32::from_le_bytes(padded(group, index * WIDTH / 8));
            word >> (index * WIDTH % 8) & ((1 << WIDTH) - 1)
        })
    };
    match bytes[at..].first_chunk() {
        Some(group) => unpack(group),
        None => unpack(&padded(bytes, at)),
    }
}

/// The bytes from `at` on, with zeros past the end.
#[inline(always)]
fn padded<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes[at..].first_chunk().copied().unwrap_or_else(|| {
        let mut short = [0; N];
        short[..bytes.len() - at].copy_from_slice(&bytes[at..]);
        short
    })
}
