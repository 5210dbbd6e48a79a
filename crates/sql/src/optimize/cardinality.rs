//! How many rows a plan gives, well enough to tell the smaller side of a join.
//!
//! A join is taken to match a key with a foreign key. The engine's own estimate takes every column for
//! a key, and so can take the largest table for the smaller side.

use datafusion::common::{ColumnStatistics, JoinSide, JoinType};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::utils::build_join_schema;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, StatisticsArgs, StatisticsContext};

use crate::scan::{KEPT_SHARE, ScanExec};

/// The rows of a table that has no estimate. It is the larger side of any join with one that has.
const UNKNOWN_ROWS: f64 = 1e15;
/// An estimate above this comes from such a table, and says nothing beside another.
const MOST_KNOWN_ROWS: f64 = 1e11;
/// The rows of what the engine makes up and does not count, such as a series.
const GENERATED_ROWS: f64 = 1e4;

#[derive(Clone)]
pub(super) struct Cardinality {
    pub(super) rows: f64,
    columns: Vec<Domain>,
}

/// Where a column's values come from, before any filter.
#[derive(Clone, Copy)]
struct Domain {
    /// The most different values that it can have.
    values: f64,
    table_rows: f64,
}

impl Cardinality {
    /// The estimate for `plan`, from those for its children.
    pub(super) fn new(plan: &dyn ExecutionPlan, inputs: &[Self]) -> Self {
        let mut estimate = match inputs {
            [] => Self::of_table(plan),
            [input] => input.through(plan),
            [left, right] if let Some(join) = plan.downcast_ref() => {
                Self::of_join(join, left, right)
            }
            [left, right] if plan.is::<CrossJoinExec>() => Self {
                rows: left.rows * right.rows,
                columns: [&left.columns[..], &right.columns].concat(),
            },
            _ => Self::opaque(plan, inputs.iter().map(|input| input.rows).sum()),
        };
        estimate.rows = estimate
            .rows
            .min(plan.fetch().map_or(f64::MAX, |fetch| fetch as f64))
            .max(1.0);
        estimate
    }

    pub(super) fn is_larger_than(&self, other: &Self) -> bool {
        self.rows > other.rows && other.rows < MOST_KNOWN_ROWS
    }

    fn opaque(plan: &dyn ExecutionPlan, rows: f64) -> Self {
        Self {
            rows,
            columns: vec![Domain::of_key(rows); plan.schema().fields().len()],
        }
    }

    fn of_table(plan: &dyn ExecutionPlan) -> Self {
        let unknown = match plan.is::<ScanExec>() {
            true => UNKNOWN_ROWS,
            false => GENERATED_ROWS,
        };
        let Ok(known) = StatisticsContext::new().compute(plan, &StatisticsArgs::new()) else {
            return Self::opaque(plan, unknown);
        };
        let rows = known
            .num_rows
            .get_value()
            .map_or(unknown, |&rows| rows as f64);
        let domain = |column: &ColumnStatistics| {
            let span = || {
                column
                    .max_value
                    .get_value()?
                    .distance(column.min_value.get_value()?)
            };
            Domain {
                values: span()
                    .map_or(rows, |span| rows.min(span as f64 + 1.0))
                    .max(1.0),
                table_rows: rows.max(1.0),
            }
        };
        Self {
            rows,
            columns: known.column_statistics.iter().map(domain).collect(),
        }
    }

    fn through(&self, plan: &dyn ExecutionPlan) -> Self {
        if let Some(filter) = plan.downcast_ref::<FilterExec>() {
            Self {
                rows: self.rows * KEPT_SHARE,
                columns: projected(&self.columns, filter.projection().as_deref()),
            }
        } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            Self {
                rows: self.rows,
                columns: projection
                    .expr()
                    .iter()
                    .map(|output| self.domain(&output.expr))
                    .collect(),
            }
        } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
            let keys = aggregate.group_expr().expr().iter();
            let mut columns: Vec<_> = keys.map(|(key, _)| self.domain(key)).collect();
            let rows = self
                .rows
                .min(columns.iter().map(|column| column.values).product());
            columns.resize(plan.schema().fields().len(), Domain::of_key(rows));
            Self { rows, columns }
        } else if plan.schema().fields().len() == self.columns.len() {
            self.clone()
        } else {
            Self::opaque(plan, self.rows)
        }
    }

    fn of_join(join: &HashJoinExec, left: &Self, right: &Self) -> Self {
        let (mut values, mut left_table, mut right_table) = (1.0, 1.0_f64, 1.0_f64);
        for (ours, theirs) in join.on() {
            let (ours, theirs) = (left.domain(ours), right.domain(theirs));
            values *= ours.values.min(theirs.values);
            left_table = left_table.max(ours.table_rows);
            right_table = right_table.max(theirs.table_rows);
        }
        let matches = left.rows * (right.rows / left_table.min(right_table).min(values));
        let rows = match join.join_type() {
            JoinType::Inner => matches,
            JoinType::Left => matches.max(left.rows),
            JoinType::Right => matches.max(right.rows),
            JoinType::Full => matches.max(left.rows).max(right.rows),
            JoinType::LeftSemi => matches.min(left.rows),
            JoinType::RightSemi => matches.min(right.rows),
            JoinType::LeftAnti | JoinType::LeftMark => left.rows,
            JoinType::RightAnti | JoinType::RightMark => right.rows,
        };
        let (_, sources) = build_join_schema(
            &join.left().schema(),
            &join.right().schema(),
            join.join_type(),
        );
        let columns = sources.iter().map(|source| match source.side {
            JoinSide::Left => left.columns[source.index],
            JoinSide::Right => right.columns[source.index],
            JoinSide::None => Domain::of_key(rows),
        });
        Self {
            rows,
            columns: projected(&Vec::from_iter(columns), join.projection.as_deref()),
        }
    }

    fn domain(&self, expr: &PhysicalExprRef) -> Domain {
        let bare = expr.downcast_ref().map_or(expr, CastExpr::expr);
        let column = bare.downcast_ref().map(Column::index);
        let known = column.and_then(|position| self.columns.get(position).copied());
        known.unwrap_or(Domain::of_key(self.rows))
    }
}

impl Domain {
    fn of_key(rows: f64) -> Self {
        Self {
            values: rows,
            table_rows: rows,
        }
    }
}

fn projected(columns: &[Domain], positions: Option<&[usize]>) -> Vec<Domain> {
    positions.map_or_else(
        || columns.to_vec(),
        |positions| {
            positions
                .iter()
                .map(|&position| columns[position])
                .collect()
        },
    )
}
