//! Rows that are read in several places, and must be the same in all.
//!
//! The engine works a plan out anew for each use. A limit may then pick other rows, `random()` other
//! numbers, and a sum of floats another last digit.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::array::RecordBatch;
use async_stream::try_stream;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::DFSchemaRef;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore,
};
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

use super::Context;
use crate::error::Failure;
use crate::join::batch_of;
use crate::memory::{Holding, compacted_rows};

/// All nodes of one name give the rows of whichever is read first, which are held in memory, or else
/// on the disk.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Once {
    pub(super) name: String,
    pub(super) input: Arc<LogicalPlan>,
}

impl Once {
    pub(crate) fn plan(name: String, input: LogicalPlan) -> LogicalPlan {
        let node = Arc::new(Self {
            name,
            input: Arc::new(input),
        });
        LogicalPlan::Extension(Extension { node })
    }

    pub(super) fn of(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
            _ => None,
        }
    }
}

/// The same plan, which gives the same rows each time that it is read.
pub(super) fn repeatable(plan: LogicalPlan, cx: &Context) -> Result<LogicalPlan> {
    let mut may_vary = false;
    plan.apply(|node| {
        may_vary |= match node {
            _ if Once::of(node).is_some() => return Ok(TreeNodeRecursion::Jump),
            LogicalPlan::Limit(_) | LogicalPlan::Window(_) => true,
            LogicalPlan::Aggregate(aggregate) => {
                let results = aggregate.schema.fields().iter().rev();
                let is_steady = |(call, result): (&Expr, &arrow::datatypes::FieldRef)| {
                    matches!(call.clone().unalias(), Expr::AggregateFunction(call)
                        if matches!(call.func.name(), "count" | "min" | "max" | "sum") && !result.data_type().is_floating())
                };
                !aggregate.aggr_expr.iter().rev().zip(results).all(is_steady)
            }
            _ => false,
        } || is_volatile(node);
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(if may_vary {
        Once::plan(cx.new_name("rows"), plan)
    } else {
        plan
    })
}

fn is_volatile(node: &LogicalPlan) -> bool {
    node.expressions().iter().any(Expr::is_volatile)
}

/// A table of `WITH` that calls `random()` or its like has the same rows at each mention.
pub(super) fn share_volatile_tables(plan: LogicalPlan) -> Result<LogicalPlan> {
    let (mut tables, mut has_volatile) = (Vec::<(LogicalPlan, usize)>::new(), false);
    plan.apply_with_subqueries(|node| {
        has_volatile |= is_volatile(node);
        Ok(TreeNodeRecursion::Continue)
    })?;
    if !has_volatile {
        return Ok(plan);
    }
    plan.apply_with_subqueries(|node| {
        if matches!(node, LogicalPlan::SubqueryAlias(_))
            && node.exists(|node| Ok(is_volatile(node)))?
        {
            if let Some((_, mentions)) = tables.iter_mut().find(|(table, _)| table == node) {
                *mentions += 1;
                return Ok(TreeNodeRecursion::Jump);
            }
            tables.push((node.clone(), 1));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let share = |node: LogicalPlan| {
        let shared = tables
            .iter()
            .position(|(table, mentions)| *mentions > 1 && *table == node);
        Ok(match shared {
            Some(index) => Transformed::new(
                Once::plan(format!("table#{index}"), node),
                true,
                TreeNodeRecursion::Jump,
            ),
            None => Transformed::no(node),
        })
    };
    plan.transform_down_with_subqueries(share).data()
}

impl PartialOrd for Once {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (&self.name, &self.input).partial_cmp(&(&other.name, &other.input))
    }
}

impl UserDefinedLogicalNodeCore for Once {
    fn name(&self) -> &str {
        "Once"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Once: {}", self.name)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self {
            name: self.name.clone(),
            input: Arc::new(inputs.remove(0)),
        })
    }
}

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
