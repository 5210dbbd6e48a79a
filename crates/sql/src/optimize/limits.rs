//! The engine leaves out a sort once a projection above it has dropped the sorted column, though a
//! limit above that depends on the order. So each limit goes below such projections.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Limit, LogicalPlan};

pub(super) fn beside_its_sort(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match node {
        LogicalPlan::Limit(limit) if is_projection(&limit.input) && is_sorted(&limit.input) => {
            Arc::unwrap_or_clone(Arc::clone(&limit.input)).map_children(|input| {
                let lower = LogicalPlan::Limit(Limit {
                    input: Arc::new(input),
                    ..limit.clone()
                });
                Ok(Transformed::yes(beside_its_sort(lower)?.data))
            })
        }
        other => Ok(Transformed::no(other)),
    }
}

fn is_projection(plan: &LogicalPlan) -> bool {
    matches!(
        plan,
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_)
    )
}

fn is_sorted(mut plan: &LogicalPlan) -> bool {
    while is_projection(plan) {
        plan = plan.inputs()[0];
    }
    matches!(plan, LogicalPlan::Sort(_))
}
