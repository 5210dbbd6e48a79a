//! `n <> 0 AND total / n > 1` never divides by zero. The engine works out both sides of `AND` and
//! `OR` for all rows, so a side that can fail is kept to the rows that the other leaves open.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    BinaryExpr, Expr, Filter, LogicalPlan, Operator, binary_expr, case, lit,
};

use crate::expressions::map_named;
use crate::typing::can_fail;

pub(super) fn guarded(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match node {
        // A scan's conditions guard each other already.
        LogicalPlan::TableScan(_) | LogicalPlan::Extension(_) | LogicalPlan::Unnest(_) => {
            Ok(Transformed::no(node))
        }
        LogicalPlan::Filter(filter) if can_fail(&filter.predicate) => {
            let (risky, safe): (Vec<_>, Vec<_>) = split_conjunction_owned(filter.predicate)
                .into_iter()
                .partition(can_fail);
            let risky = conjunction(risky)
                .map(|risky| risky.transform_up(in_turn))
                .transpose()?;
            let mut steps = conjunction(safe)
                .into_iter()
                .chain(risky.map(|risky| risky.data));
            let stack = |input, step| {
                Filter::try_new(step, input).map(|filter| Arc::new(LogicalPlan::Filter(filter)))
            };
            Ok(Transformed::yes(Arc::unwrap_or_clone(
                steps.try_fold(filter.input, stack)?,
            )))
        }
        _ => map_named(node, |expr| expr.transform_up(in_turn)),
    }
}

fn in_turn(expr: Expr) -> Result<Transformed<Expr>> {
    let (first, op, second) = match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if op.is_logic_operator() && can_fail(&right) && !left.is_volatile() =>
        {
            (*left, op, *right)
        }
        other => return Ok(Transformed::no(other)),
    };
    let decisive = lit(op == Operator::Or);
    let mut branches = case(first.clone());
    branches.when(decisive.clone(), decisive);
    // One side must be written twice, and that is the smaller.
    let lazy = if size(&first) <= size(&second) {
        branches.otherwise(binary_expr(first, op, second))
    } else {
        let unknown = binary_expr(lit(ScalarValue::Boolean(None)), op, second.clone());
        branches
            .when(lit(op == Operator::And), second)
            .otherwise(unknown)
    };
    lazy.map(Transformed::yes)
}

fn size(expr: &Expr) -> usize {
    let mut nodes = 0;
    let _ = expr.apply(|_| {
        nodes += 1;
        Ok(TreeNodeRecursion::Continue)
    });
    nodes
}
