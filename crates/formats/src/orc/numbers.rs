//! Top-level columns of integers, dates, timestamps and decimals. The library takes these from its
//! decompressor a byte at a time, which is several times slower.

use std::io::Read;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Int16Type, Int32Type, Int64Type};
use lakehead_connector::{Error, Result};
use orc_rust::compression::Decompressor;
use orc_rust::proto::column_encoding::Kind as Version;
use orc_rust::proto::stream::Kind;
use orc_rust::schema::DataType as OrcType;
use orc_rust::stripe::Stripe;

use super::runs::{self, Encoding, MAX_RUN_BYTES};
use crate::fixes::calendar;
use crate::guard::unreadable;

const REFILL_BYTES: usize = 64 << 10;
/// A decimal has 128 bits, at seven to a byte.
const MAX_DECIMAL_BYTES: usize = 19;

/// Gives the next so many values of a column.
pub(super) type ColumnDecoder = Box<dyn FnMut(usize) -> Result<ArrayRef> + Send>;

/// A decoder for the column at `position`, if it has one of these types.
pub(super) fn decoder(
    stripe: &Stripe,
    position: usize,
    data_type: &DataType,
) -> Result<Option<ColumnDecoder>> {
    let (column, streams) = (&stripe.columns()[position], stripe.stream_map());
    let integers = |kind| Integers::new(streams.get(column, kind), column.encoding().kind(), true);
    let present = || {
        let stream = streams.get_opt(column, Kind::Present);
        stream
            .map(|stream| presence(stream, stripe.number_of_rows()))
            .transpose()
    };
    Ok(Some(match (column.data_type(), data_type) {
        (_, DataType::Int16) => narrowed::<Int16Type>(integers(Kind::Data), present()?),
        (_, DataType::Int32) => narrowed::<Int32Type>(integers(Kind::Data), present()?),
        (_, DataType::Int64) => narrowed::<Int64Type>(integers(Kind::Data), present()?),
        (_, DataType::Date32) => narrowed::<Date32Type>(integers(Kind::Data), present()?),
        (OrcType::Decimal { .. }, &DataType::Decimal128(1.., scale)) => {
            let mut digits = Source::new(streams.get(column, Kind::Data));
            let mut scales = integers(Kind::Secondary);
            spread::<Decimal128Type>(data_type.clone(), present()?, move |count| {
                decimals(&mut digits, scales.take(count)?, scale.into())
            })
        }
        (kind @ (OrcType::Timestamp { .. } | OrcType::TimestampWithLocalTimezone { .. }), _) => {
            let zone = writer_zone(stripe).filter(|_| matches!(kind, OrcType::Timestamp { .. }));
            let mut seconds = integers(Kind::Data);
            let mut fractions = Integers::new(
                streams.get(column, Kind::Secondary),
                column.encoding().kind(),
                false,
            );
            spread::<Decimal128Type>(data_type.clone(), present()?, move |count| {
                Ok(nanoseconds(
                    seconds.take(count)?,
                    fractions.take(count)?,
                    zone,
                ))
            })
        }
        _ => return Ok(None),
    }))
}

/// `None` for UTC.
pub(super) fn writer_zone(stripe: &Stripe) -> Option<Tz> {
    let name = stripe.writer_tz()?.name();
    name.parse()
        .ok()
        .filter(|_| !["UTC", "GMT", "Etc/UTC"].contains(&name))
}

/// Times as the clock of `zone` shows them. The library cannot decode a negative fraction, which
/// the writer in C++ stores before 1970.
fn nanoseconds(seconds: &[i64], fractions: &[i64], zone: Option<Tz>) -> Vec<i128> {
    const YEAR_2015: i64 = 1_420_070_400;
    let offset = |instant| zone.map_or(0, |zone| calendar::offset(instant, zone));
    let epoch = YEAR_2015 - offset(YEAR_2015);
    let time = |(&second, &packed): (&i64, &i64)| {
        // The low bits count the zeros that were cut from the end, less one.
        let zeros = (packed & 7) as u32;
        let fraction = i128::from(packed >> 3) * 10_i128.pow(zeros + u32::from(zeros > 0));
        // Java rounds a negative time toward zero, and then adds its fraction.
        let second = second.saturating_add(epoch);
        let second = second.saturating_sub((second < 0 && fraction > 999_999).into());
        (i128::from(second) + i128::from(offset(second))) * 1_000_000_000 + fraction
    };
    seconds.iter().zip(fractions).map(time).collect()
}

fn narrowed<T>(mut integers: Integers, present: Option<NullBuffer>) -> ColumnDecoder
where
    T: ArrowPrimitiveType<Native: TryFrom<i64>>,
{
    spread::<T>(T::DATA_TYPE, present, move |count| {
        let mut fits = true;
        let narrow = |&number| {
            let value = T::Native::try_from(number).ok();
            fits &= value.is_some();
            value.unwrap_or_default()
        };
        let values = integers.take(count)?.iter().map(narrow).collect();
        fits.then_some(values).ok_or_else(too_large)
    })
}

/// A stream has no values for nulls, so those that `next` gives are moved to their rows.
fn spread<T: ArrowPrimitiveType>(
    data_type: DataType,
    present: Option<NullBuffer>,
    mut next: impl FnMut(usize) -> Result<Vec<T::Native>> + Send + 'static,
) -> ColumnDecoder {
    let mut done = 0;
    Box::new(move |rows| {
        let nulls = present.as_ref().map(|present| present.slice(done, rows));
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        done += rows;
        let mut values = next(rows - nulls.as_ref().map_or(0, NullBuffer::null_count))?;
        if let Some(nulls) = &nulls {
            let dense = std::mem::replace(&mut values, vec![Default::default(); rows]);
            nulls
                .valid_indices()
                .zip(dense)
                .for_each(|(row, value)| values[row] = value);
        }
        let array = PrimitiveArray::<T>::new(values.into(), nulls);
        Ok(Arc::new(array.with_data_type(data_type.clone())))
    })
}

