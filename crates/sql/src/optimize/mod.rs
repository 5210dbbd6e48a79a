//! What Lakehead changes in the engine's plans, so that scans read less.

mod extremes;
mod guess;
mod on_demand;
mod route;
mod sides;

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;

pub(crate) use self::extremes::seek_extremes;
pub(crate) use self::guess::KEPT_SHARE;
use self::route::RouteHints;
use self::sides::ChooseSides;

type Plan = Arc<dyn ExecutionPlan>;

/// The rules for physical plans, and the `options` that go with them.
pub(crate) fn rules(
    options: &mut ConfigOptions,
) -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    let mut rules = PhysicalOptimizer::new().rules;
    rules.retain(|it| !it.name().starts_with("FilterPushdown"));
    for rule in rules.iter_mut().filter(|it| it.name() == "join_selection") {
        *rule = Arc::new(ChooseSides);
    }
    rules.push(Arc::new(RouteHints));
    rules
}
