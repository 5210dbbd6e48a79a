//! Batches become one Parquet file.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use arrow::row::{RowConverter, SortField};
use foldhash::fast::RandomState;
use lakehead_connector::Result;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{
    DEFAULT_MAX_ROW_GROUP_ROW_COUNT, WriterProperties, WriterPropertiesBuilder,
};

use super::retyped;
use crate::guard::refused;
use crate::options::Codec;

/// A column is judged by this many of its first values.
const SAMPLED_ROWS: usize = 1024;
/// A dictionary pays if each of its values is used this often, and its page holds this many.
const LEAST_USES: usize = 8;
const MAX_VALUES: usize = 128 << 10;
/// Among more, one that starts with only nulls gets no dictionary, which takes memory even if empty.
const MANY_COLUMNS: usize = 500;
/// The share of absent values that a bloom filter lets through.
const FALSE_POSITIVES: f64 = 0.02;
/// Where single rows are sought, a page has no more than these, since it is decompressed whole.
const SOUGHT_PAGE_ROWS: usize = 8192;

/// A Parquet file in the making. It holds its rows encoded.
pub struct ParquetEncoder {
    schema: SchemaRef,
    properties: WriterPropertiesBuilder,
    /// The most values that a column's dictionary is worth having for.
    max_values: usize,
    /// Started by the first rows, which show where a dictionary would be wasted.
    writer: Option<ArrowWriter<Vec<u8>>>,
}

impl ParquetEncoder {
    /// An encoder for about so many `rows`, if that is known.
    pub(super) fn new(
        schema: SchemaRef,
        codec: Codec,
        sought: &[String],
        rows: Option<usize>,
    ) -> Self {
        let mut properties = WriterProperties::builder().set_compression(match codec {
            Codec::None => Compression::UNCOMPRESSED,
            Codec::Snappy => Compression::SNAPPY,
            Codec::Gzip => Compression::GZIP(Default::default()),
            Codec::Zstd => Compression::ZSTD(Default::default()),
        });
        let values = rows
            .unwrap_or(usize::MAX)
            .clamp(1, DEFAULT_MAX_ROW_GROUP_ROW_COUNT);
        for column in sought {
            properties = properties
                .set_data_page_row_count_limit(SOUGHT_PAGE_ROWS)
                .set_column_bloom_filter_fpp(column.as_str().into(), FALSE_POSITIVES)
                .set_column_bloom_filter_max_ndv(column.as_str().into(), values as u64);
        }
        Self {
            max_values: rows.map_or(MAX_VALUES, |rows| MAX_VALUES.min(rows / LEAST_USES)),
            schema,
            properties,
            writer: None,
        }
    }

    /// Adds rows, which have the encoder's columns in order.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = retyped(batch, &self.schema)?;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => none.insert(start(&batch, self.properties.clone(), self.max_values)?),
        };
        writer.write(&batch).map_err(refused)
    }

    /// Takes the start of the file, as far as it is encoded. The writer counts its offsets itself.
    pub(super) fn take_encoded(&mut self) -> Vec<u8> {
        self.writer
            .as_mut()
            .map(|writer| std::mem::take(writer.inner_mut()))
            .unwrap_or_default()
    }

    /// The file's bytes.
    pub fn finish(self) -> Result<Vec<u8>> {
        let empty = || start(&RecordBatch::new_empty(self.schema), self.properties, 0);
        self.writer
            .map_or_else(empty, Ok)?
            .into_inner()
            .map_err(refused)
    }
}

fn start(
    first: &RecordBatch,
    mut properties: WriterPropertiesBuilder,
    max_values: usize,
) -> Result<ArrowWriter<Vec<u8>>> {
    for (field, column) in first.schema_ref().fields().iter().zip(first.columns()) {
        let is_sparse = first.num_columns() > MANY_COLUMNS && column.null_count() == column.len();
        if is_sparse || distinct_values(column).is_some_and(|count| count > max_values) {
            properties =
                properties.set_column_dictionary_enabled(field.name().as_str().into(), false);
        }
    }
    ArrowWriter::try_new(Vec::new(), first.schema(), Some(properties.build())).map_err(refused)
}

/// About how many different values a column has, by how often its first ones repeat. That says
/// little if most of them do.
fn distinct_values(column: &ArrayRef) -> Option<usize> {
    let is_judged = column.len() >= SAMPLED_ROWS && !column.data_type().is_nested();
    let sample = is_judged.then(|| column.slice(0, SAMPLED_ROWS))?;
    let converter = RowConverter::new(vec![SortField::new(column.data_type().clone())]).ok()?;
    let values = converter.convert_columns(&[sample]).ok()?;
    let distinct = HashSet::<_, RandomState>::from_iter(&values).len();
    let (pairs, repeats) = (SAMPLED_ROWS * SAMPLED_ROWS / 2, SAMPLED_ROWS - distinct);
    (repeats < SAMPLED_ROWS / 2).then(|| pairs / repeats.max(1))
}
