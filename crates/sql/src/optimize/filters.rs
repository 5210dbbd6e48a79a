//! The engine's rule that pushes filters down, kept from where it changes the answer.

use std::sync::Arc;

use datafusion::common::internal_err;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Filter, Join, LogicalPlan, Window, lit};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::reshape::below_asof;

#[derive(Debug)]
pub(super) struct PushFilters;

impl OptimizerRule for PushFilters {
    fn name(&self) -> &str {
        "push_filters"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let (input, mut conditions) = below_filters(&plan);
        let on_left = conjunction(
            conditions
                .iter()
                .filter_map(|condition| below_asof(condition, input)),
        );
        if let (Some(on_left), LogicalPlan::Window(window)) = (on_left, input) {
            conditions.retain(|condition| below_asof(condition, input).is_none());
            let rows = Arc::new(filtered(window.input.as_ref().clone(), [on_left])?);
            let joined = LogicalPlan::Window(Window::try_new(window.window_expr.clone(), rows)?);
            return filtered(joined, [conjunction(conditions).unwrap_or(lit(true))])
                .map(Transformed::yes);
        }
        let (held, pushed): (Vec<_>, Vec<_>) = conditions
            .into_iter()
            .partition(|condition| must_stay(condition, input));
        if held.is_empty() {
            return push(plan, config);
        }
        let below = match pushed.is_empty() {
            false => push(filtered(input.clone(), pushed)?, config)?,
            true => Transformed::no(input.clone()),
        };
        below.map_data(|input| filtered(input, held))
    }
}

/// What lies below the filters at the top of `plan`, and their conditions, the lowest first.
fn below_filters(mut plan: &LogicalPlan) -> (&LogicalPlan, Vec<Expr>) {
    let mut conditions = Vec::new();
    while let LogicalPlan::Filter(filter) = plan {
        conditions.splice(..0, split_conjunction_owned(filter.predicate.clone()));
        plan = &filter.input;
    }
    (plan, conditions)
}

fn filtered(input: LogicalPlan, conditions: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    match conjunction(conditions) {
        Some(all) => Filter::try_new(all, Arc::new(input)).map(LogicalPlan::Filter),
        None => Ok(input),
    }
}

fn must_stay(condition: &Expr, input: &LogicalPlan) -> bool {
    match input {
        // Further down, `random()` would decide for other rows than these.
        _ if condition.is_volatile() => true,
        // A total has a row even when it has no input, and its keys are null whatever theirs were.
        LogicalPlan::Aggregate(aggregate) => {
            matches!(aggregate.group_expr[..], [] | [Expr::GroupingSet(_)])
        }
        // Rows that are read once are for others too, who may want those that this drops.
        LogicalPlan::Extension(_) => true,
        _ => false,
    }
}

/// The engine copies a condition on one key of a join to the other, where a function could fail on
/// a value that the query never asks about. For an outer join it first tries the condition on a null
/// of no type, which no kernel takes. So such conditions go last, through a join that shows no keys.
fn push(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
    let by_engine = |plan| PushDownFilter::new().rewrite(plan, config);
    let (LogicalPlan::Join(join), conditions) = below_filters(&plan) else {
        return by_engine(plan);
    };
    let goes_last = |condition: &Expr| computes_on_key(condition, join);
    let own = join
        .filter
        .iter()
        .cloned()
        .flat_map(split_conjunction_owned);
    let (own_last, own_first): (Vec<_>, Vec<_>) = own.partition(goes_last);
    let (last, first): (Vec<_>, Vec<_>) = conditions.into_iter().partition(goes_last);
    if last.is_empty() && own_last.is_empty() {
        return by_engine(plan);
    }
    let plain = LogicalPlan::Join(Join {
        filter: conjunction(own_first),
        ..join.clone()
    });
    let keyless = map_join(by_engine(filtered(plain, first)?)?.data, |join| Join {
        on: Vec::new(),
        filter: conjunction(join.filter.into_iter().chain(own_last)),
        ..join
    })?;
    let pushed = by_engine(filtered(keyless, last)?)?.data;
    let on = join.on.clone();
    map_join(pushed, |join| Join { on, ..join }).map(Transformed::yes)
}

fn computes_on_key(condition: &Expr, join: &Join) -> bool {
    let mut keys = join.on.iter().flat_map(|(left, right)| [left, right]);
    let is_call = |expr: &Expr| Ok(matches!(expr, Expr::ScalarFunction(_)));
    condition.exists(is_call).unwrap_or(true) && {
        let read = condition.column_refs();
        keys.any(|key| key.try_as_col().is_some_and(|key| read.contains(key)))
    }
}

/// Changes the join below the filters at the top of `plan`.
fn map_join(plan: LogicalPlan, change: impl FnOnce(Join) -> Join) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::Join(join) => Ok(LogicalPlan::Join(change(join))),
        LogicalPlan::Filter(mut filter) => {
            filter.input = Arc::new(map_join(Arc::unwrap_or_clone(filter.input), change)?);
            Ok(LogicalPlan::Filter(filter))
        }
        _ => internal_err!("pushing a filter has taken a join away"),
    }
}
