//! Integers of seven bits to a byte, as Parquet, ORC and Avro write them.

/// Takes one from the start of `bytes`.
pub(crate) fn unsigned(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// Takes one whose lowest bit is its sign.
pub fn signed(bytes: &mut &[u8]) -> Option<i64> {
    unsigned(bytes).map(|number| ((number >> 1) as i64) ^ -((number & 1) as i64))
}

pub(crate) fn push(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}
