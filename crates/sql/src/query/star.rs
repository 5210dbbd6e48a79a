//! `SELECT *` from one table. The engine compares each selected column with all before it, which
//! takes half a minute for 10,000. So it plans a constant, and the columns are put back after.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, OrderByKind, Query, SelectItem, SetExpr, TableFactor, Value,
};

/// Returns whether the query was of that kind, and so needs [`put_back`].
pub(super) fn take_out(query: &mut Query) -> bool {
    let SetExpr::Select(select) = query.body.as_mut() else {
        return false;
    };
    let sorts_by_names = query.order_by.iter().all(|order| {
        matches!(&order.kind, OrderByKind::Expressions(keys) if keys
            .iter()
            .all(|key| matches!(key.expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))))
    });
    let is_plain = sorts_by_names
        && query.pipe_operators.is_empty()
        && matches!(&select.projection[..], [star @ SelectItem::Wildcard(_)] if star.to_string() == "*")
        && matches!(&select.from[..], [from] if from.joins.is_empty()
            && matches!(from.relation, TableFactor::Table { args: None, .. }))
        && matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
        && select.distinct.is_none()
        && select.having.is_none()
        && select.qualify.is_none();
    if is_plain {
        select.projection = vec![SelectItem::UnnamedExpr(Expr::value(Value::Null))];
    }
    is_plain
}

/// Leaves out the projections between the top of the plan and its table.
pub(super) fn put_back(plan: LogicalPlan) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::Projection(projection) => put_back(Arc::unwrap_or_clone(projection.input)),
        LogicalPlan::Explain(_)
        | LogicalPlan::Analyze(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Sort(_) => Ok(plan
            .map_children(|input| put_back(input).map(Transformed::yes))?
            .data),
        table => Ok(table),
    }
}
