//! Any other subquery is worked out for all outer rows at once.
//!
//! Its *domain* is the distinct values of the outer columns that it uses. Those values join its
//! tables, and go up through every operator as keys: an aggregate groups by them, a limit counts
//! within them, and a join matches them. The method is that of Neumann and Kemper's "Unnesting
//! Arbitrary Queries".

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::utils::{grouping_set_to_exprlist, split_conjunction_owned};
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, ExprSchemable, GroupingSet, Join, JoinType, Limit, LogicalPlan,
    LogicalPlanBuilder, SortExpr, Union, Window, ident, lit,
};
use recursive::recursive;

use super::correlation::{
    columns_from, is_correlated, join, named_as, projected, same, with_inner_columns,
};
use super::lift::Lifted;
use super::once::Once;
use super::{Context, filtered};
use crate::error::{invalid, unsupported};
use crate::expressions::columns_of;
use crate::expressions::constant;
use crate::typing::{Typer, numbered};

pub(super) struct Domain<'a> {
    outer: &'a LogicalPlan,
    columns: Vec<Column>,
    cx: &'a Context,
}

/// A plan with its own columns, and with the values of the domain that each row is for.
struct Keyed {
    plan: LogicalPlan,
    keys: Vec<Expr>,
    /// The order that its rows have for each value, in further columns.
    order: Vec<SortExpr>,
}

impl Keyed {
    fn new(plan: LogicalPlan, keys: Vec<Expr>) -> Self {
        Self {
            plan,
            keys,
            order: Vec::new(),
        }
    }

    fn project(self, mut values: Vec<Expr>) -> Result<Self> {
        values.extend(
            self.keys
                .iter()
                .chain(self.order.iter().map(|key| &key.expr))
                .cloned(),
        );
        Ok(Self {
            plan: projected(self.plan, values)?,
            ..self
        })
    }

    /// With the columns of `schema` and then the keys, and no others.
    fn tidy(self, schema: &DFSchema) -> Result<Self> {
        Self::new(self.plan, self.keys)
            .project(schema.columns().into_iter().map(Expr::Column).collect())
    }
}

impl<'a> Domain<'a> {
    /// The `outer` rows must be the same each time that they are read.
    pub(super) fn lift(
        subquery: &LogicalPlan,
        outer: &'a LogicalPlan,
        cx: &'a Context,
    ) -> Result<Lifted> {
        let domain = Self {
            outer,
            columns: columns_from(subquery, outer.schema())?,
            cx,
        };
        let mut lifted = Lifted::whole(domain.push(subquery)?.tidy(subquery.schema())?.plan, cx)?;
        let keys = lifted.values.split_off(subquery.schema().fields().len());
        for (key, column) in keys.into_iter().zip(domain.columns) {
            let field = Arc::clone(outer.schema().qualified_field_from_column(&column)?.1);
            lifted
                .conditions
                .push(same(key, Expr::OuterReferenceColumn(field, column)));
        }
        Ok(lifted)
    }

    /// Its values, under new names.
    fn values(&self) -> Result<Keyed> {
        let named = self
            .columns
            .iter()
            .map(|column| Expr::from(column.clone()).alias(self.cx.new_name(&column.name)));
        let values = projected(self.outer.clone(), named.collect())?;
        let keys = columns_of(&values);
        Ok(Keyed::new(
            LogicalPlan::Distinct(Distinct::All(Arc::new(values))),
            keys,
        ))
    }

    fn is_used_in(&self, plan: &LogicalPlan) -> Result<bool> {
        Ok(!columns_from(plan, self.outer.schema())?.is_empty())
    }

    fn bound(&self, expr: &Expr, keys: &[Expr]) -> Result<Expr> {
        with_inner_columns(expr.clone(), |column| {
            Some(keys[self.columns.iter().position(|own| own == column)?].clone())
        })
    }

