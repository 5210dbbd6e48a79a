//! The mentions of one table of `WITH` share what it draws at random, and are known by their equal plans. Two subqueries
//! that are only spelled alike must each draw for themselves.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, visit_expressions};
use lakehead_connector::{Result, same_name};

use super::build::{alias, derived, name, select_from};

/// Whether a function answers differently each time.
pub(crate) fn is_volatile(function: &str) -> bool {
    ["rand", "random", "uuid"]
        .iter()
        .any(|own| same_name(own, function))
}

/// Gives a subquery that calls such a function a name within it, by its `number`.
pub(super) fn set_apart(subquery: &mut Box<Query>, number: usize) -> Result<()> {
    let find = |expr: &Expr| match expr {
        Expr::Function(call) if is_volatile(&call.name.to_string()) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    if visit_expressions(subquery, find).is_break() {
        let own = alias(name(format!("draw {number}")));
        *subquery = select_from(derived(subquery.clone(), Some(own)), |_| {})?;
    }
    Ok(())
}
