//! The engine takes a key that was unique in some table to stay so among groups, though they have
//! other keys too. It then drops those from a `DISTINCT`, a `GROUP BY` or an `ORDER BY` above.

use std::sync::Arc;

use datafusion::common::FunctionalDependencies;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

/// The engine's rules that go by such keys. This one comes before each, since any other may bring
/// the belief back.
pub(super) const BELIEVERS: [&str; 4] = [
    "eliminate_duplicated_expr",
    "eliminate_join",
    "optimize_projections",
    "replace_distinct_aggregate",
];

#[derive(Debug)]
pub(super) struct ForgetKeys;

impl OptimizerRule for ForgetKeys {
    fn name(&self) -> &str {
        "forget_keys"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let mut has_forgotten = false;
        plan.transform_up_with_subqueries(|node| {
            let node = if has_forgotten {
                node.recompute_schema()?
            } else {
                node
            };
            let LogicalPlan::Aggregate(mut aggregate) = node else {
                return Ok(Transformed::new_transformed(node, has_forgotten));
            };
            let (keys, known) = (
                aggregate.group_expr_len()?,
                aggregate.schema.functional_dependencies(),
            );
            if known
                .iter()
                .any(|unique| unique.source_indices.len() < keys)
            {
                let schema = aggregate.schema.as_ref().clone();
                aggregate.schema =
                    Arc::new(schema.with_functional_dependencies(FunctionalDependencies::empty())?);
                has_forgotten = true;
            }
            Ok(Transformed::new_transformed(
                LogicalPlan::Aggregate(aggregate),
                has_forgotten,
            ))
        })
    }
}
