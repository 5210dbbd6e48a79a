//! The engine works out the range of values of a sort key that is an expression. Where that fails,
//! it does not recognise its own sort, and refuses the plan. So each such key becomes a column.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Sort, Window, ident};

use crate::expressions::columns_of;
use crate::expressions::map_named;

pub(super) fn as_columns(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !matches!(
        node,
        LogicalPlan::Sort(_) | LogicalPlan::Window(_) | LogicalPlan::Aggregate(_)
    ) {
        return Ok(Transformed::no(node));
    }
    let (schema, mut keys) = (Arc::clone(node.schema()), Vec::new());
    let name = |index: usize| format!("sort key {}", index + 1);
    let mut refer = |key: &mut Expr| {
        let bare = key.clone().unalias();
        if bare.try_as_col().is_none() && bare.as_literal().is_none() {
            let known = keys.iter().position(|known| *known == bare);
            *key = ident(name(known.unwrap_or(keys.len())));
            keys.extend(known.is_none().then_some(bare));
        }
    };
    let node = match node {
        LogicalPlan::Sort(mut sort) => {
            sort.expr.iter_mut().for_each(|key| refer(&mut key.expr));
            LogicalPlan::Sort(sort)
        }
        calls => {
            let mut in_call = |mut expr| {
                let (order, partitions) = match &mut expr {
                    Expr::WindowFunction(call) => {
                        (&mut call.params.order_by, &mut call.params.partition_by[..])
                    }
                    Expr::AggregateFunction(call) if is_free_order(call) => {
                        (&mut call.params.order_by, &mut [][..])
                    }
                    _ => return Ok(Transformed::no(expr)),
                };
                order
                    .iter_mut()
                    .map(|key| &mut key.expr)
                    .chain(partitions)
                    .for_each(&mut refer);
                Ok(Transformed::yes(expr))
            };
            map_named(calls, |expr| expr.transform_up(&mut in_call))?.data
        }
    };
    if keys.is_empty() {
        return Ok(Transformed::no(node));
    }
    let input = Arc::new(node.inputs()[0].clone());
    let columns = columns_of(&input).into_iter();
    let keys = keys
        .into_iter()
        .enumerate()
        .map(|(index, key)| key.alias(name(index)));
    let input = Arc::new(LogicalPlan::Projection(Projection::try_new(
        columns.chain(keys).collect(),
        input,
    )?));
    let wider = match node {
        LogicalPlan::Sort(sort) => LogicalPlan::Sort(Sort { input, ..sort }),
        LogicalPlan::Window(window) => {
            LogicalPlan::Window(Window::try_new(window.window_expr, input)?)
        }
        aggregate => {
            return aggregate.map_children(|_| Ok(Transformed::yes(input.as_ref().clone())));
        }
    };
    let columns = schema.columns().into_iter().map(Expr::Column).collect();
    Ok(Transformed::yes(LogicalPlan::Projection(
        Projection::try_new(columns, Arc::new(wider))?,
    )))
}

/// With `DISTINCT` or `WITHIN GROUP`, the order must stay the same as the argument.
fn is_free_order(call: &AggregateFunction) -> bool {
    !call.params.distinct && !call.func.supports_within_group_clause()
}