    fn all_bound(&self, exprs: &[Expr], keys: &[Expr]) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.bound(expr, keys)).collect()
    }

    #[recursive]
    fn push(&self, plan: &LogicalPlan) -> Result<Keyed> {
        if !self.is_used_in(plan)? {
            let values = self.values()?;
            return Ok(Keyed::new(
                join(values.plan, plan.clone(), JoinType::Inner, Vec::new())?,
                values.keys,
            ));
        }
        match plan {
            LogicalPlan::Filter(filter) => {
                let input = self.push(&filter.input)?;
                let condition = self.bound(&filter.predicate, &input.keys)?;
                Ok(Keyed {
                    plan: filtered(input.plan, vec![condition])?,
                    ..input
                })
            }
            LogicalPlan::Projection(projection) => {
                let input = self.push(&projection.input)?;
                let values = self.all_bound(&projection.expr, &input.keys)?;
                input.project(named_as(values, plan.schema()))
            }
            LogicalPlan::SubqueryAlias(alias) => self
                .push(&alias.input)?
                .project(named_as(columns_of(&alias.input), plan.schema())),
            LogicalPlan::Sort(sort) => self.sort(&sort.input, &sort.expr),
            LogicalPlan::Limit(limit) => self.limit(limit),
            LogicalPlan::Distinct(Distinct::All(input)) => {
                let input = self.push(input)?.tidy(plan.schema())?;
                Ok(Keyed::new(
                    LogicalPlan::Distinct(Distinct::All(Arc::new(input.plan))),
                    input.keys,
                ))
            }
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Window(window) => self.window(window),
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Union(union) => {
                let inputs = union
                    .inputs
                    .iter()
                    .map(|input| self.push(input)?.tidy(input.schema()));
                self.union(inputs.collect::<Result<_>>()?, plan.schema())
            }
            LogicalPlan::Values(values) => {
                let rows = values.values.iter().map(|row| {
                    let domain = self.values()?;
                    let cells = self.all_bound(row, &domain.keys)?;
                    domain.project(named_as(cells, plan.schema()))
                });
                self.union(rows.collect::<Result<_>>()?, plan.schema())
            }
            LogicalPlan::Unnest(unnest) => {
                let input = self.push(&unnest.input)?;
                let plan = unnest_with_options(
                    input.plan,
                    unnest.exec_columns.clone(),
                    unnest.options.clone(),
                )?;
                Ok(Keyed::new(plan, input.keys))
            }
            _ if let Some(once) = Once::of(plan) => {
                let input = self.push(&once.input)?.tidy(plan.schema())?;
                let name = format!(
                    "{} by {}",
                    once.name,
                    datafusion::logical_expr::expr_vec_fmt!(self.columns)
                );
                Ok(Keyed::new(Once::plan(name, input.plan), input.keys))
            }
            _ => Err(unsupported(
                "a column of an outer query within WITH RECURSIVE",
            )),
        }
    }

    fn sort(&self, input: &LogicalPlan, order: &[SortExpr]) -> Result<Keyed> {
        let input = self.push(input)?;
        let (mut columns, mut hidden) = (columns_of(&input.plan), Vec::new());
        for key in order {
            let name = self.cx.new_name("order");
            columns.push(self.bound(&key.expr, &input.keys)?.unalias().alias(&name));
            hidden.push(key.with_expr(ident(name)));
        }
        Ok(Keyed {
            plan: projected(input.plan, columns)?,
            keys: input.keys,
            order: hidden,
        })
    }

    fn limit(&self, limit: &Limit) -> Result<Keyed> {
        let count = |expr: &Option<Box<Expr>>| match expr.as_deref().map(constant) {
            None | Some(Some(ScalarValue::Int64(None))) => Ok(None),
            Some(Some(ScalarValue::Int64(Some(count @ 0..)))) => Ok(Some(count.unsigned_abs())),
            _ => Err(invalid(
                "LIMIT and OFFSET take a constant that is not negative",
            )),
        };
        let (skip, fetch) = (count(&limit.skip)?.unwrap_or(0), count(&limit.fetch)?);
        let (input, name) = (self.push(&limit.input)?, self.cx.new_name("number"));
        let rows = numbered(
            input.plan,
            input.keys.clone(),
            input.order.clone(),
            &name,
            &self.cx.zone,
        )?;
        let mut within = vec![ident(&name).gt(lit(skip))];
        within.extend(fetch.map(|fetch| ident(&name).lt_eq(lit(skip + fetch))));
        Ok(Keyed {
            plan: filtered(rows, within)?,
            ..input
        })
    }

    fn aggregate(&self, aggregate: &Aggregate) -> Result<Keyed> {
        if let [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] = &aggregate.group_expr[..] {
            return self.grouping_sets(aggregate, sets);
        }
        let is_outer =
            |call: &Expr| is_correlated(call, self.outer.schema()) && !call.any_column_refs();
        if aggregate.aggr_expr.iter().any(is_outer) {
            return Err(unsupported(
                "an aggregate of an outer query's columns alone, within a subquery. Work it out in that query.",
            ));
        }
        let input = self.push(&aggregate.input)?;
        let own = [&aggregate.group_expr[..], &aggregate.aggr_expr].concat();
        let mut groups = named_as(self.all_bound(&own, &input.keys)?, &aggregate.schema);
        let calls = groups.split_off(aggregate.group_expr.len());
        groups.extend(input.keys.iter().cloned());
        let grouped =
            LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(input.plan), groups, calls)?);
        if !aggregate.group_expr.is_empty() {
            return Ok(Keyed::new(grouped, input.keys));
        }
        // With no GROUP BY there is a row even where there is nothing to aggregate.
        let values = self.values()?;
        let matches = values
            .keys
            .iter()
            .cloned()
            .zip(input.keys)
            .map(|(value, key)| same(value, key));
        let all = join(values.plan, grouped, JoinType::Left, matches.collect())?;
        let results = aggregate.aggr_expr.iter().zip(aggregate.schema.columns());
        let results =
            results.map(|(call, result)| or_of_no_rows(result.into(), call, all.schema()));
        let results = named_as(results.collect::<Result<Vec<_>>>()?, &aggregate.schema);
        Keyed::new(all, values.keys).project(results)
    }

    /// Each set is an aggregate of its own, since a total has a row even where it has no input.
    fn grouping_sets(&self, aggregate: &Aggregate, sets: &[Vec<Expr>]) -> Result<Keyed> {
        let (keys, fields) = (
            grouping_set_to_exprlist(&aggregate.group_expr)?,
            aggregate.schema.fields(),
        );
        let one = |set: &Vec<Expr>| {
            let named = |kind, expr: &Expr| expr.clone().unalias().alias(self.cx.new_name(kind));
            let own = keys
                .iter()
                .filter(|key| set.contains(key))
                .map(|key| named("group", key));
            let calls = aggregate.aggr_expr.iter().map(|call| named("result", call));
            let calls = calls.chain([named("rows", &count(lit(1_i64)))]).collect();
            let plain = Aggregate::try_new(Arc::clone(&aggregate.input), own.collect(), calls)?;
            let mut results = plain.schema.columns().into_iter().map(Expr::Column);
            let (mut values, mut absent) = (Vec::new(), 0_u64);
            for (key, field) in keys.iter().zip(fields) {
                absent = absent << 1 | u64::from(!set.contains(key));
                let value = set.contains(key).then(|| results.next()).flatten();
                values.push(value.unwrap_or(lit(ScalarValue::try_from(field.data_type())?)));
            }
            values.push(lit(
                ScalarValue::from(absent).cast_to(fields[keys.len()].data_type())?
            ));
            values.extend(results.take(aggregate.aggr_expr.len()));
            self.aggregate(&plain)?
                .project(named_as(values, &aggregate.schema))
        };
        self.union(
            sets.iter().map(one).collect::<Result<_>>()?,
            &aggregate.schema,
        )
    }

    fn window(&self, window: &Window) -> Result<Keyed> {
        let input = self.push(&window.input)?;
        let within_keys = |expr| match expr {
            Expr::WindowFunction(mut call) => {
                let typer = Typer::new(input.plan.schema(), &self.cx.zone);
                for key in &input.keys {
                    call.params.partition_by.push(typer.key(key.clone())?);
                }
                Ok(Transformed::yes(Expr::WindowFunction(call)))
            }
            other => Ok(Transformed::no(other)),
        };
        let names = window
            .schema
            .fields()
            .iter()
            .skip(window.input.schema().fields().len());
        let calls = window.window_expr.iter().zip(names).map(|(call, field)| {
            let call = self
                .bound(call, &input.keys)?
                .transform_up(within_keys)
                .data()?;
            Ok(call.unalias().alias(field.name()))
        });
        let calls = calls.collect::<Result<_>>()?;
        Ok(Keyed::new(
            LogicalPlan::Window(Window::try_new(calls, Arc::new(input.plan))?),
            input.keys,
        ))
    }

    /// A side needs the keys if it uses them, or if its rows may come out with no partner.
    fn join(&self, own: &Join) -> Result<Keyed> {
        use JoinType::*;
        let kind = own.join_type;
        let on_right =
            self.is_used_in(&own.right)? || matches!(kind, Right | RightSemi | RightAnti | Full);
        let on_left = self.is_used_in(&own.left)?
            || !on_right
            || matches!(kind, Left | LeftSemi | LeftAnti | Full);
        let side = |plan: &LogicalPlan, is_keyed| match is_keyed {
            true => self.push(plan),
            false => Ok(Keyed::new(plan.clone(), Vec::new())),
        };
        let (left, right) = (side(&own.left, on_left)?, side(&own.right, on_right)?);
        let pairs: Vec<_> = left
            .keys
            .iter()
            .cloned()
            .zip(right.keys.iter().cloned())
            .collect();
        let keys = match kind {
            Right | RightSemi | RightAnti => right.keys,
            _ if on_left => left.keys,
            _ => right.keys,
        };
        let written = own
            .filter
            .as_ref()
            .map(|condition| self.bound(condition, &keys))
            .transpose()?;
        let matches = pairs.iter().cloned().map(|(left, right)| same(left, right));
        let conditions = matches.chain(written.into_iter().flat_map(split_conjunction_owned));
        let joined = join(left.plan, right.plan, kind, conditions.collect())?;
        if kind != Full {
            return Ok(Keyed::new(joined, keys));
        }
        let mut columns: Vec<_> = own.schema.columns().into_iter().map(Expr::Column).collect();
        let width = columns.len();
        columns.extend(
            pairs
                .into_iter()
                .map(|(left, right)| coalesce(vec![left, right]).alias(self.cx.new_name("key"))),
        );
        let merged = projected(joined, columns)?;
        let keys = columns_of(&merged).split_off(width);
        Ok(Keyed::new(merged, keys))
    }

    /// The `inputs` are tidy.
    fn union(&self, inputs: Vec<Keyed>, schema: &DFSchema) -> Result<Keyed> {
        // Once the first is known to be empty, the engine looks for its names in the next.
        let named_alike = |input: Keyed| {
            let columns = columns_of(&input.plan).into_iter().enumerate();
            let columns = columns.map(|(index, column)| column.alias(format!("column {index}")));
            projected(input.plan, columns.collect()).map(Arc::new)
        };
        let mut inputs = inputs
            .into_iter()
            .map(named_alike)
            .collect::<Result<Vec<_>>>()?;
        let all = match inputs.len() {
            1 => Arc::unwrap_or_clone(inputs.remove(0)),
            _ => LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?),
        };
        let all = LogicalPlanBuilder::from(all)
            .alias(self.cx.new_name("union"))?
            .build()?;
        let mut columns = columns_of(&all);
        let keys = columns.split_off(schema.fields().len());
        let keys = keys
            .into_iter()
            .map(|key| key.alias(self.cx.new_name("key")));
        let plan = projected(
            all,
            named_as(columns, schema).into_iter().chain(keys).collect(),
        )?;
        let keys = columns_of(&plan).split_off(schema.fields().len());
        Ok(Keyed::new(plan, keys))
    }
}

/// The `result` of an aggregate `call`, where null may mean that it had no row. A count is 0 then.
pub(super) fn or_of_no_rows(result: Expr, call: &Expr, schema: &DFSchema) -> Result<Expr> {
    let Expr::AggregateFunction(call) = call.clone().unalias() else {
        return Ok(result);
    };
    let of_no_rows = call.func.default_value(&result.get_type(schema)?)?;
    Ok(if of_no_rows.is_null() {
        result
    } else {
        coalesce(vec![result, lit(of_no_rows)])
    })
}
