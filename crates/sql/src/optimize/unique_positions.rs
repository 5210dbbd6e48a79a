//! The engine notes that the keys of groups are unique, by their positions, and keeps the note when
//! other columns take those places. It then cuts a later sort short, as in `ORDER BY rank, name`.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Constraints;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use super::Plan;

#[derive(Debug)]
pub(super) struct ForgetPositions;

impl PhysicalOptimizerRule for ForgetPositions {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        forget(plan, 0)
    }

    fn name(&self) -> &str {
        "forget_positions"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// The harm takes two of the `sorts` above: one that gives an order, and one that is left out.
fn forget(plan: Plan, sorts: usize) -> Result<Plan> {
    let sorts_rows =
        plan.is::<SortExec>() || plan.is::<WindowAggExec>() || plan.is::<BoundedWindowAggExec>();
    let children = plan.children().into_iter();
    let children = children.map(|child| forget(Arc::clone(child), sorts + usize::from(sorts_rows)));
    let children = children.collect::<Result<_>>()?;
    let plan = replace_children_if_necessary(plan, children)?;
    let groups = plan.downcast_ref::<AggregateExec>();
    Ok(
        match sorts > 1 && groups.is_some_and(|groups| *groups.mode() != AggregateMode::Partial) {
            true => Unnoted::over(plan),
            false => plan,
        },
    )
}

/// The rows of its input, with no note of what is unique.
#[derive(Debug)]
struct Unnoted {
    input: Plan,
    properties: Arc<PlanProperties>,
}

impl Unnoted {
    fn over(input: Plan) -> Plan {
        let properties = input.properties().as_ref().clone();
        let known = properties
            .eq_properties
            .clone()
            .with_constraints(Constraints::default());
        let properties = Arc::new(properties.with_eq_properties(known));
        Arc::new(Self { input, properties })
    }
}

impl ExecutionPlan for Unnoted {
    fn name(&self) -> &str {
        "Unnoted"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::over(children.remove(0)))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, worker: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.input.execute(worker, task)
    }
}

impl DisplayAs for Unnoted {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
