//! Columns become packed rows: sizes first, then one pass over each column.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BinaryViewArray};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type};

use super::layout::{LONG_DECIMAL_BYTES, WORD, bitset_bytes, element_width, fixed_width, padded};
use crate::{Error, Result};

/// Packs `count` rows or structs whose fields are `columns`.
pub(super) fn records(columns: &[ArrayRef], count: usize) -> Result<BinaryArray> {
    let columns: Vec<_> = columns.iter().map(Encoded::new).collect::<Result<_>>()?;
    let slots = bitset_bytes(columns.len());
    let header = slots + columns.len() * WORD;

    let mut sizes = vec![header; count];
    for column in columns.iter().filter(|column| column.is_variable()) {
        for (row, size) in sizes.iter_mut().enumerate() {
            *size += column.space_in_record(row);
        }
    }
    let mut packed = Packed::zeroed(&sizes)?;
    let mut cursors = vec![header; count];
    for (field, column) in columns.iter().enumerate() {
        let slot = slots + field * WORD;
        for (row, cursor) in cursors.iter_mut().enumerate() {
            let record = packed.item(row);
            if !column.write(row, record, slot, *cursor) {
                set_bit(record, field);
                if column.long_decimal {
                    point(record, slot, *cursor, 0);
                }
            }
            *cursor += column.space_in_record(row);
        }
    }
    packed.finish()
}

/// Packs lists, each of which is the range of `elements` between two `offsets`.
fn lists(elements: &ArrayRef, offsets: &OffsetBuffer<i32>) -> Result<BinaryArray> {
    let width = element_width(elements.data_type());
    let elements = Encoded::new(elements)?;
    let ranges = || {
        offsets
            .windows(2)
            .map(|ends| ends[0] as usize..ends[1] as usize)
    };
    let header = |count| WORD + bitset_bytes(count) + padded(count * width);

    let sizes: Vec<_> = ranges()
        .map(|range| {
            header(range.len()) + range.map(|element| elements.space(element)).sum::<usize>()
        })
        .collect();
    let mut packed = Packed::zeroed(&sizes)?;
    for (row, range) in ranges().enumerate() {
        let (list, count) = (packed.item(row), range.len());
        list[..WORD].copy_from_slice(&(count as u64).to_le_bytes());
        let slots = WORD + bitset_bytes(count);
        let mut cursor = header(count);
        for (position, element) in range.enumerate() {
            if !elements.write(element, list, slots + position * width, cursor) {
                set_bit(&mut list[WORD..], position);
            }
            cursor += elements.space(element);
        }
    }
    packed.finish()
}

fn maps(keys: &BinaryArray, values: &BinaryArray) -> Result<BinaryArray> {
    let pairs = || (0..keys.len()).map(|row| (keys.value(row), values.value(row)));
    let sizes: Vec<_> = pairs().map(|(k, v)| WORD + k.len() + v.len()).collect();
    let mut packed = Packed::zeroed(&sizes)?;
    for (row, (keys, values)) in pairs().enumerate() {
        let (size, lists) = packed.item(row).split_at_mut(WORD);
        size.copy_from_slice(&(keys.len() as u64).to_le_bytes());
        lists[..keys.len()].copy_from_slice(keys);
        lists[keys.len()..].copy_from_slice(values);
    }
    packed.finish()
}

/// A column whose every value is ready to be copied into place.
struct Encoded {
    values: Values,
    nulls: Option<NullBuffer>,
    long_decimal: bool,
}

enum Values {
    Fixed { width: usize, bytes: Buffer },
    Variable(BinaryViewArray),
}

impl Encoded {
    fn new(column: &ArrayRef) -> Result<Self> {
        let data_type = column.data_type();
        let width = fixed_width(data_type);
        let values = match width {
            Some(width) => Values::Fixed {
                width,
                bytes: fixed_bytes(column, width),
            },
            None => Values::Variable(variable_bytes(column)?),
        };
        Ok(Self {
            values,
            nulls: column.logical_nulls(),
            long_decimal: width.is_none() && matches!(data_type, DataType::Decimal128(..)),
        })
    }

