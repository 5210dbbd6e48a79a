//! The plain model: a list of rows, tested one at a time. It shares no code with the planner.

use std::collections::HashMap;

use arrow::datatypes::Schema;
use lakehead_connector::{Predicate, Row, Value};

/// The truth of `predicate` for one row, with `None` for unknown.
pub(crate) fn truth(predicate: &Predicate, schema: &Schema, row: &Row) -> Option<bool> {
    let value = |column: &str| row.0.get(schema.index_of(column).ok()?);
    match predicate {
        Predicate::Compare(column, comparison, other) => {
            Some(comparison.holds(value(column)?.compare(other)?))
        }
        Predicate::In(column, others) => decide(
            true,
            others
                .iter()
                .map(|other| Some(value(column)?.compare(other)?.is_eq())),
        ),
        Predicate::IsNull(column) => Some(value(column)?.is_null()),
        Predicate::StartsWith(column, prefix) => match value(column)? {
            Value::Text(text) => Some(text.starts_with(prefix)),
            _ => None,
        },
        Predicate::And(parts) => decide(false, parts.iter().map(|part| truth(part, schema, row))),
        Predicate::Or(parts) => decide(true, parts.iter().map(|part| truth(part, schema, row))),
        Predicate::Not(inner) => truth(inner, schema, row).map(|truth| !truth),
        _ => None,
    }
}

/// One `deciding` part settles the matter. Failing that, one unknown part leaves it open.
fn decide(deciding: bool, parts: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let parts: Vec<_> = parts.collect();
    match parts.contains(&Some(deciding)) {
        true => Some(deciding),
        false => (!parts.contains(&None)).then_some(!deciding),
    }
}

pub(crate) fn project(row: &Row, columns: &[usize]) -> Row {
    Row(columns
        .iter()
        .map(|&position| row.0[position].clone())
        .collect())
}

/// A row of `these` that `those` lack, or have fewer of. Rows are compared as text, in which NaN
/// equals itself.
pub(crate) fn surplus<'a>(these: &'a [Row], those: &[Row]) -> Option<&'a Row> {
    let mut counts = HashMap::<_, isize>::new();
    for row in those {
        *counts.entry(format!("{row:?}")).or_default() += 1;
    }
    these.iter().find(|row| {
        let count = counts.entry(format!("{row:?}")).or_default();
        *count -= 1;
        *count < 0
    })
}
