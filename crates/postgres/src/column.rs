//! The values of one column, as they come.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, ListArray,
    NullBufferBuilder, StringArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use lakehead_connector::Result;

use crate::scalar::{Scalar, parse_decimal, read_decimal};

pub(crate) struct Column {
    values: Values,
    /// For an array, which rows have one, and where the elements of each end.
    lists: Option<(NullBufferBuilder, Vec<i32>)>,
}

/// Scalars, in whichever of the buffers suits them.
struct Values {
    scalar: Scalar,
    nulls: NullBufferBuilder,
    numbers: Vec<i64>,
    decimals: Vec<i128>,
    bytes: Vec<u8>,
    ends: Vec<i32>,
}

impl Column {
    pub(crate) fn new(scalar: Scalar, is_array: bool) -> Self {
        let values = Values {
            scalar,
            nulls: NullBufferBuilder::new(0),
            numbers: Vec::new(),
            decimals: Vec::new(),
            bytes: Vec::new(),
            ends: vec![0],
        };
        Self {
            values,
            lists: is_array.then(|| (NullBufferBuilder::new(0), vec![0])),
        }
    }

    /// Whether it takes the binary form of the server's own type.
    pub(crate) fn is_binary(scalar: Scalar, is_array: bool) -> bool {
        scalar != Scalar::Spelled && !is_array
    }

    pub(crate) fn push_null(&mut self) {
        match &mut self.lists {
            Some((nulls, ends)) => {
                nulls.append_null();
                ends.push(self.values.nulls.len() as i32);
            }
            None => self.values.push_null(),
        }
    }

    /// Takes a value's text. If the column cannot hold it, it takes a null and gives the text back.
    pub(crate) fn push_text<'a>(&mut self, text: &'a [u8]) -> Result<(), Cow<'a, str>> {
        let pushed = match &mut self.lists {
            None => self.values.push_text(text),
            Some((nulls, ends)) => push_elements(text, &mut self.values).map(|()| {
                nulls.append_non_null();
                ends.push(self.values.nulls.len() as i32);
            }),
        };
        pushed.ok_or_else(|| {
            self.push_null();
            String::from_utf8_lossy(text)
        })
    }

    /// The same for a value of a copy, which is text unless the column [is binary](Column::is_binary).
    #[inline]
    pub(crate) fn push_copied<'a>(&mut self, bytes: &'a [u8]) -> Result<(), Cow<'a, str>> {
        if !Self::is_binary(self.values.scalar, self.lists.is_some()) {
            return self.push_text(bytes);
        }
        self.values.push_binary(bytes).ok_or_else(|| {
            self.push_null();
            self.values.scalar.spell(bytes).into()
        })
    }

    /// The values so far. It starts again with none.
    pub(crate) fn finish(&mut self) -> Result<ArrayRef> {
        let values = self.values.finish()?;
        let Some((nulls, ends)) = &mut self.lists else {
            return Ok(values);
        };
        let (element, ends) = (
            Field::new_list_field(values.data_type().clone(), true),
            std::mem::replace(ends, vec![0]),
        );
        Ok(Arc::new(ListArray::try_new(
            element.into(),
            OffsetBuffer::new(ends.into()),
            values,
            nulls.finish(),
        )?))
    }
}

impl Values {
    fn push_null(&mut self) {
        use Scalar::*;
        self.nulls.append_null();
        match self.scalar {
            Decimal(..) => self.decimals.push(0),
            Bytes | Text | Jsonb | Uuid | Spelled => self.ends.push(self.bytes.len() as i32),
            _ => self.numbers.push(0),
        }
    }

    fn push_text(&mut self, text: &[u8]) -> Option<()> {
        use Scalar::*;
        match self.scalar {
            Decimal(_, scale) => self
                .decimals
                .push(parse_decimal(str::from_utf8(text).ok()?, scale)?),
            Bytes => self.push_bytes(&hex::decode(text.strip_prefix(b"\\x")?).ok()?),
            Text | Jsonb | Uuid | Spelled => self.push_bytes(text),
            scalar => self.numbers.push(scalar.parse(str::from_utf8(text).ok()?)?),
        }
        self.nulls.append_non_null();
        Some(())
    }

