//! Rows of the build side in memory, and the pairs that a batch of the other side makes with them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat, take};
use arrow::datatypes::SchemaRef;
use async_stream::try_stream;
use datafusion::error::Result;
use futures::Stream;

use super::index::KeyIndex;
use super::spec::{Join, Keep, Side, Source};
use crate::batches::{batch_of, compacted};
use crate::memory::Holding;

/// Texts that are picked from more bytes than this are copied. The engine would count all of those
/// bytes for each batch that it holds.
const SHARED_BYTES: usize = 8 << 20;

pub(super) struct Table {
    join: Arc<Join>,
    rows: RecordBatch,
    pub(super) index: Arc<KeyIndex>,
    /// One for each row, if the join keeps any of them on their own.
    matched: Vec<AtomicBool>,
    batch_size: usize,
    _memory: Holding,
}

/// A row of the build side and a row of the probe side for each pair.
type Pairs = [Vec<u32>; 2];

impl Table {
    pub(super) fn new(
        join: &Arc<Join>,
        schema: &SchemaRef,
        batches: Vec<RecordBatch>,
        memory: Holding,
        batch_size: usize,
    ) -> Result<Self> {
        let rows = concatenated(schema, batches)?;
        let index = KeyIndex::new(
            &join.keys_of(Side::Build, &rows)?,
            rows.num_rows(),
            join.nulls_match,
        )?;
        let tracked = if join.kind.build == Keep::None {
            0
        } else {
            rows.num_rows()
        };
        Ok(Self {
            join: Arc::clone(join),
            index: Arc::new(index),
            matched: (0..tracked).map(|_| false.into()).collect(),
            rows,
            batch_size,
            _memory: memory,
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rows.num_rows() == 0
    }

    /// The pairs that `probe` makes. Unless `matched` is empty, it gets the rows that are in any.
    pub(super) fn probe<'a>(
        &'a self,
        probe: &'a RecordBatch,
        matched: &'a mut [bool],
    ) -> impl Stream<Item = Result<RecordBatch>> + 'a {
        try_stream! {
            let Join { kind, sources, schema, .. } = self.join.as_ref();
            for pairs in self.candidates(probe)? {
                let pairs = self.paired(pairs, probe)?;
                let [ours, theirs] = &pairs;
                if !self.matched.is_empty() {
                    // A flag that is only read stays in every core's cache.
                    let flags = ours.iter().map(|&row| &self.matched[row as usize]);
                    flags.filter(|flag| !flag.load(Relaxed)).for_each(|flag| flag.store(true, Relaxed));
                }
                if !matched.is_empty() {
                    theirs.iter().for_each(|&row| matched[row as usize] = true);
                }
                if kind.pairs && !ours.is_empty() {
                    yield self.gathered(&pairs.map(UInt32Array::from), probe, sources, schema)?;
                }
                tokio::task::consume_budget().await;
            }
        }
    }

    /// Its rows that come out on their own, once every probe has ended.
    pub(super) fn lone_rows(&self) -> impl Iterator<Item = Result<RecordBatch>> {
        (0..self.matched.len())
            .step_by(self.batch_size)
            .map(|start| {
                let rows = self
                    .rows
                    .slice(start, self.batch_size.min(self.matched.len() - start));
                let lone = self.join.lone_rows(Side::Build, &rows, |row| {
                    self.matched[start + row].load(Relaxed)
                })?;
                let columns = lone.columns().iter().map(unshared).collect::<Result<_>>()?;
                batch_of(lone.schema_ref(), columns, lone.num_rows())
            })
    }

