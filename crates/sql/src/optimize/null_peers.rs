//! A frame of `RANGE` that ends before its row has, for a null key, all rows with a null key. The
//! engine's streaming window takes only those that have come so far. So such a window waits for its
//! whole partition.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use super::Plan;

#[derive(Debug)]
pub(super) struct AwaitNullPeers;

impl PhysicalOptimizerRule for AwaitNullPeers {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let ends_early = |call: &Arc<dyn WindowExpr>| {
            let frame = call.get_window_frame();
            frame.units == WindowFrameUnits::Range
                && matches!(frame.end_bound, WindowFrameBound::Preceding(_))
        };
        let replace = |node: Plan| match node.downcast_ref::<BoundedWindowAggExec>() {
            Some(window)
                if window.input_order_mode == InputOrderMode::Sorted
                    && window.window_expr().iter().any(ends_early) =>
            {
                let (calls, input) = (window.window_expr().to_vec(), Arc::clone(window.input()));
                let whole =
                    WindowAggExec::try_new(calls, input, !window.partition_keys().is_empty())?;
                Ok(Transformed::yes(Arc::new(whole) as _))
            }
            _ => Ok(Transformed::no(node)),
        };
        plan.transform_up(replace).data()
    }

    fn name(&self) -> &str {
        "await_null_peers"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
