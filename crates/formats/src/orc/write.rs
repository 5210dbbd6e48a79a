//! Batches become one ORC file.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lakehead_connector::{Error, Result};
use orc_rust::compression::CompressionType;
use orc_rust::error::OrcError;

use super::tail::mark_gregorian;
use crate::guard::refused;
use crate::options::Codec;

pub(crate) fn encode(
    columns: &SchemaRef,
    codec: Codec,
    batches: Vec<RecordBatch>,
) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let builder = orc_rust::ArrowWriterBuilder::new(&mut bytes, Arc::clone(columns));
    let builder = match codec {
        Codec::None => builder,
        Codec::Snappy => builder.with_compression(CompressionType::Snappy),
        Codec::Gzip => builder.with_compression(CompressionType::Zlib),
        Codec::Zstd => builder.with_compression(CompressionType::Zstd),
    };
    let mut writer = builder.try_build().map_err(refused)?;
    for batch in batches {
        writer.write(&batch).map_err(|error| match error {
                OrcError::EncodeTimestamp { .. } => Error::unsupported(
                    "ORC cannot hold a timestamp within the last second of 1969. Round it, or write Parquet.",
                ),
                other => refused(other),
            })?;
    }
    writer.close().map_err(refused)?;
    mark_gregorian(&mut bytes).ok_or_else(|| refused("the file has no postscript"))?;
    Ok(bytes)
}
