//! Values in Parquet's plain encoding, as a dictionary or a page holds them, become an array.

use std::sync::{Arc, OnceLock};

use arrow::array::{
    ArrayData, ArrayRef, StringViewArray, UInt32Array, make_array, make_view, new_null_array,
};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::{ArrowNativeType, DataType};
use bytes::Bytes;
use lakehead_connector::Result;
use parquet::basic::Type;
use parquet::schema::types::ColumnDescriptor;

use crate::guard::unreadable;
use crate::parquet::rows::Positions;

pub(super) type Picks = Positions<Vec<u32>>;

/// A text's length comes before it, in this many bytes.
const LENGTH_BYTES: usize = 4;

/// How a column's values are stored, and the type that they are read as.
#[derive(Clone)]
pub(in crate::parquet) struct Shape {
    stored: Stored,
    data_type: DataType,
}

#[derive(Clone, Copy)]
enum Stored {
    Bits32,
    Bits64,
    Decimal32,
    Decimal64,
    /// In so many bytes, the highest first.
    DecimalBytes(usize),
    Text,
}

impl Shape {
    /// `None` for a column that is left to the library.
    pub(in crate::parquet) fn of(column: &ColumnDescriptor, data_type: &DataType) -> Option<Self> {
        use DataType::*;
        let stored = match (column.physical_type(), data_type) {
            (Type::INT32, Int32 | Date32) | (Type::FLOAT, Float32) => Stored::Bits32,
            (Type::INT64, Int64 | Timestamp(..)) | (Type::DOUBLE, Float64) => Stored::Bits64,
            (Type::INT32, Decimal128(..)) => Stored::Decimal32,
            (Type::INT64, Decimal128(..)) => Stored::Decimal64,
            (Type::FIXED_LEN_BYTE_ARRAY, Decimal128(..))
                if (1..=16).contains(&column.type_length()) =>
            {
                Stored::DecimalBytes(column.type_length() as usize)
            }
            (Type::BYTE_ARRAY, Utf8View) => Stored::Text,
            _ => return None,
        };
        Some(Self {
            stored,
            data_type: data_type.clone(),
        })
    }
}

pub(super) struct Values {
    shape: Shape,
    bytes: Bytes,
    count: usize,
    /// Where each text starts, and where another would.
    starts: Vec<u32>,
    /// All the texts of a dictionary that is much used, so that each is checked once.
    texts: OnceLock<ArrayRef>,
}

impl Values {
    pub(super) fn new(shape: &Shape, bytes: Bytes, count: usize) -> Result<Self> {
        let has_room = |width| (bytes.len() / width >= count).then(Vec::new);
        let starts = match shape.stored {
            Stored::Bits32 | Stored::Decimal32 => has_room(4),
            Stored::Bits64 | Stored::Decimal64 => has_room(8),
            Stored::DecimalBytes(width) => has_room(width),
            Stored::Text => has_room(LENGTH_BYTES).and_then(|_| text_starts(&bytes, count)),
        };
        Ok(Self {
            starts: starts.ok_or_else(|| unreadable("a page has fewer values than it counts"))?,
            shape: shape.clone(),
            bytes,
            count,
            texts: OnceLock::new(),
        })
    }

    pub(super) fn len(&self) -> usize {
        self.count
    }

    /// The values at `picks`. Only a pick under one of the `nulls` may lie past the end.
    pub(super) fn pick(&self, picks: Picks, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let (data_type, rows) = (&self.shape.data_type, picks.len());
        if self.count == 0 {
            return Ok(new_null_array(data_type, rows));
        }
        let buffer = match self.shape.stored {
            Stored::Bits32 => self.fixed(&picks, i32::from_le_bytes),
            Stored::Bits64 => self.fixed(&picks, i64::from_le_bytes),
            Stored::Decimal32 => self.fixed(&picks, |bytes| i128::from(i32::from_le_bytes(bytes))),
            Stored::Decimal64 => self.fixed(&picks, |bytes| i128::from(i64::from_le_bytes(bytes))),
            Stored::DecimalBytes(width) => Buffer::from_vec(self.each(&picks, |index| {
                let bytes = &self.bytes[index * width..][..width];
                let sign = -i128::from(bytes[0] >> 7);
                bytes
                    .iter()
                    .fold(sign, |high, &byte| high << 8 | i128::from(byte))
            })),
            Stored::Text => return self.texts(&picks, nulls),
        };
        let data = ArrayData::builder(data_type.clone())
            .len(rows)
            .add_buffer(buffer);
        Ok(make_array(data.nulls(nulls).build()?))
    }

    /// The same, for a dictionary.
    pub(super) fn look_up(&self, codes: Vec<u32>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let is_much_used = (1..=codes.len() * 8).contains(&self.count);
        let texts = match self.texts.get() {
            Some(texts) => texts,
            None if matches!(self.shape.stored, Stored::Text) && is_much_used => {
                let all = self.texts(&Picks::Span(0..self.count as u32), None)?;
                self.texts.get_or_init(|| all)
            }
            None => return self.pick(Picks::List(codes), nulls),
        };
        Ok(take(texts, &UInt32Array::new(codes.into(), nulls), None)?)
    }

    fn fixed<const N: usize, T: ArrowNativeType>(
        &self,
        picks: &Picks,
        read: impl Fn([u8; N]) -> T,
    ) -> Buffer {
        let values = &self.bytes.as_chunks().0[..self.count];
        Buffer::from_vec(match picks {
            Picks::Span(span) => {
                let values = &values[span.start as usize..span.end as usize];
                values.iter().map(|&bytes| read(bytes)).collect()
            }
            Picks::List(_) => self.each(picks, |index| read(values[index])),
        })
    }

    fn texts(&self, picks: &Picks, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let views = self.each(picks, |index| {
            let (start, next) = (self.starts[index], self.starts[index + 1]);
            make_view(
                &self.bytes[start as usize..next as usize - LENGTH_BYTES],
                0,
                start,
            )
        });
        let texts =
            StringViewArray::try_new(views.into(), vec![Buffer::from(self.bytes.clone())], nulls);
        Ok(Arc::new(texts.map_err(|_| {
            unreadable("it has text that is not UTF-8")
        })?))
    }

    #[inline]
    fn each<T>(&self, picks: &Picks, value: impl Fn(usize) -> T) -> Vec<T> {
        let last = self.count - 1;
        match picks {
            Picks::Span(span) => span.clone().map(|index| value(index as usize)).collect(),
            Picks::List(list) => list
                .iter()
                .map(|&index| value(last.min(index as usize)))
                .collect(),
        }
    }
}

fn text_starts(bytes: &[u8], count: usize) -> Option<Vec<u32>> {
    let (mut starts, mut end) = (Vec::with_capacity(count + 1), 0);
    for _ in 0..count {
        starts.push((end + LENGTH_BYTES) as u32);
        end += LENGTH_BYTES + u32::from_le_bytes(*bytes.get(end..)?.first_chunk()?) as usize;
    }
    starts.push((end + LENGTH_BYTES) as u32);
    (end <= bytes.len()).then_some(starts)
}
