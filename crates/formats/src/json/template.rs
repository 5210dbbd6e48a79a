//! Most records of one source are alike but for their values. Such a record is cut into those by
//! comparing the text between them with an earlier record's, so none of its keys is parsed.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16};
use jiter::Jiter;

/// The text around the values of a flat object.
pub(super) struct Template {
    /// What comes before each value.
    openings: Vec<Literal>,
    closing: Vec<u8>,
    values: Vec<Range<usize>>,
    level: Level,
}

impl Template {
    /// The template of a record, and its keys, unless it has a value that is nested or escaped.
    pub(super) fn of(record: &[u8]) -> Option<(Self, Vec<String>)> {
        let (mut parser, mut end, level) = (Jiter::new(record), 0, Level::new());
        let (mut openings, mut keys) = (Vec::new(), Vec::new());
        let mut key = parser.next_object().ok()?.map(str::to_owned);
        while let Some(name) = key {
            parser.peek().ok()?;
            let start = parser.current_index();
            openings.push(Literal::new(&record[end..start]));
            keys.push(name);
            end = dispatch!(level, simd => value_end(simd, record, start))?;
            parser
                .next_skip()
                .ok()
                .filter(|()| parser.current_index() == end)?;
            key = parser.next_key().ok()?.map(str::to_owned);
        }
        let template = Self {
            values: vec![0..0; openings.len()],
            closing: record[end..].to_vec(),
            openings,
            level,
        };
        Some((template, keys))
    }

    /// The values of a record that is alike, as they are written. It is then valid JSON.
    #[inline]
    pub(super) fn values<'a>(&mut self, record: &'a [u8]) -> Option<impl Iterator<Item = &'a str>> {
        dispatch!(self.level, simd => self.cut(simd, record))?;
        let text = simdutf8::basic::from_utf8(record).ok()?;
        Some(self.values.iter().map(move |range| &text[range.clone()]))
    }

    #[inline(always)]
    fn cut(&mut self, simd: impl Simd, record: &[u8]) -> Option<()> {
        let mut end = 0;
        for (opening, value) in self.openings.iter().zip(&mut self.values) {
            let start = end + opening.length_in(&record[end..])?;
            end = value_end(simd, record, start)?;
            *value = start..end;
        }
        record[end..].iter().eq(&self.closing).then_some(())
    }
}

/// Bytes that are compared in one step, if they are few.
struct Literal {
    bytes: Vec<u8>,
    /// Them as a number, and the bits that they take.
    packed: Option<(u128, u128)>,
}

impl Literal {
    fn new(bytes: &[u8]) -> Self {
        let pack = |bits: u128, &byte: &u8| bits << 8 | u128::from(byte);
        let packed = (bytes.len() < size_of::<u128>())
            .then(|| (bytes.iter().rfold(0, pack), (1 << (8 * bytes.len())) - 1));
        Self {
            bytes: bytes.to_vec(),
            packed,
        }
    }

    /// Its length, if `text` starts with it.
    #[inline]
    fn length_in(&self, text: &[u8]) -> Option<usize> {
        let is_there = match (self.packed, text.first_chunk()) {
            (Some((bits, mask)), Some(&start)) => u128::from_le_bytes(start) & mask == bits,
            _ => text.starts_with(&self.bytes),
        };
        is_there.then_some(self.bytes.len())
    }
}

/// Where the value at `start` ends, if it is a word, a number with no exponent, or a string with no
/// escape. What follows it is for the caller to check.
#[inline(always)]
fn value_end(simd: impl Simd, text: &[u8], start: usize) -> Option<usize> {
    let word = |word: &[u8]| text[start..].starts_with(word).then(|| start + word.len());
    match text.get(start)? {
        b'"' => string_end(simd, text, start + 1),
        b'n' => word(b"null"),
        b't' => word(b"true"),
        b'f' => word(b"false"),
        first => {
            let whole = start + usize::from(*first == b'-');
            let end = digits_end(simd, text, whole)
                .filter(|&end| text[whole] != b'0' || end == whole + 1)?;
            match text.get(end) {
                Some(b'.') => digits_end(simd, text, end + 1),
                _ => Some(end),
            }
        }
    }
}

#[inline(always)]
fn digits_end(simd: impl Simd, text: &[u8], start: usize) -> Option<usize> {
    let mut count = 0;
    if let Some(chunk) = text[start..].first_chunk() {
        let values = u8x16::load_array_ref(simd, chunk) - b'0';
        count = values.simd_le(9).to_bitmask().trailing_ones() as usize;
    }
    count += text[start + count..]
        .iter()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    (count > 0).then_some(start + count)
}

#[inline(always)]
fn string_end(simd: impl Simd, text: &[u8], mut at: usize) -> Option<usize> {
    while let Some(chunk) = text[at..].first_chunk() {
        let bytes = u8x16::load_array_ref(simd, chunk);
        let stops = (bytes.simd_eq(b'"') | bytes.simd_eq(b'\\') | bytes.simd_lt(b' ')).to_bitmask();
        if stops != 0 {
            at += stops.trailing_zeros() as usize;
            return (text[at] == b'"').then_some(at + 1);
        }
        at += chunk.len();
    }
    at += text[at..]
        .iter()
        .position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
    (text[at] == b'"').then_some(at + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORD: &str = r#"{"id": -10.25, "a rather long name of a key":"é and some text","b":true,"c":null,"d":"x"} "#;

    #[test]
    fn whatever_passes_is_json_with_those_values() {
        let (mut template, keys) = Template::of(RECORD.as_bytes()).unwrap();
        let mut passed = 0;
        for at in 0..RECORD.len() {
            let changes = (0..=u8::MAX).flat_map(|byte| [(1, vec![byte]), (0, vec![byte])]);
            for (cut, put) in changes.chain([(1, vec![]), (RECORD.len() - at, vec![])]) {
                let mut record = RECORD.as_bytes().to_vec();
                record.splice(at..at + cut, put);
                let Some(values) = template.values(&record) else {
                    continue;
                };
                let whole: serde_json::Value = serde_json::from_slice(&record).unwrap();
                for (key, value) in keys.iter().zip(values) {
                    assert_eq!(whole[key], value.parse::<serde_json::Value>().unwrap());
                }
                passed += 1;
            }
        }
        assert!(passed > 1000, "{passed}");
    }
}
