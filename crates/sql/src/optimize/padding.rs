//! A total of `ROLLUP` has null for its keys. The engine still believes of those columns what it knew
//! of the input: that one is constant, or that some are unique. It then leaves out a sort, or ends a
//! group early. So they are hidden from it.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection};

use crate::expressions::map_named;
use crate::typing::{over_values, unchanged};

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
    hiding(node.data, key_count)
}

fn hiding(node: LogicalPlan, key_count: usize) -> Result<Transformed<LogicalPlan>> {
    let schema = Arc::clone(node.schema());
    let columns = schema.columns().into_iter().enumerate();
    let columns =
        columns.map(|(index, column)| match index < key_count {
            true => Ok(opaque(column.clone().into(), &schema)?
                .alias_qualified(column.relation, column.name)),
            false => Ok(column.into()),
        });
    let projection = Projection::try_new(columns.collect::<Result<_>>()?, Arc::new(node))?;
    Ok(Transformed::yes(LogicalPlan::Projection(projection)))
}

/// Its name keeps it apart from an equal key, and a call with no argument from a constant.
fn opaque(key: Expr, schema: &DFSchema) -> Result<Expr> {
    let (name, data_type) = (format!("key {key}"), key.get_type(schema)?);
    let unknown = over_values("unknown", Vec::new(), DataType::Null, |_| {
        Ok(ScalarValue::Null.into())
    });
    Ok(unchanged(name, vec![key, unknown], data_type))
}
