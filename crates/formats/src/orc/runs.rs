//! ORC's run-length encodings. Each function takes one run from the start of `bytes`, and appends
//! its values. `None` is that the bytes end, or make no sense.

use crate::varint;

/// No run is longer than this.
pub(super) const MAX_RUN_BYTES: usize = 8 << 10;

/// How the integers of one stream are written.
#[derive(Clone, Copy)]
pub(super) struct Encoding {
    /// Whether it is that of Hive 0.11.
    pub(super) is_first_version: bool,
    pub(super) is_signed: bool,
}

impl Encoding {
    pub(super) fn run(self, bytes: &mut &[u8], values: &mut Vec<i64>) -> Option<()> {
        let header = byte(bytes)?;
        if self.is_first_version {
            return self.first_version(header, bytes, values);
        }
        if header >> 6 == 0 {
            let repeated = self.signed(fixed(bytes, (header >> 3) + 1)?);
            values.extend(series(repeated, 0, (header & 7) + 3));
            return Some(());
        }
        let (code, count) = ((header >> 1) & 31, (header & 1) * 256 + byte(bytes)? + 1);
        match header >> 6 {
            1 => {
                values.extend(unpack(bytes, count, width(code))?.map(|packed| self.signed(packed)))
            }
            2 => patched(bytes, count, width(code), values)?,
            _ => self.deltas(bytes, count, code, values)?,
        }
        Some(())
    }

    fn first_version(self, header: usize, bytes: &mut &[u8], values: &mut Vec<i64>) -> Option<()> {
        if header < 0x80 {
            let step = i64::from(byte(bytes)? as i8);
            values.extend(series(
                self.signed(varint::unsigned(bytes)?),
                step,
                header + 3,
            ));
            return Some(());
        }
        for _ in header..0x100 {
            values.push(self.signed(varint::unsigned(bytes)?));
        }
        Some(())
    }

    /// A first value, a first step, and the sizes of the later steps unless they are all the same.
    fn deltas(
        self,
        bytes: &mut &[u8],
        count: usize,
        code: usize,
        values: &mut Vec<i64>,
    ) -> Option<()> {
        let (first, step) = (
            self.signed(varint::unsigned(bytes)?),
            varint::signed(bytes)?,
        );
        if code == 0 {
            values.extend(series(first, step, count));
            return Some(());
        }
        let (sign, mut value) = (if step < 0 { -1 } else { 1 }, first.wrapping_add(step));
        values.extend([first, value]);
        values.extend(
            unpack(bytes, count.checked_sub(2)?, width(code))?.map(|size| {
                value = value.wrapping_add((size as i64).wrapping_mul(sign));
                value
            }),
        );
        Some(())
    }

    #[inline]
    fn signed(self, bits: u64) -> i64 {
        match self.is_signed {
            true => (bits >> 1) as i64 ^ -((bits & 1) as i64),
            false => bits as i64,
        }
    }
}

/// A base, what each value adds to it, and the high bits of the few that need more.
fn patched(bytes: &mut &[u8], count: usize, bits: usize, values: &mut Vec<i64>) -> Option<()> {
    let (third, fourth) = (byte(bytes)?, byte(bytes)?);
    let (base_bytes, patch_bits, gap_bits) =
        ((third >> 5) + 1, width(third & 31), (fourth >> 5) + 1);
    let entry_bits = (0..32)
        .map(width)
        .find(|&candidate| candidate >= patch_bits + gap_bits)?;
    let (base, minus) = (fixed(bytes, base_bytes)?, 1 << (base_bytes * 8 - 1));
    let base = (base & !minus) as i64 * if base & minus == 0 { 1 } else { -1 };
    let mut at = values.len();
    values.extend(unpack(bytes, count, bits)?.map(|delta| base.wrapping_add(delta as i64)));
    for entry in unpack(bytes, fourth & 31, entry_bits)? {
        at += (entry >> patch_bits) as usize;
        let high = (entry & ((1 << patch_bits) - 1)).unbounded_shl(bits as u32);
        *values.get_mut(at)? = values.get(at)?.wrapping_add(high as i64);
    }
    Some(())
}

/// A run of bytes, as those that hold a column's bits for presence.
pub(super) fn of_bytes(bytes: &mut &[u8], values: &mut Vec<u8>) -> Option<()> {
    match byte(bytes)? {
        header @ ..0x80 => values.extend(std::iter::repeat_n(byte(bytes)? as u8, header + 3)),
        header => values.extend(bytes.split_off(..0x100 - header)?),
    }
    Some(())
}

fn series(first: i64, step: i64, count: usize) -> impl Iterator<Item = i64> {
    (0..count as i64).map(move |index| first.wrapping_add(step.wrapping_mul(index)))
}

/// The bits of a value, by their code of five bits.
fn width(code: usize) -> usize {
    const WIDE: [usize; 8] = [26, 28, 30, 32, 40, 48, 56, 64];
    if code < 24 { code + 1 } else { WIDE[code - 24] }
}

/// Takes `count` values of `bits` each, high bits first. At every width there is, one lies within
/// eight bytes.
#[inline]
fn unpack<'a>(
    bytes: &mut &'a [u8],
    count: usize,
    bits: usize,
) -> Option<impl Iterator<Item = u64> + use<'a>> {
    let all = *bytes;
    bytes.split_off(..(count * bits).div_ceil(8))?;
    Some((0..count).map(move |index| {
        let rest = &all[index * bits / 8..];
        let padded = || std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0));
        let word = u64::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(padded));
        word << (index * bits % 8) >> (64 - bits)
    }))
}

fn fixed(bytes: &mut &[u8], length: usize) -> Option<u64> {
    let digits = bytes.split_off(..length)?.iter();
    Some(digits.fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

fn byte(bytes: &mut &[u8]) -> Option<usize> {
    bytes.split_off_first().map(|&byte| usize::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_run_is_decoded_and_taken_whole() {
        let check = |is_first_version, is_signed, mut run: &[u8], expected: &[i64]| {
            let (encoding, mut values) = (
                Encoding {
                    is_first_version,
                    is_signed,
                },
                Vec::new(),
            );
            assert_eq!(
                encoding.run(&mut &run[..run.len() - 1], &mut Vec::new()),
                None
            );
            encoding.run(&mut run, &mut values).unwrap();
            assert_eq!((&values[..], run), (expected, &[][..]));
        };
        check(true, false, &[1, 0xFF, 9], &[9, 8, 7, 6]);
        check(true, true, &[0xFE, 5, 0x80, 1], &[-3, 64]);
        check(false, false, &[0x0A, 1, 2], &[258; 5]);
        check(false, true, &[0x42, 3, 0x1B], &[0, -1, 1, -2]);
        check(false, false, &[0x6E, 1, 1, 0, 0, 0, 0, 7], &[65536, 7]);
        // The base is -10, and the third value has a patch of 3 above its two bits.
        check(
            false,
            true,
            &[0x82, 3, 0x03, 0x61, 0x8A, 0x04, 0x23],
            &[-10, -10, 3, -10],
        );
        check(false, false, &[0xC0, 2, 4, 6], &[4, 7, 10]);
        check(false, false, &[0xC6, 3, 20, 3, 0x15], &[20, 18, 17, 12]);
    }
}
