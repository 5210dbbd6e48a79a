//! The sizes that packing and unpacking agree on.

use arrow::datatypes::DataType;

/// The unit of alignment, and the size of a slot in a row.
pub(super) const WORD: usize = 8;
/// The most digits that a decimal keeps in its slot.
pub(super) const SHORT_DECIMAL_DIGITS: u8 = 18;
/// What a row or struct reserves for a longer decimal, so that Spark can update it in place.
pub(super) const LONG_DECIMAL_BYTES: usize = 16;

pub(super) fn padded(bytes: usize) -> usize {
    bytes.next_multiple_of(WORD)
}

/// The size of the null bits for `count` fields or elements.
pub(super) fn bitset_bytes(count: usize) -> usize {
    count.div_ceil(64) * WORD
}

/// The size of a value that lies in its slot. Other values lie in the variable data.
pub(super) fn fixed_width(data_type: &DataType) -> Option<usize> {
    match data_type {
        DataType::Boolean => Some(1),
        DataType::Null => Some(WORD),
        DataType::Decimal128(digits, _) => (*digits <= SHORT_DECIMAL_DIGITS).then_some(WORD),
        other => other.primitive_width().filter(|&width| width <= WORD),
    }
}

/// The size of a slot in a list.
pub(super) fn element_width(data_type: &DataType) -> usize {
    fixed_width(data_type).unwrap_or(WORD)
}

/// Whether the type has a layout.
pub(super) fn holds(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Decimal128(..) | Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView => true,
        List(inner) | Map(inner, _) => holds(inner.data_type()),
        Struct(fields) => fields.iter().all(|field| holds(field.data_type())),
        other => fixed_width(other).is_some(),
    }
}
