//! The joins that a node's subqueries add to its input.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::{count, first_value};
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, JoinType, LogicalPlan, LogicalPlanBuilder, Operator,
    binary_expr, lit, when,
};

use super::correlation::{
    columns_from, is_correlated, join, named_as, projected, seen_from, substituted,
};
use super::domain::{Domain, or_of_no_rows};
use super::lift::{Keys, Lifted};
use super::once::repeatable;
use super::{Context, filtered};
use crate::error::invalid;
use crate::expressions::columns_of;
use crate::typing::{over_arrays, type_node};

/// None of them adds a row.
pub(super) struct Joins<'a> {
    input: LogicalPlan,
    joins: Vec<(JoinType, LogicalPlan, Vec<Expr>)>,
    /// The columns of the input, and those that the joins have added.
    pub(super) columns: DFSchema,
    pub(super) cx: &'a Context,
}

/// A subquery that has at most one row.
struct OneRow {
    values: Vec<Expr>,
    conditions: Vec<Expr>,
}

impl<'a> Joins<'a> {
    pub(super) fn new(input: LogicalPlan, cx: &'a Context) -> Self {
        let columns = input.schema().as_ref().clone();
        Self {
            input,
            joins: Vec::new(),
            columns,
            cx,
        }
    }

    pub(super) fn build(self) -> Result<LogicalPlan> {
        let add = |left, (kind, right, conditions)| join(left, right, kind, conditions);
        self.joins.into_iter().try_fold(self.input, add)
    }

    pub(super) fn scope(&self) -> DFSchemaRef {
        Arc::clone(self.input.schema())
    }

    /// The subquery's rows, by lifting its conditions if that is possible and `will_do`.
    pub(super) fn lift(
        &mut self,
        subquery: &LogicalPlan,
        will_do: impl Fn(&Lifted) -> bool,
    ) -> Result<Lifted> {
        match Lifted::new(subquery, &self.scope(), self.cx)?.filter(will_do) {
            Some(lifted) => Ok(lifted),
            None => {
                self.input = repeatable(std::mem::take(&mut self.input), self.cx)?;
                Domain::lift(subquery, &self.input, self.cx)
            }
        }
    }

    pub(super) fn add(
        &mut self,
        kind: JoinType,
        rows: LogicalPlan,
        conditions: Vec<Expr>,
    ) -> Result<()> {
        let scope = self.scope();
        let conditions = conditions
            .into_iter()
            .map(|condition| seen_from(condition, &scope));
        if matches!(kind, JoinType::Inner | JoinType::Left) {
            self.columns.merge(rows.schema());
        }
        self.joins
            .push((kind, rows, conditions.collect::<Result<_>>()?));
        Ok(())
    }

