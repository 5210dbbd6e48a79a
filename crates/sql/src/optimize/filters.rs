//! The engine's rule that pushes filters down, kept from where it changes the answer.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::internal_err;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Filter, Join, LogicalPlan, Window, lit};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::reshape::below_asof;
use crate::typing::can_fail;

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
        let (mut input, mut conditions) = (&plan, Vec::new());
        while let LogicalPlan::Filter(filter) = input {
            conditions.splice(..0, split_conjunction_owned(filter.predicate.clone()));
            input = &filter.input;
        }
        let filtered =
            |input, condition| Filter::try_new(condition, Arc::new(input)).map(LogicalPlan::Filter);
        let on_left = conjunction(
            conditions
                .iter()
                .filter_map(|condition| below_asof(condition, input)),
        );
        if let (Some(on_left), LogicalPlan::Window(window)) = (on_left, input) {
            conditions.retain(|condition| below_asof(condition, input).is_none());
            let rows = Arc::new(filtered(window.input.as_ref().clone(), on_left)?);
            let joined = LogicalPlan::Window(Window::try_new(window.window_expr.clone(), rows)?);
            return filtered(joined, conjunction(conditions).unwrap_or(lit(true)))
                .map(Transformed::yes);
        }
        let (held, pushed): (Vec<_>, Vec<_>) = conditions
            .into_iter()
            .partition(|condition| must_stay(condition, input));
        let Some(held) = conjunction(held) else {
            return by_engine(plan, config);
        };
        let below = match conjunction(pushed) {
            Some(pushed) => by_engine(filtered(input.clone(), pushed)?, config)?,
            None => Transformed::no(input.clone()),
        };
        below.map_data(|input| filtered(input, held))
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

/// The engine copies a condition on one key of a join to the other, where it could fail on a value
/// that the query never asks about. For an outer join it first tries the condition on a null of no
/// type, which no kernel takes. So it is not shown a key that a condition which can fail reads.
fn by_engine(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
    let Some((all, shown)) = keys_to_show(&plan) else {
        return PushDownFilter::new().rewrite(plan, config);
    };
    let pushed = PushDownFilter::new().rewrite(with_keys(plan, shown)?, config)?;
    pushed.map_data(|plan| with_keys(plan, all))
}

type Keys = Vec<(Expr, Expr)>;

/// All the keys of the join below the filters of `plan`, and those to show, if these are fewer.
fn keys_to_show(mut plan: &LogicalPlan) -> Option<(Keys, Keys)> {
    let mut conditions = Vec::new();
    while let LogicalPlan::Filter(filter) = plan {
        conditions.push(&filter.predicate);
        plan = &filter.input;
    }
    let LogicalPlan::Join(join) = plan else {
        return None;
    };
    let read: HashSet<_> = (conditions.into_iter().chain(&join.filter))
        .flat_map(split_conjunction)
        .filter(|condition| can_fail(condition))
        .flat_map(Expr::column_refs)
        .collect();
    let is_read = |key: &Expr| key.try_as_col().is_some_and(|key| read.contains(key));
    let mut shown = join.on.clone();
    shown.retain(|(left, right)| !is_read(left) && !is_read(right));
    (shown.len() < join.on.len()).then(|| (join.on.clone(), shown))
}

/// Gives these keys to the join below the filters of `plan`.
fn with_keys(plan: LogicalPlan, on: Keys) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::Join(join) => Ok(LogicalPlan::Join(Join { on, ..join })),
        LogicalPlan::Filter(mut filter) => {
            filter.input = Arc::new(with_keys(Arc::unwrap_or_clone(filter.input), on)?);
            Ok(LogicalPlan::Filter(filter))
        }
        _ => internal_err!("pushing a filter has taken a join away"),
    }
}
