//! Works out constants, and brings conditions into the forms that prune and join.
//!
//! It takes the place of the engine's simplifier, many of whose rules forget nulls or rounding, and
//! which cannot be had in part. Each rule here holds for true, false and null alike.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{InList, ScalarFunction};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::utils::{conjunction, disjunction, merge_schema, split_conjunction};
use datafusion::logical_expr::{
    BinaryExpr, Case, Expr, Like, LogicalPlan, Operator, Volatility, binary_expr, lit,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::unwrap;
use crate::expressions::{constant, map_named};

/// Up to this many comparisons are quicker than a search of a list.
const SHORT_LIST: usize = 3;

#[derive(Debug)]
pub(super) struct Simplify;

impl OptimizerRule for Simplify {
    fn name(&self) -> &str {
        "simplify"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let schema = match &plan {
            LogicalPlan::TableScan(scan) => {
                DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?
            }
            _ => merge_schema(&plan.inputs()),
        };
        let cx = SimplifyContext::builder()
            .with_schema(Arc::new(schema))
            .with_config_options(config.options())
            .with_query_execution_start_time(config.query_execution_start_time())
            .build();
        map_named(plan, |expr| simplified(expr, &cx))
    }
}

pub(crate) fn simplified(expr: Expr, cx: &SimplifyContext) -> Result<Transformed<Expr>> {
    expr.transform_up(|expr| match step(&expr, cx)? {
        Some(simpler) => Ok(Transformed::yes(simplified(simpler, cx)?.data)),
        None => Ok(Transformed::no(expr)),
    })
}

/// A simpler form of an expression whose operands have none.
fn step(expr: &Expr, cx: &SimplifyContext) -> Result<Option<Expr>> {
    if let Expr::ScalarFunction(ScalarFunction { func, args }) = expr
        && let ExprSimplifyResult::Simplified(simpler) = func.simplify(args.clone(), cx)?
        && simpler != *expr
    {
        return Ok(Some(simpler));
    }
    // Before a constant is worked out, since the engine would miss a zero in it.
    if let Expr::InList(list) = expr
        && let Some(simpler) = in_list(list, cx)
    {
        return Ok(Some(simpler));
    }
    if is_constant(expr)
        && let Some(value) = constant(expr)
    {
        return Ok(Some(lit(value)));
    }
    Ok(match expr {
        Expr::Not(inner) => negation(inner),
        Expr::BinaryExpr(binary) if binary.op.is_logic_operator() => connective(binary),
        Expr::BinaryExpr(binary) => comparison(binary, cx),
        Expr::Like(like) => without_wildcards(like),
        Expr::Case(case) => decided(case, cx)?,
        _ => None,
    })
}

fn is_constant(expr: &Expr) -> bool {
    let (mut operands, mut are_literals) = (0, true);
    let _ = expr.apply_children(|operand| {
        (operands, are_literals) = (operands + 1, are_literals && operand.as_literal().is_some());
        Ok(TreeNodeRecursion::Continue)
    });
    match expr {
        Expr::ScalarFunction(call) => {
            are_literals && call.func.signature().volatility != Volatility::Volatile
        }
        Expr::Alias(_)
        | Expr::AggregateFunction(_)
        | Expr::WindowFunction(_)
        | Expr::GroupingSet(_) => false,
        _ => are_literals && operands > 0,
    }
}

fn truth(expr: &Expr) -> Option<bool> {
    match expr.as_literal()? {
        ScalarValue::Boolean(truth) => *truth,
        _ => None,
    }
}

fn negation(inner: &Expr) -> Option<Expr> {
    let not = |expr: &Expr| Expr::Not(Box::new(expr.clone()));
    Some(match inner {
        Expr::Not(twice) => *twice.clone(),
        Expr::IsNull(value) => Expr::IsNotNull(value.clone()),
        Expr::IsNotNull(value) => Expr::IsNull(value.clone()),
        Expr::InList(list) => Expr::InList(InList {
            negated: !list.negated,
            ..list.clone()
        }),
        Expr::Like(like) => Expr::Like(Like {
            negated: !like.negated,
            ..like.clone()
        }),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::And => not(left).or(not(right)),
            Operator::Or => not(left).and(not(right)),
            _ => binary_expr(*left.clone(), op.negate()?, *right.clone()),
        },
        _ => return None,
    })
}

