//! Batches become one Parquet file.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::rank;
use arrow::datatypes::SchemaRef;
use lakehead_connector::Result;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::{refused, retyped};
use crate::options::Codec;

/// A column is judged by this many of its first values.
const SAMPLED_ROWS: usize = 1024;
/// With fewer repeats among them, it has too many values for a dictionary page.
const LEAST_REPEATS: usize = 4;

/// A Parquet file in the making. It holds its rows encoded.
pub struct ParquetEncoder {
    schema: SchemaRef,
    codec: Codec,
    /// Started by the first rows, which show where a dictionary would be wasted.
    writer: Option<ArrowWriter<Vec<u8>>>,
}

impl ParquetEncoder {
    pub(super) fn new(schema: SchemaRef, codec: Codec) -> Self {
        Self {
            schema,
            codec,
            writer: None,
        }
    }

    /// Adds rows, which have the encoder's columns in order.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = retyped(batch, &self.schema)?;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => none.insert(start(&batch, self.codec)?),
        };
        writer.write(&batch).map_err(refused)
    }

    /// The file's bytes.
    pub fn finish(self) -> Result<Vec<u8>> {
        let empty = || start(&RecordBatch::new_empty(self.schema), self.codec);
        self.writer
            .map_or_else(empty, Ok)?
            .into_inner()
            .map_err(refused)
    }
}

fn start(first: &RecordBatch, codec: Codec) -> Result<ArrowWriter<Vec<u8>>> {
    let mut properties = WriterProperties::builder().set_compression(match codec {
        Codec::None => Compression::UNCOMPRESSED,
        Codec::Snappy => Compression::SNAPPY,
        Codec::Gzip => Compression::GZIP(Default::default()),
        Codec::Zstd => Compression::ZSTD(Default::default()),
    });
    for (field, column) in first.schema_ref().fields().iter().zip(first.columns()) {
        if is_distinct(column) {
            properties =
                properties.set_column_dictionary_enabled(field.name().as_str().into(), false);
        }
    }
    ArrowWriter::try_new(Vec::new(), first.schema(), Some(properties.build())).map_err(refused)
}

fn is_distinct(column: &ArrayRef) -> bool {
    let ranks = (column.len() >= SAMPLED_ROWS).then(|| rank(&column.slice(0, SAMPLED_ROWS), None));
    let Some(Ok(mut ranks)) = ranks else {
        return false;
    };
    ranks.sort_unstable();
    ranks.dedup();
    SAMPLED_ROWS - ranks.len() < LEAST_REPEATS
}
