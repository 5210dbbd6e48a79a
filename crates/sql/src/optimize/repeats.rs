//! Groups or windows that a query has in several places, as `WITH` makes them, are worked out once.

use datafusion::common::tree_node::{
    Transformed, TransformedResult, TreeNodeRecursion, TreeNodeRewriter,
};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::shared_terms::has_lookalikes;
use crate::scan::gives_key;
use crate::subquery::Once;

pub(super) fn shared(plan: LogicalPlan) -> Result<LogicalPlan> {
    let (mut seen, mut is_recursive) = (Vec::<(LogicalPlan, bool)>::new(), false);
    plan.apply_with_subqueries(|node| {
        is_recursive |= matches!(node, LogicalPlan::RecursiveQuery(_));
        if matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)) {
            if let Some((_, repeats)) = seen.iter_mut().find(|(earlier, _)| earlier == node) {
                *repeats = true;
                return Ok(TreeNodeRecursion::Jump);
            }
            seen.push((node.clone(), false));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let repeated = seen
        .into_iter()
        .filter(|(node, repeats)| *repeats && can_share(node));
    let repeated: Vec<_> = repeated.map(|(node, _)| node).collect();
    if repeated.is_empty() || is_recursive || has_lookalikes(&plan)? {
        return Ok(plan);
    }
    plan.rewrite_with_subqueries(&mut Share {
        repeated,
        path: Vec::new(),
    })
    .data()
}

/// No join's keys reach rows that are shared, so those must not be able to rule partitions out.
fn can_share(plan: &LogicalPlan) -> bool {
    let end = plan.apply_with_subqueries(|node| {
        let must_repeat = matches!(node, LogicalPlan::TableScan(scan) if gives_key(scan))
            || node.expressions().iter().any(Expr::is_volatile);
        Ok(if must_repeat {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    });
    end.is_ok_and(|end| end != TreeNodeRecursion::Stop)
}

struct Share {
    repeated: Vec<LogicalPlan>,
    /// For each node on the way to the current one, which of those it is.
    path: Vec<Option<usize>>,
}

impl TreeNodeRewriter for Share {
    type Node = LogicalPlan;

    fn f_down(&mut self, node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        self.path
            .push(self.repeated.iter().position(|repeated| *repeated == node));
        Ok(Transformed::no(node))
    }

    fn f_up(&mut self, node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        Ok(match self.path.pop().flatten() {
            Some(index) => Transformed::yes(Once::plan(format!("repeat#{index}"), node)),
            None => Transformed::no(node),
        })
    }
}
