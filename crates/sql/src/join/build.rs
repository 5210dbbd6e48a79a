//! Reads a join's build side on every core: into memory, or if that runs out, onto the disk.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::TryStreamExt;
use futures::future::try_join_all;

use super::index::Learned;
use super::spec::{Join, Side};
use super::spilled::{Parts, Pending};
use super::table::Table;
use crate::batches::compacted_rows;
use crate::memory::Holding;

/// What the workers of the probe side share.
pub(super) struct Built {
    pub(super) rows: BuildSide,
    /// How many of them have yet to end.
    workers: AtomicUsize,
}

pub(super) enum BuildSide {
    InMemory(Table),
    OnDisk { build: Arc<Parts>, probe: Parts },
}

enum Gathered {
    Held(Vec<RecordBatch>, Holding),
    Spilled(Arc<Parts>),
}

impl Built {
    /// Notes that a worker has ended, and returns whether it was the last.
    pub(super) fn leave(&self) -> bool {
        self.workers.fetch_sub(1, Ordering::AcqRel) == 1
    }
}

pub(super) async fn build(
    join: Arc<Join>,
    input: Arc<dyn ExecutionPlan>,
    learned: Learned,
    workers: usize,
    task: Arc<TaskContext>,
) -> Result<Built> {
    let gathered = Arc::new(Mutex::new(Gathered::Held(Vec::new(), Holding::new(&task))));
    let readers = (0..input.output_partitioning().partition_count()).map(|partition| {
        let (join, input, task, gathered) = (
            Arc::clone(&join),
            Arc::clone(&input),
            Arc::clone(&task),
            Arc::clone(&gathered),
        );
        spawned(async move {
            let (mut batches, mut pending) = (input.execute(partition, task)?, Pending::default());
            while let Some(batch) = batches.try_next().await? {
                keep(&batch, &gathered, &join, &mut pending)?;
            }
            Ok(pending)
        })
    });
    let pending = try_join_all(readers).await?;
    let empty = Gathered::Held(Vec::new(), Holding::new(&task));
    let gathered = std::mem::replace(
        &mut *gathered.lock().unwrap_or_else(PoisonError::into_inner),
        empty,
    );
    let rows = match gathered {
        Gathered::Held(batches, memory) => {
            let table = Table::new(
                &join,
                &input.schema(),
                batches,
                memory,
                task.session_config().batch_size(),
            )?;
            learned.get_or_init(|| Arc::downgrade(&table.index));
            BuildSide::InMemory(table)
        }
        Gathered::Spilled(build) => {
            pending
                .into_iter()
                .try_for_each(|mut pending| build.flush(&mut pending))?;
            BuildSide::OnDisk {
                build,
                probe: Parts::new(&join, Side::Probe)?,
            }
        }
    };
    Ok(Built {
        rows,
        workers: workers.into(),
    })
}

fn keep(
    batch: &RecordBatch,
    gathered: &Mutex<Gathered>,
    join: &Arc<Join>,
    pending: &mut Pending,
) -> Result<()> {
    let batch = compacted_rows(batch)?;
    let mut gathered = gathered.lock().unwrap_or_else(PoisonError::into_inner);
    let (parts, earlier) = match &mut *gathered {
        Gathered::Spilled(parts) => (Arc::clone(parts), Vec::new()),
        Gathered::Held(batches, memory) => {
            if memory.admits(&batch) {
                batches.push(batch);
                return Ok(());
            }
            (
                Arc::new(Parts::new(join, Side::Build)?),
                std::mem::take(batches),
            )
        }
    };
    // Memory is given back only once the rows have left it.
    let _held = std::mem::replace(&mut *gathered, Gathered::Spilled(Arc::clone(&parts)));
    drop(gathered);
    earlier
        .into_iter()
        .chain([batch])
        .try_for_each(|batch| parts.push(batch, pending))
}

/// Starts `work` on any core. It is stopped if the future is dropped.
pub(super) fn spawned<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let task = SpawnedTask::spawn(work);
    async {
        task.await
            .map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
    }
}
