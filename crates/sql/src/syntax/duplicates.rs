//! The engine refuses two columns of one name, as in `SELECT a, a`. The second becomes `a_2`.

use std::collections::HashSet;

use datafusion::sql::sqlparser::ast::{Expr, Select, SelectItem};

use super::build::{name, take};

pub(super) fn number(select: &mut Select) {
    let has_all = select.projection.iter().any(|item| {
        matches!(item, SelectItem::Wildcard(options) if options.opt_exclude.is_none() && options.opt_except.is_none())
    });
    // Columns of two tables may share a name, as long as no alias has it too.
    let (mut written, mut aliases, mut names) = (HashSet::new(), HashSet::new(), HashSet::new());
    for item in &mut select.projection {
        let (expr, alias) = match item {
            SelectItem::UnnamedExpr(expr) => (expr, None),
            SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias.value.clone())),
            _ => continue,
        };
        let (column, is_qualified) = match unbracketed(expr) {
            Expr::Identifier(column) => (Some(column.value.clone()), false),
            Expr::CompoundIdentifier(parts) => {
                (parts.last().map(|column| column.value.clone()), true)
            }
            _ => (None, false),
        };
        let is_bare_column = column.is_some() && (alias.is_none() || alias == column);
        let own = alias.or(column).unwrap_or_else(|| expr.to_string());
        let is_taken = match is_bare_column && is_qualified {
            true => aliases.contains(&own) | !written.insert(unbracketed(expr).to_string()),
            false => names.contains(&own) | !aliases.insert(own.clone()),
        };
        names.insert(own.clone());
        if is_taken || is_bare_column && has_all {
            let free = (2..)
                .map(|count| format!("{own}_{count}"))
                .find(|free| names.insert(free.clone()));
            *item = SelectItem::ExprWithAlias {
                expr: take(expr),
                alias: name(free.unwrap_or(own)),
            };
        }
    }
}

pub(super) fn unbracketed(mut expr: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}
