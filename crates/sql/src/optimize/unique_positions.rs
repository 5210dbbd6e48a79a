//! The engine notes that the keys of groups are unique, by their positions, and keeps the note when
//! other columns take those places. It then cuts a later sort short, as in `ORDER BY rank, name`.

use std::sync::Arc;

use datafusion::common::Constraints;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use super::Plan;
use super::relay::Relay;

#[derive(Debug)]
pub(super) struct ForgetPositions;

impl PhysicalOptimizerRule for ForgetPositions {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        forget(plan, 0)
    }

    fn name(&self) -> &str {
        "forget_positions"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// The harm takes two of the `sorts` above: one that gives an order, and one that is left out.
fn forget(plan: Plan, sorts: usize) -> Result<Plan> {
    let sorts_rows =
        plan.is::<SortExec>() || plan.is::<WindowAggExec>() || plan.is::<BoundedWindowAggExec>();
    let children = plan.children().into_iter();
    let children = children.map(|child| forget(Arc::clone(child), sorts + usize::from(sorts_rows)));
    let children = children.collect::<Result<_>>()?;
    let plan = replace_children_if_necessary(plan, children)?;
    let groups = plan.downcast_ref::<AggregateExec>();
    Ok(
        match sorts > 1 && groups.is_some_and(|groups| *groups.mode() != AggregateMode::Partial) {
            true => Relay::over(plan, |known| known.with_constraints(Constraints::default())),
            false => plan,
        },
    )
}
