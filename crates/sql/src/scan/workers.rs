//! A few workers take splits from one lazy stream until it ends.

use std::mem::take;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{BatchCoalescer, filter_record_batch};
use arrow::datatypes::SchemaRef;
use async_stream::try_stream;
use futures::stream::{self, Fuse};
use futures::{Stream, StreamExt, TryStreamExt};
use lakehead_connector::{DataFormat, Hints, ReadContext, Result, Splits};
use lakehead_planner::{Query, Split, SplitReader, Table};
use tokio::sync::{Mutex, Semaphore};

use super::Pace;
use crate::typing::rows_with_one_nan;

/// Up to this many rows are read by one worker, so that a limit opens few files, and gives the
/// same rows each time.
pub(super) const SMALL_LIMIT: usize = 100_000;
/// How many splits a worker reads at once where they mostly wait for a network.
const REMOTE_SPLITS: usize = 8;

/// What a scan is to do.
#[derive(Clone)]
pub(super) struct Work {
    pub(super) table: Table,
    pub(super) query: Query,
    pub(super) columns: SchemaRef,
    pub(super) preferred_format: DataFormat,
    pub(super) cx: ReadContext,
    pub(super) pace: Arc<Pace>,
    /// Those of the hints that no filter applies soon, for sources that pass them over.
    pub(super) learned: Hints,
}

/// One run of a scan, which its workers share.
pub(super) struct Run {
    pub(super) work: Work,
    /// Planned when the first worker asks for a split.
    plan: Mutex<Option<(Fuse<Splits<Split>>, SplitReader)>>,
    /// Where the first rows may spare the rest, one worker starts, and each split that it ends
    /// lets another in. It is closed once all may work.
    gate: Semaphore,
}

/// Lets every worker in when one is done, or is dropped.
struct Turn(Arc<Run>);

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.gate.close();
    }
}

impl Run {
    pub(super) fn new(work: Work) -> Arc<Self> {
        let gate = Semaphore::new(1);
        if work.query.order.is_none() {
            gate.close();
        }
        Arc::new(Self {
            work,
            plan: Mutex::default(),
            gate,
        })
    }

    /// One worker's rows.
    pub(super) fn rows(self: Arc<Self>) -> impl Stream<Item = Result<RecordBatch>> {
        try_stream! {
            let Work { query, columns, cx, pace, learned, .. } = &self.work;
            let _turn = (self.gate.acquire().await, Turn(Arc::clone(&self)));
            let mut rows_wanted = query.limit.unwrap_or(usize::MAX);
            let Some(first) = self.next_split().await? else { return };
            let is_remote = first.0.is_remote() && rows_wanted > SMALL_LIMIT;
            let splits = stream::iter([Ok(first)]).chain(Arc::clone(&self).splits());
            let readers = splits.map_ok(|(split, reader)| self.read(&split, &reader)).boxed();
            let mut batches = match is_remote {
                true => readers.try_flatten_unordered(REMOTE_SPLITS).boxed(),
                false => readers.try_flatten().boxed(),
            };
            // Small files and fine sieves give small batches, which cost as much as full ones.
            // The first is not held back or copied, since it may be the only one.
            let is_urgent = query.limit.is_some() || query.order.is_some();
            let small = if is_urgent { 0 } else { cx.batch_size() / 8 };
            let mut gathered = BatchCoalescer::new(Arc::clone(columns), cx.batch_size());
            let mut is_first = true;
            while rows_wanted > 0 {
                let Some(mut batch) = batches.try_next().await? else { break };
                let is_light = pace.admits(&batch)?;
                for sieve in learned.sieves(batch.num_rows()) {
                    batch = filter_record_batch(&batch, &sieve.keep(&batch))?;
                }
                rows_wanted = rows_wanted.saturating_sub(batch.num_rows());
                let large = match !take(&mut is_first) && is_light && batch.num_rows() < small {
                    true => gathered.push_batch(batch).map(|()| None)?,
                    false => gathered.finish_buffered_batch().map(|()| Some(batch))?,
                };
                for batch in gathered.next_completed_batch().into_iter().chain(large) {
                    yield batch;
                }
            }
            gathered.finish_buffered_batch()?;
            while let Some(batch) = gathered.next_completed_batch() {
                yield batch;
            }
        }
    }

    fn read(
        &self,
        split: &Split,
        reader: &SplitReader,
    ) -> impl Stream<Item = Result<RecordBatch>> + Unpin + use<'_> {
        let end = stream::poll_fn(|_| {
            self.gate.add_permits(1);
            None.into()
        });
        reader
            .read(split, self.work.preferred_format, &self.work.cx)
            .map(|rows| Ok(rows_with_one_nan(rows?)?))
            .chain(end)
    }

    fn splits(self: Arc<Self>) -> impl Stream<Item = Result<(Split, SplitReader)>> {
        stream::try_unfold(self, |run| async {
            Ok(run.next_split().await?.map(|split| (split, run)))
        })
    }

    async fn next_split(&self) -> Result<Option<(Split, SplitReader)>> {
        let mut plan = self.plan.lock().await;
        let (splits, reader) = match &mut *plan {
            Some(plan) => plan,
            none => {
                let plan = self.work.table.plan(&self.work.query, &self.work.cx)?;
                none.insert((plan.splits.fuse(), plan.reader))
            }
        };
        Ok(splits
            .try_next()
            .await?
            .map(|split| (split, reader.clone())))
    }
}
