//! An operator that only passes rows on, to change what the engine knows of them.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use super::Plan;

/// From what the engine knows of some rows, what it may go on knowing.
type Keep = fn(EquivalenceProperties) -> EquivalenceProperties;

#[derive(Debug)]
pub(super) struct Relay {
    input: Plan,
    keep: Keep,
    properties: Arc<PlanProperties>,
}

impl Relay {
    pub(super) fn over(input: Plan, keep: Keep) -> Plan {
        let properties = input.properties().as_ref().clone();
        let known = keep(properties.eq_properties.clone());
        Arc::new(Self {
            input,
            keep,
            properties: Arc::new(properties.with_eq_properties(known)),
        })
    }
}

/// Keeps nothing.
pub(super) fn forget_all(known: EquivalenceProperties) -> EquivalenceProperties {
    EquivalenceProperties::new(Arc::clone(known.schema()))
}

impl ExecutionPlan for Relay {
    fn name(&self) -> &str {
        "Relay"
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
        vec![self.properties.output_ordering().is_some()]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::over(children.remove(0), self.keep))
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

impl DisplayAs for Relay {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
