//! Finds the rows of a join's build side that have a key.
//!
//! Each key becomes one number, its code. Integers are packed into it by their bounds, so equal codes
//! are equal keys. Any other key is hashed. Codes that lie close together are a bitmap, and the rest
//! are a hash table, with a bitmap of their hashes before it.

use std::sync::{Arc, OnceLock, Weak};

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanBufferBuilder, DynComparator, Int64Array, make_comparator,
};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::compute::{SortOptions, cast, max, min};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::utils::normalize_float_zero;
use datafusion::error::Result;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

/// The code of a key that can match nothing.
const MISS: u64 = u64::MAX;
/// The end of a chain of rows.
const END: u32 = u32::MAX;
/// A bitmap may have this many bits, and so many more for each row.
const FREE_BITS: u64 = 1 << 22;
const BITS_PER_ROW: u64 = 128;
/// Of the keys that a hash table lacks, about one in this many gets past its sieve.
const SIEVE_BITS_PER_ROW: usize = 16;

/// Where a join tells the scans below it which keys it has. It does so only if they fit in memory.
pub(crate) type Learned = Arc<OnceLock<Weak<KeyIndex>>>;

pub(crate) struct KeyIndex {
    keys: Vec<ArrayRef>,
    nulls_match: bool,
    /// One for each column, if the keys are packed.
    digits: Option<Vec<Digit>>,
    firsts: Firsts,
    /// For each row, the next with its key. It is empty if no key repeats.
    next: Vec<u32>,
    /// The index of each column alone.
    parts: Vec<OnceLock<Option<KeyIndex>>>,
}

/// The bounds of one column.
#[derive(Clone, Copy)]
struct Digit {
    least: i64,
    span: u64,
}

/// The first row with each key.
enum Firsts {
    /// A bit for each code, and a row for each bit that is set.
    Dense {
        bits: Vec<u64>,
        before: Vec<u32>,
        rows: Vec<u32>,
    },
    Hashed {
        /// A bit for the hash of each code. Their number is a power of two.
        sieve: Vec<u64>,
        rows: HashTable<u32>,
        codes: Vec<u64>,
    },
}

impl KeyIndex {
    pub(super) fn new(keys: &[ArrayRef], rows: usize, nulls_match: bool) -> Result<Self> {
        let keys: Vec<_> = keys.iter().map(normalize_float_zero).collect();
        let nulls_match = nulls_match && keys.iter().any(|key| key.logical_null_count() > 0);
        let mut index = Self {
            digits: digits(&keys).filter(|_| !nulls_match),
            parts: keys.iter().map(|_| OnceLock::new()).collect(),
            keys,
            nulls_match,
            firsts: Firsts::Hashed {
                sieve: Vec::new(),
                rows: HashTable::new(),
                codes: Vec::new(),
            },
            next: vec![END; rows],
        };
        let codes = index.codes(&index.keys, rows)?;
        index.firsts = match index
            .digits
            .as_deref()
            .and_then(|digits| dense_span(digits, rows))
        {
            Some(span) => index.dense(&codes, span),
            None => index.hashed(codes)?,
        };
        if index.next.iter().all(|&next| next == END) {
            index.next = Vec::new();
        }
        Ok(index)
    }

    pub(crate) fn keys(&self) -> &[ArrayRef] {
        &self.keys
    }

    /// The index of one column of the keys, unless that would be costly to make.
    pub(crate) fn of_column(&self, position: usize) -> Option<&Self> {
        const FEW_ROWS: usize = 1 << 16;
        let make = || {
            let (keys, rows) = (&self.keys[position..=position], self.keys[position].len());
            let is_cheap = rows <= FEW_ROWS
                || digits(keys)
                    .and_then(|digits| dense_span(&digits, rows))
                    .is_some();
            is_cheap.then(|| Self::new(keys, rows, self.nulls_match).ok())?
        };
        self.parts[position].get_or_init(make).as_ref()
    }

    /// Which of these keys it has.
    pub(crate) fn contains(&self, keys: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
        let codes = self.codes(keys, rows)?;
        if let Firsts::Dense { bits, .. } = &self.firsts {
            return Ok(BooleanBuffer::collect_bool(rows, |row| {
                has(bits, codes[row])
            }));
        }
        let mut found = BooleanBufferBuilder::new(rows);
        found.append_n(rows, false);
        for row in self.find_coded(keys, &codes)?[1].iter() {
            found.set_bit(*row as usize, true);
        }
        Ok(found.finish())
    }

