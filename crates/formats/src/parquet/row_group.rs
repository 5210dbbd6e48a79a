//! Late decoding: first the columns that the hints test, and the others only for rows that pass.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::iter::once;
use std::ops::Range;
use std::pin::pin;

use arrow::array::{ArrayRef, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use async_stream::try_stream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use lakehead_connector::{Counter, ROW_ID, Result, Sieve};
use parquet::file::page_index::offset_index::PageLocation;

use super::flat::{Chunk, Parts};
use super::prune::Chosen;
use super::rows::Rows;
use super::{Decoder, placed, sizes};
use crate::guard::unreadable;

/// The positions of more rows than this are too many to hold.
pub(super) const MAX_ROWS: usize = 16 << 20;
/// A sieve's pages are kept for the second pass, so it reads no more than this.
const MAX_SIEVED_BYTES: i64 = 64 << 20;
/// Fewer rows than this are not worth a second pass.
const MIN_SIEVED_ROWS: usize = 4096;

pub(super) struct RowGroup {
    decoder: Decoder,
    index: usize,
    all: u32,
    /// Those that have passed so far.
    rows: Rows,
    /// The columns that have been fetched, by position in the file. `None` is left to the library.
    chunks: BTreeMap<usize, Option<Chunk>>,
}

impl RowGroup {
    pub(super) fn new(decoder: Decoder, chosen: &Chosen, all: u32) -> Self {
        Self {
            decoder,
            index: chosen.row_group,
            all,
            rows: Rows::new(chosen.rows.as_ref(), all),
            chunks: BTreeMap::new(),
        }
    }

    /// The chosen rows, less many that fail the hints.
    pub(super) fn read(mut self) -> impl Stream<Item = Result<RecordBatch>> {
        try_stream! {
            let (Decoder { binding, cx, .. }, chosen) = (self.decoder.clone(), self.rows.len());
            if chosen >= MIN_SIEVED_ROWS {
                for sieve in cx.hints().sieves(chosen) {
                    self.sift(&sieve).await?;
                }
                cx.metrics().add(Counter::RowsSieved, chosen - self.rows.len());
            }
            if self.rows.len() > 0 {
                self.fetch(binding.stored(), false).await?;
                let placer = self.decoder.placer(self.index, || self.rows.clone());
                let batches = self.batches(binding.stored()).map(|batch| batch.and_then(|(columns, rows)| binding.assemble(&columns, rows)));
                for await batch in placed(batches, placer) {
                    yield batch?;
                }
            }
        }
    }

    async fn sift(&mut self, sieve: &Sieve) -> Result<()> {
        let mut positions: Vec<_> = self.decoder.binding.positions(sieve.columns()).collect();
        positions.sort_unstable();
        let is_lone = positions.len() == 1 && sieve.columns().len() == 1;
        // With no column left to spare, whoever gave the hint can as well apply it.
        if self.rows.len() == 0
            || sieve.columns().iter().any(|column| column == ROW_ID)
            || !is_lone && positions.len() == self.decoder.binding.stored().len()
        {
            return Ok(());
        }
        let group = self.decoder.footer.arrow.metadata().row_group(self.index);
        let leaves = positions
            .iter()
            .filter_map(|&position| self.decoder.footer.flat(position));
        let bytes = leaves.map(|(leaf, _)| group.column(leaf).uncompressed_size());
        if bytes.fold(0, i64::saturating_add) > MAX_SIEVED_BYTES {
            return Ok(());
        }
        self.fetch(&positions, true).await?;
        let (decoder, mut kept) = (
            self.decoder.clone(),
            BooleanBufferBuilder::new(self.rows.len()),
        );
        let test = |columns: Vec<ArrayRef>, rows| -> Result<BooleanBuffer> {
            let columns = positions.iter().copied().zip(columns).collect();
            Ok(sieve.test(
                &decoder
                    .binding
                    .assemble_only(sieve.columns(), &columns, rows)?,
            ))
        };
        if is_lone && let Some(Some(chunk)) = self.chunks.get_mut(&positions[0]) {
            let test = |values: ArrayRef| test(vec![values.clone()], values.len());
            sift_by_codes(chunk, &self.rows, decoder.batch_size, test, &mut kept)?;
        } else {
            let mut batches = pin!(self.batches(&positions));
            while let Some((columns, rows)) = batches.try_next().await? {
                kept.append_buffer(&test(columns, rows)?);
            }
        }
        let kept = kept.finish();
        let count = kept.count_set_bits();
        sieve.record(count, kept.len());
        // Picking most of the rows out takes longer than decoding them all.
        if count * 2 <= self.all as usize {
            self.rows = self.rows.filtered(&kept);
        }
        Ok(())
    }

    /// The columns at `positions` as the file has them, and the number of rows, a batch at a time.
    fn batches<'a>(
        &'a mut self,
        positions: &'a [usize],
    ) -> impl Stream<Item = Result<(Vec<ArrayRef>, usize)>> + 'a {
        let is_left = |position: &usize| matches!(self.chunks.get(position), Some(None));
        let left: Vec<_> = positions.iter().copied().filter(is_left).collect();
        let (rows, size) = (self.rows.len(), self.decoder.batch_size);
        let from_library = if left.is_empty() {
            let counts = (0..rows)
                .step_by(size)
                .map(move |done| Ok((Vec::new(), size.min(rows - done))));
            stream::iter(counts).boxed()
        } else {
            let chosen = Chosen {
                row_group: self.index,
                rows: self.rows.selection(self.all),
            };
            let batches = self.decoder.fetched(&left, chosen);
            batches
                .map_ok(|batch| (batch.columns().to_vec(), batch.num_rows()))
                .boxed()
        };
        try_stream! {
            let (mut done, uneven) = (0, || unreadable("its columns differ in length"));
            for await batch in from_library {
                let (decoded, count) = batch?;
                let (window, mut decoded) = (self.rows.window(done, count).ok_or_else(uneven)?, decoded.into_iter());
                let column = |position| match self.chunks.get_mut(position) {
                    Some(Some(chunk)) => chunk.read(window.clone()),
                    _ => decoded.next().ok_or_else(uneven),
                };
                let columns = positions.iter().map(column).collect::<Result<_>>()?;
                done += count;
                yield (columns, count);
            }
            if done < rows {
                Err(uneven())?;
            }
        }
    }

    /// Fetches, all at once, the flat columns among these that have not been yet.
    async fn fetch(&mut self, positions: &[usize], keeps_pages: bool) -> Result<()> {
        let (footer, mut wanted) = (&self.decoder.footer, Vec::new());
        for &position in positions {
            if let Entry::Vacant(chunk) = self.chunks.entry(position) {
                chunk.insert(None);
                wanted.extend(
                    footer
                        .flat(position)
                        .map(|(leaf, shape)| (position, leaf, shape)),
                );
            }
        }
        let group = footer.arrow.metadata().row_group(self.index);
        let ranges: Vec<_> = wanted
            .iter()
            .map(|&(_, leaf, _)| self.ranges(leaf))
            .collect();
        let mut bytes = self
            .decoder
            .input
            .read_all(&ranges.concat())
            .await?
            .into_iter();
        for ((position, leaf, shape), ranges) in wanted.into_iter().zip(ranges) {
            let bytes: Vec<_> = bytes.by_ref().take(ranges.len()).collect();
            if sizes::check_pages(&bytes, group)?.are_plain_or_coded(group.column(leaf)) {
                let (parts, locations) = (
                    Parts(ranges.into_iter().zip(bytes).collect()),
                    self.locations(leaf),
                );
                let mut chunk = Chunk::new(
                    parts,
                    group.column(leaf),
                    shape,
                    self.all,
                    locations.cloned(),
                )?;
                chunk.keeps_pages = keeps_pages;
                self.chunks.insert(position, Some(chunk));
            }
        }
        Ok(())
    }

    fn locations(&self, leaf: usize) -> Option<&Vec<PageLocation>> {
        let offsets = self.decoder.footer.arrow.metadata().offset_index()?;
        Some(offsets.get(self.index)?.get(leaf)?.page_locations()).filter(|pages| !pages.is_empty())
    }

    /// A column's dictionary and the pages that hold wanted rows, or else all of it.
    fn ranges(&self, leaf: usize) -> Vec<Range<u64>> {
        let group = self.decoder.footer.arrow.metadata().row_group(self.index);
        let (start, length) = group.column(leaf).byte_range();
        let (Some(pages), Rows::Some(rows)) = (self.locations(leaf), &self.rows) else {
            return once(start..start + length).collect();
        };
        let mut ranges = Vec::from_iter(once(start..pages[0].offset as u64));
        let ends = pages
            .iter()
            .skip(1)
            .map(|page| page.first_row_index)
            .chain([i64::MAX]);
        for (page, end) in pages.iter().zip(ends) {
            let first = rows.partition_point(|&row| i64::from(row) < page.first_row_index);
            if rows.get(first).is_some_and(|&row| i64::from(row) < end) {
                let range =
                    page.offset as u64..page.offset as u64 + page.compressed_page_size as u64;
                match ranges.last_mut() {
                    Some(last) if last.end == range.start => last.end = range.end,
                    _ => ranges.push(range),
                }
            }
        }
        ranges.retain(|range| !range.is_empty());
        ranges
    }
}

