//! A join whose build side does not fit in memory. Both sides are cut into parts by their keys, and
//! each pair of parts is joined on its own.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take};
use arrow::datatypes::SchemaRef;
use async_stream::try_stream;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use futures::Stream;
use lakehead_store::{Spill, Spilled};

use super::index::hashes;
use super::spec::{Join, Keep, Side};
use super::table::Table;
use crate::batches::{batch_of, compacted};
use crate::error::Failure;
use crate::memory::Holding;

pub(super) const PARTS: usize = 64;
/// So many bytes of rows are cut up at once, so that no piece is tiny.
const CUT_BYTES: usize = 4 << 20;

/// One side, on the disk.
pub(super) struct Parts {
    join: Arc<Join>,
    side: Side,
    spill: Spill,
    pieces: Mutex<Vec<Vec<Spilled>>>,
}

/// What one worker has yet to write to some [`Parts`].
#[derive(Default)]
pub(super) struct Pending {
    batches: Vec<RecordBatch>,
    bytes: usize,
}

impl Parts {
    pub(super) fn new(join: &Arc<Join>, side: Side) -> Result<Self> {
        Ok(Self {
            join: Arc::clone(join),
            side,
            spill: Spill::new().map_err(Failure::from)?,
            pieces: Mutex::new(vec![Vec::new(); PARTS]),
        })
    }

    pub(super) fn push(&self, batch: RecordBatch, pending: &mut Pending) -> Result<()> {
        pending.bytes += batch.get_array_memory_size().max(batch.num_rows());
        pending.batches.push(batch);
        if pending.bytes < CUT_BYTES {
            Ok(())
        } else {
            self.flush(pending)
        }
    }

    pub(super) fn flush(&self, pending: &mut Pending) -> Result<()> {
        let batches = std::mem::take(pending).batches;
        let Some(first) = batches.first() else {
            return Ok(());
        };
        let rows = concat_batches(first.schema_ref(), &batches)?;
        // The index of a part takes other hashes, of which no bit is then the same for all its rows.
        let hashes = hashes(&self.join.keys_of(self.side, &rows)?, rows.num_rows(), 1)?;
        let mut chosen = vec![Vec::new(); PARTS];
        for (row, hash) in hashes.into_iter().enumerate() {
            chosen[(hash >> 32) as usize % PARTS].push(row as u32);
        }
        for (part, chosen) in chosen
            .into_iter()
            .enumerate()
            .filter(|(_, rows)| !rows.is_empty())
        {
            let chosen = UInt32Array::from(chosen);
            let columns = rows
                .columns()
                .iter()
                .map(|column| compacted(&take(column, &chosen, None)?));
            let piece = batch_of(
                rows.schema_ref(),
                columns.collect::<Result<_>>()?,
                chosen.len(),
            )?;
            let piece = self.spill.write(&[piece]).map_err(Failure::from)?;
            self.pieces.lock().unwrap_or_else(PoisonError::into_inner)[part].push(piece);
        }
        Ok(())
    }

    fn take(&self, part: usize) -> Vec<Spilled> {
        std::mem::take(&mut self.pieces.lock().unwrap_or_else(PoisonError::into_inner)[part])
    }
}

fn read(piece: &Spilled) -> Result<RecordBatch> {
    Ok(piece.read().map_err(Failure::from)?.remove(0))
}

/// The rows that one part gives. If even its build side is too large, as when many rows have one
/// key, that is taken a share at a time, and each share meets all of the probe side.
pub(super) fn join_part<'a>(
    [build, probe]: [&'a Parts; 2],
    part: usize,
    schema: &'a SchemaRef,
    task: &'a Arc<TaskContext>,
) -> impl Stream<Item = Result<RecordBatch>> + 'a {
    try_stream! {
        let (join, (ours, theirs)) = (&build.join, (build.take(part), probe.take(part)));
        let mut ours = ours.iter().map(read).peekable();
        let mut matched = vec![Vec::new(); theirs.len()];
        loop {
            let (mut share, mut memory) = (Vec::new(), Holding::new(task));
            while let Some(batch) = ours.next_if(|next| next.iter().all(|next| memory.admits(next)) || share.is_empty()) {
                share.push(batch?);
            }
            let table = Table::new(join, schema, share, memory, task.session_config().batch_size())?;
            let is_last = ours.peek().is_none();
            for (piece, matched) in theirs.iter().zip(&mut matched) {
                let rows = read(piece)?;
                let keeps_rows = join.kind.probe != Keep::None;
                matched.resize(if keeps_rows { rows.num_rows() } else { 0 }, false);
                for await pairs in table.probe(&rows, matched) {
                    yield pairs?;
                }
                if is_last && keeps_rows {
                    yield join.lone_rows(Side::Probe, &rows, |row| matched[row])?;
                }
            }
            for rows in table.lone_rows() {
                yield rows?;
            }
            if is_last {
                break;
            }
        }
    }
}
