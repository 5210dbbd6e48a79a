//! A join as one of the engine's operators.

use std::fmt;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::RecordBatch;
use async_stream::try_stream;
use datafusion::common::internal_datafusion_err;
use datafusion::common::tree_node::{TreeNodeIterator, TreeNodeRecursion};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet,
};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::{
    RecordBatchReceiverStreamBuilder, RecordBatchStreamAdapter,
};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, Stream, StreamExt, TryFutureExt, TryStreamExt, future};

use super::build::{BuildSide, Built, build, spawned};
use super::index::Learned;
use super::spec::{Join, Keep, Side};
use super::spilled::{PARTS, Pending, join_part};

type Plan = Arc<dyn ExecutionPlan>;
type Building = Shared<BoxFuture<'static, Result<Arc<Built>, Arc<DataFusionError>>>>;

/// It starts its probe side only once it has built, so the scans there know its keys.
#[derive(Clone)]
pub(crate) struct JoinExec {
    pub(crate) join: Arc<Join>,
    /// The build side, and the probe side.
    pub(crate) inputs: [Plan; 2],
    pub(crate) learned: Learned,
    /// Whether the build side has use for the keys of a join above, and so must not start early.
    pub(crate) waits: bool,
    /// Once it has started, one for each worker that has not. The last to end frees the memory.
    building: Arc<Mutex<Option<Vec<Building>>>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl JoinExec {
    pub(crate) fn new(join: Arc<Join>, inputs: [Plan; 2]) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&join.schema)),
            Partitioning::UnknownPartitioning(inputs[1].output_partitioning().partition_count()),
            EmissionType::Both,
            Boundedness::Bounded,
        );
        Self {
            join,
            inputs,
            learned: Learned::default(),
            waits: true,
            building: Arc::default(),
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// The same join, not yet started, of other inputs. Scans still learn its keys.
    pub(crate) fn over(&self, inputs: [Plan; 2]) -> Self {
        Self {
            learned: Arc::clone(&self.learned),
            waits: self.waits,
            ..Self::new(Arc::clone(&self.join), inputs)
        }
    }

    /// Starts to build, and has the joins that it will probe with do so too, unless they wait for it.
    fn start(&self, task: &Arc<TaskContext>) -> MutexGuard<'_, Option<Vec<Building>>> {
        let mut building = self.building.lock().unwrap_or_else(PoisonError::into_inner);
        if building.is_none() {
            let [input, probe] = &self.inputs;
            let (join, workers) = (
                Arc::clone(&self.join),
                self.properties.partitioning.partition_count(),
            );
            let work = build(
                join,
                Arc::clone(input),
                Arc::clone(&self.learned),
                workers,
                Arc::clone(task),
            );
            *building = Some(vec![
                spawned(work)
                    .map_ok(Arc::new)
                    .map_err(Arc::new)
                    .boxed()
                    .shared();
                workers
            ]);
            if let Some(next) = next_to_build(probe) {
                drop(next.start(task));
            }
        }
        building
    }

    fn rows(
        self,
        building: Building,
        worker: usize,
        task: Arc<TaskContext>,
    ) -> impl Stream<Item = Result<RecordBatch>> {
        try_stream! {
            let (join, built) = (&self.join, building.await.map_err(DataFusionError::Shared)?);
            let start = || self.inputs[1].execute(worker, Arc::clone(&task));
            match &built.rows {
                BuildSide::InMemory(table) if table.is_empty() && join.kind.probe != Keep::Unmatched => {}
                BuildSide::InMemory(table) => {
                    for await rows in start()? {
                        let (rows, keeps_rows) = (rows?, join.kind.probe != Keep::None);
                        let mut matched = vec![false; if keeps_rows { rows.num_rows() } else { 0 }];
                        for await pairs in table.probe(&rows, &mut matched) {
                            yield pairs?;
                        }
                        if keeps_rows {
                            yield join.lone_rows(Side::Probe, &rows, |row| matched[row])?;
                        }
                    }
                    if built.leave() {
                        for rows in table.lone_rows() {
                            yield rows?;
                        }
                    }
                }
                BuildSide::OnDisk { probe, .. } => {
                    let mut pending = Pending::default();
                    for await rows in start()? {
                        probe.push(rows?, &mut pending)?;
                    }
                    probe.flush(&mut pending)?;
                    if built.leave() {
                        MetricBuilder::new(&self.metrics).spill_count(worker).add(1);
                        for await rows in self.join_parts(&built, &task) {
                            yield rows?;
                        }
                    }
                }
            }
        }
    }

    /// The last worker gives the rows of all, so that none waits for another. Every core makes them.
    fn join_parts(&self, built: &Arc<Built>, task: &Arc<TaskContext>) -> SendableRecordBatchStream {
        let cores = task.session_config().target_partitions();
        let mut rows = RecordBatchReceiverStreamBuilder::new(self.schema(), cores);
        for first in 0..cores.min(PARTS) {
            let (built, task, schema, sender) = (
                Arc::clone(built),
                Arc::clone(task),
                self.inputs[0].schema(),
                rows.tx(),
            );
            rows.spawn(async move {
                let BuildSide::OnDisk { build, probe } = &built.rows else {
                    return Ok(());
                };
                let parts = futures::stream::iter((first..PARTS).step_by(cores));
                let mut rows =
                    pin!(parts.flat_map(|part| join_part([build, probe], part, &schema, &task)));
                while let Some(batch) = rows.try_next().await?
                    && sender.send(Ok(batch)).await.is_ok()
                {}
                Ok(())
            });
        }
        rows.build()
    }
}

