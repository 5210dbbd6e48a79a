//! `IS NOT DISTINCT FROM` as a join's key. Several of the engine's rules take any key for one that
//! no null matches, so such a condition becomes a key only when they have all run.

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerContext, OptimizerRule};

/// Makes keys of a join's conditions with `=`.
#[derive(Debug)]
pub(super) struct PlainKeys;

fn matches_nulls(condition: &Expr) -> bool {
    matches!(
        condition,
        Expr::BinaryExpr(BinaryExpr {
            op: Operator::IsNotDistinctFrom,
            ..
        })
    )
}

impl OptimizerRule for PlainKeys {
    fn name(&self) -> &str {
        "plain_keys"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Join(mut join) = plan else {
            return Ok(Transformed::no(plan));
        };
        let conditions = join
            .filter
            .take()
            .into_iter()
            .flat_map(split_conjunction_owned);
        let (held, plain): (Vec<_>, Vec<_>) = conditions.partition(matches_nulls);
        join.filter = conjunction(plain);
        let keyed = ExtractEquijoinPredicate.rewrite(LogicalPlan::Join(join), config)?;
        Ok(keyed.update_data(|mut plan| {
            if let LogicalPlan::Join(join) = &mut plan {
                join.filter = conjunction(join.filter.take().into_iter().chain(held));
            }
            plan
        }))
    }
}

pub(super) fn with_null_keys(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match &node {
        LogicalPlan::Join(join)
            if join.on.is_empty()
                && join
                    .filter
                    .clone()
                    .into_iter()
                    .flat_map(split_conjunction_owned)
                    .any(|part| matches_nulls(&part)) =>
        {
            ExtractEquijoinPredicate.rewrite(node, &OptimizerContext::new())
        }
        _ => Ok(Transformed::no(node)),
    }
}
