//! Carries the filters of joins, top-ks and subqueries down to the scans that they bear on.
//!
//! The engine has a rule for this, but it follows columns by name, and so can take `a.id` for `b.id`.
//! Here they are followed by position, and across the equalities of joins too.

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};

use super::Plan;
use crate::join::{Join, JoinExec, Keep, Side};
use crate::scan::{Hint, ScanExec};

/// The last rule, which gives each scan the hints that hold for it.
#[derive(Debug)]
pub(super) struct RouteHints;

impl PhysicalOptimizerRule for RouteHints {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        route(plan, Vec::new())
    }

    fn name(&self) -> &str {
        "route_hints"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Rows of `plan` that fail any of `hints` make no difference above it.
fn route(plan: Plan, mut hints: Vec<Hint>) -> Result<Plan> {
    // Under a limit, a row that goes makes room for another.
    if plan.fetch().is_some() {
        hints.clear();
    }
    if let Some(scan) = plan.downcast_ref::<ScanExec>() {
        return Ok(Arc::new(scan.with_hints(hints)));
    }
    if let Some(join) = plan.downcast_ref::<JoinExec>() {
        return through_join(join, &hints);
    }
    // Even a hint that reads no column stops at other operators, whose rows may have other readers.
    let below = origins(plan.as_ref()).map_or_else(Vec::new, |origins| {
        let origin = |position: usize| {
            let expr = origins.get(position);
            expr.filter(|expr| !is_volatile(expr)).cloned()
        };
        hints.iter().filter_map(|hint| hint.below(origin)).collect()
    });
    let hints = [below, own_hints(plan.as_ref())].concat();
    let children = plan
        .children()
        .into_iter()
        .map(|child| route(Arc::clone(child), hints.clone()));
    let children = children.collect::<Result<_>>()?;
    replace_children_if_necessary(plan, children)
}

/// What the first columns of `plan` are in its inputs, if a row can as well be dropped there.
fn origins(plan: &dyn ExecutionPlan) -> Option<Vec<PhysicalExprRef>> {
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let outputs = projection.expr().iter();
        return Some(outputs.map(|output| Arc::clone(&output.expr)).collect());
    }
    if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        let groups = aggregate.group_expr();
        let is_plain = aggregate.limit_options().is_none() && groups.is_single();
        return (is_plain && !groups.is_empty()).then(|| groups.input_exprs());
    }
    let filter = plan.downcast_ref::<FilterExec>();
    let keeps_columns = filter.is_some()
        || plan.is::<RepartitionExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<CooperativeExec>()
        || plan.is::<SortExec>()
        || plan.is::<UnionExec>()
        || plan.is::<InterleaveExec>();
    let input = *plan.children().first().filter(|_| keeps_columns)?;
    let chosen = filter.and_then(|filter| filter.projection().as_ref());
    let origin = |position| column(input, chosen.map_or(position, |chosen| chosen[position]));
    Some((0..plan.schema().fields().len()).map(origin).collect())
}

fn own_hints(plan: &dyn ExecutionPlan) -> Vec<Hint> {
    if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        let steady = split_conjunction(filter.predicate())
            .into_iter()
            .filter(|part| !is_volatile(part));
        return steady
            .map(|part| Hint::new(Arc::clone(part), None))
            .collect();
    }
    let top = |sort: &SortExec| {
        let bound = sort.dynamic_expressions_produced().pop()?;
        let first = sort.expr().first();
        let order = (Arc::clone(&first.expr), first.options.descending);
        (!is_volatile(&bound)).then(|| Hint::new(bound, Some(order)))
    };
    plan.downcast_ref().and_then(top).into_iter().collect()
}

fn through_join(exec: &JoinExec, hints: &[Hint]) -> Result<Plan> {
    let [build_hints, mut probe_hints] = [Side::Build, Side::Probe].map(|side| {
        let below = hints
            .iter()
            .filter_map(|hint| hint.below(|position| origin_in(exec, side, position)));
        below.collect::<Vec<_>>()
    });
    let Join {
        kind,
        keys,
        nulls_match,
        ..
    } = exec.join.as_ref();
    let keys: Vec<_> = keys.iter().map(|[_, key]| Arc::clone(key)).collect();
    if kind.probe != Keep::Unmatched && !nulls_match && !keys.iter().any(is_volatile) {
        probe_hints.extend(Hint::of_keys(&keys, &exec.learned));
    }
    let waits = build_hints.iter().any(Hint::is_learned);
    let [build, probe] = exec.inputs.clone();
    let mut exec = exec.over([route(build, build_hints)?, route(probe, probe_hints)?]);
    exec.waits = waits;
    Ok(Arc::new(exec))
}

/// What a column of a join is, or must equal, on one side, if a row can as well be dropped there.
fn origin_in(exec: &JoinExec, side: Side, position: usize) -> Option<PhysicalExprRef> {
    let (from, position) = exec.join.sources[position];
    let input = &exec.inputs[from as usize];
    if exec.join.kind.pads(from) {
        return None;
    }
    if from == side {
        return Some(column(input, position));
    }
    // Floats can be equal and not be the same.
    if input.schema().field(position).data_type().is_floating() {
        return None;
    }
    let equal = |key: &[PhysicalExprRef; 2]| {
        (key[from as usize].downcast_ref::<Column>()?.index() == position)
            .then(|| Arc::clone(&key[side as usize]))
    };
    exec.join.keys.iter().find_map(equal)
}

fn column(plan: &Plan, position: usize) -> PhysicalExprRef {
    Arc::new(Column::new(plan.schema().field(position).name(), position))
}
