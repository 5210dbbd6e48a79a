//! Runs a scan: a few workers take splits from one lazy stream until it ends.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_stream::try_stream;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::stream::Fuse;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use lakehead_connector::{Counter, Query, ReadContext, Split, SplitReader, Splits, Support, Table};
use tokio::sync::Mutex;

use super::ScanSettings;
use crate::error::Failure;

/// Up to this many rows are read by one worker, so that a limit opens few files, and gives the
/// same rows each time.
const SMALL_LIMIT: usize = 100_000;
/// How many splits a worker reads at once where they mostly wait for a network.
const REMOTE_SPLITS: usize = 8;

#[derive(Clone)]
pub(super) struct ScanExec {
    key: String,
    table: Table,
    query: Query,
    /// What was pushed down, as `EXPLAIN` shows it.
    pushed: Vec<(&'static str, String)>,
    settings: Arc<ScanSettings>,
    cx: ReadContext,
    properties: Arc<PlanProperties>,
    /// Planned when the first worker asks for a split.
    running: Arc<Mutex<Option<Running>>>,
}

struct Running {
    splits: Fuse<Splits<Split>>,
    reader: SplitReader,
}

impl ScanExec {
    pub(super) fn new(
        key: &str,
        table: &Table,
        query: Query,
        filters: &[Expr],
        settings: Arc<ScanSettings>,
        workers: usize,
    ) -> Result<Self> {
        let schema = Arc::new(table.schema().columns().project(&query.columns)?);
        let workers = if matches!(query.limit, Some(..=SMALL_LIMIT)) {
            1
        } else {
            workers
        };
        Ok(Self {
            key: key.to_owned(),
            table: table.clone(),
            pushed: pushed(table, &query, filters),
            query,
            cx: settings
                .cx
                .clone()
                .with_metrics(settings.cx.metrics().child()),
            settings,
            properties: Arc::new(PlanProperties::new(
                EquivalenceProperties::new(schema),
                Partitioning::UnknownPartitioning(workers),
                EmissionType::Incremental,
                Boundedness::Bounded,
            )),
            running: Arc::default(),
        })
    }

    fn work(self) -> impl Stream<Item = lakehead_connector::Result<RecordBatch>> {
        try_stream! {
            let mut rows_wanted = self.query.limit.unwrap_or(usize::MAX);
            let Some(first) = self.next_split().await? else { return };
            let is_remote = first.0.is_remote() && rows_wanted > SMALL_LIMIT;
            let read = |(split, reader): (Split, SplitReader)| reader.read(&split, self.settings.preferred_format, &self.cx);
            let readers = stream::iter([Ok(first)]).chain(self.clone().splits()).map_ok(read).boxed();
            let mut batches = match is_remote {
                true => readers.try_flatten_unordered(REMOTE_SPLITS).boxed(),
                false => readers.try_flatten().boxed(),
            };
            while rows_wanted > 0 {
                let Some(batch) = batches.try_next().await? else { break };
                rows_wanted = rows_wanted.saturating_sub(batch.num_rows());
                yield batch;
            }
        }
    }

    fn splits(self) -> impl Stream<Item = lakehead_connector::Result<(Split, SplitReader)>> {
        stream::try_unfold(self, |scan| async {
            Ok(scan.next_split().await?.map(|it| (it, scan)))
        })
    }

    async fn next_split(&self) -> lakehead_connector::Result<Option<(Split, SplitReader)>> {
        let mut running = self.running.lock().await;
        let Running { splits, reader } = match &mut *running {
            Some(running) => running,
            None => {
                let plan = self.table.plan(&self.query, &self.cx)?;
                running.insert(Running {
                    splits: plan.splits.fuse(),
                    reader: plan.reader,
                })
            }
        };
        Ok(splits
            .try_next()
            .await?
            .map(|split| (split, reader.clone())))
    }
}

fn pushed(table: &Table, query: &Query, filters: &[Expr]) -> Vec<(&'static str, String)> {
    let columns = table.schema().columns();
    let names: Vec<_> = query
        .columns
        .iter()
        .map(|&it| columns.field(it).name().as_str())
        .collect();
    let mut pushed = vec![
        ("connector", table.connector().to_owned()),
        ("columns", format!("[{}]", names.join(", "))),
    ];
    let label = |condition: &lakehead_connector::Condition| match table.support(condition) {
        _ if condition
            .columns()
            .iter()
            .all(|it| table.schema().is_key(it)) =>
        {
            "partitions"
        }
        Support::Exact => "exact",
        Support::Inexact | Support::Unsupported => "inexact",
    };
    for kind in ["partitions", "exact", "inexact"] {
        let ours = filters
            .iter()
            .zip(&query.conditions)
            .filter(|(_, it)| label(it) == kind);
        let texts: Vec<_> = ours
            .map(|(filter, _)| filter.human_display().to_string())
            .collect();
        pushed.extend((!texts.is_empty()).then(|| (kind, format!("[{}]", texts.join(", ")))));
    }
    pushed.extend(query.limit.map(|rows| ("limit", rows.to_string())));
    pushed
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "LakeheadScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    /// A recursive query runs its scans again in each round.
    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self {
            running: Arc::default(),
            ..Self::clone(&self)
        }))
    }

    fn execute(&self, _worker: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let table = Some(self.key.clone());
        let batches = self.clone().work().map_err(move |error| {
            Failure {
                table: table.clone(),
                error,
            }
            .into()
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let set = ExecutionPlanMetricsSet::new();
        for &counter in Counter::ALL {
            let count = self.cx.metrics().get(counter) as usize;
            if count > 0 {
                MetricBuilder::new(&set)
                    .global_counter(counter.name())
                    .add(count);
            }
        }
        Some(set.clone_inner())
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (opening, separator) = match format {
            DisplayFormatType::TreeRender => ("", "\n"),
            _ => ("LakeheadScan: ", ", "),
        };
        write!(f, "{opening}table={}", self.key)?;
        self.pushed
            .iter()
            .try_for_each(|(label, text)| write!(f, "{separator}{label}={text}"))
    }
}

impl fmt::Debug for ScanExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
