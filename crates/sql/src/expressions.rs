//! Changes the expressions of a plan's node, and keeps the names of its columns.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExprRef, create_physical_expr};

use crate::batches::batch_of;

/// The node keeps its schema, so the caller works it out again if a type has changed.
pub(crate) fn map_named(
    node: LogicalPlan,
    mut change: impl FnMut(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    if matches!(node, LogicalPlan::Sort(_) | LogicalPlan::Values(_)) {
        return node.map_expressions(change);
    }
    let names = NamePreserver::new(&node);
    let mut named = |expr: Expr| {
        let name = names.save(&expr);
        Ok(change(expr)?.update_data(|changed| name.restore(changed)))
    };
    node.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(&mut named),
        _ => named(expr),
    })
}

/// The query of `LATERAL (…)`, if that is what `side` of a join is.
pub(crate) fn lateral(side: &LogicalPlan) -> Option<&LogicalPlan> {
    match side {
        LogicalPlan::Subquery(subquery) => Some(&subquery.subquery),
        LogicalPlan::SubqueryAlias(alias) => lateral(&alias.input),
        _ => None,
    }
}

/// The value of an expression on no column. `None` if it fails, which it may do later if it is reached.
pub(crate) fn constant(expr: &Expr) -> Option<ScalarValue> {
    let (props, planning) = (ExecutionProps::new(), PhysicalPlanningContext::default());
    evaluated(&create_physical_expr(expr, &DFSchema::empty(), &props, &planning).ok()?)
}

/// The same for one that is compiled.
pub(crate) fn evaluated(expr: &PhysicalExprRef) -> Option<ScalarValue> {
    let row = batch_of(&Arc::new(Schema::empty()), Vec::new(), 1).ok()?;
    ScalarValue::try_from_array(&expr.evaluate(&row).ok()?.into_array(1).ok()?, 0).ok()
}

/// `expr` with each column replaced by its `origin`, if all have one.
pub(crate) fn substituted(
    expr: &PhysicalExprRef,
    origin: impl Fn(usize) -> Option<PhysicalExprRef>,
) -> Option<PhysicalExprRef> {
    let mut is_whole = true;
    let rewritten = Arc::clone(expr).transform_up(|node| {
        let Some(column) = node.downcast_ref::<Column>() else {
            return Ok(Transformed::no(node));
        };
        let found = origin(column.index());
        is_whole &= found.is_some();
        Ok(Transformed::yes(found.unwrap_or(node)))
    });
    rewritten.data().ok().filter(|_| is_whole)
}

pub(crate) fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema()
        .columns()
        .into_iter()
        .map(Expr::Column)
        .collect()
}