    /// For those of the keys that it has, the first row with each, and the key's own position.
    pub(super) fn find(&self, keys: &[ArrayRef], rows: usize) -> Result<[Vec<u32>; 2]> {
        self.find_coded(keys, &self.codes(keys, rows)?)
    }

    fn find_coded(&self, keys: &[ArrayRef], theirs: &[u64]) -> Result<[Vec<u32>; 2]> {
        match &self.firsts {
            Firsts::Dense { bits, before, rows } => {
                let found = positions(theirs, |code| has(bits, code));
                let first = |&row: &u32| rows[rank(bits, before, theirs[row as usize])];
                Ok([found.iter().map(first).collect(), found])
            }
            Firsts::Hashed { sieve, rows, codes } => {
                let mut found = positions(theirs, |code| {
                    (code != MISS) & has(sieve, sifted(sieve, code))
                });
                let (is_same, mut firsts) = (self.sameness(keys)?, Vec::with_capacity(found.len()));
                found.retain(|&row| {
                    let code = theirs[row as usize];
                    let is_equal =
                        |&ours: &u32| codes[ours as usize] == code && is_same(ours, row as usize);
                    rows.find(mixed(code), is_equal)
                        .map(|&first| firsts.push(first))
                        .is_some()
                });
                Ok([firsts, found])
            }
        }
    }

    pub(super) fn is_unique(&self) -> bool {
        self.next.is_empty()
    }

    /// The next row with the key of this one.
    pub(super) fn after(&self, row: u32) -> Option<u32> {
        self.next
            .get(row as usize)
            .copied()
            .filter(|&next| next != END)
    }

    fn dense(&mut self, codes: &[u64], span: u64) -> Firsts {
        let present = || {
            codes
                .iter()
                .copied()
                .enumerate()
                .filter(|&(_, code)| code != MISS)
        };
        // The last word stays empty, and stands for all that lies beyond.
        let mut bits = vec![0_u64; span.div_ceil(64) as usize + 1];
        present().for_each(|(_, code)| bits[code as usize / 64] |= 1 << (code % 64));
        let mut count = 0;
        let counted = |word: &u64| {
            count += word.count_ones();
            count - word.count_ones()
        };
        let before: Vec<_> = bits.iter().map(counted).collect();
        let mut rows = vec![END; count as usize];
        for (row, code) in present().rev() {
            self.next[row] = std::mem::replace(&mut rows[rank(&bits, &before, code)], row as u32);
        }
        Firsts::Dense { bits, before, rows }
    }

    fn hashed(&mut self, codes: Vec<u64>) -> Result<Firsts> {
        let (mut rows, is_same) = (
            HashTable::with_capacity(codes.len()),
            self.sameness(&self.keys)?,
        );
        let mut sieve = vec![0; (codes.len() * SIEVE_BITS_PER_ROW / 64).next_power_of_two()];
        for (row, &code) in codes
            .iter()
            .enumerate()
            .rev()
            .filter(|&(_, &code)| code != MISS)
        {
            let bit = sifted(&sieve, code);
            sieve[bit as usize / 64] |= 1 << (bit % 64);
            let is_equal = |&other: &u32| codes[other as usize] == code && is_same(other, row);
            match rows.entry(mixed(code), is_equal, |&other| mixed(codes[other as usize])) {
                Entry::Occupied(mut first) => {
                    self.next[row] = std::mem::replace(first.get_mut(), row as u32)
                }
                Entry::Vacant(place) => _ = place.insert(row as u32),
            }
        }
        Ok(Firsts::Hashed { sieve, rows, codes })
    }

    /// Whether one of its rows has the same key as one of `keys`, when their codes are equal.
    fn sameness(&self, keys: &[ArrayRef]) -> Result<impl Fn(u32, usize) -> bool + use<>> {
        let hashed = self.keys.iter().zip(keys).filter(|_| self.digits.is_none());
        let comparators = hashed.map(|(ours, theirs)| {
            make_comparator(ours, &normalize_float_zero(theirs), SortOptions::default())
        });
        let comparators = comparators.collect::<Result<Vec<DynComparator>, _>>()?;
        Ok(move |ours, theirs| {
            comparators
                .iter()
                .all(|compare| compare(ours as usize, theirs).is_eq())
        })
    }

    fn codes(&self, keys: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
        let mut codes = match &self.digits {
            Some(digits) => packed(keys, digits, rows),
            None => hashes(keys, rows, 0)?
                .into_iter()
                .map(|hash| hash >> 1)
                .collect(),
        };
        let nulls = keys
            .iter()
            .filter(|_| !self.nulls_match)
            .filter_map(|key| key.logical_nulls());
        for nulls in nulls.filter(|nulls| nulls.null_count() > 0) {
            (!nulls.inner())
                .set_indices()
                .for_each(|row| codes[row] = MISS);
        }
        Ok(codes)
    }
}

