//! An SQL condition that stands alone, outside any query.

use std::sync::Arc;
use std::time::SystemTime;

use arrow::datatypes::Schema;
use datafusion::common::{DFSchema, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::sql::sqlparser::tokenizer::TokenWithSpan;
use lakehead_connector::{Condition, Result};

use crate::error::from_engine;
use crate::names::Spellings;
use crate::optimize::simplified;
use crate::scan::to_condition;
use crate::typing::{Typer, Zone};
use crate::{Session, parse, syntax};

impl Session {
    /// Reads an SQL condition on `columns`, for the planner. Its clock stands at `now`, so that
    /// several processes can agree on it.
    #[doc(hidden)]
    pub fn condition(&self, text: &str, columns: &Schema, now: SystemTime) -> Result<Condition> {
        self.condition_of(&parse::tokenize(text)?, columns, now)
    }

    pub(crate) fn condition_of(
        &self,
        tokens: &[TokenWithSpan],
        columns: &Schema,
        now: SystemTime,
    ) -> Result<Condition> {
        let mut spellings = Spellings::default();
        spellings.learn(columns.fields());
        let (mut parsed, engine) = (parse::expression(spellings.apply(tokens))?, self.engine());
        syntax::prepare(&mut parsed, &syntax::Tables::new(), &engine)?;
        let plan = || {
            let schema = Arc::new(DFSchema::try_from(columns.clone())?);
            let expr = engine.create_logical_expr_from_sql_expr(parsed, &schema)?;
            if expr.is_volatile() {
                return plan_err!(
                    "the condition may differ each time. Compare with a fixed value."
                );
            }
            let expr = coerced(expr, &schema, &engine, now)?;
            to_condition(&expr, columns, engine.execution_props())
        };
        plan().map_err(from_engine)
    }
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
