//! What Lakehead changes in the engine's plans, so that scans read less.

mod extremes;
mod on_demand;
mod route;

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;

pub(crate) use self::extremes::seek_extremes;
use self::route::RouteHints;

/// One core builds a join's table of up to this many rows, divided by the cores that wait for it.
/// That spares the larger side from being dealt out among them.
const SHARED_TABLE_ROWS: usize = 16 << 20;

/// The rules for physical plans, and the `options` that go with them.
pub(crate) fn rules(
    options: &mut ConfigOptions,
) -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let rows = SHARED_TABLE_ROWS / options.execution.target_partitions.max(1);
    options.optimizer.hash_join_single_partition_threshold_rows = rows;
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    let mut rules = PhysicalOptimizer::new().rules;
    rules.retain(|it| !it.name().starts_with("FilterPushdown"));
    rules.push(Arc::new(RouteHints));
    rules
}
