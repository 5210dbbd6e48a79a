//! The engine's rule that pushes filters down, kept from where it changes the answer.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Window, lit};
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
            return PushDownFilter::new().rewrite(plan, config);
        };
        let below = match conjunction(pushed) {
            Some(pushed) => {
                PushDownFilter::new().rewrite(filtered(input.clone(), pushed)?, config)?
            }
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
