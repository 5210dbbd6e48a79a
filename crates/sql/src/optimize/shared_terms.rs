//! The engine works out a repeated expression once. To it, two timestamps that differ only in their
//! zone are the same literal, so a query that has such a pair shares nothing.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

#[derive(Debug)]
pub(super) struct ShareTerms;

impl OptimizerRule for ShareTerms {
    fn name(&self) -> &str {
        "share_terms"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        match has_lookalikes(&plan)? {
            true => Ok(Transformed::no(plan)),
            false => CommonSubexprEliminate::new().rewrite(plan, config),
        }
    }
}

pub(super) fn has_lookalikes(plan: &LogicalPlan) -> Result<bool> {
    let mut types = HashMap::new();
    let mut check = |expr: &Expr| {
        let Some(value) = expr.as_literal() else {
            return Ok(TreeNodeRecursion::Continue);
        };
        let own = value.data_type();
        let differs = matches!(own, DataType::Timestamp(..))
            && types
                .insert(value.clone(), own.clone())
                .is_some_and(|other| other != own);
        Ok(match differs {
            true => TreeNodeRecursion::Stop,
            false => TreeNodeRecursion::Continue,
        })
    };
    let end =
        plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut check)))?;
    Ok(end == TreeNodeRecursion::Stop)
}
