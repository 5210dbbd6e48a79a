//! What a query over a stream does with its source.

use std::collections::HashSet;

use arrow::datatypes::Schema;
use datafusion::common::Column;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, TableScan, Volatility};
use lakehead_connector::{Condition, Error, Result};

use crate::error::from_engine;
use crate::query::SOURCE;
use crate::scan::to_condition;

pub(super) fn is_source(scan: &TableScan) -> bool {
    scan.table_name.table() == SOURCE
}

/// Whether a plan reads the stream. One that would need rows of other epochs is refused.
pub(super) fn streams(plan: &LogicalPlan) -> Result<bool> {
    use JoinType::*;
    let mut subqueries = Vec::new();
    let gather = |subquery: &LogicalPlan| {
        subqueries.push(subquery.clone());
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_subqueries(gather).map_err(from_engine)?;
    let has_streaming_subquery = subqueries
        .iter()
        .any(|subquery| streams(subquery).unwrap_or(true));
    let inputs = match plan {
        LogicalPlan::Subquery(subquery) => vec![streams(&subquery.subquery)?],
        _ => plan
            .inputs()
            .into_iter()
            .map(streams)
            .collect::<Result<_>>()?,
    };
    let refused = match (plan, &inputs[..]) {
        _ if has_streaming_subquery => "a subquery on source",
        (LogicalPlan::TableScan(scan), _) => return Ok(is_source(scan)),
        _ if !inputs.contains(&true) => return Ok(false),
        (
            LogicalPlan::Projection(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Unnest(_)
            | LogicalPlan::Subquery(_),
            _,
        ) => return Ok(true),
        (LogicalPlan::Union(_), _) if !inputs.contains(&false) => return Ok(true),
        (LogicalPlan::Join(join), [true, false])
            if matches!(join.join_type, Inner | Left | LeftSemi | LeftAnti) =>
        {
            return Ok(true);
        }
        (LogicalPlan::Join(join), [false, true])
            if matches!(join.join_type, Inner | Right | RightSemi | RightAnti) =>
        {
            return Ok(true);
        }
        (LogicalPlan::Join(_), [true, true]) => "a join of source with itself",
        (LogicalPlan::Join(_), _) => "a join that keeps the other table's unmatched rows",
        (LogicalPlan::Union(_), _) => "a UNION of source with another table",
        (LogicalPlan::Aggregate(_), _) => "GROUP BY or an aggregate",
        (LogicalPlan::Window(_), _) => "a window function",
        (LogicalPlan::Distinct(_), _) => "DISTINCT",
        (LogicalPlan::Sort(_), _) => "ORDER BY",
        (LogicalPlan::Limit(_), _) => "LIMIT",
        _ => "this kind of query",
    };
    Err(Error::unsupported(format!(
        "{refused} needs rows from other epochs, and a stream keeps no state between them. Land the \
         rows first, and run that on the table."
    )))
}

/// Whether an expression may give another value for the same row later.
pub(super) fn is_inconstant(expr: &Expr) -> bool {
    let varies = |expr: &Expr| {
        Ok(
            matches!(expr, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable),
        )
    };
    expr.exists(varies).unwrap_or(true)
}

/// Whether the plan's column of this name is the source's, unchanged.
pub(super) fn passes(plan: &LogicalPlan, name: &str) -> bool {
    let mut columns = plan.schema().columns().into_iter();
    columns.any(|column| column.name == name && is_from_source(plan, &column))
}

fn is_from_source(plan: &LogicalPlan, column: &Column) -> bool {
    let Some(position) = plan.schema().maybe_index_of_column(column) else {
        return false;
    };
    match plan {
        LogicalPlan::TableScan(scan) => is_source(scan),
        LogicalPlan::Projection(projection) => {
            let expr = projection.expr[position].clone().unalias();
            expr.try_as_col().is_some_and(|below| {
                below.name == column.name && is_from_source(&projection.input, below)
            })
        }
        LogicalPlan::SubqueryAlias(alias) => is_from_source(
            &alias.input,
            &alias.input.schema().qualified_field(position).into(),
        ),
        LogicalPlan::Filter(_) | LogicalPlan::Join(_) => plan
            .inputs()
            .into_iter()
            .any(|input| is_from_source(input, column)),
        _ => false,
    }
}

/// The names of the columns that the plan does more with than pass them on.
pub(super) fn examined(plan: &LogicalPlan) -> HashSet<String> {
    let mut names = HashSet::new();
    let mut note = |expr: &Expr| {
        if let Expr::Column(column) | Expr::OuterReferenceColumn(_, column) = expr {
            names.insert(column.name.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    // The visitors never fail.
    let _ = plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| match (node, expr) {
            (LogicalPlan::Projection(_), Expr::Column(_)) => Ok(TreeNodeRecursion::Continue),
            _ => expr.apply(&mut note),
        })
    });
    names
}

/// The fixed conditions that the plan puts straight on the source.
pub(super) fn conditions(
    plan: &LogicalPlan,
    source: &Schema,
    engine: &SessionState,
) -> Vec<Condition> {
    let is_bare_source = |mut plan: &LogicalPlan| loop {
        match plan {
            LogicalPlan::SubqueryAlias(alias) => plan = &alias.input,
            other => break matches!(other, LogicalPlan::TableScan(scan) if is_source(scan)),
        }
    };
    match (plan, &plan.inputs()[..]) {
        (LogicalPlan::Filter(filter), [input]) if is_bare_source(input) => {
            let fixed = split_conjunction(&filter.predicate)
                .into_iter()
                .filter(|part| !is_inconstant(part));
            let coerced = |part: &Expr| {
                crate::standalone::coerced(
                    part.clone(),
                    input.schema(),
                    engine,
                    std::time::SystemTime::now(),
                )
                .ok()
            };
            fixed
                .filter_map(|part| {
                    to_condition(&coerced(part)?, source, engine.execution_props()).ok()
                })
                .collect()
        }
        (_, [input]) => conditions(input, source, engine),
        _ => Vec::new(),
    }
}
