//! Types a plan, from its tables up.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, DFSchemaRef};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::min;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::utils::{
    find_aggregate_exprs, find_window_exprs, grouping_set_to_exprlist, merge_schema,
};
use datafusion::logical_expr::{
    Aggregate, Distinct, DistinctOn, Expr, Filter, LogicalPlan, Projection, Sort, SortExpr, Window,
    WindowFrame, ident, lit, when,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use recursive::recursive;

use super::expression::with_outer_types;
use super::operand::Operand;
use super::time::zone::Zone;
use super::{Typer, nested, sets};
use crate::expressions::columns_of;
use crate::expressions::{lateral, map_named};

#[derive(Debug)]
pub(crate) struct TypePlans;

impl AnalyzerRule for TypePlans {
    fn name(&self) -> &str {
        "type_plans"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        let zone = Zone::of_session(options)?;
        let shown = |_, column: Operand| match column.data_type {
            DataType::Timestamp(unit, Some(_)) if !zone.is_utc() => {
                super::cast::implicit(column, &zone.timestamp(unit), &zone)
            }
            _ => Ok(column.expr),
        };
        map_columns(type_tree(plan, &[], &zone)?, shown)
    }
}

/// `outer` has the columns of the queries around it, the nearest last.
#[recursive]
fn type_tree(plan: LogicalPlan, outer: &[DFSchemaRef], zone: &Zone) -> Result<LogicalPlan> {
    let mut scopes = outer.to_vec();
    let plan = plan.map_children(|input| {
        let is_lateral = lateral(&input).is_some();
        let typed = type_tree(input, if is_lateral { &scopes } else { outer }, zone)?;
        scopes.push(Arc::clone(typed.schema()));
        Ok(Transformed::yes(typed))
    })?;
    let mut plan = plan
        .data
        .map_subqueries(|subquery| type_tree(subquery, &scopes, zone).map(Transformed::yes))?
        .data;
    if !outer.is_empty() {
        plan = plan
            .map_expressions(|expr| with_outer_types(expr, outer))?
            .data;
    }
    type_node(plan, zone)
}

/// Types a node whose inputs and subqueries are typed.
pub(crate) fn type_node(plan: LogicalPlan, zone: &Zone) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::Values(values) => sets::values(values, zone),
        LogicalPlan::Union(union) => sets::union(union, zone),
        LogicalPlan::Join(join) if sets::is_set_operation(&join) => {
            sets::intersect_or_except(join, zone)
        }
        LogicalPlan::Distinct(Distinct::On(distinct)) => first_rows(distinct, zone),
        LogicalPlan::Distinct(Distinct::All(input)) if has_intervals(input.schema()) => {
            let columns: Vec<_> = columns_of(&input);
            first_rows(
                DistinctOn::try_new(columns.clone(), columns, None, input)?,
                zone,
            )
        }
        LogicalPlan::Aggregate(aggregate) if has_intervals(&aggregate.schema) => {
            by_intervals(aggregate, zone)
        }
        LogicalPlan::Unnest(mut unnest) => {
            let input = map_columns(Arc::unwrap_or_clone(unnest.input), |index, column| {
                let is_spread = unnest.struct_type_columns.contains(&index);
                Ok(if is_spread {
                    nested::masked(column)
                } else {
                    column.expr
                })
            })?;
            unnest.input = Arc::new(input);
            LogicalPlan::Unnest(unnest).recompute_schema()
        }
        // Each round is read back in the types that the first was planned with.
        LogicalPlan::RecursiveQuery(ref query) => {
            let planned = Arc::clone(&query.schema);
            let fit = |index, column| {
                super::cast::implicit(column, planned.field(index).data_type(), zone)
            };
            let plan = plan.map_children(|term| map_columns(term, fit).map(Transformed::yes))?;
            plan.data.recompute_schema()
        }
        other => type_expressions(other, zone),
    }
}

