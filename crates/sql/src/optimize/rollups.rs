//! The engine puts each row into every one of some grouping sets. Where totals can be made of smaller
//! totals, the rows are first grouped by all the keys, and only those groups go into every set.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::{
    Aggregate, AggregateUDF, Expr, GroupingSet, LogicalPlan, Projection, ident, lit, when,
};

pub(super) fn from_groups(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Aggregate(whole) = &node else {
        return Ok(Transformed::no(node));
    };
    let merges: Option<Vec<_>> = whole.aggr_expr.iter().map(merge).collect();
    let ([Expr::GroupingSet(sets)], Some(merges)) = (&whole.group_expr[..], merges) else {
        return Ok(Transformed::no(node));
    };
    let keys = sets.distinct_expr();
    if keys.is_empty() || keys.iter().any(|key| key.is_volatile()) {
        return Ok(Transformed::no(node));
    }
    let [key_name, part_name] =
        ["key", "part"].map(|kind| move |index: usize| format!("{kind}#{index}"));
    let named_keys = keys
        .iter()
        .enumerate()
        .map(|(index, &key)| key.clone().unalias().alias(key_name(index)));
    let parts = whole
        .aggr_expr
        .iter()
        .enumerate()
        .map(|(index, call)| call.clone().unalias().alias(part_name(index)));
    let groups = Aggregate::try_new(
        Arc::clone(&whole.input),
        named_keys.collect(),
        parts.collect(),
    )?;

    let regrouped = |set: &Vec<Expr>| -> Vec<Expr> {
        let positions = set
            .iter()
            .filter_map(|key| keys.iter().position(|&known| known == key));
        positions.map(|index| ident(key_name(index))).collect()
    };
    let sets = match sets {
        GroupingSet::Rollup(set) => GroupingSet::Rollup(regrouped(set)),
        GroupingSet::Cube(set) => GroupingSet::Cube(regrouped(set)),
        GroupingSet::GroupingSets(sets) => {
            GroupingSet::GroupingSets(sets.iter().map(regrouped).collect())
        }
    };
    let calls = merges
        .iter()
        .enumerate()
        .map(|(index, (function, _))| function.call(vec![ident(part_name(index))]));
    let totals = Aggregate::try_new(
        Arc::new(LogicalPlan::Aggregate(groups)),
        vec![Expr::GroupingSet(sets)],
        calls.collect(),
    )?;

    let first_call = totals.schema.fields().len() - merges.len();
    let columns = totals
        .schema
        .columns()
        .into_iter()
        .zip(whole.schema.columns())
        .enumerate();
    let columns = columns.map(|(index, (made, wanted))| {
        let mut value = Expr::Column(made);
        if index >= first_call && merges[index - first_call].1 {
            value = when(value.clone().is_null(), lit(0_i64)).otherwise(value)?;
        }
        Ok(value.alias_qualified(wanted.relation, wanted.name))
    });
    let named = Projection::try_new(
        columns.collect::<Result<_>>()?,
        Arc::new(LogicalPlan::Aggregate(totals)),
    )?;
    Ok(Transformed::yes(LogicalPlan::Projection(named)))
}

/// The function that makes one result of several, and whether no rows give zero.
fn merge(call: &Expr) -> Option<(Arc<AggregateUDF>, bool)> {
    let Expr::AggregateFunction(call) = call.clone().unalias() else {
        return None;
    };
    match call.func.name() {
        _ if call.params.distinct => None,
        "count" => Some((sum_udaf(), true)),
        "sum" | "min" | "max" => Some((call.func, false)),
        _ => None,
    }
}