    /// The pairs with equal keys, about a batch at a time.
    fn candidates<'a>(
        &'a self,
        probe: &RecordBatch,
    ) -> Result<Box<dyn Iterator<Item = Pairs> + Send + 'a>> {
        let Join {
            kind,
            keys,
            pairing,
            ..
        } = self.join.as_ref();
        let only_marks = !kind.pairs && pairing.is_none();
        if keys.is_empty() && !only_marks {
            return Ok(Box::new(self.all_pairs(probe.num_rows())));
        }
        let found = self
            .index
            .find(&self.join.keys_of(Side::Probe, probe)?, probe.num_rows())?;
        if self.index.is_unique() || only_marks && kind.build == Keep::None {
            return Ok(Box::new(std::iter::once(found)));
        }
        let [firsts, theirs] = found;
        // Rows with one key are marked together, so the first tells for all.
        let is_due = move |&(first, _): &(u32, u32)| {
            !(only_marks && self.matched[first as usize].load(Relaxed))
        };
        let mut starts = firsts.into_iter().zip(theirs).filter(is_due);
        let mut next = None;
        Ok(Box::new(std::iter::from_fn(move || {
            let [mut ours, mut theirs] = [(); 2].map(|()| Vec::with_capacity(self.batch_size));
            while ours.len() < self.batch_size
                && let Some((row, other)) = next.or_else(|| starts.next())
            {
                ours.push(row);
                theirs.push(other);
                next = self.index.after(row).map(|row| (row, other));
            }
            (!ours.is_empty()).then_some([ours, theirs])
        })))
    }

    fn all_pairs(&self, probe_rows: usize) -> impl Iterator<Item = Pairs> + use<> {
        let (rows, step) = (
            self.rows.num_rows(),
            (self.batch_size / probe_rows.max(1)).max(1),
        );
        (0..rows).step_by(step).map(move |start| {
            let [mut ours, mut theirs] = [Vec::new(), Vec::new()];
            for row in start..rows.min(start + step) {
                ours.resize(ours.len() + probe_rows, row as u32);
                theirs.extend(0..probe_rows as u32);
            }
            [ours, theirs]
        })
    }

    /// Those of `pairs` that meet the rest of the join's condition.
    fn paired(&self, pairs: Pairs, probe: &RecordBatch) -> Result<Pairs> {
        let Some(pairing) = self.join.pairing.as_ref().filter(|_| !pairs[0].is_empty()) else {
            return Ok(pairs);
        };
        let pairs = pairs.map(UInt32Array::from);
        let rows = self.gathered(&pairs, probe, &pairing.sources, &pairing.schema)?;
        let truths = pairing
            .condition
            .evaluate(&rows)?
            .into_array(rows.num_rows())?;
        let kept = match truths
            .as_boolean_opt()
            .map(|truths| truths.clone().into_parts())
        {
            Some((truths, Some(nulls))) => &truths & nulls.inner(),
            Some((truths, None)) => truths,
            // A bare NULL has no type.
            None => return Ok(Pairs::default()),
        };
        Ok(pairs.map(|rows| kept.set_indices().map(|pair| rows.value(pair)).collect()))
    }

    fn gathered(
        &self,
        pairs: &[UInt32Array; 2],
        probe: &RecordBatch,
        sources: &[Source],
        schema: &SchemaRef,
    ) -> Result<RecordBatch> {
        let [ours, theirs] = pairs;
        let is_in_place = |all, (&row, place)| all & (row == place);
        let is_whole = theirs.len() == probe.num_rows()
            && theirs.values().iter().zip(0..).fold(true, is_in_place);
        let column = |&(side, position): &Source| match side {
            Side::Build => unshared(&take(self.rows.column(position), ours, None)?),
            Side::Probe if is_whole => Ok(Arc::clone(probe.column(position))),
            Side::Probe => Ok(take(probe.column(position), theirs, None)?),
        };
        batch_of(
            schema,
            sources.iter().map(column).collect::<Result<_>>()?,
            ours.len(),
        )
    }
}

fn unshared(column: &ArrayRef) -> Result<ArrayRef> {
    match column.get_buffer_memory_size() > SHARED_BYTES {
        true => compacted(column),
        false => Ok(Arc::clone(column)),
    }
}

/// One column at a time, so that no more than one is ever held twice.
fn concatenated(schema: &SchemaRef, batches: Vec<RecordBatch>) -> Result<RecordBatch> {
    if batches.is_empty() {
        return Ok(RecordBatch::new_empty(Arc::clone(schema)));
    }
    let rows = batches.iter().map(RecordBatch::num_rows).sum();
    let mut batches: Vec<_> = batches
        .into_iter()
        .map(|batch| batch.into_parts().1.into_iter())
        .collect();
    let column = |_| {
        let parts: Vec<_> = batches.iter_mut().filter_map(Iterator::next).collect();
        Ok(concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?)
    };
    batch_of(
        schema,
        schema.fields().iter().map(column).collect::<Result<_>>()?,
        rows,
    )
}
