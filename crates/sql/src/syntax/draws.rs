//! The mentions of one table of `WITH` share what it draws at random, and are known by their equal plans. Two subqueries
//! that are only spelled alike must each draw for themselves.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, visit_expressions};
use lakehead_connector::{Result, same_name};

use super::build::{alias, derived, name, select_from};

/// Functions that answer differently each time.
pub(crate) const VOLATILE: [&str; 3] = ["rand", "random", "uuid"];

/// Gives a subquery that calls one of those a name within it, by its `number`.
pub(super) fn set_apart(subquery: &mut Box<Query>, number: usize) -> Result<()> {
    let find = |expr: &Expr| match expr {
        Expr::Function(call)
            if VOLATILE
                .iter()
                .any(|own| same_name(own, &call.name.to_string())) =>
        {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    };
    if visit_expressions(subquery, find).is_break() {
        let own = alias(name(format!("draw {number}")));
        *subquery = select_from(derived(subquery.clone(), Some(own)), |_| {})?;
    }
    Ok(())
}