fn type_expressions(plan: LogicalPlan, zone: &Zone) -> Result<LogicalPlan> {
    let schema = merge_schema(&plan.inputs());
    let typer = Typer::new(&schema, zone);
    let (is_sort, is_aggregate) = (
        matches!(plan, LogicalPlan::Sort(_)),
        matches!(plan, LogicalPlan::Aggregate(_)),
    );
    let typed = |expr: Expr| {
        let is_group_key = is_aggregate && find_aggregate_exprs([&expr]).is_empty();
        Ok(Transformed::yes(match typer.tree(expr)? {
            key if is_sort => typer.key(key)?,
            key if is_group_key => group_key(typer.operand(key)?),
            other => other,
        }))
    };
    let plan = map_named(plan, typed).data()?;
    match TypeCoercionRewriter::new(&schema).coerce_plan(plan)? {
        LogicalPlan::Filter(filter) => {
            let condition = typer.truth(filter.predicate, "WHERE")?;
            Ok(LogicalPlan::Filter(Filter::try_new(
                condition,
                filter.input,
            )?))
        }
        LogicalPlan::Aggregate(Aggregate {
            input,
            group_expr,
            aggr_expr,
            ..
        }) => {
            let calls = find_aggregate_exprs(&aggr_expr);
            // A key that is written twice is one column.
            let is_first = |(index, key): &(usize, &Expr)| !group_expr[..*index].contains(key);
            let keys = group_expr.iter().enumerate().filter(is_first);
            let group_expr = keys.map(|(_, key)| key.clone()).collect();
            hoisted(aggr_expr, calls, |calls| {
                Aggregate::try_new(input, group_expr, calls).map(LogicalPlan::Aggregate)
            })
        }
        LogicalPlan::Window(Window {
            input, window_expr, ..
        }) => {
            let calls = find_window_exprs(&window_expr);
            hoisted(window_expr, calls, |calls| {
                Window::try_new(calls, input).map(LogicalPlan::Window)
            })
        }
        other => other.recompute_schema(),
    }
}

/// The engine groups both zeros together by itself.
fn group_key(key: Operand) -> Expr {
    match key.data_type {
        DataType::Interval(_) => super::time::span::by_length(key.expr),
        _ => key.expr,
    }
}

fn has_intervals(schema: &DFSchema) -> bool {
    schema
        .fields()
        .iter()
        .any(|field| matches!(field.data_type(), DataType::Interval(_)))
}

/// Intervals are grouped by length. Each group then shows one of its own, since a month and 30 days
/// differ when they are added to a date.
fn by_intervals(aggregate: Aggregate, zone: &Zone) -> Result<LogicalPlan> {
    let mut columns: Vec<_> = aggregate
        .schema
        .columns()
        .into_iter()
        .map(Expr::Column)
        .collect();
    let mut calls = aggregate.aggr_expr;
    let keys = grouping_set_to_exprlist(&aggregate.group_expr)?;
    for (index, key) in keys.into_iter().enumerate() {
        let (table, field) = aggregate.schema.qualified_field(index);
        if matches!(field.data_type(), DataType::Interval(_)) {
            let name = format!("interval {index}");
            calls.push(min(key.clone().unalias()).alias(&name));
            let shown = when(columns[index].clone().is_not_null(), ident(name)).end()?;
            columns[index] = shown.alias_qualified(table.cloned(), field.name());
        }
    }
    let grouped = Aggregate::try_new(aggregate.input, aggregate.group_expr, calls)?;
    let grouped = type_expressions(LogicalPlan::Aggregate(grouped), zone)?;
    type_expressions(
        LogicalPlan::Projection(Projection::try_new(columns, Arc::new(grouped))?),
        zone,
    )
}

/// The node that `build` makes can hold only bare `calls`. What the `results` do with them goes
/// into a projection above it.
fn hoisted(
    results: Vec<Expr>,
    calls: Vec<Expr>,
    build: impl FnOnce(Vec<Expr>) -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    if results
        .iter()
        .all(|result| calls.contains(&result.clone().unalias()))
    {
        return build(results);
    }
    let name = |index: usize| format!("part {}", index + 1);
    let node = build(
        calls
            .iter()
            .enumerate()
            .map(|(index, call)| call.clone().alias(name(index)))
            .collect(),
    )?;
    let mut columns: Vec<_> = columns_of(&node);
    columns.truncate(columns.len() - calls.len());
    for result in results {
        let refer = |expr| match calls.iter().position(|call| *call == expr) {
            Some(index) => Ok(Transformed::yes(ident(name(index)))),
            None => Ok(Transformed::no(expr)),
        };
        let own = result.schema_name().to_string();
        columns.push(result.unalias().transform_down(refer)?.data.alias(own));
    }
    Projection::try_new(columns, Arc::new(node)).map(LogicalPlan::Projection)
}

