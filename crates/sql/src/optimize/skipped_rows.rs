//! The engine moves a sort below an `OFFSET` that has no `LIMIT`, which then skips other rows. So
//! such an offset is fenced off from whatever above it may sort.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;

use super::Plan;
use super::relay::{Relay, forget_all};

#[derive(Debug)]
pub(super) struct FenceOffsets;

impl PhysicalOptimizerRule for FenceOffsets {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        fenced(plan, false).data()
    }

    fn name(&self) -> &str {
        "fence_offsets"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// An offset at the top keeps its order known, which is the result's.
fn fenced(node: Plan, may_be_sorted: bool) -> Result<Transformed<Plan>> {
    let only_skips = node
        .downcast_ref::<GlobalLimitExec>()
        .is_some_and(|limit| limit.fetch().is_none());
    let keeps_order =
        node.is::<ProjectionExec>() || node.is::<GlobalLimitExec>() || node.is::<LocalLimitExec>();
    let node = node.map_children(|input| fenced(input, may_be_sorted || !keeps_order))?;
    Ok(match only_skips && may_be_sorted {
        true => Transformed::yes(Relay::over(node.data, forget_all)),
        false => node,
    })
}
