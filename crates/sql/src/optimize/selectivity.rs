//! What share of its rows a condition keeps, if values are spread evenly and columns are independent.

use std::collections::BTreeMap;

use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NotExpr,
};
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use lakehead_connector::Value;

use crate::scan::{KEPT_SHARE, Spread, as_number};

/// Of a column whose values are not counted, one value or one pattern is taken to have this share.
const VALUE_SHARE: f64 = 0.05;
const NULL_SHARE: f64 = 0.05;

/// The share that is kept in all, and of each column that is tested on its own.
pub(super) struct Shares {
    pub(super) rows: f64,
    pub(super) columns: BTreeMap<usize, f64>,
}

/// `spread` tells of the column at a position.
pub(super) fn shares(condition: &PhysicalExprRef, spread: &dyn Fn(usize) -> Spread) -> Shares {
    let (mut rows, mut columns, mut ranges) = (1.0, BTreeMap::new(), BTreeMap::new());
    for part in split_conjunction(condition) {
        // The two ends of a range are far from independent.
        if let Some((column, op, Some(value))) = comparison(part)
            && let Some(bounds) = spread(column).bounds
            && let Some((least, greatest)) = range(op, value)
        {
            let (_, kept) = ranges.entry(column).or_insert((bounds, bounds));
            *kept = (kept.0.max(least), kept.1.min(greatest));
            continue;
        }
        let share = share(part, spread);
        rows *= share;
        if let Some(column) = part.children().first().and_then(|first| column_of(first)) {
            *columns.entry(column).or_insert(1.0) *= share;
        }
    }
    for (column, (all, kept)) in ranges {
        let share = (kept.1 - kept.0 + 1.0).max(1.0) / (all.1 - all.0 + 1.0);
        rows *= share;
        *columns.entry(column).or_insert(1.0) *= share;
    }
    Shares { rows, columns }
}

fn share(condition: &PhysicalExprRef, spread: &dyn Fn(usize) -> Spread) -> f64 {
    let whole = |part| shares(part, spread).rows;
    let negated_if = |negated: bool, share: f64| if negated { 1.0 - share } else { share };
    let of_value = |column: Option<usize>| {
        let values = column.map(spread).and_then(|spread| {
            spread.distinct.or(spread
                .bounds
                .map(|(least, greatest)| greatest - least + 1.0))
        });
        values.map_or(VALUE_SHARE, f64::recip)
    };
    if let Some(binary) = condition.downcast_ref::<BinaryExpr>() {
        let column = comparison(condition).map(|(column, ..)| column);
        match binary.op() {
            Operator::Or => 1.0 - (1.0 - whole(binary.left())) * (1.0 - whole(binary.right())),
            Operator::Eq | Operator::IsNotDistinctFrom => of_value(column),
            Operator::NotEq | Operator::IsDistinctFrom => 1.0 - of_value(column).min(0.5),
            _ => 2.0 * KEPT_SHARE,
        }
    } else if let Some(list) = condition.downcast_ref::<InListExpr>() {
        negated_if(
            list.negated(),
            (list.len() as f64 * of_value(column_of(list.expr()))).min(0.9),
        )
    } else if let Some(like) = condition.downcast_ref::<LikeExpr>() {
        negated_if(like.negated(), VALUE_SHARE)
    } else if let Some(not) = condition.downcast_ref::<NotExpr>() {
        (1.0 - whole(not.arg())).max(VALUE_SHARE)
    } else if condition.is::<IsNullExpr>() || condition.is::<IsNotNullExpr>() {
        negated_if(condition.is::<IsNotNullExpr>(), NULL_SHARE)
    } else {
        KEPT_SHARE
    }
}

/// The column that `expr` is, but for a cast to an integer.
pub(super) fn column_of(expr: &PhysicalExprRef) -> Option<usize> {
    let cast = expr
        .downcast_ref::<CastExpr>()
        .filter(|cast| cast.cast_type().is_integer());
    cast.map_or(expr, CastExpr::expr)
        .downcast_ref()
        .map(Column::index)
}

/// A column, and how it is compared with a literal.
fn comparison(condition: &PhysicalExprRef) -> Option<(usize, Operator, Option<f64>)> {
    let binary = condition.downcast_ref::<BinaryExpr>()?;
    let (column, op, other) = match column_of(binary.left()) {
        Some(column) => (column, *binary.op(), binary.right()),
        None => (
            column_of(binary.right())?,
            binary.op().swap()?,
            binary.left(),
        ),
    };
    let value = other.downcast_ref::<Literal>()?.value().to_array().ok()?;
    Some((
        column,
        op,
        Value::from_column(&value).ok()?.first().and_then(as_number),
    ))
}

fn range(op: Operator, value: f64) -> Option<(f64, f64)> {
    match op {
        Operator::Lt => Some((f64::MIN, value - 1.0)),
        Operator::LtEq => Some((f64::MIN, value)),
        Operator::Gt => Some((value + 1.0, f64::MAX)),
        Operator::GtEq => Some((value, f64::MAX)),
        _ => None,
    }
}
