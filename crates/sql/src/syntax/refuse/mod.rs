//! Refuses, by name, each clause that the parser reads and the engine would pass over.
//!
//! Queries, joins, tables and calls are taken apart with no `..`, so a parser that gives one a new clause fails to compile here.

mod expressions;
mod tables;

use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    Cte, Expr, JoinConstraint, OrderByKind, PipeOperator, Query, Select, SelectItem, SetExpr,
    TableFactor, VisitorMut, visit_expressions,
};
use lakehead_connector::{Error, Result};

use self::expressions::{check_expr, check_order};
use self::tables::{check_alias, check_join, check_joins, check_table};
use super::build::constraint;
use super::flow;
use crate::error::refusal;

pub(super) struct Refuser<'a>(pub(super) &'a SessionState);

/// Refuses the first of the clauses that is there.
fn none_of<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    match clauses.into_iter().find(|(is_there, _)| *is_there) {
        Some((_, name)) => Err(refusal(name)),
        None => Ok(()),
    }
}

impl VisitorMut for Refuser<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        flow(check_query(query))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        flow(check_select(select))
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        flow(check_table(factor))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        flow(check_expr(expr, self.0))
    }
}

fn check_query(query: &Query) -> Result<()> {
    let Query {
        with,
        body,
        order_by,
        limit_clause,
        fetch: _,
        locks,
        for_clause,
        settings,
        format_clause,
        pipe_operators,
    } = query;
    let is_subquery = |expr: &Expr| match expr {
        Expr::Subquery(_) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    none_of([
        (
            visit_expressions(limit_clause, is_subquery).is_break(),
            "a subquery in LIMIT or OFFSET. Use QUALIFY row_number() OVER (…) <= (SELECT …).",
        ),
        (
            !locks.is_empty(),
            "FOR UPDATE and FOR SHARE. A query takes no lock.",
        ),
        (for_clause.is_some(), "FOR JSON, FOR XML and FOR BROWSE"),
        (settings.is_some(), "SETTINGS. Use SET."),
        (format_clause.is_some(), "FORMAT. Use --format, or COPY."),
    ])?;
    if let Some(OrderByKind::Expressions(keys)) = order_by.as_ref().map(|order| &order.kind) {
        check_order(keys)?;
    }
    for with in with.iter() {
        // Whether a table is materialized changes no row.
        for Cte {
            alias,
            query,
            from,
            materialized: _,
            closing_paren_token: _,
        } in &with.cte_tables
        {
            let is_recursive =
                with.recursive && matches!(*query.body, SetExpr::SetOperation { .. });
            let has_tail =
                query.order_by.is_some() || query.limit_clause.is_some() || query.fetch.is_some();
            check_alias(Some(alias))?;
            none_of([
                (from.is_some(), "FROM after a table of WITH"),
                (
                    is_recursive && has_tail,
                    "ORDER BY or LIMIT on a recursive table. Put them on the query that reads it.",
                ),
                (
                    is_recursive && (query.with.is_some() || !query.pipe_operators.is_empty()),
                    "WITH or |> on a recursive table",
                ),
            ])?;
        }
    }
    pipe_operators.iter().try_for_each(check_pipe)?;
    check_body(body)
}

fn check_body(body: &SetExpr) -> Result<()> {
    let mut pending = vec![body];
    while let Some(body) = pending.pop() {
        match body {
            SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_) => {}
            SetExpr::SetOperation {
                left,
                right,
                op: _,
                set_quantifier: _,
            } => pending.extend([&**left, right]),
            SetExpr::Table(_) => return Err(refusal("TABLE name. Write FROM name.")),
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                return Err(refusal(
                    "INSERT, UPDATE, DELETE or MERGE within a query, or after WITH",
                ));
            }
        }
    }
    Ok(())
}

fn check_pipe(pipe: &PipeOperator) -> Result<()> {
    match pipe {
        PipeOperator::OrderBy { exprs } => check_order(exprs),
        PipeOperator::Aggregate {
            full_table_exprs,
            group_by_expr,
        } => {
            let mut orders = full_table_exprs
                .iter()
                .chain(group_by_expr)
                .map(|item| item.order_by);
            let is_ordered = orders.any(|order| order.asc.is_some() || order.nulls_first.is_some());
            none_of([(is_ordered, "ASC or DESC in |> AGGREGATE. Add |> ORDER BY.")])
        }
        PipeOperator::Join(join) => {
            let merges_keys = matches!(
                constraint(&mut join.join_operator.clone()),
                Some(JoinConstraint::Using(_) | JoinConstraint::Natural)
            );
            none_of([
                (merges_keys, "USING or NATURAL in |> JOIN. Use ON."),
                (join.global, "|> ASOF JOIN"),
            ])?;
            check_join(join)
        }
        _ => Ok(()),
    }
}

fn check_select(select: &Select) -> Result<()> {
    let Select {
        select_token: _,
        // A hint changes no row.
        optimizer_hints: _,
        distinct: _,
        select_modifiers,
        top,
        top_before_distinct: _,
        projection,
        exclude,
        into,
        from,
        lateral_views,
        prewhere,
        selection: _,
        connect_by,
        group_by: _,
        cluster_by,
        distribute_by,
        sort_by,
        having: _,
        named_window: _,
        qualify: _,
        window_before_qualify: _,
        value_table_mode,
        flavor: _,
    } = select;
    let filters_names = |item: &SelectItem| match item {
        SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
            options.opt_ilike.is_some()
        }
        _ => false,
    };
    none_of([
        (select_modifiers.is_some(), "MySQL's modifiers of SELECT"),
        (top.is_some(), "TOP. Use LIMIT."),
        (projection.iter().any(filters_names), "* ILIKE"),
        (
            exclude.is_some(),
            "EXCLUDE after the last column. Put it after *.",
        ),
        (
            into.is_some(),
            "SELECT INTO. Use COPY (SELECT …) TO 'path'.",
        ),
        (
            !lateral_views.is_empty(),
            "LATERAL VIEW. Write FROM t, unnest(t.list) AS u(element).",
        ),
        (prewhere.is_some(), "PREWHERE. Use WHERE."),
        (!connect_by.is_empty(), "CONNECT BY. Use WITH RECURSIVE."),
        (!cluster_by.is_empty(), "CLUSTER BY. Use ORDER BY."),
        (!distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!sort_by.is_empty(), "SORT BY. Use ORDER BY."),
        (
            value_table_mode.is_some(),
            "SELECT AS STRUCT and SELECT AS VALUE",
        ),
    ])?;
    from.iter().try_for_each(check_joins)
}
