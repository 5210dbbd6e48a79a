//! How much memory a query's sorts, aggregates and joins may hold.

use std::collections::HashSet;
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::resources_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, TaskContext};
use lakehead_connector::Error;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::batches::{held_bytes, is_view};

/// Half of the machine's memory, or of the container's. Scans and results need room too.
static DEFAULT_LIMIT: LazyLock<u64> = LazyLock::new(|| {
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let total = System::new_with_specifics(ram).map(|system| match system.cgroup_limits() {
        Some(container) => container.total_memory,
        None => system.total_memory(),
    });
    total.map_or(u64::MAX, |total| total / 2)
});

pub(crate) fn or_default(limit: Option<u64>) -> usize {
    usize::try_from(limit.unwrap_or_else(|| *DEFAULT_LIMIT)).unwrap_or(usize::MAX)
}

/// The context in which one query runs within `limit` bytes. What exceeds them goes to disk.
pub(crate) fn limited(engine: &SessionState, limit: usize) -> Result<Arc<TaskContext>> {
    let runtime = RuntimeEnvBuilder::from_runtime_env(engine.runtime_env())
        .with_memory_pool(Arc::new(Pool {
            fair: FairSpillPool::new(limit),
            refused: Mutex::default(),
        }))
        .build_arc()?;
    // Each core's sort sets this aside for its merge, and must not use the limit up by that.
    let mut config = engine.config().clone();
    let execution = &mut config.options_mut().execution;
    let share = limit / execution.target_partitions.max(1) / 8;
    execution.sort_spill_reservation_bytes = execution.sort_spill_reservation_bytes.min(share);
    Ok(Arc::new(
        TaskContext::from(engine)
            .with_runtime(runtime)
            .with_session_config(config),
    ))
}

/// The engine's pool, but that the first step of an aggregate gets no more than stays in a cache. That
/// step then passes its groups on, which the second would otherwise hold once more.
#[derive(Debug)]
struct Pool {
    fair: FairSpillPool,
    /// The steps that were just refused. To be refused twice in a row would fail them.
    refused: Mutex<HashSet<usize>>,
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        self.fair.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.fair.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.fair.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.fair.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.fair.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        const FIRST_STEP_BYTES: usize = 12 << 20;
        let is_first_step = reservation
            .consumer()
            .name()
            .starts_with("PartialHashAggregate");
        if is_first_step {
            let (id, mut refused) = (
                reservation.consumer().id(),
                self.refused.lock().unwrap_or_else(PoisonError::into_inner),
            );
            if !refused.remove(&id) && reservation.size() + bytes > FIRST_STEP_BYTES {
                refused.insert(id);
                return resources_err!("the first step of an aggregate is full");
            }
        }
        self.fair.try_grow(reservation, bytes)
    }

    fn reserved(&self) -> usize {
        self.fair.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.fair.memory_limit()
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fair.fmt(f)
    }
}

/// Memory for rows that are held as long as there is room, and otherwise go to the disk.
///
/// The engine gives each operator that can spill an equal share, however little the others need. So
/// these take theirs first, up to half of the limit.
pub(crate) struct Holding {
    reservation: MemoryReservation,
    pool: Arc<dyn MemoryPool>,
    rows: usize,
    /// The bytes of the columns that have offsets, which are of 32 bits.
    offset_bytes: usize,
}

impl Holding {
    pub(crate) fn new(task: &TaskContext) -> Self {
        let pool = Arc::clone(task.memory_pool());
        Self {
            reservation: MemoryConsumer::new("held rows").register(&pool),
            pool,
            rows: 0,
            offset_bytes: 0,
        }
    }

    /// Sets room aside for `batch` and for an index of its rows, if there is any.
    pub(crate) fn admits(&mut self, batch: &RecordBatch) -> bool {
        const INDEX_BYTES: usize = 16;
        let bytes =
            batch.columns().iter().map(held_bytes).sum::<usize>() + INDEX_BYTES * batch.num_rows();
        let limit = match self.pool.memory_limit() {
            MemoryLimit::Finite(limit) => limit,
            _ => usize::MAX,
        };
        // A few rows do not go to the disk for the sake of another operator's many.
        let has_room = self.pool.reserved() + bytes <= limit / 2
            || self.reservation.size() + bytes <= limit / 32;
        let has_offsets =
            |column: &&ArrayRef| !column.data_type().is_primitive() && !is_view(column.data_type());
        let offset_bytes = self.offset_bytes
            + batch
                .columns()
                .iter()
                .filter(has_offsets)
                .map(held_bytes)
                .sum::<usize>();
        let is_admitted = has_room
            && self.rows + batch.num_rows() < u32::MAX as usize
            && offset_bytes < i32::MAX as usize;
        if is_admitted {
            self.reservation.grow(bytes);
            (self.rows, self.offset_bytes) = (self.rows + batch.num_rows(), offset_bytes);
        }
        is_admitted
    }
}

/// The error for an operator that was refused memory, as the engine's `message` tells.
pub(crate) fn exhausted(message: &str) -> Error {
    Error::unsupported(match message.contains("disk space") {
        true => format!("the query has filled the disk that it spills to: {message}"),
        false => "a step of this query needs more memory than its limit, and cannot use the disk instead. \
             Raise the limit with --memory-limit or SET lakehead.memory_limit, or read fewer rows or columns."
            .to_owned(),
    })
}
