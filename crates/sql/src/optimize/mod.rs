//! Which of the engine's optimisations run, and those that Lakehead adds so that scans read less.

mod cardinality;
mod extremes;
mod filters;
mod guards;
mod join_keys;
mod joins;
mod limits;
mod missing_sorts;
mod null_peers;
mod padding;
mod relay;
mod repeats;
mod rollups;
mod route;
mod selectivity;
mod shared_terms;
mod simplify;
mod skipped_rows;
mod sort_keys;
mod union_constants;
mod unique_keys;
mod unique_positions;
mod unwrap;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::TransformedResult;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{Optimizer, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

use self::joins::PlanJoins;
use self::missing_sorts::RestoreSorts;
use self::route::RouteHints;
pub(crate) use self::simplify::simplified;
use self::union_constants::HideConstants;
use self::unique_keys::{BELIEVERS, ForgetKeys};
use self::unique_positions::ForgetPositions;
use crate::subquery::PlanOnce;

type Plan = Arc<dyn ExecutionPlan>;

/// Unless it `optimizes`, only those without which a plan cannot run.
pub(crate) fn logical_rules(optimizes: bool) -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let chosen = |rule: Arc<dyn OptimizerRule + Send + Sync>| match rule.name() {
        "simplify_expressions" => Some(Arc::new(simplify::Simplify) as _),
        "replace_distinct_aggregate" => Some(rule),
        _ if !optimizes => None,
        "push_down_filter" => Some(Arc::new(filters::PushFilters) as _),
        "extract_equijoin_predicate" => Some(Arc::new(join_keys::PlainKeys) as _),
        "common_sub_expression_eliminate" => Some(Arc::new(shared_terms::ShareTerms) as _),
        // Subqueries are joins by now.
        "rewrite_set_comparison"
        | "decorrelate_predicate_subquery"
        | "scalar_subquery_to_join"
        | "decorrelate_lateral_join" => None,
        // These move a struct's field to a scan that reads only whole columns, and past outer joins.
        "extract_leaf_expressions" | "push_down_leaf_projections" => None,
        _ => Some(rule),
    };
    let mut rules = Vec::new();
    for rule in Optimizer::new().rules.into_iter().filter_map(chosen) {
        rules.extend(
            BELIEVERS
                .contains(&rule.name())
                .then(|| Arc::new(ForgetKeys) as _),
        );
        rules.push(rule);
    }
    rules
}

/// The rewrites that spare work, and that the engine's rules would undo or misread.
pub(crate) fn finish(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = extremes::seek_extremes(plan)?;
    let plan = plan
        .transform_up_with_subqueries(rollups::from_groups)
        .data()?;
    repeats::shared(plan)
}

/// The rules for physical plans, and the `options` that go with them.
pub(crate) fn physical_rules(
    options: &mut ConfigOptions,
    optimizes: bool,
) -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    // It can put a limit on the groups below a `DISTINCT`, some of which are the same.
    options.optimizer.enable_topk_aggregation = false;
    let chosen = |rule: Arc<dyn PhysicalOptimizerRule + Send + Sync>| match rule.name() {
        "join_selection" => Some(Arc::new(PlanJoins {
            reorders: optimizes,
        }) as _),
        "OutputRequirements" | "EnsureRequirements" | "EnsureCooperative" => Some(rule),
        // It comes last, below.
        "SanityCheckPlan" => None,
        name if !optimizes || name.starts_with("FilterPushdown") => None,
        _ => Some(rule),
    };
    let rules = PhysicalOptimizer::new()
        .rules
        .into_iter()
        .filter_map(chosen);
    [
        Arc::new(ForgetPositions) as _,
        Arc::new(HideConstants) as _,
        Arc::new(skipped_rows::FenceOffsets) as _,
    ]
    .into_iter()
    .chain(rules)
    .chain([
        Arc::new(null_peers::AwaitNullPeers) as _,
        Arc::new(RestoreSorts) as _,
        Arc::new(SanityCheckPlan::new()) as _,
    ])
    .chain(optimizes.then(|| Arc::new(RouteHints) as _))
    .collect()
}

/// Plans a query for execution, after the rewrites that the optimiser would undo or misread.
#[derive(Debug)]
pub(crate) struct Planner;

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Plan> {
        let finish = |node| {
            join_keys::with_null_keys(node)?
                .transform_data(guards::guarded)?
                .transform_data(sort_keys::as_columns)?
                .transform_data(padding::with_opaque_keys)?
                .transform_data(limits::beside_its_sort)
        };
        let plan = plan.clone().transform_up_with_subqueries(finish).data()?;
        let planner =
            DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(PlanOnce::default())]);
        planner.create_physical_plan(&plan, session).await
    }
}
