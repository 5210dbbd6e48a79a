//! An expression that stands alone, outside any query.

use std::sync::Arc;
use std::time::SystemTime;

use arrow::datatypes::Schema;
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::sql::sqlparser::ast::ExprWithAlias;
use datafusion::sql::sqlparser::tokenizer::TokenWithSpan;
use lakehead_connector::{Condition, Error, Result};

use crate::error::from_engine;
use crate::names::Spellings;
use crate::optimize::simplified;
use crate::scan::to_condition;
use crate::typing::{Typer, Zone};
use crate::{parse, syntax};

/// An expression whose names are spelled as `columns` have them.
pub(crate) fn parsed(tokens: &[TokenWithSpan], columns: &Schema) -> Result<ExprWithAlias> {
    let mut spellings = Spellings::default();
    spellings.learn(columns.fields());
    parse::expression(spellings.apply(tokens))
}

/// A condition for the planner. Its clock stands at `now`.
pub(crate) fn condition(
    parsed: ExprWithAlias,
    columns: &Schema,
    engine: &SessionState,
    now: SystemTime,
) -> Result<Condition> {
    to_condition(
        &planned(parsed, columns, engine, now)?,
        columns,
        engine.execution_props(),
    )
    .map_err(from_engine)
}

pub(crate) fn planned(
    mut parsed: ExprWithAlias,
    columns: &Schema,
    engine: &SessionState,
    now: SystemTime,
) -> Result<Expr> {
    syntax::prepare(&mut parsed, &syntax::Tables::new(), engine)?;
    let schema = Arc::new(DFSchema::try_from(columns.clone()).map_err(from_engine)?);
    let expr = engine
        .create_logical_expr_from_sql_expr(parsed, &schema)
        .map_err(from_engine)?;
    if expr.is_volatile() {
        return Err(Error::invalid("the condition may differ each time.")
            .with_hint("Compare with a fixed value."));
    }
    coerced(expr, &schema, engine, now).map_err(from_engine)
}

/// An expression with its casts in place and its constants worked out, as of `now`.
pub(crate) fn coerced(
    expr: Expr,
    schema: &Arc<DFSchema>,
    engine: &SessionState,
    now: SystemTime,
) -> datafusion::error::Result<Expr> {
    let context = SimplifyContext::builder()
        .with_schema(Arc::clone(schema))
        .with_config_options(Arc::clone(engine.config_options()))
        .with_query_execution_start_time(Some(now.into()));
    let typed = Typer::new(schema, &Zone::of_session(engine.config_options())?).tree(expr)?;
    Ok(simplified(typed, &context.build())?.data)
}