/// Equal keys have equal hashes.
pub(super) fn hashes(keys: &[ArrayRef], rows: usize, seed: u64) -> Result<Vec<u64>> {
    let mut hashes = vec![0; rows];
    create_hashes(keys, &RandomState::with_seed(seed), &mut hashes)?;
    Ok(hashes)
}

fn integers(key: &ArrayRef) -> Option<ScalarBuffer<i64>> {
    let data = key.to_data();
    match key.data_type() {
        DataType::Int64 | DataType::Timestamp(..) => Some(ScalarBuffer::new(
            data.buffers()[0].clone(),
            data.offset(),
            data.len(),
        )),
        DataType::Int32 | DataType::Date32 => Some(
            data.buffer::<i32>(0)[..data.len()]
                .iter()
                .map(|&value| i64::from(value))
                .collect(),
        ),
        DataType::Int8 | DataType::Int16 => Some(
            cast(key, &DataType::Int64)
                .ok()?
                .as_primitive::<Int64Type>()
                .values()
                .clone(),
        ),
        _ => None,
    }
}

/// `None` unless all the keys are integers, and fit in one code.
fn digits(keys: &[ArrayRef]) -> Option<Vec<Digit>> {
    let digit = |key: &ArrayRef| {
        let values = Int64Array::new(integers(key)?, key.nulls().cloned());
        let (least, greatest) = (min(&values).unwrap_or(0), max(&values).unwrap_or(0));
        Some(Digit {
            least,
            span: greatest.abs_diff(least).checked_add(1)?,
        })
    };
    let digits: Vec<_> = keys.iter().map(digit).collect::<Option<_>>()?;
    span(&digits).map(|_| digits)
}

fn span(digits: &[Digit]) -> Option<u64> {
    digits
        .iter()
        .try_fold(1, |all: u64, digit| all.checked_mul(digit.span))
}

fn dense_span(digits: &[Digit], rows: usize) -> Option<u64> {
    span(digits).filter(|&span| span <= FREE_BITS + BITS_PER_ROW * rows as u64)
}

fn packed(keys: &[ArrayRef], digits: &[Digit], rows: usize) -> Vec<u64> {
    let mut columns = keys.iter().filter_map(integers).zip(digits);
    let Some((values, first)) = columns.next() else {
        return vec![0; rows];
    };
    let offset = |value: i64, digit: &Digit| {
        Some(value.wrapping_sub(digit.least) as u64).filter(|&offset| offset < digit.span)
    };
    let mut codes: Vec<_> = values
        .iter()
        .map(|&value| offset(value, first).unwrap_or(MISS))
        .collect();
    for (values, digit) in columns {
        for (code, &value) in codes.iter_mut().zip(&values) {
            *code = offset(value, digit)
                .filter(|_| *code != MISS)
                .map_or(MISS, |offset| *code * digit.span + offset);
        }
    }
    codes
}

#[inline]
fn has(bits: &[u64], code: u64) -> bool {
    bits[(code as usize / 64).min(bits.len() - 1)] >> (code % 64) & 1 == 1
}

/// The positions of the codes that pass. It has no branch that depends on one.
#[inline]
fn positions(codes: &[u64], passes: impl Fn(u64) -> bool) -> Vec<u32> {
    let (mut found, mut count) = (vec![0; codes.len()], 0);
    for (row, &code) in codes.iter().enumerate() {
        found[count] = row as u32;
        count += usize::from(passes(code));
    }
    found.truncate(count);
    found
}

/// A code's bit in a sieve. The table itself goes by the lowest bits of the hash.
#[inline]
fn sifted(sieve: &[u64], code: u64) -> u64 {
    mixed(code) >> 20 & (sieve.len() as u64 * 64 - 1)
}

/// How many codes come before this one.
#[inline]
fn rank(bits: &[u64], before: &[u32], code: u64) -> usize {
    let word = code as usize / 64;
    (before[word] + (bits[word] & ((1 << (code % 64)) - 1)).count_ones()) as usize
}

/// Spreads a code over all the bits of a hash.
#[inline]
fn mixed(code: u64) -> u64 {
    let wide = u128::from(code) * 0x9e37_79b9_7f4a_7c15;
    wide as u64 ^ (wide >> 64) as u64
}
