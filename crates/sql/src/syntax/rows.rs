//! Comparisons of rows, such as `(a, b) = (1, 2)`. The engine compares them as structs, in which a
//! null equals a null.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Query, SelectItem, SetExpr, TableAliasColumnDef,
};
use lakehead_connector::{Error, Result};

use super::build::{alias, binary, call, derived, joined, name, negated_if, select_from};
use super::duplicates::unbracketed;
use crate::subquery::ROW;

fn row(expr: &Expr) -> Option<&[Expr]> {
    match unbracketed(expr) {
        Expr::Tuple(values) => Some(values),
        _ => None,
    }
}

pub(super) fn spell_out(expr: &mut Expr) -> Result<()> {
    use BinaryOperator::*;
    *expr = match &*expr {
        Expr::BinaryOp {
            left,
            op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq),
            right,
        } if let (Some(left), Some(right)) = (row(left), row(right)) => {
            compared(pairs(left, right)?, op)
        }
        Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right)
            if let (Some(left), Some(right)) = (row(left), row(right)) =>
        {
            let same = pairs(left, right)?
                .into_iter()
                .map(|(left, right)| Expr::IsNotDistinctFrom(left.into(), right.into()));
            negated_if(
                matches!(expr, Expr::IsDistinctFrom(..)),
                joined(same.collect(), &And),
            )
        }
        Expr::IsNull(values) | Expr::IsNotNull(values) if let Some(values) = row(values) => {
            let test = if matches!(expr, Expr::IsNull(_)) {
                Expr::IsNull
            } else {
                Expr::IsNotNull
            };
            joined(
                values
                    .iter()
                    .map(|value| test(value.clone().into()))
                    .collect(),
                &And,
            )
        }
        Expr::InList {
            expr,
            list,
            negated,
        } if let Some(values) = row(expr) => {
            let equal = list.iter().map(|other| {
                Ok(compared(
                    pairs(values, row(other).unwrap_or_default())?,
                    &Eq,
                ))
            });
            negated_if(*negated, joined(equal.collect::<Result<_>>()?, &Or))
        }
        Expr::InSubquery {
            expr,
            subquery,
            negated,
        } if let Some(values) = row(expr) => member(values, subquery, *negated)?,
        Expr::AnyOp {
            left,
            compare_op: Eq,
            right,
            ..
        }
        | Expr::AllOp {
            left,
            compare_op: NotEq,
            right,
        } if let (Some(values), Expr::Subquery(subquery)) = (row(left), right.as_ref()) => {
            member(values, subquery, matches!(expr, Expr::AllOp { .. }))?
        }
        _ => return Ok(()),
    };
    Ok(())
}

fn uneven(left: usize, right: usize) -> Error {
    Error::invalid(format!(
        "a row of {left} values is compared with one of {right}"
    ))
}

fn pairs(left: &[Expr], right: &[Expr]) -> Result<Vec<(Expr, Expr)>> {
    match left.len() == right.len() {
        true => Ok(left.iter().cloned().zip(right.iter().cloned()).collect()),
        false => Err(uneven(left.len(), right.len().max(1))),
    }
}

/// In an order, the first pair that differs decides.
fn compared(pairs: Vec<(Expr, Expr)>, op: &BinaryOperator) -> Expr {
    use BinaryOperator::*;
    let strict = match op {
        Lt | LtEq => Lt,
        Gt | GtEq => Gt,
        _ => {
            let equal = pairs
                .into_iter()
                .map(|(left, right)| binary(left, Eq, right));
            return negated_if(*op == NotEq, joined(equal.collect(), &And));
        }
    };
    let decide = |later: Option<Expr>, (left, right): (Expr, Expr)| {
        Some(match later {
            None => binary(left, op.clone(), right),
            Some(later) => {
                let is_tied = binary(binary(left.clone(), Eq, right.clone()), And, later);
                binary(binary(left, strict.clone(), right), Or, is_tied)
            }
        })
    };
    joined(
        pairs
            .into_iter()
            .rev()
            .fold(None, decide)
            .into_iter()
            .collect(),
        &And,
    )
}

fn member(values: &[Expr], subquery: &Query, negated: bool) -> Result<Expr> {
    if let SetExpr::Select(select) = subquery.body.as_ref()
        && select.projection.len() != values.len()
        && !select.projection.iter().any(|item| {
            matches!(
                item,
                SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)
            )
        })
    {
        return Err(uneven(values.len(), select.projection.len()));
    }
    let columns: Vec<_> = (1..=values.len())
        .map(|position| name(format!("value {position}")))
        .collect();
    let mut table = alias(name(ROW));
    table.columns = columns
        .iter()
        .map(|column| TableAliasColumnDef {
            name: column.clone(),
            data_type: None,
        })
        .collect();
    let packed = SelectItem::UnnamedExpr(call("struct", columns.into_iter().map(Expr::Identifier)));
    let rows = derived(Box::new(subquery.clone()), Some(table));
    let subquery = select_from(rows, |select| select.projection = vec![packed])?;
    Ok(Expr::InSubquery {
        expr: Box::new(call("struct", values.to_vec())),
        subquery,
        negated,
    })
}
