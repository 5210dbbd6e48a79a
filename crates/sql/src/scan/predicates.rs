//! The simple filters become predicates, which sources understand.

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::logical_expr::{BinaryExpr, Expr, Like, Operator};
use lakehead_connector::{Comparison, Predicate, Value};

/// A predicate that is true, false and null for just the rows that `expr` is.
pub(super) fn to_predicate(expr: &Expr, table: &Schema) -> Option<Predicate> {
    let field = |expr: &Expr| table.field_with_name(&expr.try_as_col()?.name).ok();
    let name = |expr: &Expr| Some(field(expr)?.name().clone());
    let negated_if =
        |negated: bool, predicate: Predicate| if negated { !predicate } else { predicate };
    Some(match expr {
        Expr::Not(inner) => !to_predicate(inner, table)?,
        Expr::IsNull(column) => Predicate::IsNull(name(column)?),
        Expr::IsNotNull(column) => !Predicate::IsNull(name(column)?),
        Expr::Column(_) if field(expr)?.data_type() == &DataType::Boolean => {
            Predicate::Compare(name(expr)?, Comparison::Eq, true.into())
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            let (column, op, literal) = match field(left) {
                Some(column) => (column, *op, right),
                None => (field(right)?, op.swap()?, left),
            };
            Predicate::Compare(
                column.name().clone(),
                comparison(op)?,
                value(literal, column)?,
            )
        }
        Expr::InList(list) => {
            let column = field(&list.expr)?;
            let values = list
                .list
                .iter()
                .map(|member| value(member, column))
                .collect::<Option<_>>()?;
            negated_if(list.negated, Predicate::In(column.name().clone(), values))
        }
        Expr::Like(Like {
            negated,
            expr,
            pattern,
            escape_char: None,
            case_insensitive: false,
        }) => {
            let column = field(expr)?;
            let Value::Text(pattern) = value(pattern, column)? else {
                return None;
            };
            let prefix = pattern
                .strip_suffix('%')
                .filter(|prefix| !prefix.contains(['%', '_', '\\']))?;
            negated_if(
                *negated,
                Predicate::StartsWith(column.name().clone(), prefix.to_owned()),
            )
        }
        _ => return None,
    })
}

fn comparison(op: Operator) -> Option<Comparison> {
    Some(match op {
        Operator::Eq => Comparison::Eq,
        Operator::NotEq => Comparison::NotEq,
        Operator::Lt => Comparison::Lt,
        Operator::LtEq => Comparison::LtEq,
        Operator::Gt => Comparison::Gt,
        Operator::GtEq => Comparison::GtEq,
        _ => return None,
    })
}

/// A literal of the column's very type. Any other would be in another scale or unit.
fn value(expr: &Expr, column: &Field) -> Option<Value> {
    let literal = expr.as_literal()?;
    if literal.data_type() != *column.data_type() || column.data_type().is_nested() {
        return None;
    }
    Value::from_column(&literal.to_array().ok()?).ok()?.pop()
}
