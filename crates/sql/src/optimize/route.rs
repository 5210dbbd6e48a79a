//! Carries the filters of joins, top-ks and subqueries down to the scans that they bear on.
//!
//! The engine has a rule for this, but it follows columns by name, and so can take `a.id` for `b.id`.
//! Here they are followed by position, and across the equalities of joins too.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::common::{JoinSide, JoinType};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::{Column, DynamicFilterPhysicalExpr, lit};
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::utils::build_join_schema;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::Plan;
use super::relay::Relay;
use crate::scan::{Hint, ScanExec};

/// The last rule, which gives each scan the hints that hold for it.
#[derive(Debug)]
pub(super) struct RouteHints;

impl PhysicalOptimizerRule for RouteHints {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        route(plan, Vec::new(), false)
    }

    fn name(&self) -> &str {
        "route_hints"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Rows of `plan` that fail any of `hints` make no difference above it. If it `is_read_in_part`, some
/// of its partitions may never be started.
fn route(plan: Plan, mut hints: Vec<Hint>, is_read_in_part: bool) -> Result<Plan> {
    // Under a limit, a row that goes makes room for another.
    if plan.fetch().is_some() {
        hints.clear();
    }
    if let Some(scan) = plan.downcast_ref::<ScanExec>() {
        return Ok(Arc::new(scan.with_hints(hints)));
    }
    if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        return through_join(join, &hints, is_read_in_part);
    }
    let below = hints
        .iter()
        .filter_map(|hint| hint.below(|position| origin(plan.as_ref(), position)));
    let hints: Vec<_> = below.chain(own_hints(plan.as_ref())).collect();
    let starts_all =
        plan.is::<RepartitionExec>() || plan.output_partitioning().partition_count() == 1;
    let children = plan.children().into_iter().map(|child| {
        route(
            Arc::clone(child),
            hints.clone(),
            is_read_in_part && !starts_all,
        )
    });
    let children = children.collect::<Result<_>>()?;
    replace_children_if_necessary(plan, children)
}

/// What a column of `plan` is in its inputs, if a row can as well be dropped there.
fn origin(plan: &dyn ExecutionPlan, position: usize) -> Option<PhysicalExprRef> {
    let keeps_rows = plan.is::<RepartitionExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<CooperativeExec>()
        || plan.is::<SortExec>()
        || plan.is::<UnionExec>()
        || plan.is::<InterleaveExec>();
    let expr = if keeps_rows {
        column(plan.children().first()?, position)
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        column(
            filter.input(),
            filter
                .projection()
                .as_ref()
                .map_or(position, |projection| projection[position]),
        )
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        Arc::clone(&projection.expr()[position].expr)
    } else {
        let aggregate = plan.downcast_ref::<AggregateExec>();
        let groups = aggregate
            .filter(|aggregate| aggregate.limit_options().is_none())?
            .group_expr();
        Arc::clone(
            &groups
                .expr()
                .get(position)
                .filter(|_| groups.is_single())?
                .0,
        )
    };
    (!is_volatile(&expr)).then_some(expr)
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

fn through_join(join: &HashJoinExec, hints: &[Hint], is_read_in_part: bool) -> Result<Plan> {
    let [left_hints, mut right_hints] = [JoinSide::Left, JoinSide::Right].map(|side| {
        let below = hints
            .iter()
            .filter_map(|hint| hint.below(|position| origin_in(join, side, position)));
        below.collect::<Vec<_>>()
    });
    let right_keys = join.on().iter().map(|(_, key)| Arc::clone(key)).collect();
    let matched = Arc::new(DynamicFilterPhysicalExpr::new(right_keys, lit(true)));
    // Where its left is empty, a partition does not start its right. A join whose partitions share
    // their left would wait for ever for that one to report, before it fills a filter in.
    let is_shared = *join.partition_mode() == PartitionMode::CollectLeft;
    // The two zeros match in the join, and not in its filter.
    let is_float = |(key, _): &(PhysicalExprRef, _)| {
        key.data_type(&join.left().schema())
            .is_ok_and(|key| key.is_floating())
    };
    // The join fills it in only if it has no use for rows that match nothing.
    if join.join_type().on_lr_is_preserved().1
        && join.null_equality() == NullEquality::NullEqualsNothing
        && !(is_shared && is_read_in_part)
        && !join.on().iter().any(is_float)
    {
        right_hints.push(Hint::new(Arc::clone(&matched) as _, None));
    }
    let waits = left_hints.iter().any(Hint::is_learned);
    let mut left = route(
        Arc::clone(join.left()),
        left_hints,
        is_read_in_part && !is_shared,
    )?;
    if waits && left.output_partitioning().partition_count() == 1 {
        // The engine starts the smaller side of every join at once, which is before the joins above
        // it have learned their keys.
        left = Relay::over(left, std::convert::identity);
    }
    let right = route(
        Arc::clone(join.right()),
        right_hints,
        is_read_in_part || !is_shared,
    )?;
    let join = join
        .builder()
        .with_new_children(vec![left, right])?
        .build()?;
    Ok(Arc::new(join.with_dynamic_filter_expr(matched)?))
}

/// What a column of `join` is, or must equal, on one side, if a row can as well be dropped there.
fn origin_in(join: &HashJoinExec, side: JoinSide, position: usize) -> Option<PhysicalExprRef> {
    let (left, right) = (join.left(), join.right());
    let (_, sources) = build_join_schema(&left.schema(), &right.schema(), join.join_type());
    let source = &sources[join
        .projection
        .as_ref()
        .map_or(position, |projection| projection[position])];
    let is_padded = matches!(
        (join.join_type(), source.side),
        (JoinType::Full, _) | (JoinType::Left, JoinSide::Right) | (JoinType::Right, JoinSide::Left)
    );
    if is_padded || source.side == JoinSide::None {
        return None;
    }
    let input = if source.side == JoinSide::Left {
        left
    } else {
        right
    };
    if source.side == side {
        return Some(column(input, source.index));
    }
    // Floats can be equal and not be the same, and one null changes what NOT IN says of every row.
    if join.null_aware || input.schema().field(source.index).data_type().is_floating() {
        return None;
    }
    let equal = |(left, right): &(PhysicalExprRef, PhysicalExprRef)| {
        let (theirs, ours) = if side == JoinSide::Left {
            (right, left)
        } else {
            (left, right)
        };
        (theirs.downcast_ref::<Column>()?.index() == source.index).then(|| Arc::clone(ours))
    };
    join.on().iter().find_map(equal)
}

fn column(plan: &Plan, position: usize) -> PhysicalExprRef {
    Arc::new(Column::new(plan.schema().field(position).name(), position))
}
