//! A total of `ROLLUP` has null for its keys. The engine still believes of them what it knew of its
//! input: that one is constant, that two are equal, or that together they are unique. It then
//! leaves out a sort, or ends a group early. So the keys are hidden from it, going in and coming out.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::functions::math::expr_fn::random;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection};

use crate::expressions::map_named;
use crate::typing::over_arrays;

pub(super) fn with_opaque_keys(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let (input, key_count) = match &node {
        LogicalPlan::Aggregate(all) if matches!(all.group_expr[..], [Expr::GroupingSet(_)]) => {
            (Arc::clone(all.input.schema()), all.group_expr_len()?)
        }
        _ => return Ok(Transformed::no(node)),
    };
    let node = map_named(node, |expr| match expr.unalias() {
        call @ Expr::AggregateFunction(_) => Ok(Transformed::yes(call)),
        key => opaque(key, &input).map(Transformed::yes),
    })?;
    let schema = Arc::clone(node.data.schema());
    let columns = schema.columns().into_iter().enumerate();
    let columns =
        columns.map(|(index, column)| match index < key_count {
            true => Ok(opaque(column.clone().into(), &schema)?
                .alias_qualified(column.relation, column.name)),
            false => Ok(column.into()),
        });
    let projection = Projection::try_new(columns.collect::<Result<_>>()?, Arc::new(node.data))?;
    Ok(Transformed::yes(LogicalPlan::Projection(projection)))
}

/// Its name keeps it apart from an equal key, and `random()` from a constant.
fn opaque(key: Expr, schema: &DFSchema) -> Result<Expr> {
    let (name, data_type) = (format!("key {key}"), key.get_type(schema)?);
    Ok(over_arrays(name, [key, random()], data_type, |[key, _]| {
        Ok(Arc::clone(key))
    }))
}
