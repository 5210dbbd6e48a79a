//! DataFusion, set up with Lakehead's corrections.

use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::optimizer::analyzer::resolve_grouping_function::ResolveGroupingFunction;
use datafusion::prelude::SessionConfig;

use crate::optimize::{self, Planner};
use crate::reshape::Reshaper;
use crate::settings::Settings;
use crate::subquery::JoinSubqueries;
use crate::types::LakeTypes;
use crate::typing::{self, Operators, TypePlans};

pub(crate) fn engine(settings: &Settings) -> SessionState {
    let mut config = SessionConfig::new().with_create_default_catalog_and_schema(false);
    let options = config.options_mut();
    options.sql_parser.enable_ident_normalization = false;
    // `SELECT * FROM (… ORDER BY x) LIMIT 3` means the first three.
    options.sql_parser.enable_subquery_sort_elimination = false;
    // It fails a sound query if its two planners disagree on whether a column may be null.
    options.execution.skip_physical_aggregate_schema_check = true;
    if let Some(threads) = settings.threads {
        options.execution.target_partitions = threads;
    }
    let mut functions = SessionStateDefaults::default_scalar_functions();
    functions.extend(typing::declared());
    let mut aggregates = SessionStateDefaults::default_aggregate_functions();
    aggregates.extend(typing::declared_aggregates());
    let mut planners = SessionStateDefaults::default_expr_planners();
    planners.insert(0, Arc::new(Operators));
    let mut engine = SessionStateBuilder::new_with_default_features()
        .with_expr_planners(planners)
        .with_relation_planners(vec![Arc::new(Reshaper)])
        .with_type_planner(Arc::new(LakeTypes))
        .with_scalar_functions(functions)
        .with_aggregate_functions(aggregates)
        .with_table_function_list(typing::table_functions())
        .with_analyzer_rules(vec![
            Arc::new(ResolveGroupingFunction),
            Arc::new(TypePlans),
            Arc::new(JoinSubqueries),
        ])
        .with_optimizer_rules(optimize::logical_rules(settings.optimizes))
        .with_physical_optimizer_rules(optimize::physical_rules(options, settings.optimizes))
        .with_query_planner(Arc::new(Planner))
        .with_config(config)
        .build();
    // Only now, since the functions that were just made would take it for their results.
    engine.config_mut().options_mut().execution.time_zone = Some(settings.zone.name().to_string());
    engine
}
