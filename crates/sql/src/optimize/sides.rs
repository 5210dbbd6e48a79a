//! Each join builds its table from the side that has fewer rows.

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};

use super::Plan;
use super::cardinality::Cardinality;

/// One core builds a join's table of up to this many rows, divided by the cores that wait for it.
/// That spares the larger side from being dealt out among them.
const SHARED_TABLE_ROWS: usize = 16 << 20;

/// It takes the place of the engine's rule, which does the same by other estimates.
#[derive(Debug)]
pub(super) struct ChooseSides;

impl PhysicalOptimizerRule for ChooseSides {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        let cores = options.execution.target_partitions.max(1);
        let shared_rows = match cores {
            1 => f64::INFINITY,
            _ => (SHARED_TABLE_ROWS / cores) as f64,
        };
        Ok(choose(plan, shared_rows)?.0)
    }

    fn name(&self) -> &str {
        "choose_sides"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn choose(plan: Plan, shared_rows: f64) -> Result<(Plan, Cardinality)> {
    let children = plan.children().into_iter();
    let children = children.map(|child| choose(Arc::clone(child), shared_rows));
    let (children, inputs): (Vec<_>, Vec<_>) = children.collect::<Result<_>>()?;
    let plan = replace_children_if_necessary(plan, children)?;
    let estimate = Cardinality::new(plan.as_ref(), &inputs);
    let chosen = match &inputs[..] {
        [left, right] => arranged(&plan, left, right, shared_rows)?,
        _ => None,
    };
    Ok((chosen.unwrap_or(plan), estimate))
}

fn arranged(
    plan: &Plan,
    left: &Cardinality,
    right: &Cardinality,
    shared_rows: f64,
) -> Result<Option<Plan>> {
    let is_left_larger = left.is_larger_than(right);
    if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        // NOT IN must see all of its right side from one table.
        let swaps = is_left_larger && join.join_type().supports_swap() && !join.null_aware;
        let built = if swaps { right } else { left };
        let mode = match join.null_aware || built.rows < shared_rows {
            true => PartitionMode::CollectLeft,
            false => PartitionMode::Partitioned,
        };
        Ok(Some(match swaps {
            true => join.swap_inputs(mode)?,
            false => Arc::new(join.builder().with_partition_mode(mode).build()?),
        }))
    } else if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
        let swaps = is_left_larger && join.join_type().supports_swap();
        swaps.then(|| join.swap_inputs()).transpose()
    } else {
        let join = plan
            .downcast_ref::<CrossJoinExec>()
            .filter(|_| is_left_larger);
        join.map(CrossJoinExec::swap_inputs).transpose()
    }
}
