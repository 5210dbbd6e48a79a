//! Makes joins of subqueries.
//!
//! The engine does that only for some shapes, and moves a correlated condition past an aggregate,
//! a limit or a null as if they were not there. It is left just the scalar subqueries that depend
//! on no row, which it runs first.
//!
//! The innermost subquery goes first. So by the time that one is reached, it holds nothing but
//! plain operators, in which a column of an outer query may stand.

mod correlation;
mod domain;
mod joins;
mod lift;
mod once;
mod once_exec;
mod predicates;

use std::cell::Cell;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, LogicalPlanBuilder};
use datafusion::optimizer::AnalyzerRule;

use self::correlation::outer_columns;
use self::joins::Joins;
pub(crate) use self::once::Once;
pub(crate) use self::once_exec::PlanOnce;
pub(crate) use self::predicates::ROW;
use crate::error::{invalid, unsupported};
use crate::expressions::columns_of;
use crate::expressions::{lateral, map_named};
use crate::typing::Zone;

#[derive(Debug)]
pub(crate) struct JoinSubqueries;

impl AnalyzerRule for JoinSubqueries {
    fn name(&self) -> &str {
        "join_subqueries"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        let cx = Context {
            zone: Zone::of_session(options)?,
            names: Cell::new(0),
        };
        let plan = once::share_volatile_tables(plan)?;
        let plan = plan
            .transform_up_with_subqueries(|node| rewrite(node, &cx))
            .data()?;
        match outer_columns(&plan)?.first() {
            Some(column) => Err(invalid(format!(
                "a subquery cannot use {column} there. Beside GROUP BY, it may use only the grouped columns."
            ))),
            None => Ok(plan),
        }
    }
}

struct Context {
    zone: Zone,
    names: Cell<usize>,
}

impl Context {
    /// A name that nothing else in the plan has.
    fn new_name(&self, kind: &str) -> String {
        self.names.set(self.names.get() + 1);
        format!("{kind}#{}", self.names.get())
    }
}

fn needs_join(expr: &Expr) -> Result<bool> {
    match expr {
        Expr::ScalarSubquery(scalar) => Ok(!outer_columns(&scalar.subquery)?.is_empty()),
        _ => Ok(matches!(
            expr,
            Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_)
        )),
    }
}

fn has_subquery(expr: &Expr) -> bool {
    expr.exists(needs_join).unwrap_or(true)
}

fn rewrite(node: LogicalPlan, cx: &Context) -> Result<Transformed<LogicalPlan>> {
    let node = node
        .map_expressions(|expr| expr.transform_up(forget_laterals))?
        .data;
    let has_subqueries = node.expressions().iter().any(has_subquery);
    let rewritten = match node {
        LogicalPlan::Join(join) if has_subqueries || lateral(&join.right).is_some() => {
            in_join(join, cx)
        }
        _ if !has_subqueries => return Ok(Transformed::no(node)),
        LogicalPlan::Filter(filter) => {
            in_filter(Arc::unwrap_or_clone(filter.input), filter.predicate, cx)
        }
        LogicalPlan::Projection(_)
        | LogicalPlan::Aggregate(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Sort(_) => in_values(node, cx),
        _ => Err(unsupported(
            "a subquery of this kind in VALUES or LIMIT. Use SELECT.",
        )),
    };
    rewritten.map(Transformed::yes)
}

/// A subquery that has had `LATERAL` within it still counts as correlated.
fn forget_laterals(mut expr: Expr) -> Result<Transformed<Expr>> {
    if let Expr::ScalarSubquery(scalar) = &mut expr
        && outer_columns(&scalar.subquery)?.is_empty()
    {
        scalar.outer_ref_columns.clear();
    }
    Ok(Transformed::no(expr))
}

fn filtered(plan: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    match conjunction(conditions) {
        Some(condition) => LogicalPlanBuilder::from(plan).filter(condition)?.build(),
        None => Ok(plan),
    }
}

/// The plan with just these columns, if it has others.
fn narrowed(plan: LogicalPlan, columns: Vec<Expr>) -> Result<LogicalPlan> {
    match columns_of(&plan) == columns {
        true => Ok(plan),
        false => correlation::projected(plan, columns),
    }
}

/// The plain conditions come first, so that a subquery sees no more rows than it must.
fn in_filter(input: LogicalPlan, condition: Expr, cx: &Context) -> Result<LogicalPlan> {
    let columns = columns_of(&input);
    let conditions = split_conjunction_owned(condition).into_iter();
    let (late, plain) = conditions.partition(|part| has_subquery(part) || part.contains_outer());
    let mut joins = Joins::new(filtered(input, plain)?, cx);
    let mut rest = Vec::new();
    for condition in late {
        rest.extend(joins.keep_where(condition)?);
    }
    narrowed(filtered(joins.build()?, rest)?, columns)
}

fn in_values(node: LogicalPlan, cx: &Context) -> Result<LogicalPlan> {
    let columns = columns_of(&node);
    let mut joins = Joins::new(node.inputs()[0].clone(), cx);
    let node = map_named(node, |expr| joins.value(expr).map(Transformed::yes))?;
    let input = joins.build()?;
    let node = node
        .data
        .map_children(|_| Ok(Transformed::yes(input.clone())))?;
    narrowed(node.data.recompute_schema()?, columns)
}

fn in_join(join: Join, cx: &Context) -> Result<LogicalPlan> {
    let columns: Vec<_> = join
        .schema
        .columns()
        .into_iter()
        .map(Expr::Column)
        .collect();
    let (mut left, mut right) = (
        Arc::unwrap_or_clone(join.left),
        Arc::unwrap_or_clone(join.right),
    );
    let mut conditions = join.filter.map(split_conjunction_owned).unwrap_or_default();
    if join.join_type == JoinType::Inner && conditions.iter().any(has_subquery) {
        let (late, plain): (Vec<_>, _) = conditions.into_iter().partition(has_subquery);
        let plain = joined(left, right, JoinType::Inner, plain, cx)?;
        return in_filter(plain, conjunction(late).unwrap_or_default(), cx);
    }
    // In an outer join, a subquery is worked out on the side that it depends on.
    for condition in conditions
        .iter_mut()
        .filter(|condition| has_subquery(condition))
    {
        let on_its_side = |expr: Expr| {
            if !needs_join(&expr)? {
                return Ok(Transformed::no(expr));
            }
            let side = match [&left, &right].map(|side| correlation::uses(&expr, side.schema())) {
                [_, false] => &mut left,
                [false, true] if lateral(&right).is_none() => &mut right,
                _ => {
                    return Err(unsupported(
                        "a subquery that uses both sides of an outer join, in its ON",
                    ));
                }
            };
            let mut joins = Joins::new(std::mem::take(side), cx);
            let value = joins.value(expr)?;
            *side = joins.build()?;
            Ok(Transformed::yes(value))
        };
        *condition = std::mem::take(condition).transform_up(on_its_side)?.data;
    }
    narrowed(
        joined(left, right, join.join_type, conditions, cx)?,
        columns,
    )
}

fn joined(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    conditions: Vec<Expr>,
    cx: &Context,
) -> Result<LogicalPlan> {
    match lateral(&right) {
        Some(query) => Joins::new(left, cx).lateral(query, right.schema(), kind, conditions),
        None => correlation::join(left, right, kind, conditions),
    }
}
