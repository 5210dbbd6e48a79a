//! The engine drops a sort key that equals another or a constant, and later forgets why. It then
//! refuses its own plan. Such an input is sorted again, by every key.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::OrderingRequirements;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;

use super::Plan;
use super::relay::{Relay, forget_all};

#[derive(Debug)]
pub(super) struct RestoreSorts;

impl PhysicalOptimizerRule for RestoreSorts {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let restore = |node: Plan| {
            let inputs = node
                .children()
                .into_iter()
                .zip(node.required_input_ordering());
            let inputs = inputs.map(|(input, order)| in_order(Arc::clone(input), order));
            let inputs = inputs.collect::<Result<_>>()?;
            replace_children_if_necessary(node, inputs).map(Transformed::yes)
        };
        plan.transform_up(restore).data()
    }

    fn name(&self) -> &str {
        "restore_sorts"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn in_order(input: Plan, required: Option<OrderingRequirements>) -> Result<Plan> {
    let Some(order) = required.map(OrderingRequirements::into_single) else {
        return Ok(input);
    };
    if input
        .equivalence_properties()
        .ordering_satisfy_requirement(order.clone())?
    {
        return Ok(input);
    }
    let unknown = Relay::over(input, forget_all);
    Ok(Arc::new(
        SortExec::new(order.into(), unknown).with_preserve_partitioning(true),
    ))
}
