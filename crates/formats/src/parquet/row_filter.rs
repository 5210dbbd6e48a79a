//! Late decoding: first the columns that the hints test, and the others only for rows that pass.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::FilterBuilder;
use async_stream::try_stream;
use futures::{Stream, TryStreamExt};
use lakehead_connector::{Counter, ReadContext, Result, Sieve};
use parquet::arrow::arrow_reader::RowSelection;

use super::Decoder;
use super::prune::Chosen;
use crate::guard::unreadable;

/// Fewer rows than this are not worth a second pass, and more are too many to hold at once.
const FILTERED_ROWS: RangeInclusive<usize> = 4096..=4 << 20;

/// The sieves to apply to a row group of which `rows` rows are chosen.
pub(super) fn sieves(cx: &ReadContext, rows: usize) -> Vec<Sieve> {
    match FILTERED_ROWS.contains(&rows) {
        true => cx.hints().sieves(rows),
        false => Vec::new(),
    }
}

/// The rows of a row group that have passed so far.
struct Survivors {
    chosen: Chosen,
    rows: usize,
    /// Their columns that are decoded already, by position in the file.
    decoded: BTreeMap<usize, ArrayRef>,
}

impl Survivors {
    fn lack(&self, positions: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut lacking: Vec<_> = positions
            .into_iter()
            .filter(|position| !self.decoded.contains_key(position))
            .collect();
        lacking.sort_unstable();
        lacking
    }

    fn retain(&mut self, kept: &BooleanArray) -> Result<()> {
        let filter = FilterBuilder::new(kept).optimize().build();
        for column in self.decoded.values_mut() {
            *column = filter.filter(column)?;
        }
        let kept = RowSelection::from_boolean_buffer(kept.values().clone());
        self.chosen.rows = Some(match &self.chosen.rows {
            Some(before) => before.and_then(&kept),
            None => kept,
        });
        self.rows = filter.count();
        Ok(())
    }
}

impl Decoder {
    /// The batches of the `rows` rows that are `chosen`, less many that fail the `sieves`.
    pub(super) fn filtered(
        self,
        chosen: Chosen,
        rows: usize,
        sieves: Vec<Sieve>,
    ) -> impl Stream<Item = Result<RecordBatch>> {
        try_stream! {
            let mut survivors = Survivors { chosen, rows, decoded: BTreeMap::new() };
            for sieve in &sieves {
                self.apply_sieve(&mut survivors, sieve).await?;
                if survivors.rows == 0 {
                    break;
                }
            }
            self.cx.metrics().add(Counter::RowsSieved, rows - survivors.rows);
            if survivors.rows == 0 {
                return;
            }
            let (stored, mut done) = (self.binding.stored(), 0);
            for await late in self.fetched(&survivors.lack(stored.to_vec()), survivors.chosen.clone(), self.batch_size) {
                let (_, late, rows) = late?.into_parts();
                if done + rows > survivors.rows {
                    Err(unreadable("its columns differ in length"))?;
                }
                let mut late = late.into_iter();
                let early = |position| survivors.decoded.get(position).map(|values| values.slice(done, rows));
                let columns: Vec<_> = stored.iter().filter_map(|position| early(position).or_else(|| late.next())).collect();
                done += rows;
                yield self.binding.assemble(&columns, rows)?;
            }
        }
    }

    async fn apply_sieve(&self, survivors: &mut Survivors, sieve: &Sieve) -> Result<()> {
        let lacking = survivors.lack(self.binding.positions(sieve.columns()));
        // With no column left to spare, whoever gave the hint can as well apply it.
        if survivors.decoded.len() + lacking.len() == self.binding.stored().len() {
            return Ok(());
        }
        if !lacking.is_empty() {
            let batches = self.fetched(&lacking, survivors.chosen.clone(), survivors.rows);
            let batch = match <[_; 1]>::try_from(batches.try_collect::<Vec<_>>().await?) {
                Ok([batch]) if batch.num_rows() == survivors.rows => batch,
                _ => return Err(unreadable("a row group lacks some of its rows")),
            };
            survivors
                .decoded
                .extend(lacking.into_iter().zip(batch.into_parts().1));
        }
        let kept = sieve.keep(&self.binding.assemble_only(
            sieve.columns(),
            &survivors.decoded,
            survivors.rows,
        )?);
        // Skipping a few rows here and there takes longer than decoding them.
        match kept.true_count() * 2 <= survivors.rows {
            true => survivors.retain(&kept),
            false => Ok(()),
        }
    }
}
