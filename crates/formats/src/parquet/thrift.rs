//! Steps through Thrift's compact encoding. `None` is that the bytes end, or make no sense.

use crate::varint;

/// Deeper than any structure of Parquet's.
const MAX_DEPTH: u8 = 16;

/// The bytes that are yet to be read.
pub(super) struct Thrift<'a>(pub(super) &'a [u8]);

impl Thrift<'_> {
    /// Reads a struct. `each` is given a field's id and type, and must read or skip its value.
    pub(super) fn fields(
        &mut self,
        mut each: impl FnMut(&mut Self, i64, u8) -> Option<()>,
    ) -> Option<()> {
        let mut id: i64 = 0;
        loop {
            let header = self.byte()?;
            let kind = header & 0xF;
            if kind == 0 {
                return Some(());
            }
            id = match header >> 4 {
                0 => varint::signed(&mut self.0)?,
                step => id.checked_add(i64::from(step))?,
            };
            each(self, id, kind)?;
        }
    }

    /// Reads an integer of any width, less its sign.
    pub(super) fn magnitude(&mut self) -> Option<u64> {
        varint::signed(&mut self.0).map(i64::unsigned_abs)
    }

    /// Reads the start of a list: the count of its elements, and their type.
    pub(super) fn list(&mut self) -> Option<(u64, u8)> {
        let header = self.byte()?;
        let count = match header >> 4 {
            0xF => varint::unsigned(&mut self.0)?,
            short => u64::from(short),
        };
        Some((count, header & 0xF))
    }

    /// Steps over a field's value.
    pub(super) fn skip(&mut self, kind: u8) -> Option<()> {
        self.skip_nested(kind, MAX_DEPTH)
    }

    pub(super) fn advance(&mut self, bytes: u64) -> Option<()> {
        self.0 = self.0.get(usize::try_from(bytes).ok()?..)?;
        Some(())
    }

    fn skip_nested(&mut self, kind: u8, depth: u8) -> Option<()> {
        let depth = depth.checked_sub(1)?;
        match kind {
            // A field's type is its truth value.
            1 | 2 => Some(()),
            3 => self.advance(1),
            4..=6 => self.magnitude().map(drop),
            7 => self.advance(8),
            8 => {
                let length = varint::unsigned(&mut self.0)?;
                self.advance(length)
            }
            9 | 10 => match self.list()? {
                (count, 1 | 2) => self.advance(count),
                (count, element) => (0..count).try_for_each(|_| self.skip_nested(element, depth)),
            },
            12 => self.fields(|thrift, _, kind| thrift.skip_nested(kind, depth)),
            _ => None,
        }
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }
}
