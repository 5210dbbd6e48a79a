//! Types an expression, from its leaves up.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRewriter};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{
    BinaryExpr, Case, Expr, ExprSchemable, Operator, ScalarUDF, binary_expr, lit,
};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use super::cast::{cast, cast_expr, check_implicit, implicit};
use super::kernel::unchanged;
use super::numbers::floats::one_zero;
use super::operand::Operand;
use super::time::span::{by_length, is_span};
use super::time::zone::Zone;
use super::unify::{as_comparable, as_values};
use super::{aggregate, functions, numbers, patterns, time};
use crate::error::{TEXT_HINT, invalid};

pub(crate) struct Typer<'a> {
    schema: &'a DFSchema,
    pub(super) zone: &'a Zone,
}

impl<'a> Typer<'a> {
    pub(crate) fn new(schema: &'a DFSchema, zone: &'a Zone) -> Self {
        Self { schema, zone }
    }

    pub(crate) fn tree(&self, expr: Expr) -> Result<Expr> {
        expr.transform_up(|expr| self.node(expr).map(Transformed::yes))
            .data()
    }

    /// Types an expression whose operands are typed.
    pub(crate) fn node(&self, expr: Expr) -> Result<Expr> {
        match expr {
            Expr::Alias(alias) => Ok(*alias.expr),
            Expr::Cast(cast) => self.cast(*cast.expr, cast.field.data_type(), false),
            Expr::TryCast(cast) => self.cast(*cast.expr, cast.field.data_type(), true),
            Expr::Negative(value) => self.negation(self.operand(*value)?),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => self.binary(*left, op, *right),
            Expr::Between(between) => {
                let low = self.binary(*between.expr.clone(), Operator::GtEq, *between.low)?;
                let within = low.and(self.binary(*between.expr, Operator::LtEq, *between.high)?);
                Ok(if between.negated { !within } else { within })
            }
            Expr::InList(list) => self.in_list(list),
            Expr::Case(case) => self.case(case),
            Expr::Like(_) | Expr::SimilarTo(_) => Ok(match self.by_engine(expr)? {
                Expr::Like(like) => patterns::like(like),
                Expr::SimilarTo(like) => patterns::similar_to(like),
                other => other,
            }),
            Expr::ScalarFunction(call) => functions::call(call, self),
            Expr::AggregateFunction(call) => aggregate::grouped(call, self),
            Expr::WindowFunction(call) => aggregate::windowed(*call, self),
            // The engine forgets that it may have no row.
            Expr::ScalarSubquery(_) => {
                let Operand { expr, data_type } = self.operand(expr)?;
                Ok(unchanged("or_null", vec![expr], data_type))
            }
            Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_) => Ok(expr),
            other => self.by_engine(other),
        }
    }

    /// Two typed expressions, in a type in which they compare as SQL says.
    pub(crate) fn comparable(&self, left: Expr, right: Expr) -> Result<[Expr; 2]> {
        let operands: [Operand; 2] =
            as_comparable([self.operand(left)?, self.operand(right)?], self.zone)?;
        Ok(operands.map(|operand| operand.expr))
    }

    pub(super) fn operand(&self, expr: Expr) -> Result<Operand> {
        Operand::of(expr, self.schema)
    }

    pub(super) fn operands(&self, exprs: impl IntoIterator<Item = Expr>) -> Result<Vec<Operand>> {
        exprs.into_iter().map(|expr| self.operand(expr)).collect()
    }

    /// A key to sort or group by, of which those that SQL takes for equal are the same.
    pub(crate) fn key(&self, expr: Expr) -> Result<Expr> {
        let key = self.operand(expr)?;
        Ok(match key.data_type {
            DataType::Float32 | DataType::Float64 => one_zero(key),
            DataType::Interval(_) => by_length(key.expr),
            _ => key.expr,
        })
    }

    /// A call that needs no correction.
    pub(super) fn plain_call(&self, function: &ScalarUDF, arguments: Vec<Operand>) -> Result<Expr> {
        let (exprs, types): (_, Vec<_>) = arguments
            .into_iter()
            .map(|argument| (argument.expr, argument.data_type))
            .unzip();
        let call = self.by_engine(function.call(exprs))?;
        if let Expr::ScalarFunction(call) = &call {
            let given = types.iter().zip(&call.args);
            for (list, taken) in given.filter(|(own, _)| own.is_list()) {
                check_implicit(list, &taken.get_type(self.schema)?)?;
            }
        }
        Ok(call)
    }

    /// Lets the engine choose the types, and makes the casts that it asks for.
    pub(super) fn by_engine(&self, expr: Expr) -> Result<Expr> {
        let coerced = TypeCoercionRewriter::new(self.schema).f_up(expr)?.data;
        let own_cast = |operand| match operand {
            Expr::Cast(cast) if !matches!(*cast.expr, Expr::ScalarFunction(ref call) if call.args.is_empty()) => {
                self.cast(*cast.expr, cast.field.data_type(), false)
                    .map(Transformed::yes)
            }
            other => Ok(Transformed::no(other)),
        };
        coerced.map_children(own_cast).data()
    }

    pub(super) fn cast(&self, value: Expr, to: &DataType, is_lenient: bool) -> Result<Expr> {
        cast_expr(self.operand(value)?, to, self.zone, is_lenient)
    }

    fn binary(&self, left: Expr, op: Operator, right: Expr) -> Result<Expr> {
        use Operator::*;
        match op {
            Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom => {
                let [left, right] = self.comparable(left, right)?;
                Ok(binary_expr(left, op, right))
            }
            Plus | Minus | Multiply | Divide | Modulo => {
                self.arithmetic(self.operand(left)?, op, self.operand(right)?)
            }
            BitwiseShiftLeft | BitwiseShiftRight => {
                numbers::bits::shift(self.operand(left)?, op, self.operand(right)?, self.zone)
            }
            And | Or => {
                let truth = |expr| self.truth(expr, &op.to_string());
                Ok(binary_expr(truth(left)?, op, truth(right)?))
            }
            _ => self.by_engine(binary_expr(left, op, right)),
        }
    }

    /// A condition, for the clause or the operator that is its `place`.
    pub(super) fn truth(&self, expr: Expr, place: &str) -> Result<Expr> {
        // The type of a long chain would be worked out anew for each link.
        if matches!(&expr, Expr::BinaryExpr(chain) if chain.op.is_logic_operator()) {
            return Ok(expr);
        }
        let condition = self.operand(expr)?;
        match condition.data_type {
            DataType::Boolean | DataType::Null => {
                implicit(condition, &DataType::Boolean, self.zone)
            }
            _ => Err(invalid(format!(
                "{place} takes a condition, and not {}",
                condition.type_name()
            ))),
        }
    }

    pub(super) fn arithmetic(&self, left: Operand, op: Operator, right: Operand) -> Result<Expr> {
        let names = [left.type_name(), right.type_name()];
        let has_text = left.data_type.is_string() || right.data_type.is_string();
        let is_number = |side: &Operand| {
            side.data_type.is_numeric() || side.data_type.is_null() || side.text().is_some()
        };
        let result = if is_number(&left) && is_number(&right) {
            let plain = |side: Operand, other: &DataType| match side.data_type.is_numeric() {
                true => Ok(side),
                false if other.is_numeric() => cast(side, other, self.zone),
                false => cast(side, &DataType::Int64, self.zone),
            };
            let left = plain(left, &right.data_type)?;
            let right = plain(right, &left.data_type)?;
            Some(numbers::arithmetic::operation(left, op, right, self.zone)?)
        } else {
            time::arithmetic::operation(left, op, right, self.zone)?
        };
        result.ok_or_else(|| {
            let ([left, right], hint) = (
                names,
                if has_text {
                    TEXT_HINT
                } else {
                    "Cast one of them."
                },
            );
            invalid(format!("there is no {left} {op} {right}. {hint}"))
        })
    }

    pub(super) fn negation(&self, value: Operand) -> Result<Expr> {
        match &value.data_type {
            DataType::Null => Ok(lit(ScalarValue::Int64(None))),
            number if number.is_numeric() => numbers::arithmetic::negation(value, self.zone),
            span if is_span(span) => Ok(time::arithmetic::negation(value.expr)),
            _ => Err(invalid(format!("{} has no negative", value.type_name()))),
        }
    }

    fn in_list(
        &self,
        InList {
            expr,
            list,
            negated,
        }: InList,
    ) -> Result<Expr> {
        let operands = self.operands([*expr].into_iter().chain(list))?;
        let operands: Vec<_> = as_comparable(operands, self.zone)?;
        let mut operands = operands.into_iter().map(|operand| operand.expr);
        let value = operands.next().unwrap_or_default();
        Ok(value.in_list(operands.collect(), negated))
    }

    fn case(&self, case: Case) -> Result<Expr> {
        let (tests, outcomes): (Vec<_>, Vec<_>) = case.when_then_expr.into_iter().unzip();
        let outcomes = self.operands(
            outcomes
                .into_iter()
                .chain(case.else_expr)
                .map(|outcome| *outcome),
        )?;
        let outcomes: Vec<_> = as_values(outcomes, self.zone)?;
        let mut outcomes = outcomes.into_iter().map(|outcome| Box::new(outcome.expr));
        let tests = tests.into_iter().map(|test| *test);
        let (subject, tests) = match case.expr {
            Some(subject) => {
                let all: Vec<_> = as_comparable(
                    self.operands([*subject].into_iter().chain(tests))?,
                    self.zone,
                )?;
                let mut all = all.into_iter().map(|operand| self.key(operand.expr));
                (all.next().transpose()?, all.collect::<Result<Vec<_>>>()?)
            }
            None => (
                None,
                tests
                    .map(|test| self.truth(test, "WHEN"))
                    .collect::<Result<_>>()?,
            ),
        };
        let branches = tests
            .into_iter()
            .map(Box::new)
            .zip(outcomes.by_ref())
            .collect();
        Ok(Expr::Case(Case::new(
            subject.map(Box::new),
            branches,
            outcomes.next(),
        )))
    }
}

/// A column of an outer query has the type that the nearest of the `outer` scopes now gives it.
pub(super) fn with_outer_types(expr: Expr, outer: &[Arc<DFSchema>]) -> Result<Transformed<Expr>> {
    expr.transform_up(|expr| match expr {
        Expr::OuterReferenceColumn(field, column) => {
            let own = |scope: &Arc<DFSchema>| {
                Some(Arc::clone(
                    scope.qualified_field_from_column(&column).ok()?.1,
                ))
            };
            let field = outer.iter().rev().find_map(own).unwrap_or(field);
            Ok(Transformed::yes(Expr::OuterReferenceColumn(field, column)))
        }
        other => Ok(Transformed::no(other)),
    })
}