impl ExecutionPlan for JoinExec {
    fn name(&self) -> &str {
        "LakeheadJoin"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false, true]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let inputs = children
            .try_into()
            .map_err(|_| internal_datafusion_err!("a join has two sides"))?;
        Ok(Arc::new(self.over(inputs)))
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Ok(Arc::new(Self::new(
            Arc::clone(&self.join),
            self.inputs.clone(),
        )))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let condition = self.join.pairing.iter().map(|pairing| &pairing.condition);
        self.join
            .keys
            .iter()
            .flatten()
            .chain(condition)
            .apply_until_stop(visit)
    }

    fn execute(&self, worker: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let building = self.start(&task).as_mut().and_then(Vec::pop);
        let building =
            building.ok_or_else(|| internal_datafusion_err!("a join was started twice"))?;
        let metrics = BaselineMetrics::new(&self.metrics, worker);
        let rows = self
            .clone()
            .rows(building, worker, task)
            .try_filter(move |rows| {
                metrics.record_output(rows.num_rows());
                future::ready(rows.num_rows() > 0)
            });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

impl DisplayAs for JoinExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (opening, separator) = match format {
            DisplayFormatType::TreeRender => ("", "\n"),
            _ => ("LakeheadJoin: ", ", "),
        };
        let Join {
            kind,
            keys,
            nulls_match,
            pairing,
            ..
        } = self.join.as_ref();
        let sign = if *nulls_match {
            "IS NOT DISTINCT FROM"
        } else {
            "="
        };
        let keys: Vec<_> = keys
            .iter()
            .map(|[build, probe]| format!("{build} {sign} {probe}"))
            .collect();
        write!(
            f,
            "{opening}kind={}{separator}on=[{}]",
            kind.name(),
            keys.join(", ")
        )?;
        pairing
            .iter()
            .try_for_each(|pairing| write!(f, "{separator}filter={}", pairing.condition))
    }
}

impl fmt::Debug for JoinExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

/// The first join down the probe side whose build can start with that of the join above it.
fn next_to_build(probe: &Arc<dyn ExecutionPlan>) -> Option<&JoinExec> {
    match probe.downcast_ref::<JoinExec>() {
        Some(join) if join.waits => next_to_build(&join.inputs[1]),
        None if probe.is::<ProjectionExec>() || probe.is::<FilterExec>() => {
            next_to_build(probe.children().pop()?)
        }
        join => join,
    }
}
