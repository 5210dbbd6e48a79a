//! Bloom filters, which rule out single values that lie between a row group's bounds.
//!
//! A filter is a header and blocks of 256 bits. A value's hash picks the one block that tells of it.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use futures::future::try_join_all;
use lakehead_connector::{Comparison, Predicate, Statistics, Value, Zone};
use lakehead_store::is_url;
use parquet::basic::Type;
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use twox_hash::XxHash64;

use super::prune::Column;
use super::thrift::Thrift;
use crate::input::Input;

const BLOCK_BYTES: u64 = 32;
const MAX_HEADER_BYTES: u64 = 32;
/// For up to this many values only their blocks are read, where a read is no request.
const FEW_VALUES: usize = 16;

/// What the filters of one row group say of the values that a query seeks.
pub(super) struct Blooms<'a>(Vec<Bloom<'a>>);

struct Bloom<'a> {
    column: &'a str,
    physical: Type,
    /// Values that the column does not have, as they are hashed.
    absent: HashSet<Vec<u8>>,
}

impl<'a> Blooms<'a> {
    /// A filter that cannot be read is left out, so it rules nothing out.
    pub(super) async fn fetch(
        input: &Input,
        row_group: &RowGroupMetaData,
        columns: &[Column<'a>],
        predicates: &[Predicate],
    ) -> Self {
        let mut blooms = Vec::new();
        for column in columns {
            let (field, chunk) = (column.filtered.field, row_group.column(column.leaf));
            let stored = column.converter.arrow_field().data_type();
            if chunk.bloom_filter_offset().is_none() || !hashes_alike(stored, field.data_type()) {
                continue;
            }
            let (column, physical) = (field.name(), chunk.column_type());
            let values = sought(predicates, column).into_iter();
            let values = Vec::from_iter(values.filter_map(|value| hashed(value, physical)));
            if !values.is_empty()
                && let Some(absent) = absent(input, chunk, values).await
            {
                blooms.push(Bloom {
                    column,
                    physical,
                    absent,
                });
            }
        }
        Self(blooms)
    }

    /// `zone`, with these filters added.
    pub(super) fn over<'z, Z: Zone>(&'z self, zone: &'z Z) -> WithBlooms<'z, Z> {
        WithBlooms {
            zone,
            blooms: &self.0,
        }
    }
}

/// Those of `values` that the filter of `chunk` rules out.
async fn absent(
    input: &Input,
    chunk: &ColumnChunkMetaData,
    values: Vec<Vec<u8>>,
) -> Option<HashSet<Vec<u8>>> {
    let start = u64::try_from(chunk.bloom_filter_offset()?).ok()?;
    let read = |skip: u64, length: u64| input.read(start + skip..start + skip + length);
    let stated = chunk
        .bloom_filter_length()
        .map(|length| length.unsigned_abs().into());
    let by_block = values.len() <= FEW_VALUES && !is_url(&input.file().path);
    let first = stated.filter(|_| !by_block).unwrap_or(MAX_HEADER_BYTES);
    let mut bytes = read(0, first).await.ok()?;
    let (header, count) = header(&bytes)?;
    let length = header + count * BLOCK_BYTES;
    if stated.is_some_and(|stated| stated != length) {
        return None;
    }
    let places = values
        .iter()
        .map(|value| header + (((XxHash64::oneshot(0, value) >> 32) * count) >> 32) * BLOCK_BYTES);
    let blocks = if by_block {
        try_join_all(places.map(|place| read(place, BLOCK_BYTES)))
            .await
            .ok()?
    } else {
        if first < length {
            bytes = read(0, length).await.ok()?;
        }
        places
            .map(|place| bytes.slice(place as usize..(place + BLOCK_BYTES) as usize))
            .collect()
    };
    let absent = values
        .into_iter()
        .zip(blocks)
        .filter(|(value, block)| !Sbbf::new(block).check(&value[..]));
    Some(absent.map(|(value, _)| value).collect())
}

/// The length of the header that `bytes` start with, and the count of blocks after it.
fn header(bytes: &[u8]) -> Option<(u64, u64)> {
    let (mut thrift, mut size) = (Thrift(bytes), 0);
    thrift.fields(|thrift, id, kind| match id {
        1 => thrift.magnitude().map(|bytes| size = bytes),
        // The algorithm, the hash and the compression, of which Parquet defines one each.
        2..=4 => thrift.fields(|thrift, choice, kind| thrift.skip(kind).filter(|()| choice == 1)),
        _ => thrift.skip(kind),
    })?;
    let is_sound = (1..=u32::MAX.into()).contains(&size) && size.is_multiple_of(BLOCK_BYTES);
    is_sound.then_some(((bytes.len() - thrift.0.len()) as u64, size / BLOCK_BYTES))
}

/// Whether a value of the table's type is the very number or bytes that the writer hashed.
fn hashes_alike(stored: &DataType, table: &DataType) -> bool {
    stored == table
        || stored.is_integer() && table.is_integer()
        || stored.is_string() && table.is_string()
}

/// The values that `column` is tested to equal.
fn sought<'a>(predicates: &'a [Predicate], column: &str) -> Vec<&'a Value> {
    let values = |predicate: &'a Predicate| match predicate {
        Predicate::Compare(name, Comparison::Eq, value) if name == column => vec![value],
        Predicate::In(name, values) if name == column => values.iter().collect(),
        Predicate::And(parts) | Predicate::Or(parts) => sought(parts, column),
        _ => Vec::new(),
    };
    predicates.iter().flat_map(values).collect()
}

/// The bytes that a writer hashes for `value`.
fn hashed(value: &Value, physical: Type) -> Option<Vec<u8>> {
    // Floats are left out: the two zeros, and the NaNs, are equal and hash differently.
    let integer = match *value {
        Value::Int(sought) | Value::Timestamp(sought) => Some(sought),
        Value::UInt(sought) => Some(sought as i64),
        Value::Date(sought) => Some(sought.into()),
        Value::Decimal(sought) => Some(sought as i64),
        _ => None,
    };
    match (physical, integer, value) {
        (Type::INT32, Some(sought), _) => Some((sought as i32).to_le_bytes().into()),
        (Type::INT64, Some(sought), _) => Some(sought.to_le_bytes().into()),
        (Type::BYTE_ARRAY, _, Value::Text(sought)) => Some(sought.as_bytes().into()),
        (Type::BYTE_ARRAY, _, Value::Bytes(sought)) => Some(sought.clone()),
        _ => None,
    }
}

pub(super) struct WithBlooms<'a, Z> {
    zone: &'a Z,
    blooms: &'a [Bloom<'a>],
}

impl<Z: Zone> Zone for WithBlooms<'_, Z> {
    fn statistics(&self, column: &str) -> Statistics {
        self.zone.statistics(column)
    }

    fn may_contain(&self, column: &str, value: &Value) -> bool {
        !self.blooms.iter().any(|bloom| {
            bloom.column == column
                && hashed(value, bloom.physical).is_some_and(|bytes| bloom.absent.contains(&bytes))
        })
    }
}
