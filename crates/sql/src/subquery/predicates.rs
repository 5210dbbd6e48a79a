//! `EXISTS`, `IN`, `ANY` and `ALL`, with the nulls that SQL gives them.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::{count, max, min};
use datafusion::logical_expr::expr::SetQuantifier;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr, lit};

use super::correlation::projected;
use super::joins::Joins;
use super::once::repeatable;
use super::{filtered, needs_join};
use crate::error::{invalid, unsupported};
use crate::expressions::columns_of;
use crate::typing::Typer;

/// The alias of the subquery in `(a, b) IN (…)`. Both sides are packed into a struct, since the
/// engine plans `IN` only for one column.
pub(crate) const ROW: &str = "row values";

/// `values op ANY (rows)`, or its opposite. Each value has the type of its column of the rows.
struct Any {
    values: Vec<Expr>,
    op: Operator,
    rows: LogicalPlan,
    is_negated: bool,
}

fn unknown_if(condition: Expr) -> Expr {
    condition.and(lit(ScalarValue::Boolean(None)))
}

impl Joins<'_> {
    /// The expression, with its subqueries joined.
    pub(super) fn value(&mut self, expr: Expr) -> Result<Expr> {
        let replace = |expr: Expr| {
            let value = match &expr {
                _ if !needs_join(&expr)? => return Ok(Transformed::no(expr)),
                Expr::ScalarSubquery(scalar) => self.scalar(&scalar.subquery)?,
                Expr::Exists(exists) if exists.negated => {
                    !self.has_any(&exists.subquery.subquery, &[])?
                }
                Expr::Exists(exists) => self.has_any(&exists.subquery.subquery, &[])?,
                _ => {
                    let any = self.any(expr)?;
                    self.truth(any)?
                }
            };
            Ok(Transformed::yes(value))
        };
        expr.transform_up(replace).data()
    }

    /// Keeps the rows that meet a condition. Gives what is left of it for a filter to check.
    pub(super) fn keep_where(&mut self, condition: Expr) -> Result<Option<Expr>> {
        let (mut condition, mut is_wanted) = (condition, true);
        while let Expr::Not(inner) = condition {
            (condition, is_wanted) = (*inner, !is_wanted);
        }
        let truth = match condition {
            Expr::Exists(exists) => {
                self.keep_if_any(&exists.subquery.subquery, &[], is_wanted != exists.negated)?;
                return Ok(None);
            }
            Expr::InSubquery(_) | Expr::SetComparison(_) => {
                let condition =
                    condition.map_children(|value| self.value(value).map(Transformed::yes))?;
                let mut any = self.any(condition.data)?;
                any.is_negated ^= !is_wanted;
                return match any {
                    Any {
                        op: Operator::Eq,
                        is_negated: false,
                        ..
                    } => self
                        .keep_if_any(&any.rows, &any.values, true)
                        .map(|()| None),
                    Any {
                        op: Operator::Eq, ..
                    } => {
                        let rows = repeatable(any.rows, self.cx)?;
                        self.keep_if_any(&rows, &any.values, false)?;
                        Ok(Some(!self.may_have(&rows, &any.values)?))
                    }
                    _ => self.truth(any).map(Some),
                };
            }
            other => self.value(other)?,
        };
        Ok(Some(if is_wanted { truth } else { !truth }))
    }

    fn any(&self, expr: Expr) -> Result<Any> {
        let (value, op, subquery, is_negated) = match expr {
            Expr::InSubquery(member) => {
                (*member.expr, Operator::Eq, member.subquery, member.negated)
            }
            Expr::SetComparison(set) if set.quantifier == SetQuantifier::Any => {
                (*set.expr, set.op, set.subquery, false)
            }
            Expr::SetComparison(set) if let Some(op) = set.op.negate() => {
                (*set.expr, op, set.subquery, true)
            }
            _ => return Err(invalid("ANY and ALL follow one of =, <>, <, <=, > and >=")),
        };
        if !matches!(
            op,
            Operator::Eq
                | Operator::NotEq
                | Operator::Lt
                | Operator::LtEq
                | Operator::Gt
                | Operator::GtEq
        ) {
            return Err(invalid("ANY and ALL follow one of =, <>, <, <=, > and >="));
        }
        let (values, rows) = unpacked(value, Arc::unwrap_or_clone(subquery.subquery));
        // The two sides may have columns of one name, so the rows get a name of their own.
        let rows = LogicalPlanBuilder::from(rows)
            .alias(self.cx.new_name("set"))?
            .build()?;
        let both = self.columns.join(rows.schema())?;
        let pairs = values
            .into_iter()
            .zip(columns_of(&rows))
            .map(|(value, column)| {
                let [value, column] = Typer::new(&both, &self.cx.zone).comparable(value, column)?;
                Ok((value, column.alias(self.cx.new_name("member"))))
            });
        let (values, columns) = pairs.collect::<Result<(Vec<_>, Vec<_>)>>()?;
        Ok(Any {
            values,
            op,
            rows: projected(rows, columns)?,
            is_negated,
        })
    }

    fn truth(
        &mut self,
        Any {
            values,
            op,
            rows,
            is_negated,
        }: Any,
    ) -> Result<Expr> {
        let truth = if op == Operator::Eq {
            let rows = repeatable(rows, self.cx)?;
            self.has_any(&rows, &values)?
                .or(unknown_if(self.may_have(&rows, &values)?))
        } else {
            // Only the least and the greatest matter.
            let column = columns_of(&rows).remove(0);
            let calls = [
                min(column.clone()),
                max(column.clone()),
                count(column),
                count(lit(1_i64)),
            ];
            let results = self.summarize(&rows, &[], &calls, true)?;
            let holds =
                |extreme: usize| binary_expr(values[0].clone(), op, results[extreme].clone());
            let holds = match op {
                Operator::Gt | Operator::GtEq => holds(0),
                Operator::Lt | Operator::LtEq => holds(1),
                _ => holds(0).or(holds(1)),
            };
            let (known, all) = (results[2].clone(), results[3].clone());
            all.clone()
                .gt(lit(0_i64))
                .and(holds.or(unknown_if(known.lt(all))))
        };
        Ok(if is_negated { !truth } else { truth })
    }

    /// Whether a null leaves it open that one of the `rows` equals the `values`.
    fn may_have(&mut self, rows: &LogicalPlan, values: &[Expr]) -> Result<Expr> {
        let columns = columns_of(rows);
        if let ([value], [column]) = (values, &columns[..]) {
            let counts =
                self.summarize(rows, &[], &[count(column.clone()), count(lit(1_i64))], true)?;
            let (known, all) = (counts[0].clone(), counts[1].clone());
            return Ok(known
                .lt(all.clone())
                .or(all.gt(lit(0_i64)).and(value.clone().is_null())));
        }
        let values = values.iter().map(|value| self.as_outer(value.clone()));
        let values = values.collect::<Result<Vec<_>>>()?;
        // Asked apart, each compares only the few rows that have a null with all of the other side.
        let mut is_open = lit(false);
        for side in [&values, &columns] {
            let has_null = side.iter().cloned().map(Expr::is_null).reduce(Expr::or);
            let pairs = values.iter().cloned().zip(columns.iter().cloned());
            let conditions = pairs
                .map(|(value, column)| value.eq(column).is_not_false())
                .chain(has_null);
            is_open =
                is_open.or(self.has_any(&filtered(rows.clone(), conditions.collect())?, &[])?);
        }
        Ok(is_open)
    }

    /// An expression on the outer row, as a subquery would write it.
    fn as_outer(&self, value: Expr) -> Result<Expr> {
        let scope = self.scope();
        let refer = |expr| match expr {
            Expr::Column(column) => {
                let known = scope.qualified_field_from_column(&column);
                let (_, field) = known
                    .map_err(|_| unsupported("a subquery among the values of (a, b) IN (…)"))?;
                Ok(Transformed::yes(Expr::OuterReferenceColumn(
                    Arc::clone(field),
                    column,
                )))
            }
            other => Ok(Transformed::no(other)),
        };
        value.transform_up(refer).data()
    }
}

/// The values and the rows of `IN`, out of the structs that a [`ROW`] has them in.
fn unpacked(value: Expr, rows: LogicalPlan) -> (Vec<Expr>, LogicalPlan) {
    match (value, rows) {
        (Expr::ScalarFunction(packed), LogicalPlan::Projection(packing)) if matches!(&*packing.input, LogicalPlan::SubqueryAlias(rows) if rows.alias.table() == ROW) => {
            (packed.args, Arc::unwrap_or_clone(packing.input))
        }
        (value, rows) => (vec![value], rows),
    }
}
