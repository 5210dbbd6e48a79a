//! The operator for a [`Once`]. It holds the rows in memory, or else on the disk.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::array::RecordBatch;
use async_stream::try_stream;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, execute_stream,
};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryStreamExt};
use lakehead_store::{Spill, Spilled};

use super::once::Once;
use crate::batches::{batch_of, compacted_rows};
use crate::error::Failure;
use crate::memory::Holding;

type Reading = Shared<BoxFuture<'static, Result<Arc<Held>, Arc<DataFusionError>>>>;

/// Plans the [`Once`] nodes of one query.
#[derive(Default)]
pub(crate) struct PlanOnce(Mutex<HashMap<String, Arc<OnceLock<Reading>>>>);

#[async_trait]
impl ExtensionPlanner for PlanOnce {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        Ok(node.as_any().downcast_ref::<Once>().map(|once| {
            let input = Arc::clone(&inputs[0]);
            let properties = Arc::new(PlanProperties::new(
                EquivalenceProperties::new(input.schema()),
                Partitioning::UnknownPartitioning(1),
                EmissionType::Final,
                Boundedness::Bounded,
            ));
            let mut readings = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let (name, reading) = (
                once.name.clone(),
                Arc::clone(readings.entry(once.name.clone()).or_default()),
            );
            Arc::new(OnceExec {
                name,
                reading,
                input,
                properties,
            }) as _
        }))
    }
}

#[derive(Clone)]
struct OnceExec {
    name: String,
    reading: Arc<OnceLock<Reading>>,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

struct Held {
    batches: Vec<RecordBatch>,
    /// Those that came after memory ran out.
    spilled: Vec<Spilled>,
    memory: Holding,
}

async fn read(input: Arc<dyn ExecutionPlan>, task: Arc<TaskContext>) -> Result<Arc<Held>> {
    let mut held = Held {
        batches: Vec::new(),
        spilled: Vec::new(),
        memory: Holding::new(&task),
    };
    let (mut batches, mut spill) = (execute_stream(input, task)?, None);
    while let Some(batch) = batches.try_next().await? {
        let batch = compacted_rows(&batch)?;
        let spill = match &mut spill {
            None if held.memory.admits(&batch) => {
                held.batches.push(batch);
                continue;
            }
            Some(spill) => spill,
            none => none.insert(Spill::new().map_err(Failure::from)?),
        };
        held.spilled
            .push(spill.write(&[batch]).map_err(Failure::from)?);
    }
    Ok(Arc::new(held))
}

impl ExecutionPlan for OnceExec {
    fn name(&self) -> &str {
        "Once"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self {
            input: children.remove(0),
            ..Self::clone(&self)
        }))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, _: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let start = || {
            read(Arc::clone(&self.input), task)
                .map(|rows| rows.map_err(Arc::new))
                .boxed()
                .shared()
        };
        let (reading, schema) = (self.reading.get_or_init(start).clone(), self.schema());
        let batches = try_stream! {
            let held = reading.await.map_err(DataFusionError::Shared)?;
            let spilled = held.spilled.iter().map(|piece| Ok::<_, Failure>(piece.read()?.remove(0)));
            for batch in held.batches.iter().cloned().map(Ok).chain(spilled) {
                let (_, columns, rows) = batch?.into_parts();
                yield batch_of(&schema, columns, rows)?;
            }
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}

impl fmt::Debug for OnceExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Once: {}", self.name)
    }
}

impl DisplayAs for OnceExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
