//! The columns of outer queries, and the few steps from which joins are put together.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, JoinConstraint, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Expr, Join, JoinType, LogicalPlan, Operator, Projection, binary_expr, lit,
};

/// The columns of outer queries that a plan uses, each once.
pub(super) fn outer_columns(plan: &LogicalPlan) -> Result<Vec<Column>> {
    let mut found = Vec::new();
    let mut note = |expr: &Expr| {
        if let Expr::OuterReferenceColumn(_, column) = expr
            && !found.contains(column)
        {
            found.push(column.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply(|node| match node {
        LogicalPlan::Subquery(_) => Ok(TreeNodeRecursion::Continue),
        _ => node.apply_expressions(|expr| expr.apply(&mut note)),
    })?;
    Ok(found)
}

/// Those of them that belong to `scope`. The others belong to a query further out.
pub(super) fn columns_from(plan: &LogicalPlan, scope: &DFSchema) -> Result<Vec<Column>> {
    let mut columns = outer_columns(plan)?;
    columns.retain(|column| scope.has_column(column));
    Ok(columns)
}

pub(super) fn is_correlated(expr: &Expr, scope: &DFSchema) -> bool {
    let is_theirs = |expr: &Expr| {
        Ok(matches!(expr, Expr::OuterReferenceColumn(_, column) if scope.has_column(column)))
    };
    expr.exists(is_theirs).unwrap_or(true)
}

/// Whether an expression uses a column of `scope`, by itself or in a subquery.
pub(super) fn uses(expr: &Expr, scope: &DFSchema) -> bool {
    let is_theirs = |expr: &Expr| {
        let subquery = match expr {
            Expr::Column(column) => return Ok(scope.has_column(column)),
            Expr::ScalarSubquery(subquery) => subquery,
            Expr::Exists(exists) => &exists.subquery,
            Expr::InSubquery(member) => &member.subquery,
            Expr::SetComparison(comparison) => &comparison.subquery,
            _ => return Ok(false),
        };
        Ok(!columns_from(&subquery.subquery, scope)?.is_empty())
    };
    expr.exists(is_theirs).unwrap_or(true)
}

/// The expression with each outer column for which `inner` has another in its place.
pub(super) fn with_inner_columns(
    expr: Expr,
    inner: impl Fn(&Column) -> Option<Expr>,
) -> Result<Expr> {
    let replace = |expr| match &expr {
        Expr::OuterReferenceColumn(_, column) if let Some(inner) = inner(column) => {
            Ok(Transformed::yes(inner))
        }
        _ => Ok(Transformed::no(expr)),
    };
    expr.transform_up(replace).data()
}

/// The expression as the query that has `scope` would write it.
pub(super) fn seen_from(expr: Expr, scope: &DFSchema) -> Result<Expr> {
    with_inner_columns(expr, |column| {
        scope.has_column(column).then(|| column.clone().into())
    })
}

/// An expression on the columns of `schema`, with each of them replaced by its one of the `values`.
pub(super) fn substituted(expr: &Expr, schema: &DFSchema, values: &[Expr]) -> Result<Expr> {
    let replace = |expr| match &expr {
        Expr::Column(column) if let Some(index) = schema.maybe_index_of_column(column) => {
            Ok(Transformed::yes(values[index].clone()))
        }
        _ => Ok(Transformed::no(expr)),
    };
    expr.clone().unalias().transform_up(replace).data()
}

/// The `values`, under the names that the columns of `schema` have.
pub(super) fn named_as(values: impl IntoIterator<Item = Expr>, schema: &DFSchema) -> Vec<Expr> {
    let name = |(value, column): (Expr, Column)| match value.unalias() {
        Expr::Column(same) if same == column => same.into(),
        value => value.alias_qualified(column.relation, column.name),
    };
    values.into_iter().zip(schema.columns()).map(name).collect()
}

pub(super) fn projected(plan: LogicalPlan, values: Vec<Expr>) -> Result<LogicalPlan> {
    Projection::try_new(values, Arc::new(plan)).map(LogicalPlan::Projection)
}

pub(super) fn same(left: impl Into<Expr>, right: impl Into<Expr>) -> Expr {
    binary_expr(left.into(), Operator::IsNotDistinctFrom, right.into())
}

pub(super) fn join(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    conditions: Vec<Expr>,
) -> Result<LogicalPlan> {
    let condition = conjunction(conditions).or((kind != JoinType::Inner).then(|| lit(true)));
    let (left, right, nulls) = (
        Arc::new(left),
        Arc::new(right),
        NullEquality::NullEqualsNothing,
    );
    Join::try_new(
        left,
        right,
        Vec::new(),
        condition,
        kind,
        JoinConstraint::On,
        nulls,
        false,
    )
    .map(LogicalPlan::Join)
}