    #[inline]
    fn push_binary(&mut self, bytes: &[u8]) -> Option<()> {
        use Scalar::*;
        match self.scalar {
            Decimal(_, scale) => self.decimals.push(read_decimal(bytes, scale)?),
            Bytes | Text | Spelled => self.push_bytes(bytes),
            // The first byte is the version of its format.
            Jsonb => self.push_bytes(bytes.get(1..)?),
            Uuid => self.push_bytes(
                uuid::Uuid::from_slice(bytes)
                    .ok()?
                    .hyphenated()
                    .encode_lower(&mut [0; 36])
                    .as_bytes(),
            ),
            scalar => self.numbers.push(scalar.read(bytes)?),
        }
        self.nulls.append_non_null();
        Some(())
    }

    /// No value has over a gigabyte, and a batch ends after a large one.
    #[inline]
    fn push_bytes(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.ends.push(self.bytes.len() as i32);
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        let (nulls, data_type) = (self.nulls.finish(), self.scalar.data_type());
        let numbers = renew(&mut self.numbers);
        Ok(match data_type {
            DataType::Boolean => Arc::new(BooleanArray::new(
                numbers.iter().map(|&truth| truth != 0).collect(),
                nulls,
            )),
            DataType::Float32 | DataType::Float64 => cast(
                &Float64Array::new(
                    numbers
                        .iter()
                        .map(|&bits| f64::from_bits(bits as u64))
                        .collect(),
                    nulls,
                ),
                &data_type,
            )?,
            DataType::Decimal128(..) => Arc::new(
                Decimal128Array::new(renew(&mut self.decimals).into(), nulls)
                    .with_data_type(data_type),
            ),
            DataType::Binary | DataType::Utf8 => {
                let bytes = BinaryArray::try_new(
                    OffsetBuffer::new(renew(&mut self.ends).into()),
                    renew(&mut self.bytes).into(),
                    nulls,
                )?;
                self.ends.push(0);
                if data_type == DataType::Utf8 {
                    Arc::new(StringArray::try_from_binary(bytes)?)
                } else {
                    Arc::new(bytes)
                }
            }
            DataType::Date32 => cast(
                &cast(&Int64Array::new(numbers.into(), nulls), &DataType::Int32)?,
                &data_type,
            )?,
            _ => cast(&Int64Array::new(numbers.into(), nulls), &data_type)?,
        })
    }
}

/// Takes what a buffer has, and leaves room for as much again.
fn renew<T>(buffer: &mut Vec<T>) -> Vec<T> {
    std::mem::replace(
        buffer,
        Vec::with_capacity((buffer.len() + buffer.len() / 16).min(1 << 20)),
    )
}

/// Takes those of an array's text, such as `{1,"a b",NULL}`, unless it has several dimensions or does not start at 1.
fn push_elements(text: &[u8], values: &mut Values) -> Option<()> {
    let mut rest = text.strip_prefix(b"{")?.strip_suffix(b"}")?;
    while let Some(&first) = rest.first() {
        if first == b'"' {
            let mut plain = Vec::new();
            rest = &rest[1..];
            loop {
                match *rest.split_off_first()? {
                    b'"' => break,
                    b'\\' => plain.push(*rest.split_off_first()?),
                    byte => plain.push(byte),
                }
            }
            values.push_text(&plain)?;
        } else {
            match rest.split_off(
                ..rest
                    .iter()
                    .position(|&byte| byte == b',')
                    .unwrap_or(rest.len()),
            )? {
                b"NULL" => values.push_null(),
                [b'{', ..] => return None,
                plain => values.push_text(plain)?,
            }
        }
        rest = rest.get(1..).unwrap_or_default();
    }
    Some(())
}
