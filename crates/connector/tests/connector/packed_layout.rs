//! Pins the bytes of packed rows. Each expectation is a list of little-endian words.

use arrow::datatypes::{DataType, DataType::*, TimeUnit};
use lakehead_connector::{PackedRows, Row, Value};

use crate::generate::{fields, map_of, schema};

fn words(columns: Vec<(DataType, Value)>) -> Vec<u64> {
    let (types, values): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    let rows = [Row(values)];
    let packed = PackedRows::from_rows(&rows, &schema(types)).unwrap();
    assert_eq!(packed.to_rows().unwrap(), rows);
    let (words, rest) = packed.iter().next().unwrap().as_chunks();
    assert!(rest.is_empty());
    words.iter().copied().map(u64::from_le_bytes).collect()
}

fn at(offset: u64, size: u64) -> u64 {
    offset << 32 | size
}

fn bytes(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rev()
        .fold(0, |word, &byte| word << 8 | u64::from(byte))
}

#[test]
fn small_values_are_not_sign_extended() {
    let row = vec![
        (Boolean, true.into()),
        (Int8, (-2).into()),
        (Int16, (-3).into()),
        (Int32, (-5).into()),
        (Float32, 0.5.into()),
        (Date32, Value::Date(-2)),
        (Timestamp(TimeUnit::Microsecond, None), Value::Timestamp(-1)),
        (Decimal128(5, 2), Value::Decimal(-1)),
    ];
    assert_eq!(
        words(row),
        [
            0,
            1,
            0xfe,
            0xfffd,
            0xffff_fffb,
            0x3f00_0000,
            0xffff_fffe,
            u64::MAX,
            u64::MAX
        ]
    );
}

#[test]
fn text_is_padded_and_a_null_takes_no_space() {
    let row = vec![
        (Utf8, "lakehead!".into()),
        (Utf8, Value::Null),
        (Utf8, "".into()),
        (Binary, Value::Bytes(vec![7])),
    ];
    let expected = [
        0b10,
        at(40, 9),
        0,
        at(56, 0),
        at(56, 1),
        bytes(b"lakehead"),
        bytes(b"!"),
        7,
    ];
    assert_eq!(words(row), expected);
}

#[test]
fn long_decimal_reserves_sixteen_bytes_in_a_row_even_when_null() {
    let long = |value| (Decimal128(20, 0), value);
    let row = vec![
        long(Value::Decimal(128)),
        long(Value::Null),
        long(Value::Decimal(-128)),
    ];
    let expected = [
        0b10,
        at(32, 2),
        at(48, 0),
        at(64, 1),
        bytes(&[0, 0x80]),
        0,
        0,
        0,
        0x80,
        0,
    ];
    assert_eq!(words(row), expected);
}

#[test]
fn long_decimal_is_only_padded_in_a_list() {
    let list = Value::List(vec![Value::Null, Value::Decimal(-129)]);
    let expected = [0, at(16, 40), 2, 0b1, 0, at(32, 2), bytes(&[0xff, 0x7f])];
    assert_eq!(
        words(vec![(DataType::new_list(Decimal128(20, 0), true), list)]),
        expected
    );
}

#[test]
fn list_holds_its_elements_at_their_own_width() {
    let list = Value::List(vec![1.into(), Value::Null, (-1).into()]);
    let expected = [0, at(16, 24), 3, 0b10, 0xffff_0000_0001];
    assert_eq!(
        words(vec![(DataType::new_list(Int16, true), list)]),
        expected
    );
}

#[test]
fn map_is_the_size_of_its_keys_and_two_lists() {
    let map = Value::Map(vec![("a".into(), 9.into())]);
    let expected = [0, at(16, 64), 32, 1, 0, at(24, 1), bytes(b"a"), 1, 0, 9];
    assert_eq!(words(vec![(map_of(Utf8, Int32), map)]), expected);
}

#[test]
fn offsets_count_from_the_enclosing_struct() {
    let inner = (
        Struct(fields([Utf8]).into()),
        Value::Struct(vec!["x".into()]),
    );
    assert_eq!(
        words(vec![(Int64, 4.into()), inner]),
        [0, 4, at(24, 24), 0, at(16, 1), bytes(b"x")]
    );
}

#[test]
fn sixty_fifth_field_starts_a_second_word_of_null_bits() {
    let mut row = vec![(Int8, 1.into()); 64];
    row.push((Int8, Value::Null));
    assert_eq!(words(row)[..3], [0, 1, 1]);
}
