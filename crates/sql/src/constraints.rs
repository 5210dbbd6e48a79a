//! Evaluates the constraints that a table stores, which are in Spark's SQL. Only what means the same
//! here is taken.

use std::num::NonZero;
use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use arrow::datatypes::Schema;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Expr, visit_expressions_mut};
use datafusion::sql::sqlparser::tokenizer::Token;
use lakehead_connector::{
    Condition, Error, Expressions, ReadContext, Result, find_field, same_name,
};

use crate::engine::engine;
use crate::settings::Settings;
use crate::{parse, standalone};

const FUNCTIONS: [&str; 12] = [
    "abs",
    "char_length",
    "coalesce",
    "current_date",
    "current_timestamp",
    "isnan",
    "length",
    "lower",
    "ltrim",
    "nullif",
    "rtrim",
    "upper",
];

/// `cx`, with which connectors can now check constraints.
pub(crate) fn with_expressions(cx: ReadContext) -> ReadContext {
    let expressions: Arc<dyn Expressions> =
        Arc::new(SparkSql(LazyLock::new(|| engine(&Settings::default()))));
    cx.with_resource(expressions)
}

struct SparkSql(LazyLock<SessionState>);

impl Expressions for SparkSql {
    fn condition(&self, sql: &str, columns: &Schema) -> Result<Condition> {
        let mut tokens = parse::tokenize(sql)?;
        for token in &mut tokens {
            // Double quotes hold text for Spark, and a column's name for delta-rs.
            if let Token::Word(word) = &token.token
                && word.quote_style == Some('"')
                && find_field(columns.fields(), &word.value).is_none()
            {
                token.token = Token::SingleQuotedString(word.value.clone());
            }
            if matches!(&token.token, Token::SingleQuotedString(text) if text.contains('\\')) {
                return Err(Error::unsupported("its text has a backslash"));
            }
        }
        let mut parsed = standalone::parsed(&tokens, columns)?;
        if let ControlFlow::Break(what) = visit_expressions_mut(&mut parsed, as_in_spark) {
            return Err(Error::unsupported(format!(
                "{what} may mean something else to Spark"
            )));
        }
        standalone::condition(parsed, columns, &self.0, SystemTime::now())
    }
}

fn as_in_spark(expr: &mut Expr) -> ControlFlow<String> {
    use ast::DataType::{Date, Decimal, Double, Timestamp};
    use ast::DateTimeField::{Day, Hour, Minute, Month, Quarter, Year};
    match expr {
        // Spark divides integers with a fraction.
        Expr::BinaryOp {
            left,
            op: BinaryOperator::Divide,
            ..
        } => {
            **left = Expr::Cast {
                kind: ast::CastKind::Cast,
                expr: left.clone(),
                data_type: ast::DataType::DoublePrecision,
                array: false,
                format: None,
            };
        }
        Expr::BinaryOp {
            op: BinaryOperator::PGExp,
            ..
        } => return ControlFlow::Break("the operator ^".to_owned()),
        Expr::Function(call)
            if !FUNCTIONS
                .iter()
                .any(|name| same_name(name, &call.name.to_string())) =>
        {
            return ControlFlow::Break(format!("the function {}", call.name));
        }
        Expr::Cast { data_type, .. }
            if !matches!(data_type, Date | Decimal(_) | Double(_) | Timestamp(..)) =>
        {
            return ControlFlow::Break(format!("a cast to {data_type}"));
        }
        // Spark numbers the days of a week from 1, and counts a negative position from the end.
        Expr::Extract { field, .. }
            if !matches!(field, Year | Quarter | Month | Day | Hour | Minute) =>
        {
            return ControlFlow::Break(format!("the unit {field}"));
        }
        Expr::Substring {
            substring_from: Some(start),
            ..
        } if start.to_string().parse::<NonZero<u32>>().is_err() => {
            return ControlFlow::Break(format!("a substring from {start}"));
        }
        Expr::RLike { .. } | Expr::SimilarTo { .. } => {
            return ControlFlow::Break("a regular expression".to_owned());
        }
        // Spark counts a list's elements from 0.
        Expr::CompoundFieldAccess { .. } => return ControlFlow::Break("a subscript".to_owned()),
        _ => {}
    }
    ControlFlow::Continue(())
}
