//! Reads a file of CSV or JSON.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_stream::try_stream;
use futures::Stream;
use lakehead_connector::{ReadContext, Result};
use lakehead_store::blocking;

use super::parallel;
use super::text_file::TextScan;
use crate::input::Input;
use crate::text::{BLOCK_BYTES, open};
use crate::{FileSplit, Format, csv, json};

pub(super) async fn read(
    split: Arc<FileSplit>,
    input: Input,
    cx: ReadContext,
) -> Result<impl Stream<Item = Result<RecordBatch>>> {
    let start = move || {
        let table = &split.scan.table;
        let text = open(&input, &table.options)?;
        let (binding, decoder) = match table.format {
            Format::Json => json::decoder(text, &split, &cx)?,
            _ => csv::decoder(text, &split, &cx)?,
        };
        Ok((
            Arc::new(TextScan {
                split,
                input,
                binding,
                cx,
            }),
            decoder,
        ))
    };
    let (file, mut decoder) = blocking(start).await?;
    Ok(try_stream! {
        // The start is read in turn, and under a limit so is the rest, which may never be needed.
        let (limit, mut bytes) = (file.split.scan.limit, 0);
        let mut rows_wanted = limit.unwrap_or(usize::MAX);
        while limit.is_some() || bytes < BLOCK_BYTES {
            let reading = Arc::clone(&file);
            let (batch, rest) = blocking(move || {
                let batch = reading.batch(decoder.as_mut(), rows_wanted);
                Ok((batch.map_err(|fault| reading.explain(fault))?, decoder))
            })
            .await?;
            decoder = rest;
            let Some((batch, size)) = batch else { return };
            decoder.report(&file.cx);
            (rows_wanted, bytes) = (rows_wanted - batch.num_rows(), bytes + size);
            yield batch;
        }
        for await batch in parallel::read(file, decoder) {
            yield batch?;
        }
    })
}
