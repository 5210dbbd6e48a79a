//! Compares a bare column with a constant, which is what statistics can judge, where the query
//! compares a cast or the year of it.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};

use crate::typing::{SATURATING, Zone, convert, is_lossless};

pub(super) fn comparison(
    left: &Expr,
    op: Operator,
    value: &ScalarValue,
    cx: &SimplifyContext,
) -> Option<Expr> {
    if let Some((inner, mut values)) = through_cast(left, &[value], cx) {
        return Some(binary_expr(inner, op, lit(values.pop()?)));
    }
    let Expr::ScalarFunction(call) = left else {
        return None;
    };
    let PreimageResult::Range { expr, interval } = call
        .func
        .preimage(&call.args, &lit(value.clone()), cx)
        .ok()?
    else {
        return None;
    };
    let (start, end) = interval.into_bounds();
    if call.name() != "date_part" || start.is_null() || end.is_null() {
        return None;
    }
    let (from_start, before_end) = (expr.clone().gt_eq(lit(start)), expr.lt(lit(end)));
    Some(match op {
        Operator::Eq => from_start.and(before_end),
        Operator::NotEq => !from_start.and(before_end),
        Operator::GtEq => from_start,
        Operator::Lt => !from_start,
        Operator::LtEq => before_end,
        Operator::Gt => !before_end,
        _ => return None,
    })
}

/// What is within a cast that keeps all values apart, and these `values` in its type, if they fit.
/// The engine takes off any cast, even one that rounds.
pub(super) fn through_cast(
    cast: &Expr,
    values: &[&ScalarValue],
    cx: &SimplifyContext,
) -> Option<(Expr, Vec<ScalarValue>)> {
    let (inner, to) = match cast {
        Expr::Cast(cast) => (&*cast.expr, Some(cast.field.data_type())),
        Expr::ScalarFunction(call) if call.name() == SATURATING => (&call.args[0], None),
        _ => return None,
    };
    let from = cx.get_data_type(inner).ok()?;
    if to.is_some_and(|to| !is_lossless(&from, to)) {
        return None;
    }
    let utc = Zone::utc();
    let cast = |value: &ScalarValue, to: &DataType| {
        ScalarValue::try_from_array(&convert(&value.to_array().ok()?, to, &utc, false).ok()?, 0)
            .ok()
    };
    let narrowed = values.iter().map(|&value| {
        cast(value, &from).filter(|narrow| cast(narrow, &value.data_type()).as_ref() == Some(value))
    });
    Some((inner.clone(), narrowed.collect::<Option<_>>()?))
}
