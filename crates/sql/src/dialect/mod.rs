//! Where Lakehead's SQL differs from the engine's own.

mod comparisons;
mod shorthand;
mod to_char;
mod types;

use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::optimizer::Analyzer;
use datafusion::optimizer::analyzer::function_rewrite::ApplyFunctionRewrites;
use datafusion::prelude::SessionConfig;

use self::comparisons::ExactComparisons;
pub(crate) use self::shorthand::expand;
use self::to_char::ToChar;
use self::types::LakeTypes;
pub(crate) use self::types::to_arrow;
use crate::optimize;

/// The engine, set up to speak it.
pub(crate) fn engine() -> SessionState {
    let mut config = SessionConfig::new().with_create_default_catalog_and_schema(false);
    config.options_mut().sql_parser.enable_ident_normalization = false;
    let mut functions = SessionStateDefaults::default_scalar_functions();
    functions.push(Arc::new(ToChar::function()));
    let mut rules = Analyzer::new().rules;
    rules.insert(
        0,
        Arc::new(ApplyFunctionRewrites::new(vec![Arc::new(ExactComparisons)])),
    );
    SessionStateBuilder::new_with_default_features()
        .with_physical_optimizer_rules(optimize::rules(config.options_mut()))
        .with_config(config)
        .with_scalar_functions(functions)
        .with_analyzer_rules(rules)
        .with_type_planner(Arc::new(LakeTypes))
        .build()
}