fn presence(stream: Decompressor, rows: usize) -> Result<NullBuffer> {
    let (mut source, mut bytes) = (Source::new(stream), Vec::new());
    while bytes.len() < rows.div_ceil(8) {
        source.take(MAX_RUN_BYTES, |input| runs::of_bytes(input, &mut bytes))?;
    }
    bytes
        .iter_mut()
        .for_each(|byte| *byte = byte.reverse_bits());
    Ok(BooleanBuffer::new(bytes.into(), 0, rows).into())
}

/// Each value has a scale of its own, and is brought to the column's.
fn decimals(digits: &mut Source, scales: &[i64], scale: i64) -> Result<Vec<i128>> {
    let mut values = Vec::with_capacity(scales.len());
    digits.take(scales.len() * MAX_DECIMAL_BYTES, |bytes| {
        let mut rest = *bytes;
        for _ in scales {
            values.push(unscaled(&mut rest)?);
        }
        *bytes = rest;
        Some(())
    })?;
    for (value, &own) in values
        .iter_mut()
        .zip(scales)
        .filter(|pair| *pair.1 != scale)
    {
        let factor = u32::try_from(own.abs_diff(scale))
            .ok()
            .and_then(|digits| 10_i128.checked_pow(digits));
        let scaled = match own < scale {
            true => factor.and_then(|factor| value.checked_mul(factor)),
            false => factor.map(|factor| *value / factor),
        };
        *value = scaled.ok_or_else(too_large)?;
    }
    Ok(values)
}

#[inline]
fn unscaled(bytes: &mut &[u8]) -> Option<i128> {
    let signed = |bits: u128| (bits >> 1) as i128 ^ -((bits & 1) as i128);
    // Most have four bytes at most. These take no branch that depends on how many.
    let word = bytes
        .first_chunk()
        .map_or(u32::MAX, |&word| u32::from_le_bytes(word));
    let ends = !word & 0x8080_8080;
    if ends != 0 {
        *bytes = &bytes[ends.trailing_zeros() as usize / 8 + 1..];
        let word = word & (ends ^ (ends - 1));
        let group = |index: u32| (word >> index) & (0x7F << (7 * index));
        return Some(signed((group(0) | group(1) | group(2) | group(3)).into()));
    }
    let length = bytes
        .iter()
        .take(MAX_DECIMAL_BYTES)
        .position(|&byte| byte < 0x80)?
        + 1;
    let groups = bytes.split_off(..length)?.iter();
    Some(signed(groups.rfold(0, |bits, group| {
        bits << 7 | u128::from(group & 0x7F)
    })))
}

fn too_large() -> Error {
    unreadable("a number does not fit its column")
}

/// A stream of integers.
pub(super) struct Integers {
    source: Source,
    encoding: Encoding,
    values: Vec<i64>,
    taken: usize,
}

impl Integers {
    pub(super) fn new(stream: Decompressor, version: Version, is_signed: bool) -> Self {
        let is_first_version = matches!(version, Version::Direct | Version::Dictionary);
        Self {
            source: Source::new(stream),
            encoding: Encoding {
                is_first_version,
                is_signed,
            },
            values: Vec::new(),
            taken: 0,
        }
    }

    fn take(&mut self, count: usize) -> Result<&[i64]> {
        self.values
            .drain(..std::mem::replace(&mut self.taken, count));
        while self.values.len() < count {
            self.source.take(MAX_RUN_BYTES, |input| {
                self.encoding.run(input, &mut self.values)
            })?;
        }
        Ok(&self.values[..count])
    }

    /// The greatest sum of one run, as far as the runs are sound.
    pub(super) fn greatest_sum(mut self) -> u128 {
        let mut greatest = 0;
        while self
            .source
            .take(MAX_RUN_BYTES, |input| {
                self.encoding.run(input, &mut self.values)
            })
            .is_ok()
        {
            greatest = greatest.max(
                self.values
                    .drain(..)
                    .map(|value| u128::from(value as u64))
                    .sum(),
            );
        }
        greatest
    }
}

/// A stream that is decompressed a little ahead of its use.
struct Source {
    stream: Decompressor,
    buffer: Vec<u8>,
    start: usize,
}

impl Source {
    fn new(stream: Decompressor) -> Self {
        Self {
            stream,
            buffer: Vec::new(),
            start: 0,
        }
    }

    /// Lets `decode` take up to `most` bytes.
    fn take(&mut self, most: usize, decode: impl FnOnce(&mut &[u8]) -> Option<()>) -> Result<()> {
        if self.buffer.len() - self.start < most {
            self.buffer.drain(..std::mem::take(&mut self.start));
            let wanted = (most - self.buffer.len() + REFILL_BYTES) as u64;
            let mut more = self.stream.by_ref().take(wanted);
            more.read_to_end(&mut self.buffer).map_err(unreadable)?;
        }
        let mut rest = &self.buffer[self.start..];
        decode(&mut rest).ok_or_else(|| unreadable("a column's numbers are damaged"))?;
        self.start = self.buffer.len() - rest.len();
        Ok(())
    }
}