    /// Aggregates the subquery's rows for each outer row, and gives the results.
    ///
    /// The `calls` are typed and on the subquery's columns, unless they `are_raw`. With `equal`,
    /// only the rows count whose first columns equal these expressions on the outer row.
    pub(super) fn summarize(
        &mut self,
        subquery: &LogicalPlan,
        equal: &[Expr],
        calls: &[Expr],
        are_raw: bool,
    ) -> Result<Vec<Expr>> {
        let scope = self.scope();
        let lifted = self.lift(subquery, |lifted| {
            lifted.keys(&scope).is_some()
                && !lifted
                    .values
                    .iter()
                    .any(|value| is_correlated(value, &scope))
        })?;
        let Keys {
            mut pairs,
            inner_conditions,
            mut outer_conditions,
        } = lifted.keys(&scope).unwrap_or_default();
        let equal = lifted.values.iter().zip(equal);
        pairs.extend(equal.map(|(inner, outer)| (inner.clone(), Operator::Eq, outer.clone())));

        let named = |kind, value: &Expr| value.clone().alias(self.cx.new_name(kind));
        let keys = pairs.iter().map(|(inner, ..)| named("key", inner));
        let columns = keys.chain(lifted.values.iter().map(|value| named("value", value)));
        let rows = projected(filtered(lifted.rows, inner_conditions)?, columns.collect())?;
        let mut keys = columns_of(&rows);
        let values = keys.split_off(pairs.len());
        let results = calls.iter().map(|call| {
            Ok(named(
                "result",
                &substituted(call, subquery.schema(), &values)?,
            ))
        });
        let results = results.collect::<Result<_>>()?;
        let mut summary =
            LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(rows), keys.clone(), results)?);
        if are_raw {
            summary = type_node(summary, &self.cx.zone)?;
        }

        let results = columns_of(&summary).split_off(keys.len());
        let matches = keys.into_iter().zip(pairs);
        outer_conditions.extend(matches.map(|(key, (_, op, outer))| binary_expr(outer, op, key)));
        let kind = if outer_conditions.is_empty() {
            JoinType::Inner
        } else {
            JoinType::Left
        };
        self.add(kind, summary, outer_conditions)?;
        let results = results.into_iter().zip(calls);
        results
            .map(|(result, call)| or_of_no_rows(result, call, &self.columns))
            .collect()
    }

    /// The value of a scalar subquery.
    pub(super) fn scalar(&mut self, subquery: &LogicalPlan) -> Result<Expr> {
        if let Some(OneRow {
            mut values,
            conditions,
        }) = self.one_row(subquery)?
        {
            let guarded = |value, condition| when(condition, value).end();
            let value = conditions
                .into_iter()
                .rev()
                .try_fold(values.remove(0), guarded)?;
            return seen_from(value, &self.scope());
        }
        let calls = [
            first_value(columns_of(subquery).remove(0), Vec::new()),
            count(lit(1_i64)),
        ];
        let results = self.summarize(subquery, &[], &calls, true)?;
        let data_type = results[0].get_type(&self.columns)?;
        let results = [results[0].clone(), results[1].clone()];
        Ok(over_arrays(
            "only_row",
            results,
            data_type,
            |[values, counts]| match arrow::compute::max(counts.as_primitive::<Int64Type>()) {
                Some(2..) => Err(invalid(
                    "a subquery that stands for a value has more than one row. Aggregate them, or add LIMIT 1.",
                )),
                _ => Ok(Arc::clone(values)),
            },
        ))
    }

    /// Joins a subquery that ends in an aggregate with no `GROUP BY`, or has no `FROM`.
    fn one_row(&mut self, plan: &LogicalPlan) -> Result<Option<OneRow>> {
        let scope = self.scope();
        let values = match plan {
            LogicalPlan::EmptyRelation(empty) if empty.produce_one_row => Vec::new(),
            LogicalPlan::Aggregate(aggregate)
                if aggregate.group_expr.is_empty()
                    && !aggregate
                        .aggr_expr
                        .iter()
                        .any(|call| is_correlated(call, &scope)) =>
            {
                self.summarize(&aggregate.input, &[], &aggregate.aggr_expr, false)?
            }
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_)
                if !plan.expressions().iter().any(Expr::is_volatile) =>
            {
                let input = plan.inputs()[0];
                let Some(mut row) = self.one_row(input)? else {
                    return Ok(None);
                };
                let exprs = plan.expressions().into_iter();
                let exprs = exprs.map(|expr| substituted(&expr, input.schema(), &row.values));
                let exprs = exprs.collect::<Result<Vec<_>>>()?;
                match plan {
                    LogicalPlan::Projection(_) => row.values = exprs,
                    _ => row.conditions.extend(exprs),
                }
                return Ok(Some(row));
            }
            _ => return Ok(None),
        };
        Ok(Some(OneRow {
            values,
            conditions: Vec::new(),
        }))
    }

    /// `JOIN LATERAL`, of a subquery whose columns go by the names in `named`.
    pub(super) fn lateral(
        mut self,
        subquery: &LogicalPlan,
        named: &DFSchema,
        kind: JoinType,
        written: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        // Where a row has no partner, only a plain column becomes null.
        let mut lifted = self.lift(subquery, |lifted| {
            kind == JoinType::Inner
                || lifted
                    .values
                    .iter()
                    .all(|value| value.try_as_col().is_some())
        })?;
        for condition in &written {
            lifted
                .conditions
                .push(substituted(condition, named, &lifted.values)?);
        }
        let (scope, mut columns) = (self.scope(), columns_of(&self.input));
        if matches!(kind, JoinType::Inner | JoinType::Left) {
            let values = lifted
                .values
                .into_iter()
                .map(|value| seen_from(value, &scope));
            columns.extend(named_as(values.collect::<Result<Vec<_>>>()?, named));
        }
        self.add(kind, lifted.rows, lifted.conditions)?;
        projected(self.build()?, columns)
    }

    /// Keeps the rows for which the subquery has a row, or has none, whose first columns are `equal`
    /// to these expressions on the outer row.
    pub(super) fn keep_if_any(
        &mut self,
        subquery: &LogicalPlan,
        equal: &[Expr],
        is_wanted: bool,
    ) -> Result<()> {
        let Lifted {
            mut rows,
            mut conditions,
            values,
        } = self.lift(subquery, |_| true)?;
        conditions.extend(
            equal
                .iter()
                .cloned()
                .zip(values)
                .map(|(outer, inner)| outer.eq(inner)),
        );
        if conditions.is_empty() {
            rows = LogicalPlanBuilder::from(rows).limit(0, Some(1))?.build()?;
        }
        self.add(
            if is_wanted {
                JoinType::LeftSemi
            } else {
                JoinType::LeftAnti
            },
            rows,
            conditions,
        )
    }

    /// The same, as a truth.
    pub(super) fn has_any(&mut self, subquery: &LogicalPlan, equal: &[Expr]) -> Result<Expr> {
        let mut rows = subquery.clone();
        if equal.is_empty() && columns_from(subquery, &self.scope())?.is_empty() {
            rows = LogicalPlanBuilder::from(rows).limit(0, Some(1))?.build()?;
        }
        // Values that nobody reads may be correlated, or fail.
        let mut columns = columns_of(&rows);
        columns.truncate(equal.len());
        columns.push(lit(true).alias(self.cx.new_name("row")));
        let mut counts = self.summarize(
            &projected(rows, columns)?,
            equal,
            &[count(lit(1_i64))],
            true,
        )?;
        Ok(counts.remove(0).gt(lit(0_i64)))
    }
}
