//! Values become Avro's bytes.

use super::datum::Datum;
use super::schema::Type;
use crate::varint;

/// Encoded values, one after another.
#[derive(Clone, Default)]
pub struct Output(pub Vec<u8>);

impl Output {
    /// An `int` or a `long`.
    pub fn integer(&mut self, number: i64) -> &mut Self {
        varint::push(
            &mut self.0,
            ((number << 1) ^ (number >> 63)).cast_unsigned(),
        );
        self
    }

    /// `bytes` or a `string`.
    pub fn bytes(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.integer(bytes.as_ref().len() as i64)
            .raw(bytes.as_ref())
    }

    /// What has a fixed size, or is encoded already.
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend(bytes);
        self
    }

    /// The value of a union of null and another type.
    pub fn optional<T>(
        &mut self,
        value: Option<T>,
        write: impl FnOnce(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        match value {
            Some(value) => write(self.integer(1), value),
            None => self.integer(0),
        }
    }

    /// An array or a map, in one block.
    pub fn array<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        let items = Vec::from_iter(items);
        if !items.is_empty() {
            self.integer(items.len() as i64);
        }
        items.into_iter().fold(self, write).integer(0)
    }

    /// The value of an optional field as it was read. Nothing within it may be optional.
    pub fn copy(&mut self, datum: Datum<'_>) -> &mut Self {
        self.optional(Some(datum).filter(|datum| !datum.is_null()), Self::datum)
    }

    fn datum(&mut self, datum: Datum<'_>) -> &mut Self {
        match datum.kind {
            Type::Integer(_) => self.integer(datum.integer().unwrap_or_default()),
            Type::Bytes(_) => self.bytes(datum.bytes),
            Type::Array(_) | Type::Map(_) => self.array(datum.items(), Self::datum),
            Type::Record(_) => datum
                .fields()
                .fold(self, |output, (_, field)| output.datum(field)),
            _ => self.raw(datum.bytes),
        }
    }
}
