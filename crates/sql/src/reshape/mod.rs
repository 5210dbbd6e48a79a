//! The tables that the engine cannot plan: `PIVOT`, `UNPIVOT`, `SUMMARIZE` and `ASOF JOIN`. Each is planned here, when
//! the columns of its input are known, from nodes that the engine has.

mod asof;
mod pivot;
mod summary;

use datafusion::common::{Column, UnnestOptions};
use datafusion::error::Result;
use datafusion::functions_nested::expr_fn::make_array;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, NullInclusion, TableFactor,
};

pub(crate) use self::asof::below_asof;
use crate::parse::SUMMARY;

type Context<'a> = &'a mut dyn RelationPlannerContext;

#[derive(Debug)]
pub(crate) struct Reshaper;

impl RelationPlanner for Reshaper {
    fn plan_relation(&self, table: TableFactor, cx: Context<'_>) -> Result<RelationPlanning> {
        let (plan, alias) = match table {
            TableFactor::Pivot {
                table,
                aggregate_functions,
                value_column,
                value_source,
                default_on_null,
                alias,
            } => (
                pivot::wide(
                    cx.plan(*table)?,
                    aggregate_functions,
                    value_column,
                    value_source,
                    default_on_null,
                    cx,
                )?,
                alias,
            ),
            TableFactor::Unpivot {
                table,
                value,
                name,
                columns,
                null_inclusion,
                alias,
            } => {
                let keeps_nulls = null_inclusion == Some(NullInclusion::IncludeNulls);
                (
                    pivot::long(cx.plan(*table)?, &name, &value, columns, keeps_nulls, cx)?,
                    alias,
                )
            }
            TableFactor::Table {
                ref name,
                args: Some(ref call),
                ref alias,
                ..
            } if name.to_string() == SUMMARY
                && let [
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Subquery(query))),
                ] = &call.args[..] =>
            {
                let input = TableFactor::Derived {
                    lateral: false,
                    subquery: query.clone(),
                    alias: None,
                    sample: None,
                };
                (summary::of(cx.plan(input)?, cx)?, alias.clone())
            }
            TableFactor::NestedJoin {
                mut table_with_joins,
                alias,
            } if let Some(join) = table_with_joins
                .joins
                .last()
                .filter(|join| join.global)
                .cloned() =>
            {
                table_with_joins.joins.pop();
                let left = cx.plan(TableFactor::NestedJoin {
                    table_with_joins,
                    alias: None,
                })?;
                (
                    asof::join(left, cx.plan(join.relation)?, join.join_operator, cx)?,
                    alias,
                )
            }
            other => return Ok(RelationPlanning::Original(Box::new(other))),
        };
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(
            plan.build()?,
            alias,
        ))))
    }
}

/// Makes several rows of each. They have the `kept` columns, and then a column for each name in `spread`, with
/// one of its values.
fn in_rows(
    input: LogicalPlanBuilder,
    kept: Vec<Expr>,
    spread: Vec<(&str, Vec<Expr>)>,
) -> Result<LogicalPlanBuilder> {
    let names = spread
        .iter()
        .map(|(name, _)| Column::new_unqualified(*name))
        .collect();
    let lists = spread
        .into_iter()
        .map(|(name, values)| make_array(values).alias(name));
    input
        .project(kept.into_iter().chain(lists))?
        .unnest_columns_with_options(names, UnnestOptions::new())
}

/// A call of a function of the session's, as it would be planned if it were written.
fn call(name: &str, arguments: Vec<Expr>, cx: Context<'_>) -> Result<Expr> {
    let functions = cx.context_provider();
    match (
        functions.get_aggregate_meta(name),
        functions.get_function_meta(name),
    ) {
        (Some(aggregate), _) => Ok(aggregate.call(arguments)),
        (_, Some(scalar)) => Ok(scalar.call(arguments)),
        _ => datafusion::common::internal_err!("there is no function {name}"),
    }
}
