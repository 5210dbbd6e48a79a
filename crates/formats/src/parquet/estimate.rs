//! What a footer tells of all the file's rows, by which joins are ordered.

use lakehead_connector::{Estimate, Statistics};
use parquet::basic::{Compression, Type};
use parquet::file::metadata::ColumnChunkMetaData;

use super::footer::Footer;
use super::prune::Column;
use crate::binding::Filtered;

/// A dictionary up to this size hardly compresses, and is likely to have the values of any other chunk.
const SMALL_DICTIONARY_BYTES: i64 = 16 << 10;
/// A larger one than this may have filled up, and lack most values.
const WHOLE_DICTIONARY_BYTES: i64 = 400 << 10;
/// About what a dictionary page takes beside its values.
const DICTIONARY_HEADER_BYTES: i64 = 16;

pub(super) fn estimate(footer: &Footer) -> Estimate {
    let mut estimate = Estimate::of_rows(footer.schema.rows);
    let groups = footer.arrow.metadata().row_groups();
    for (position, field) in footer.schema.columns.iter().enumerate() {
        let fixes = &footer.schema.fixes;
        let Some(column) = Column::new(
            Filtered {
                field,
                position,
                fixes,
            },
            footer,
        ) else {
            continue;
        };
        // Text is cut short in statistics, and they leave a NaN out.
        let data_type = field.data_type();
        if data_type.is_integer() || data_type.is_temporal() || data_type.is_decimal() {
            let each = groups.iter().map(|group| column.in_row_group(group));
            estimate
                .bounds
                .extend(Statistics::bounds(each).map(|bounds| (field.name().clone(), bounds)));
        }
        // Where the groups are sorted by it, each has other values.
        let is_sorted = groups.len() > 1 && {
            let [first, second] = [0, 1].map(|index| column.in_row_group(&groups[index]));
            first
                .max
                .compare(&second.min)
                .is_some_and(|order| order.is_le())
        };
        // The last group is often a small one.
        let full = &groups[..groups.len().saturating_sub(1).max(groups.len().min(1))];
        let counts: Option<Vec<_>> = full
            .iter()
            .map(|group| distinct(group.column(column.leaf), is_sorted))
            .collect();
        let most = counts.and_then(|counts| counts.into_iter().max());
        let count = most.map(|most| {
            if is_sorted {
                most * groups.len() as u64
            } else {
                most
            }
        });
        estimate
            .distinct
            .extend(count.map(|count| (field.name().clone(), count)));
    }
    estimate
}

/// How many different values a chunk has, if that says something of the other chunks.
fn distinct(chunk: &ColumnChunkMetaData, is_sorted: bool) -> Option<u64> {
    let count = chunk
        .statistics()
        .and_then(|known| known.distinct_count_opt())
        .or_else(|| {
            let bytes = chunk
                .data_page_offset()
                .checked_sub(chunk.dictionary_page_offset()?)?;
            let compresses_little = matches!(
                chunk.compression(),
                Compression::UNCOMPRESSED | Compression::SNAPPY
            );
            let most = if is_sorted && compresses_little {
                WHOLE_DICTIONARY_BYTES
            } else {
                SMALL_DICTIONARY_BYTES
            };
            let bytes = (1..=most).contains(&bytes).then_some(bytes)?;
            Some(((bytes - DICTIONARY_HEADER_BYTES).max(0) as u64).div_ceil(value_bytes(chunk)?))
        })?;
    Some(count.max(1)).filter(|&count| count <= chunk.num_values().unsigned_abs() / 4)
}

/// What one value takes in a dictionary, once that is compressed.
fn value_bytes(chunk: &ColumnChunkMetaData) -> Option<u64> {
    match chunk.column_type() {
        Type::INT32 | Type::FLOAT => Some(4),
        // The high bytes of small numbers compress well.
        Type::INT64 => Some(5),
        Type::DOUBLE => Some(8),
        Type::BYTE_ARRAY => {
            let known = chunk.statistics()?;
            Some(4 + (known.min_bytes_opt()?.len() + known.max_bytes_opt()?.len()) as u64 / 2)
        }
        _ => None,
    }
}
