//! Comparisons whose two sides the engine would bring to a type that cannot hold them.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, binary_expr, cast, lit};

use super::shorthand::decimal_type;

/// Beside a decimal, `1234567.07` means those digits and not the nearest double. Beside a
/// timestamp, a date becomes microseconds, since nanoseconds cannot hold 9999-12-31.
#[derive(Debug)]
pub(super) struct ExactComparisons;

impl FunctionRewrite for ExactComparisons {
    fn name(&self) -> &str {
        "exact_comparisons"
    }

    fn rewrite(
        &self,
        mut expr: Expr,
        schema: &DFSchema,
        _: &ConfigOptions,
    ) -> Result<Transformed<Expr>> {
        use Operator::*;
        let mut operands: Vec<&mut Expr> = match &mut expr {
            Expr::BinaryExpr(it)
                if matches!(
                    it.op,
                    Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
                ) =>
            {
                vec![&mut it.left, &mut it.right]
            }
            Expr::Between(it) => vec![&mut it.expr, &mut it.low, &mut it.high],
            Expr::InList(it) => it.list.iter_mut().chain([&mut *it.expr]).collect(),
            _ => Vec::new(),
        };
        let types: Vec<_> = operands
            .iter()
            .map(|it| it.get_type(schema).unwrap_or(DataType::Null))
            .collect();
        let has_decimal = types.iter().any(DataType::is_decimal);
        let timestamp = types.iter().find_map(|it| match it {
            DataType::Timestamp(_, zone) => {
                Some(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
            }
            _ => None,
        });
        let mut changed = false;
        for (operand, data_type) in operands.iter_mut().zip(&types) {
            let exact = match (&**operand, &timestamp) {
                (number, _) if has_decimal && data_type.is_floating() => exactly(number),
                (date, Some(timestamp)) if *data_type == DataType::Date32 => {
                    Some(cast(date.clone(), timestamp.clone()))
                }
                _ => None,
            };
            if let Some(exact) = exact {
                (**operand, changed) = (exact, true);
            }
        }
        if let (Expr::InList(it), Some(true)) = (&mut expr, types.last().map(DataType::is_floating))
        {
            changed |= add_negative_zero(&mut it.list);
        }
        Ok(Transformed::new_transformed(expr, changed))
    }
}

/// A long list is searched by bits, in which the two zeros differ.
fn add_negative_zero(list: &mut Vec<Expr>) -> bool {
    let has = |value: Expr| list.contains(&value);
    let is_missing = (has(lit(0.0)) || has(lit(0_i64))) && !has(lit(-0.0));
    list.extend(is_missing.then(|| lit(-0.0)));
    is_missing
}

/// A constant, such as `0.06 + 0.01`, worked out in decimals.
fn exactly(constant: &Expr) -> Option<Expr> {
    match constant {
        Expr::Literal(ScalarValue::Float64(Some(number)), _) => decimal_of(&number.to_string()),
        Expr::Literal(ScalarValue::Int64(Some(number)), _) => decimal_of(&number.to_string()),
        Expr::BinaryExpr(it) if matches!(it.op, Operator::Plus | Operator::Minus) => {
            Some(binary_expr(exactly(&it.left)?, it.op, exactly(&it.right)?))
        }
        _ => None,
    }
}

fn decimal_of(text: &str) -> Option<Expr> {
    let (digits, scale) = decimal_type(text)?;
    Some(lit(ScalarValue::Decimal128(
        Some(text.replace('.', "").parse().ok()?),
        digits,
        scale as i8,
    )))
}
