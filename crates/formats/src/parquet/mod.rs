//! Parquet: only the needed columns, of only the row groups and pages that may match.

mod bloom;
mod estimate;
mod fetch;
mod flat;
mod footer;
mod meaning;
mod positions;
mod prune;
mod raw;
mod row_group;
mod rows;
mod sizes;
mod thrift;
mod written;

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_stream::try_stream;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use lakehead_connector::{DataReader, Estimate, ReadContext, Result};
use lakehead_store::blocking;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderBuilder, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::arrow::push_decoder::ParquetPushDecoderBuilder;
use parquet::file::reader::{ChunkReader, Length};

use self::footer::Footer;
use self::positions::Placer;
use self::prune::{Chosen, first_row};
pub use self::raw::ParquetFile;
use self::row_group::RowGroup;
use self::rows::Rows;
pub(crate) use self::written::written_columns;
use crate::binding::Binding;
use crate::guard::{self, unreadable};
use crate::input::{Cursor, Input};
use crate::split::rows_per_batch;
use crate::{FileOptions, FileSchema, FileSplit};

/// Up to this many bytes of a row group are fetched at once. More are read a page at a time.
const MAX_FETCH_BYTES: i64 = 64 << 20;
/// Enough for the header of a page.
const PAGE_HEADER_BYTES: u64 = 4 << 10;

pub(crate) async fn schema(input: &Input, options: &FileOptions) -> Result<FileSchema> {
    let footer = Footer::load(input).await?;
    Ok(footer
        .with_instants(Cow::Borrowed(&footer.schema), options)
        .into_owned())
}

pub(crate) async fn estimate(input: &Input) -> Result<Estimate> {
    let footer = Footer::load(input).await?;
    Ok(footer
        .estimate
        .get_or_init(|| estimate::estimate(&footer))
        .clone())
}

pub(crate) fn read(
    split: Arc<FileSplit>,
    input: Input,
    cx: ReadContext,
) -> impl Stream<Item = Result<RecordBatch>> {
    try_stream! {
        let footer = Footer::load(&input).await?;
        let schema = footer.named_by_id(&split.scan.table.field_ids)?;
        let schema = footer.with_instants(schema, &split.scan.table.options);
        let binding = Arc::new(Binding::new(&split, &schema, false, &cx)?);
        let (footer, chosen) = prune::choose(&input, footer, &split, &binding, cx.metrics()).await?;
        let decoder = Decoder { batch_size: split.scan.batch_size(&cx), split, input, footer, binding, cx };
        for row_group in chosen {
            for await batch in decoder.row_group(row_group) {
                yield batch?;
            }
        }
    }
}

#[derive(Clone)]
struct Decoder {
    split: Arc<FileSplit>,
    input: Input,
    footer: Arc<Footer>,
    binding: Arc<Binding>,
    batch_size: usize,
    cx: ReadContext,
}

impl Decoder {
    fn row_group(&self, chosen: Chosen) -> DataReader<RecordBatch> {
        let row_group = self.footer.arrow.metadata().row_group(chosen.row_group);
        let all = usize::try_from(row_group.num_rows()).unwrap_or(0);
        let rows = chosen.rows.as_ref().map_or(all, RowSelection::row_count);
        let placer = |chosen: &Chosen| {
            self.placer(chosen.row_group, || {
                Rows::new(chosen.rows.as_ref(), all as u32)
            })
        };
        if self.binding.stored().is_empty() {
            let counts = Arc::clone(&self.binding).count(rows, self.batch_size);
            return placed(stream::iter(counts), placer(&chosen));
        }
        let columns = self.mask(self.binding.stored());
        let needed = (0..row_group.num_columns()).filter(|&leaf| columns.leaf_included(leaf));
        let (mut stored, mut decoded) = (0_i64, 0_i64);
        for chunk in needed.map(|leaf| row_group.column(leaf)) {
            let plain = chunk.unencoded_byte_array_data_bytes().unwrap_or(0);
            stored = stored.saturating_add(chunk.compressed_size());
            decoded = decoded.saturating_add(chunk.uncompressed_size().max(plain));
        }
        let fitting = rows_per_batch(all as u64, decoded.unsigned_abs());
        if stored > MAX_FETCH_BYTES || fitting < self.batch_size.min(rows) {
            let decoder = Self {
                batch_size: self.batch_size.min(fitting),
                ..self.clone()
            };
            let placer = placer(&chosen);
            return placed(decoder.paged(chosen), placer);
        }
        if all <= row_group::MAX_ROWS {
            return RowGroup::new(self.clone(), &chosen, all as u32)
                .read()
                .boxed();
        }
        let (decoder, placer) = (self.clone(), placer(&chosen));
        let batches = self.fetched(self.binding.stored(), chosen);
        placed(
            batches.and_then(move |batch| future::ready(decoder.assemble(&batch))),
            placer,
        )
    }

    fn placer(&self, row_group: usize, rows: impl FnOnce() -> Rows) -> Option<Placer> {
        let first = first_row(self.footer.arrow.metadata().row_groups(), row_group);
        Placer::new(&self.split, first, rows)
    }

    /// The columns at `positions` as the file has them, from bytes that are fetched at once.
    fn fetched(
        &self,
        positions: &[usize],
        chosen: Chosen,
    ) -> impl Stream<Item = Result<RecordBatch>> + use<> {
        let row_group = chosen.row_group;
        let builder = ParquetPushDecoderBuilder::new_with_metadata(self.footer.arrow.clone());
        let builder = self
            .configure(builder, positions, chosen)
            .with_batch_size(self.batch_size);
        fetch::fetch(
            builder,
            self.input.clone(),
            Arc::clone(&self.footer),
            row_group,
        )
    }

    fn paged(self, chosen: Chosen) -> impl Stream<Item = Result<RecordBatch>> {
        try_stream! {
            let (input, footer) = (self.input.clone(), self.footer.arrow.clone());
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(input, footer);
            let builder = self.configure(builder, self.binding.stored(), chosen).with_batch_size(self.batch_size);
            let batches = blocking(|| builder.build().map_err(unreadable)).await?;
            let batches = batches.map(move |batch| self.assemble(&batch.map_err(guard::failed)?));
            for await batch in guard::pull(batches) {
                yield batch?;
            }
        }
    }

    fn configure<T>(
        &self,
        builder: ArrowReaderBuilder<T>,
        positions: &[usize],
        chosen: Chosen,
    ) -> ArrowReaderBuilder<T> {
        let builder = builder
            .with_projection(self.mask(positions))
            .with_row_groups(vec![chosen.row_group]);
        match chosen.rows {
            Some(rows) => builder.with_row_selection(rows),
            None => builder,
        }
    }

    fn mask(&self, positions: &[usize]) -> ProjectionMask {
        ProjectionMask::roots(
            self.footer.arrow.parquet_schema(),
            positions.iter().copied(),
        )
    }

    fn assemble(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.binding.assemble(batch.columns(), batch.num_rows())
    }
}

fn placed<'a>(
    batches: impl Stream<Item = Result<RecordBatch>> + Send + 'a,
    placer: Option<Placer>,
) -> BoxStream<'a, Result<RecordBatch>> {
    match placer {
        Some(mut placer) => batches.map(move |batch| placer.place(batch?)).boxed(),
        None => batches.boxed(),
    }
}

impl Length for Input {
    fn len(&self) -> u64 {
        self.size()
    }
}

impl ChunkReader for Input {
    type T = Cursor;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Cursor> {
        Ok(self.cursor(start, PAGE_HEADER_BYTES))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.read_blocking(start, length as u64)?)
    }
}
