//! A column that is constant in each branch of a union is left out of the branches' sorts. Under a
//! limit they still share one bound, and so drop each other's rows. So such constants are hidden.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::{AcrossPartitions, ConstExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;

use super::Plan;
use super::relay::{Relay, forget_all};

#[derive(Debug)]
pub(super) struct HideConstants;

impl PhysicalOptimizerRule for HideConstants {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        if !plan.exists(|node| Ok(node.is::<SortExec>()))? {
            return Ok(plan);
        }
        let varies =
            |constant: &ConstExpr| constant.across_partitions == AcrossPartitions::Heterogeneous;
        let hide = |node: Plan| {
            let constants = node.equivalence_properties().constants();
            Ok(
                match node.is::<UnionExec>() && constants.iter().any(varies) {
                    true => Transformed::yes(Relay::over(node, forget_all)),
                    false => Transformed::no(node),
                },
            )
        };
        plan.transform_up(hide).data()
    }

    fn name(&self) -> &str {
        "hide_constants"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
