//! `max(day)` needs one row of the latest partition that has any.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Sort, SortExpr, Union};

use crate::scan::is_key;

/// Where an aggregate wants only the least or the greatest values of partition columns, gives it
/// just the rows that hold those. Each comes from a top-k, whose hints spare the other partitions.
pub(super) fn seek_extremes(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewrite = |plan| match plan {
        LogicalPlan::Aggregate(mut aggregate) if let Some(input) = extremes(&aggregate) => {
            aggregate.input = input;
            Ok(Transformed::yes(LogicalPlan::Aggregate(aggregate)))
        }
        other => Ok(Transformed::no(other)),
    };
    plan.transform_up_with_subqueries(rewrite).data()
}

fn extremes(aggregate: &Aggregate) -> Option<Arc<LogicalPlan>> {
    let input = Some(&aggregate.input).filter(|_| aggregate.group_expr.is_empty())?;
    let first_row = |expr: &Expr| {
        let Expr::AggregateFunction(call) = expr.clone().unalias() else {
            return None;
        };
        let (name, [argument]) = (call.func.name(), &call.params.args[..]) else {
            return None;
        };
        let is_plain = matches!(name, "min" | "max") && call.params.filter.is_none();
        (is_plain && is_scanned_key(argument, input)?).then(|| {
            Arc::new(LogicalPlan::Sort(Sort {
                expr: vec![SortExpr::new(argument.clone(), name == "min", false)],
                input: Arc::clone(input),
                fetch: Some(1),
            }))
        })
    };
    let mut inputs: Vec<_> = aggregate
        .aggr_expr
        .iter()
        .map(first_row)
        .collect::<Option<_>>()?;
    if inputs.len() < 2 {
        return inputs.pop();
    }
    let schema = Arc::clone(input.schema());
    Some(Arc::new(LogicalPlan::Union(Union { inputs, schema })))
}

/// Whether `expr` is a column of `plan` that comes straight from a table's key.
fn is_scanned_key(expr: &Expr, plan: &LogicalPlan) -> Option<bool> {
    let position = plan.schema().maybe_index_of_column(expr.try_as_col()?)?;
    match plan {
        LogicalPlan::TableScan(scan) => Some(is_key(scan, plan.schema().field(position).name())),
        LogicalPlan::Filter(filter) if !filter.predicate.is_volatile() => {
            is_scanned_key(expr, &filter.input)
        }
        LogicalPlan::Projection(projection) => is_scanned_key(
            &projection.expr[position].clone().unalias(),
            &projection.input,
        ),
        LogicalPlan::SubqueryAlias(alias) => is_scanned_key(
            &alias.input.schema().qualified_field(position).into(),
            &alias.input,
        ),
        _ => None,
    }
}
