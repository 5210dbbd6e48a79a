//! One value, of which only what is asked for is decoded.

use super::schema::{Member, Type};
use crate::varint;

impl Type {
    /// Splits one value off `input`. `None` is that the bytes end, or make no sense.
    pub fn take<'a, 'b: 'a>(&'a self, input: &mut &'b [u8]) -> Option<Datum<'a>> {
        let start = *input;
        let bytes = match self {
            Self::Null => &[],
            Self::Boolean => input.split_off(..1)?,
            Self::Float => input.split_off(..4)?,
            Self::Double => input.split_off(..8)?,
            Self::Fixed(size, _) => input.split_off(..*size)?,
            Self::Bytes(_) => sized(input)?,
            Self::Union(choices) => return choices.get(length(input)?)?.kind.take(input),
            Self::VariableDecimal(record) => return record.take(input),
            Self::Integer(_) => varint::signed(input).map(|_| start)?,
            Self::Array(item) | Self::Map(item) => {
                while let count @ 1.. = block_count(input)? {
                    (0..count).try_for_each(|_| item.take(input).map(drop))?;
                }
                start
            }
            Self::Record(fields) => {
                fields
                    .iter()
                    .try_for_each(|field| field.kind.take(input).map(drop))?;
                start
            }
        };
        Some(Datum { kind: self, bytes })
    }
}

pub(super) fn length(input: &mut &[u8]) -> Option<usize> {
    varint::signed(input)?.try_into().ok()
}

pub(super) fn sized<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = length(input)?;
    input.split_off(..length)
}

/// How many items the next block of an array has. After a negative count stands the block's size.
pub(super) fn block_count(input: &mut &[u8]) -> Option<u64> {
    let count = varint::signed(input)?;
    if count < 0 {
        varint::signed(input)?;
    }
    Some(count.unsigned_abs()).filter(|&count| count <= most_items(input) as u64)
}

/// How many values `bytes` are believed to hold. A null or an empty record takes none, so only this bounds the work.
pub(super) fn most_items(bytes: &[u8]) -> usize {
    bytes.len().max(256)
}

/// A value whose bytes are known to be sound. Each accessor gives `None` for another type, and so for null.
#[derive(Clone, Copy)]
pub struct Datum<'a> {
    /// Its type, which is never a union.
    pub kind: &'a Type,
    /// Where it starts.
    pub(super) bytes: &'a [u8],
}

impl<'a> Datum<'a> {
    /// A null.
    pub const NULL: Self = Self {
        kind: &Type::Null,
        bytes: &[],
    };

    /// Whether it is null.
    pub fn is_null(self) -> bool {
        matches!(self.kind, Type::Null)
    }

    /// Its truth.
    pub fn boolean(self) -> Option<bool> {
        matches!(self.kind, Type::Boolean).then(|| self.bytes != [0])
    }

    /// Its number, if that fits.
    pub fn integer<T: TryFrom<i64>>(mut self) -> Option<T> {
        matches!(self.kind, Type::Integer(_))
            .then(|| varint::signed(&mut self.bytes)?.try_into().ok())?
    }

    /// The bytes of anything that is neither an integer nor nested.
    pub fn bytes(self) -> Option<&'a [u8]> {
        use Type::*;
        matches!(self.kind, Boolean | Float | Double | Bytes(_) | Fixed(..)).then_some(self.bytes)
    }

    /// Its bytes, if they are UTF-8.
    pub fn text(self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    /// The items of an array.
    pub fn items(mut self) -> impl Iterator<Item = Self> {
        let mut left = 0;
        std::iter::from_fn(move || {
            let (Type::Array(item) | Type::Map(item)) = self.kind else {
                return None;
            };
            if left == 0 {
                left = block_count(&mut self.bytes)?;
            }
            left = left.checked_sub(1)?;
            item.take(&mut self.bytes)
        })
        .fuse()
    }

    /// A record's fields in order, with what its schema says of them.
    pub fn fields(mut self) -> impl Iterator<Item = (&'a Member, Self)> {
        let fields = match self.kind {
            Type::Record(fields) => &fields[..],
            _ => &[],
        };
        fields
            .iter()
            .map_while(move |field| Some((field, field.kind.take(&mut self.bytes)?)))
    }

    /// The fields of a record that have these ids. One that it lacks is null.
    pub fn get<const N: usize>(self, ids: [i64; N]) -> [Self; N] {
        let mut found = [Self::NULL; N];
        for (Member { id, .. }, field) in self.fields() {
            if let Some(place) = ids.iter().position(|&wanted| Some(wanted) == *id) {
                found[place] = field;
            }
        }
        found
    }

    /// The bytes that encode a record.
    pub fn encoded(self) -> Option<&'a [u8]> {
        let mut rest = self.bytes;
        matches!(self.kind, Type::Record(_)).then(|| self.kind.take(&mut rest))??;
        Some(&self.bytes[..self.bytes.len() - rest.len()])
    }

    /// The keys and values of a map.
    pub fn pairs(self) -> impl Iterator<Item = (Self, Self)> {
        self.items().filter_map(|pair| {
            let mut parts = pair.fields();
            Some((parts.next()?.1, parts.next()?.1))
        })
    }
}