/// Where a dictionary has fewer values than there are rows, each value is tested once.
fn sift_by_codes(
    chunk: &mut Chunk,
    rows: &Rows,
    batch_size: usize,
    test: impl Fn(ArrayRef) -> Result<BooleanBuffer>,
    kept: &mut BooleanBufferBuilder,
) -> Result<()> {
    let mut verdicts: Option<Vec<bool>> = None;
    for window in rows.windows(batch_size) {
        for piece in chunk.pieces(window)? {
            let Some(codes) = piece
                .codes()
                .filter(|_| piece.dictionary_len() * 2 <= rows.len())
            else {
                kept.append_buffer(&test(piece.into_array()?)?);
                continue;
            };
            let verdicts = match &mut verdicts {
                Some(verdicts) => verdicts,
                none => none.insert(test(piece.dictionary()?)?.iter().collect()),
            };
            kept.append_buffer(&passing(codes, verdicts));
        }
    }
    Ok(())
}

fn passing(codes: &[u32], verdicts: &[bool]) -> BooleanBuffer {
    let byte = |codes: &[u32]| {
        codes.iter().rfold(0, |bits, &code| {
            bits << 1 | u8::from(verdicts[code as usize])
        })
    };
    let (whole, rest) = codes.as_chunks::<8>();
    let bytes: Vec<u8> = whole
        .iter()
        .map(|codes| byte(codes))
        .chain([byte(rest)])
        .collect();
    BooleanBuffer::new(bytes.into(), 0, codes.len())
}
