//! Decodes a row group from bytes that are fetched at once.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_stream::try_stream;
use futures::Stream;
use lakehead_connector::Result;
use parquet::DecodeResult;
use parquet::arrow::push_decoder::ParquetPushDecoderBuilder;

use super::footer::Footer;
use super::sizes;
use crate::guard::unreadable;
use crate::input::Input;

pub(super) fn fetch(
    builder: ParquetPushDecoderBuilder,
    input: Input,
    footer: Arc<Footer>,
    row_group: usize,
) -> impl Stream<Item = Result<RecordBatch>> {
    try_stream! {
        let mut decoder = builder.build().map_err(unreadable)?;
        loop {
            match decoder.try_decode().map_err(unreadable)? {
                DecodeResult::NeedsData(ranges) => {
                    let bytes = input.read_all(&ranges).await?;
                    sizes::check_pages(&bytes, footer.arrow.metadata().row_group(row_group))?;
                    decoder.push_ranges(ranges, bytes).map_err(unreadable)?;
                }
                DecodeResult::Data(batch) => yield batch,
                DecodeResult::Finished => break,
            }
        }
    }
}
