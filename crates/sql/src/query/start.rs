//! Starts a planned query, and holds its first rows back while it could still be started again.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{FetchType, LogicalPlan};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{StreamExt, TryStreamExt, future, stream};
use lakehead_connector::{ReadContext, Result};
use tokio::time::{Instant, timeout_at};

use crate::Rows;
use crate::batches::batch_of;
use crate::error::{Failure, from_engine};
use crate::names::{Renames, renamed};
use crate::scan::Pace;

/// A result with a limit of at most this many rows is held back until it is whole.
const MAX_HELD_ROWS: usize = 100_000;
/// Any other is held this long or for this many rows, so that a quick query can always restart.
const HEAD_START: Duration = Duration::from_millis(250);
const HEAD_START_ROWS: usize = 10_000;

/// Whether every table is read to its end before the first row comes out.
pub(super) fn blocks(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Aggregate(_) | LogicalPlan::Sort(_) | LogicalPlan::Analyze(_) => true,
        // One branch's rows may leave before the next is read.
        LogicalPlan::TableScan(_) | LogicalPlan::Union(_) => false,
        _ => plan.inputs().into_iter().all(blocks),
    }
}

pub(super) fn has_small_limit(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Limit(limit) => {
            matches!(
                limit.get_fetch_type(),
                Ok(FetchType::Literal(Some(..=MAX_HELD_ROWS)))
            )
        }
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {
            plan.inputs().into_iter().all(has_small_limit)
        }
        _ => false,
    }
}

pub(super) struct Planned {
    pub(super) physical: Arc<dyn ExecutionPlan>,
    pub(super) task: Arc<TaskContext>,
    pub(super) renames: Renames,
    pub(super) holds_rows: bool,
    pub(super) pace: Arc<Pace>,
}

impl Planned {
    pub(super) fn schema(&self) -> SchemaRef {
        renamed(&self.physical.schema(), &self.renames)
    }

    /// Runs past the first row, or to the last if rows are held. Until then nothing has reached
    /// the caller, so a failure can still be fixed.
    pub(super) async fn start(self, cx: &ReadContext) -> Result<Rows, Failure> {
        let schema = self.schema();
        let most_rows = HEAD_START_ROWS.min(2 * self.task.session_config().batch_size());
        let batches = execute_stream(self.physical, self.task)?;
        let mut batches = batches
            .try_filter(|batch| future::ready(batch.num_rows() > 0))
            .fuse();
        let (mut held, mut rows, deadline) = (Vec::new(), 0, Instant::now() + HEAD_START);
        loop {
            let next = match self.holds_rows || held.is_empty() {
                true => batches.try_next().await?,
                false if rows >= most_rows => None,
                false => timeout_at(deadline, batches.try_next())
                    .await
                    .unwrap_or(Ok(None))?,
            };
            let Some(batch) = next else { break };
            rows += batch.num_rows();
            held.push(batch);
        }

        let named = Arc::clone(&schema);
        let finish = move |batch: Result<RecordBatch, _>| {
            let (_, columns, rows) = batch.map_err(from_engine)?.into_parts();
            batch_of(&named, columns, rows).map_err(from_engine)
        };
        let batches = stream::iter(held)
            .map(Ok)
            .chain(batches)
            .map(finish)
            .boxed();
        Ok(Rows {
            schema,
            batches,
            metrics: cx.metrics().clone(),
        })
    }
}
