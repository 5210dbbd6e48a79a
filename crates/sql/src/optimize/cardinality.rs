//! How many rows a plan gives, and how many different values its columns have.
//!
//! The engine's own estimate takes every column for a key, and so can take the largest table for the
//! smaller side of a join.

use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, StatisticsArgs, StatisticsContext};

use super::selectivity::{column_of, shares};
use crate::scan::{ScanExec, Spread};

/// The rows of a table that has no estimate. It is the larger side of any join with one that has.
const UNKNOWN_ROWS: f64 = 1e15;
/// The rows of what the engine makes up and does not count, such as a series.
const GENERATED_ROWS: f64 = 1e4;

#[derive(Clone)]
pub(super) struct Cardinality {
    pub(super) rows: f64,
    pub(super) columns: Vec<Domain>,
}

/// Where a column's values come from.
#[derive(Clone, Copy)]
pub(super) struct Domain {
    /// As it was before any filter.
    pub(super) spread: Spread,
    pub(super) table_rows: f64,
    /// The most different values that filters have left it.
    pub(super) remaining: f64,
}

impl Cardinality {
    /// The estimate for `plan`, which is no join, from those for its children.
    pub(super) fn new(plan: &dyn ExecutionPlan, inputs: &[Self]) -> Self {
        let width = plan.schema().fields().len();
        let estimate = match inputs {
            [] => Self::of_table(plan),
            [input] => input.through(plan),
            _ => Self::opaque(width, inputs.iter().map(|input| input.rows).sum()),
        };
        let rows = estimate
            .rows
            .min(plan.fetch().map_or(f64::MAX, |fetch| fetch as f64));
        estimate.with_rows(rows)
    }

    pub(super) fn with_rows(mut self, rows: f64) -> Self {
        self.rows = rows.max(1.0);
        for column in &mut self.columns {
            column.remaining = column.remaining.clamp(1.0, self.rows);
        }
        self
    }

    /// What is left by a condition.
    pub(super) fn filtered(&self, condition: &PhysicalExprRef) -> Self {
        // Between two tables with no estimate, the order in which they were written decides.
        if self.rows >= UNKNOWN_ROWS {
            return self.clone();
        }
        let (kept, mut estimate) = (
            shares(condition, &|position| self.columns[position].spread),
            self.clone(),
        );
        for (position, share) in kept.columns {
            let column = &mut estimate.columns[position];
            column.remaining = column.remaining.min(column.values() * share);
        }
        estimate.with_rows(self.rows * kept.rows)
    }

    /// A function of one column has no more values than that does.
    pub(super) fn domain(&self, expr: &PhysicalExprRef) -> Domain {
        if let Some(position) = column_of(expr) {
            return self.columns[position];
        }
        let inputs = collect_columns(expr)
            .into_iter()
            .map(|column| self.columns[column.index()]);
        let widest = inputs
            .max_by(|a, b| a.values().total_cmp(&b.values()))
            .unwrap_or(Domain::of_key(1.0));
        Domain {
            spread: Spread {
                bounds: None,
                distinct: Some(widest.values()),
            },
            ..widest
        }
    }

    fn opaque(width: usize, rows: f64) -> Self {
        Self {
            rows,
            columns: vec![Domain::of_key(rows); width],
        }
    }

    fn of_table(plan: &dyn ExecutionPlan) -> Self {
        let known = StatisticsContext::new().compute(plan, &StatisticsArgs::new());
        let rows = known
            .ok()
            .and_then(|known| Some(*known.num_rows.get_value()? as f64));
        let (width, scan) = (
            plan.schema().fields().len(),
            plan.downcast_ref::<ScanExec>(),
        );
        let Some(profile) = scan.map(|scan| &scan.profile) else {
            return Self::opaque(width, rows.unwrap_or(GENERATED_ROWS));
        };
        let mut estimate = Self::opaque(width, profile.rows.map_or(UNKNOWN_ROWS, |(all, _)| all));
        for (column, &spread) in estimate.columns.iter_mut().zip(&profile.columns) {
            column.spread = spread;
            column.remaining = column.values();
        }
        estimate.with_rows(rows.unwrap_or(UNKNOWN_ROWS))
    }

    fn through(&self, plan: &dyn ExecutionPlan) -> Self {
        let width = plan.schema().fields().len();
        if let Some(filter) = plan
            .downcast_ref::<FilterExec>()
            .filter(|_| width == self.columns.len())
        {
            self.filtered(filter.predicate())
        } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            let columns = projection
                .expr()
                .iter()
                .map(|output| self.domain(&output.expr));
            Self {
                rows: self.rows,
                columns: columns.collect(),
            }
        } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
            let is_first_step = aggregate.mode().input_mode() == AggregateInputMode::Raw;
            let mut groups = if is_first_step {
                self.grouped(aggregate)
            } else {
                self.clone()
            };
            groups.columns.resize(width, Domain::of_key(groups.rows));
            groups
        } else {
            // A window adds columns.
            let mut estimate = self.clone();
            estimate.columns.resize(width, Domain::of_key(self.rows));
            estimate
        }
    }

    fn grouped(&self, aggregate: &AggregateExec) -> Self {
        let mut columns: Vec<_> = aggregate
            .group_expr()
            .expr()
            .iter()
            .map(|(key, _)| self.domain(key))
            .collect();
        let rows = self
            .rows
            .min(columns.iter().map(|key| key.remaining).product());
        let unfiltered = columns.iter().map(Domain::values).product::<f64>();
        let table_rows = unfiltered.min(
            columns
                .iter()
                .map(|key| key.table_rows)
                .fold(rows, f64::max),
        );
        columns
            .iter_mut()
            .for_each(|key| key.table_rows = table_rows);
        Self { rows, columns }
    }
}

impl Domain {
    fn of_key(rows: f64) -> Self {
        let rows = rows.max(1.0);
        Self {
            spread: Spread {
                bounds: None,
                distinct: None,
            },
            table_rows: rows,
            remaining: rows,
        }
    }

    /// The most different values that it has before any filter.
    pub(super) fn values(&self) -> f64 {
        let span = self
            .spread
            .bounds
            .map(|(least, greatest)| greatest - least + 1.0);
        span.into_iter()
            .chain(self.spread.distinct)
            .fold(self.table_rows, f64::min)
            .max(1.0)
    }
}