fn connective(BinaryExpr { left, op, right }: &BinaryExpr) -> Option<Expr> {
    let decisive = *op == Operator::Or;
    for (own, other) in [(left, right), (right, left)] {
        if let Some(truth) = truth(own) {
            return Some(if truth == decisive {
                lit(decisive)
            } else {
                *other.clone()
            });
        }
    }
    if *op == Operator::And {
        return None;
    }
    // What both sides of OR require comes out of it, since a join's key may be among that.
    let sides = [left, right].map(|side| split_conjunction(side));
    let shared: Vec<_> = sides[0]
        .iter()
        .filter(|part| sides[1].contains(part) && !part.is_volatile())
        .copied()
        .collect();
    let required = conjunction(shared.iter().copied().cloned())?;
    let [left, right] = sides.map(|side| {
        conjunction(
            side.into_iter()
                .filter(|part| !shared.contains(part))
                .cloned(),
        )
    });
    Some(match left.zip(right) {
        Some((left, right)) => required.and(left.or(right)),
        None => required,
    })
}

/// A constant goes to the right, and into the type of the column that it is compared with.
fn comparison(BinaryExpr { left, op, right }: &BinaryExpr, cx: &SimplifyContext) -> Option<Expr> {
    use Operator::*;
    let is_plain = matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq);
    if !is_plain && !matches!(op, IsDistinctFrom | IsNotDistinctFrom) {
        return None;
    }
    let Some(value) = right.as_literal() else {
        return left.as_literal().and(Some(binary_expr(
            *right.clone(),
            op.swap().unwrap_or(*op),
            *left.clone(),
        )));
    };
    if is_plain && value.is_null() {
        return Some(lit(ScalarValue::Boolean(None)));
    }
    if let Some(zero) = zeros(value).filter(|[zero, _]| zero != value) {
        return Some(binary_expr(*left.clone(), *op, lit(zero[0].clone())));
    }
    match (op, truth(right)) {
        (Eq, Some(true)) | (NotEq, Some(false)) => Some(*left.clone()),
        (Eq, Some(false)) | (NotEq, Some(true)) => Some(Expr::Not(left.clone())),
        _ => unwrap::comparison(left, *op, value, cx),
    }
}

/// If it is a float's zero, that one and then -0.0.
fn zeros(value: &ScalarValue) -> Option<[ScalarValue; 2]> {
    match value {
        ScalarValue::Float32(Some(0.0)) => Some([0.0_f32.into(), (-0.0_f32).into()]),
        ScalarValue::Float64(Some(0.0)) => Some([0.0_f64.into(), (-0.0_f64).into()]),
        _ => None,
    }
}

fn in_list(list: &InList, cx: &SimplifyContext) -> Option<Expr> {
    let InList {
        expr,
        list: members,
        negated,
    } = list;
    let values: Option<Vec<_>> = members.iter().map(Expr::as_literal).collect();
    let is_float = cx
        .get_data_type(expr)
        .is_ok_and(|data_type| data_type.is_floating());
    let is_short = members.len() <= SHORT_LIST && expr.try_as_col().is_some();
    if is_short || values.is_none() && is_float && !expr.is_volatile() {
        let any = disjunction(
            members
                .iter()
                .map(|member| Expr::eq(*expr.clone(), member.clone())),
        )?;
        return Some(if *negated { !any } else { any });
    }
    let values = values?;
    let listed = |expr, values: Vec<ScalarValue>| {
        Expr::in_list(expr, values.into_iter().map(lit).collect(), *negated)
    };
    if let Some((column, values)) = unwrap::through_cast(expr, &values, cx) {
        return Some(listed(column, values));
    }
    // A list is searched by bits, in which the two zeros differ.
    let missing = values
        .iter()
        .find_map(|value| zeros(value))?
        .into_iter()
        .find(|zero| !values.contains(&zero))?;
    Some(listed(
        *expr.clone(),
        values.into_iter().cloned().chain([missing]).collect(),
    ))
}

fn without_wildcards(like: &Like) -> Option<Expr> {
    let pattern = like.pattern.as_literal()?.try_as_str()??;
    let op = if like.negated {
        Operator::NotEq
    } else {
        Operator::Eq
    };
    (!like.case_insensitive && !pattern.contains(['%', '_', '\\']))
        .then(|| binary_expr(*like.expr.clone(), op, *like.pattern.clone()))
}

/// Drops the branches that are never taken.
fn decided(case: &Case, cx: &SimplifyContext) -> Result<Option<Expr>> {
    let constant = case
        .when_then_expr
        .iter()
        .position(|(test, _)| test.as_literal().is_some());
    let (Some(index), None) = (constant, &case.expr) else {
        return Ok(None);
    };
    let mut case = case.clone();
    let (test, outcome) = case.when_then_expr.remove(index);
    let null = lit(ScalarValue::try_from(cx.get_data_type(&outcome)?)?);
    if truth(&test) == Some(true) {
        case.when_then_expr.truncate(index);
        case.else_expr = Some(outcome);
    }
    Ok(Some(match case.when_then_expr.is_empty() {
        true => case.else_expr.map_or(null, |outcome| *outcome),
        false => Expr::Case(case),
    }))
}
