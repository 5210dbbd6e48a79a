//! Sums one run of ORC's unsigned integers, which the library decodes only in private. The sums are
//! floats, so that no damage overflows them. `None` is that the bytes end.

use crate::varint;

/// A sum may fall short by this much, which spares narrow values from being unpacked.
pub(super) const HARMLESS: u64 = 1 << 24;

/// Takes a run in the encoding of Hive 0.11.
pub(super) fn sum_v1(bytes: &mut &[u8]) -> Option<f64> {
    let header = byte(bytes)?;
    if header >= 0x80 {
        let literals = (header..0x100).map(|_| varint::unsigned(bytes).map(|it| it as f64));
        return literals.sum();
    }
    let step = f64::from(byte(bytes)? as i8);
    Some(series(varint::unsigned(bytes)? as f64, step, header + 3))
}

/// Takes a run in the encoding of later writers.
pub(super) fn sum_v2(bytes: &mut &[u8]) -> Option<f64> {
    let header = byte(bytes)?;
    if header >> 6 == 0 {
        let repeated = unpack(bytes, 1, ((header >> 3) + 1) * 8)?.next()?;
        return Some(series(repeated as f64, 0.0, (header & 7) + 3));
    }
    let (code, count) = ((header >> 1) & 31, (header & 1) * 256 + byte(bytes)? + 1);
    match header >> 6 {
        1 => direct(bytes, count, width(code)),
        2 => patched(bytes, count, width(code)),
        _ => deltas(bytes, count, code),
    }
}

fn direct(bytes: &mut &[u8], count: usize, bits: usize) -> Option<f64> {
    let values = unpack(bytes, count, bits)?;
    Some(match ((count as u128) << bits) <= u128::from(HARMLESS) {
        true => 0.0,
        false => values.map(|it| it as f64).sum::<f64>(),
    })
}

/// A base, what each value adds to it, and the high bits of the few that need more.
fn patched(bytes: &mut &[u8], count: usize, bits: usize) -> Option<f64> {
    let (third, fourth) = (byte(bytes)?, byte(bytes)?);
    let (patch_bits, gap_bits) = (width(third & 31), (fourth >> 5) + 1);
    let entry_bits = (0..32).map(width).find(|&it| it >= patch_bits + gap_bits)?;
    let base = unpack(bytes, 1, ((third >> 5) + 1) * 8)?.next()?;
    let low = direct(bytes, count, bits)?;
    let patches = unpack(bytes, fourth & 31, entry_bits)?;
    let high: f64 = patches.map(|it| (it % (1u64 << patch_bits)) as f64).sum();
    Some(series(base as f64, 0.0, count) + low + high * (bits as f64).exp2())
}

/// A first value, a first step, and the sizes of the later steps unless they are all the same.
fn deltas(bytes: &mut &[u8], count: usize, code: usize) -> Option<f64> {
    let first = varint::unsigned(bytes)? as f64;
    let step = varint::signed(bytes)? as f64;
    if code == 0 {
        return Some(series(first, step, count));
    }
    let sign: f64 = if step > 0.0 { 1.0 } else { -1.0 };
    let mut value = first + step;
    let mut sum = first + value;
    for size in unpack(bytes, count.checked_sub(2)?, width(code))? {
        value += sign * size as f64;
        sum += value;
    }
    Some(sum)
}

fn series(first: f64, step: f64, count: usize) -> f64 {
    let count = count as f64;
    count * (first + step * (count - 1.0) / 2.0)
}

/// The bits of a value, by their code of five bits.
fn width(code: usize) -> usize {
    const WIDE: [usize; 8] = [26, 28, 30, 32, 40, 48, 56, 64];
    if code < 24 { code + 1 } else { WIDE[code - 24] }
}

/// Takes `count` values of `bits` each, high bits first.
fn unpack<'a>(
    bytes: &mut &'a [u8],
    count: usize,
    bits: usize,
) -> Option<impl Iterator<Item = u64> + use<'a>> {
    let packed: &'a [u8] = bytes.split_off(..(count * bits).div_ceil(8))?;
    Some((0..count).map(move |index: usize| {
        let (start, end) = (index * bits, (index + 1) * bits);
        let around = packed[start / 8..end.div_ceil(8)].iter();
        let around = around.fold(0u128, |it, &next| (it << 8) | u128::from(next));
        ((around >> (end.next_multiple_of(8) - end)) & ((1u128 << bits) - 1)) as u64
    }))
}

fn byte(bytes: &mut &[u8]) -> Option<usize> {
    bytes.split_off_first().map(|&it| usize::from(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_run_is_summed_and_taken_whole() {
        type Sum = fn(&mut &[u8]) -> Option<f64>;
        let check = |sum: Sum, mut run: &[u8], expected: u64| {
            assert_eq!(sum(&mut &run[..run.len() - 1]), None);
            assert_eq!(sum(&mut run).map(|it| it.round() as u64), Some(expected));
            assert!(run.is_empty());
        };
        check(sum_v1, &[1, 0xFF, 9], 9 + 8 + 7 + 6);
        check(sum_v1, &[0xFE, 5, 0x80, 1], 5 + 128);
        check(sum_v2, &[0x0A, 1, 2], 5 * 258);
        check(sum_v2, &[0x42, 3, 0xFF], 0);
        check(sum_v2, &[0x6E, 1, 1, 0, 0, 0, 0, 7], 65536 + 7);
        // Four times the base 10, and a patch of 3 above two bits.
        check(sum_v2, &[0x82, 3, 0x03, 0x61, 10, 0, 0x23], 40 + 12);
        check(sum_v2, &[0xC0, 2, 4, 6], 4 + 7 + 10);
        check(sum_v2, &[0xC6, 3, 20, 3, 0x15], 20 + 18 + 17 + 12);
    }
}
