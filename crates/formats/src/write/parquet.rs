//! Batches become one Parquet file.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lakehead_connector::Result;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::{refused, retyped};
use crate::options::Codec;

/// A Parquet file in the making. It holds its rows encoded.
pub struct ParquetEncoder {
    schema: SchemaRef,
    writer: ArrowWriter<Vec<u8>>,
}

impl ParquetEncoder {
    pub(super) fn new(schema: SchemaRef, codec: Codec) -> Result<Self> {
        let compression = match codec {
            Codec::None => Compression::UNCOMPRESSED,
            Codec::Snappy => Compression::SNAPPY,
            Codec::Gzip => Compression::GZIP(Default::default()),
            Codec::Zstd => Compression::ZSTD(Default::default()),
        };
        let properties = WriterProperties::builder().set_compression(compression);
        let writer =
            ArrowWriter::try_new(Vec::new(), Arc::clone(&schema), Some(properties.build()));
        Ok(Self {
            schema,
            writer: writer.map_err(refused)?,
        })
    }

    /// Adds rows, which have the encoder's columns in order.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.writer
            .write(&retyped(batch, &self.schema)?)
            .map_err(refused)
    }

    /// The file's bytes.
    pub fn finish(self) -> Result<Vec<u8>> {
        self.writer.into_inner().map_err(refused)
    }
}
