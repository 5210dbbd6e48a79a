//! `PIVOT` makes columns of values, and `UNPIVOT` values of columns.

use std::collections::HashSet;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{expr_to_columns, find_aggregate_exprs};
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr, ident, lit,
};
use datafusion::sql::sqlparser::ast::{self, ExprWithAlias, Ident, PivotValueSource};

use super::{Context, call, in_rows};
use crate::error::{invalid, unsupported};

/// It groups by every column that neither the `keys` nor the `aggregates` name.
pub(super) fn wide(
    input: LogicalPlan,
    aggregates: Vec<ExprWithAlias>,
    keys: Vec<ast::Expr>,
    values: PivotValueSource,
    default: Option<ast::Expr>,
    cx: Context<'_>,
) -> Result<LogicalPlanBuilder> {
    let PivotValueSource::List(values) = values else {
        return Err(unsupported(
            "ANY or a subquery in a PIVOT. Write PIVOT t ON column USING sum(x), which finds the values.",
        ));
    };
    let (mut named, schema) = (HashSet::new(), input.schema());
    let mut planned = |expr: &ast::Expr| {
        let expr = cx.sql_to_expr(expr.clone(), schema)?;
        expr_to_columns(&expr, &mut named).map(|()| expr)
    };
    let keys = keys.iter().map(&mut planned).collect::<Result<Vec<_>>>()?;
    let default = default.as_ref().map(&mut planned).transpose()?;
    let mut cells = Vec::new();
    for value in &values {
        let parts = match &value.expr {
            ast::Expr::Tuple(parts) => &parts[..],
            single => std::slice::from_ref(single),
        };
        if parts.len() != keys.len() {
            return Err(invalid(format!(
                "{} is not one value for each column of the PIVOT",
                value.expr
            )));
        }
        let mut is_own = lit(true);
        for (key, part) in keys.iter().zip(parts) {
            is_own = is_own.and(binary_expr(
                key.clone(),
                Operator::IsNotDistinctFrom,
                planned(part)?,
            ));
        }
        let label = value.alias.as_ref().map_or_else(
            || Vec::from_iter(parts.iter().map(text)).join("_"),
            |alias| alias.value.clone(),
        );
        for aggregate in &aggregates {
            let name = match &aggregate.alias {
                Some(alias) => format!("{label}_{}", alias.value),
                None if aggregates.len() > 1 => format!("{label}_{}", aggregate.expr),
                None => label.clone(),
            };
            cells.push((name, filtered(planned(&aggregate.expr)?, &is_own)?));
        }
    }
    let groups = Vec::from_iter(
        schema
            .columns()
            .into_iter()
            .filter(|column| !named.contains(column))
            .map(Expr::Column),
    );
    let totals = find_aggregate_exprs(cells.iter().map(|(_, cell)| cell));
    if totals.is_empty() {
        return Err(invalid("a PIVOT needs an aggregate, such as sum(amount)"));
    }
    let total_name = |index: usize| format!("total {index}");
    let mut columns = groups.clone();
    for (name, cell) in cells {
        let refer = |expr| {
            Ok(match totals.iter().position(|total| *total == expr) {
                Some(index) => Transformed::yes(ident(total_name(index))),
                None => Transformed::no(expr),
            })
        };
        let cell = cell.transform_down(refer).data()?;
        columns.push(match &default {
            Some(default) => call("coalesce", vec![cell, default.clone()], cx)?.alias(name),
            None => cell.alias(name),
        });
    }
    let totals = totals
        .iter()
        .enumerate()
        .map(|(index, total)| total.clone().alias(total_name(index)));
    LogicalPlanBuilder::from(input)
        .aggregate(groups, totals)?
        .project(columns)
}

/// Each aggregate in `expr` takes only the rows that meet `condition`.
fn filtered(expr: Expr, condition: &Expr) -> Result<Expr> {
    let narrow = |mut expr| {
        if let Expr::AggregateFunction(call) = &mut expr {
            let both = call
                .params
                .filter
                .take()
                .into_iter()
                .fold(condition.clone(), |all, own| all.and(*own));
            call.params.filter = Some(Box::new(both));
        }
        Ok(Transformed::yes(expr))
    };
    expr.unalias().transform_up(narrow).data()
}

/// A value as the name of a column. One with a type before it has become a cast, whose first argument it is.
fn text(value: &ast::Expr) -> String {
    match value {
        ast::Expr::Value(literal) => literal
            .clone()
            .into_string()
            .unwrap_or_else(|| literal.to_string()),
        ast::Expr::Function(ast::Function {
            args: ast::FunctionArguments::List(list),
            ..
        }) if let [
            ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(first)),
            ..,
        ] = &list.args[..] =>
        {
            text(first)
        }
        other => other.to_string(),
    }
}

pub(super) fn long(
    input: LogicalPlan,
    name: &Ident,
    value: &ast::Expr,
    columns: Vec<ExprWithAlias>,
    keeps_nulls: bool,
    cx: Context<'_>,
) -> Result<LogicalPlanBuilder> {
    let ast::Expr::Identifier(value) = value else {
        return Err(unsupported("an UNPIVOT into several columns of values"));
    };
    let (mut named, mut labels, mut values) = (HashSet::new(), Vec::new(), Vec::new());
    for ExprWithAlias { expr, alias } in columns {
        let (expr, mut own) = (cx.sql_to_expr(expr, input.schema())?, HashSet::new());
        expr_to_columns(&expr, &mut own)?;
        let Ok([column]) = <[_; 1]>::try_from(Vec::from_iter(own)) else {
            return Err(invalid("each part of an UNPIVOT must name one column"));
        };
        labels.push(lit(
            alias.map_or_else(|| column.name.clone(), |alias| alias.value)
        ));
        values.push(expr);
        named.insert(column);
    }
    let kept = input
        .schema()
        .columns()
        .into_iter()
        .filter(|column| !named.contains(column))
        .map(Expr::Column)
        .collect();
    let rows = in_rows(
        input.into(),
        kept,
        vec![(&name.value, labels), (&value.value, values)],
    )?;
    match keeps_nulls {
        true => Ok(rows),
        false => rows.filter(ident(&value.value).is_not_null()),
    }
}
