//! The usual subquery, whose correlated conditions can be lifted out of it into a join.

use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, LogicalPlanBuilder, Operator};

use super::correlation::{columns_from, is_correlated, substituted};
use super::{Context, filtered};
use crate::expressions::columns_of;

/// For an outer row, the subquery has the `values` of the `rows` that meet the `conditions`.
/// Both may use outer columns, and `rows` does not.
pub(super) struct Lifted {
    pub(super) rows: LogicalPlan,
    pub(super) conditions: Vec<Expr>,
    pub(super) values: Vec<Expr>,
}

impl Lifted {
    /// A plan that is not correlated, under a name of its own.
    pub(super) fn whole(plan: LogicalPlan, cx: &Context) -> Result<Self> {
        let rows = LogicalPlanBuilder::from(plan)
            .alias(cx.new_name("subquery"))?
            .build()?;
        Ok(Self {
            values: columns_of(&rows),
            rows,
            conditions: Vec::new(),
        })
    }

    /// `None` if anything but projections and filters depends on the rows of `scope`.
    pub(super) fn new(plan: &LogicalPlan, scope: &DFSchema, cx: &Context) -> Result<Option<Self>> {
        if columns_from(plan, scope)?.is_empty() {
            return Self::whole(plan.clone(), cx).map(Some);
        }
        if plan.expressions().iter().any(Expr::is_volatile) {
            return Ok(None);
        }
        match plan {
            LogicalPlan::SubqueryAlias(alias) => Self::new(&alias.input, scope, cx),
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => Self::new(&sort.input, scope, cx),
            LogicalPlan::Projection(projection) => {
                let Some(mut lifted) = Self::new(&projection.input, scope, cx)? else {
                    return Ok(None);
                };
                let values = projection.expr.iter();
                let values = values
                    .map(|value| substituted(value, projection.input.schema(), &lifted.values));
                lifted.values = values.collect::<Result<_>>()?;
                Ok(Some(lifted))
            }
            LogicalPlan::Filter(filter) => {
                let parts = split_conjunction(&filter.predicate).into_iter().cloned();
                let (correlated, plain): (Vec<_>, _) =
                    parts.partition(|part| is_correlated(part, scope));
                let lifted = match columns_from(&filter.input, scope)?.is_empty() {
                    true => Some((
                        Self::whole(filtered(filter.input.as_ref().clone(), plain)?, cx)?,
                        correlated,
                    )),
                    false => Self::new(&filter.input, scope, cx)?
                        .map(|lifted| (lifted, [correlated, plain].concat())),
                };
                let Some((mut lifted, conditions)) = lifted else {
                    return Ok(None);
                };
                for condition in &conditions {
                    lifted.conditions.push(substituted(
                        condition,
                        filter.input.schema(),
                        &lifted.values,
                    )?);
                }
                Ok(Some(lifted))
            }
            _ => Ok(None),
        }
    }

    /// Its conditions as keys, if an outer row can meet only one group of rows with equal keys.
    pub(super) fn keys(&self, scope: &DFSchema) -> Option<Keys> {
        let mut keys = Keys::default();
        for condition in &self.conditions {
            match condition {
                _ if !is_correlated(condition, scope) => {
                    keys.inner_conditions.push(condition.clone())
                }
                _ if !condition.any_column_refs() => keys.outer_conditions.push(condition.clone()),
                Expr::BinaryExpr(BinaryExpr {
                    left,
                    op: op @ (Operator::Eq | Operator::IsNotDistinctFrom),
                    right,
                }) => {
                    let (inner, outer) = if left.any_column_refs() {
                        (left, right)
                    } else {
                        (right, left)
                    };
                    if is_correlated(inner, scope) || outer.any_column_refs() {
                        return None;
                    }
                    keys.pairs.push((*inner.clone(), *op, *outer.clone()));
                }
                _ => return None,
            }
        }
        Some(keys)
    }
}

#[derive(Default)]
pub(super) struct Keys {
    /// Each an expression on the subquery's rows, a kind of equality, and one on the outer row.
    pub(super) pairs: Vec<(Expr, Operator, Expr)>,
    pub(super) inner_conditions: Vec<Expr>,
    pub(super) outer_conditions: Vec<Expr>,
}