/// `DISTINCT ON`, as the first of each key's numbered rows.
fn first_rows(distinct: DistinctOn, zone: &Zone) -> Result<LogicalPlan> {
    const NUMBER: &str = "number in its group";
    let typer = Typer::new(distinct.input.schema(), zone);
    let order = distinct.sort_expr.unwrap_or_default();
    let typed_order = order
        .iter()
        .map(|key| Ok(key.with_expr(typer.tree(key.expr.clone())?)));
    let keys = distinct.on_expr.into_iter().map(|key| typer.tree(key));
    let (keys, typed_order) = (
        keys.collect::<Result<_>>()?,
        typed_order.collect::<Result<_>>()?,
    );
    let rows = numbered(
        Arc::unwrap_or_clone(distinct.input),
        keys,
        typed_order,
        NUMBER,
        zone,
    )?;
    let firsts = Filter::try_new(ident(NUMBER).eq(lit(1_u64)), Arc::new(rows))?;
    // The values come before the sort, since a subquery among them would undo it.
    let (mut values, mut keys) = (distinct.select_expr, Vec::new());
    let width = values.len();
    for (index, key) in order.into_iter().enumerate() {
        let name = format!("order {index}");
        keys.push(key.with_expr(ident(&name)));
        values.push(key.expr.unalias().alias(name));
    }
    let values = Projection::try_new(values, Arc::new(LogicalPlan::Filter(firsts)))?;
    let values = type_node(LogicalPlan::Projection(values), zone)?;
    if keys.is_empty() {
        return Ok(values);
    }
    let columns = values
        .schema()
        .columns()
        .into_iter()
        .take(width)
        .map(Expr::Column)
        .collect();
    let sort = Sort {
        expr: keys,
        input: Arc::new(values),
        fetch: None,
    };
    let sorted = type_node(LogicalPlan::Sort(sort), zone)?;
    Projection::try_new(columns, Arc::new(sorted)).map(LogicalPlan::Projection)
}

/// Adds the column `name`, which counts from 1 in each group of these typed `keys`.
pub(crate) fn numbered(
    input: LogicalPlan,
    keys: Vec<Expr>,
    order: Vec<SortExpr>,
    name: &str,
    zone: &Zone,
) -> Result<LogicalPlan> {
    let mut number = row_number();
    if let Expr::WindowFunction(call) = &mut number {
        call.params.window_frame = WindowFrame::new((!order.is_empty()).then_some(true));
        (call.params.partition_by, call.params.order_by) = (keys, order);
    }
    let number = Typer::new(input.schema(), zone).node(number)?.alias(name);
    Window::try_new(vec![number], Arc::new(input)).map(LogicalPlan::Window)
}

/// The plan with each column as `change` has it, which is told its position too.
fn map_columns(
    plan: LogicalPlan,
    change: impl Fn(usize, Operand) -> Result<Expr>,
) -> Result<LogicalPlan> {
    let schema: &DFSchema = plan.schema();
    let (mut exprs, mut has_changed) = (Vec::new(), false);
    for (index, (table, field)) in schema.iter().enumerate() {
        let column = Expr::Column(Column::from((table, field)));
        let changed = change(
            index,
            Operand::new(column.clone(), field.data_type().clone()),
        )?;
        has_changed |= changed != column;
        exprs.push(if changed == column {
            column
        } else {
            changed.alias_qualified(table.cloned(), field.name())
        });
    }
    match has_changed {
        true => Projection::try_new(exprs, Arc::new(plan)).map(LogicalPlan::Projection),
        false => Ok(plan),
    }
}
