//! Puts joins in the order that costs least, whatever order they were written in.
//!
//! Joins that follow one another are taken apart into a [`Graph`] of their inputs and conditions. A
//! search finds the cheapest tree over it, and that is put together from Lakehead's own operator.

mod assemble;
mod graph;
mod search;
mod step;
mod written;

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_plan::replace_children_if_necessary;
use recursive::recursive;

use self::graph::{Graph, resolved};
use self::step::Steps;
use self::written::{Written, is_open};
use super::Plan;
use super::cardinality::Cardinality;

/// It takes the place of the engine's rule, which only chooses each join's sides.
#[derive(Debug)]
pub(super) struct PlanJoins {
    pub(super) reorders: bool,
}

impl PhysicalOptimizerRule for PlanJoins {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        Ok(self.planned(&plan)?.0)
    }

    fn name(&self) -> &str {
        "plan_joins"
    }

    /// A condition that has moved can change which columns are known not to be null.
    fn schema_check(&self) -> bool {
        false
    }
}

impl PlanJoins {
    #[recursive]
    fn planned(&self, plan: &Plan) -> Result<(Plan, Cardinality)> {
        // The projection above some joins tells which columns they need.
        let projection = plan.downcast_ref::<ProjectionExec>();
        let top = projection.map_or(plan, ProjectionExec::input);
        let opens = self.reorders && is_open(top);
        if opens || Written::of(top)?.is_some() {
            let (graph, columns) = Graph::new(top, opens, &|input| self.planned(input))?;
            return cheapest(&graph, outputs(top, &columns, projection)?);
        }
        let children = plan.children().into_iter().map(|child| self.planned(child));
        let (children, inputs): (Vec<_>, Vec<_>) = children.collect::<Result<_>>()?;
        let plan = replace_children_if_necessary(Arc::clone(plan), children)?;
        let estimate = Cardinality::new(plan.as_ref(), &inputs);
        Ok((plan, estimate))
    }
}

/// What `top` gives, or the `projection` above it, in terms of the graph that has its `columns`.
fn outputs(
    top: &Plan,
    columns: &[PhysicalExprRef],
    projection: Option<&ProjectionExec>,
) -> Result<Vec<ProjectionExpr>> {
    let Some(projection) = projection else {
        let named = columns.iter().zip(top.schema().fields().to_vec());
        return Ok(named
            .map(|(expr, field)| ProjectionExpr::new(Arc::clone(expr), field.name()))
            .collect());
    };
    let output = |ProjectionExpr { expr, alias }: &ProjectionExpr| {
        Ok(ProjectionExpr::new(
            resolved(expr, |position| columns.get(position).cloned())?,
            alias,
        ))
    };
    projection.expr().iter().map(output).collect()
}

fn cheapest(graph: &Graph, outputs: Vec<ProjectionExpr>) -> Result<(Plan, Cardinality)> {
    let steps = Steps::new(graph);
    let tree = search::cheapest(&steps)?;
    let columns = outputs
        .iter()
        .map(|output| graph.known.domain(&output.expr))
        .collect();
    let estimate = Cardinality {
        rows: tree.rows,
        columns,
    }
    .with_rows(tree.rows);
    Ok((assemble::assemble(&steps, &tree, outputs)?, estimate))
}