    fn is_variable(&self) -> bool {
        matches!(self.values, Values::Variable(_))
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// The variable data that a value takes in a list.
    fn space(&self, row: usize) -> usize {
        match &self.values {
            Values::Variable(values) if !self.is_null(row) => padded(values.value(row).len()),
            _ => 0,
        }
    }

    /// The variable data that a value takes in a row or struct.
    fn space_in_record(&self, row: usize) -> usize {
        if self.long_decimal {
            LONG_DECIMAL_BYTES
        } else {
            self.space(row)
        }
    }

    /// Fills the slot, and the variable data at `cursor`. Returns false for a null.
    fn write(&self, row: usize, into: &mut [u8], slot: usize, cursor: usize) -> bool {
        if self.is_null(row) {
            return false;
        }
        match &self.values {
            Values::Fixed { width, bytes } => {
                into[slot..][..*width].copy_from_slice(&bytes[row * width..][..*width]);
            }
            Values::Variable(values) => {
                let value = values.value(row);
                into[cursor..][..value.len()].copy_from_slice(value);
                point(into, slot, cursor, value.len());
            }
        }
        true
    }
}

fn fixed_bytes(column: &ArrayRef, width: usize) -> Buffer {
    match column.data_type() {
        DataType::Null => Buffer::default(),
        DataType::Boolean => column
            .as_boolean()
            .values()
            .iter()
            .map(u8::from)
            .collect::<Vec<_>>()
            .into(),
        DataType::Decimal128(..) => {
            let digits = column.as_primitive::<Decimal128Type>().values();
            digits
                .iter()
                .map(|&value| value as i64)
                .collect::<Vec<_>>()
                .into()
        }
        _ => {
            let data = column.to_data();
            data.buffers()[0].slice(data.offset() * width)
        }
    }
}

fn variable_bytes(column: &ArrayRef) -> Result<BinaryViewArray> {
    let nested = match column.data_type() {
        DataType::Struct(_) => records(column.as_struct().columns(), column.len())?,
        DataType::List(_) => {
            let list = column.as_list::<i32>();
            lists(list.values(), list.offsets())?
        }
        DataType::Map(..) => {
            let map = column.as_map();
            let keys = lists(map.keys(), map.offsets())?;
            maps(&keys, &lists(map.values(), map.offsets())?)?
        }
        DataType::Decimal128(..) => {
            let digits = column.as_primitive::<Decimal128Type>().values();
            BinaryArray::from_iter_values(digits.iter().map(|&value| fewest_bytes(value)))
        }
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
            let text = cast(column, &DataType::Utf8View)?;
            return Ok(text.as_string_view().clone().to_binary_view());
        }
        _ => {
            return Ok(cast(column, &DataType::BinaryView)?
                .as_binary_view()
                .clone());
        }
    };
    Ok(BinaryViewArray::from(&nested))
}

/// Big-endian two's complement, without the leading bytes that only repeat the sign.
fn fewest_bytes(value: i128) -> Vec<u8> {
    let sign_bits = value.leading_zeros().max(value.leading_ones()) as usize;
    value.to_be_bytes()[(sign_bits - 1) / 8..].to_vec()
}

fn set_bit(bits: &mut [u8], index: usize) {
    bits[index / 8] |= 1 << (index % 8);
}

fn point(into: &mut [u8], slot: usize, offset: usize, size: usize) {
    let pointer = (offset as u64) << 32 | size as u64;
    into[slot..][..WORD].copy_from_slice(&pointer.to_le_bytes());
}

/// Items of known sizes, side by side in one buffer.
struct Packed {
    offsets: OffsetBuffer<i32>,
    bytes: Vec<u8>,
}

impl Packed {
    fn zeroed(sizes: &[usize]) -> Result<Self> {
        let total: usize = sizes.iter().sum();
        if i32::try_from(total).is_err() {
            return Err(Error::invalid(format!(
                "{total} bytes of rows are over the 2 GiB that can be packed at once. \
                 Use smaller batches."
            )));
        }
        Ok(Self {
            offsets: OffsetBuffer::from_lengths(sizes.iter().copied()),
            bytes: vec![0; total],
        })
    }

    fn item(&mut self, index: usize) -> &mut [u8] {
        &mut self.bytes[self.offsets[index] as usize..self.offsets[index + 1] as usize]
    }

    fn finish(self) -> Result<BinaryArray> {
        Ok(BinaryArray::try_new(self.offsets, self.bytes.into(), None)?)
    }
}
