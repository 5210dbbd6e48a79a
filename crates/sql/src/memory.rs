//! How much memory a query's sorts, aggregates and joins may hold.

use std::sync::{Arc, LazyLock};

use datafusion::error::Result;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, TaskContext};
use lakehead_connector::Error;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

/// Half of the machine's memory, or of the container's. Scans and results need room too.
static DEFAULT_LIMIT: LazyLock<u64> = LazyLock::new(|| {
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let total = System::new_with_specifics(ram).map(|system| match system.cgroup_limits() {
        Some(container) => container.total_memory,
        None => system.total_memory(),
    });
    total.map_or(u64::MAX, |total| total / 2)
});

/// A join whose keys are integers within this span finds them by position, and not by a hash.
const DIRECT_KEYS: usize = 8 << 20;

/// The context in which one query runs within `limit` bytes. What exceeds them goes to disk.
pub(crate) fn limited(engine: &SessionState, limit: Option<u64>) -> Result<Arc<TaskContext>> {
    let limit = usize::try_from(limit.unwrap_or_else(|| *DEFAULT_LIMIT)).unwrap_or(usize::MAX);
    let runtime = RuntimeEnvBuilder::from_runtime_env(engine.runtime_env())
        .with_memory_pool(Arc::new(FairSpillPool::new(limit)))
        .build_arc()?;
    // Each core's sort sets this aside for its merge, and must not use the limit up by that.
    let mut config = engine.config().clone();
    let execution = &mut config.options_mut().execution;
    let share = limit / execution.target_partitions.max(1) / 8;
    execution.sort_spill_reservation_bytes = execution.sort_spill_reservation_bytes.min(share);
    execution.perfect_hash_join_small_build_threshold = DIRECT_KEYS.min(share / size_of::<u64>());
    Ok(Arc::new(
        TaskContext::from(engine)
            .with_runtime(runtime)
            .with_session_config(config),
    ))
}

/// The error for an operator that was refused memory, as the engine's `message` tells.
pub(crate) fn exhausted(message: &str) -> Error {
    let part = if message.contains("Join") {
        "a join"
    } else {
        "a step"
    };
    Error::unsupported(match message.contains("disk space") {
        true => format!("the query has filled the disk that it spills to: {message}"),
        false => format!(
            "{part} of this query needs more memory than its limit, and cannot use the disk instead. \
             Raise the limit with --memory-limit or SET lakehead.memory_limit, or read fewer rows or columns."
        ),
    })
}
