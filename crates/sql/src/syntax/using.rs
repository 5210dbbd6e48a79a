//! `USING` and `NATURAL`. The engine takes a key from the left side, where it is null for the rows
//! that only the right side has. Here each join gets an `ON`, and each bare key its value.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, OrderByKind, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, VisitMut, VisitorMut, WildcardAdditionalOptions,
};
use lakehead_connector::{Error, Result};

use super::build::name;
use super::scope::{Catalog, Part, Scope, Tables, excluded, output_name, uses_keys};
use super::{build, flow, outcome};
use crate::error::refusal;

/// Does nothing to a statement that has no such join, and no `* REPLACE`.
pub(super) fn resolve(node: &mut impl VisitMut, tables: &Tables) -> Result<()> {
    struct Finder;
    impl VisitorMut for Finder {
        type Break = ();

        fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
            let replaces = select.projection.iter().flat_map(replaced).next().is_some();
            match replaces || select.from.iter_mut().any(uses_keys) {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        }
    }
    if node.visit(&mut Finder).is_continue() {
        return Ok(());
    }
    outcome(node.visit(&mut Resolver {
        catalog: Catalog::new(tables.clone()),
        hidden_tables: Vec::new(),
        scopes: Vec::new(),
        last_scope: Scope::default(),
        orders: Vec::new(),
    }))
}

struct Resolver {
    catalog: Catalog,
    /// The tables as they were outside each query that is being visited.
    hidden_tables: Vec<Tables>,
    /// Those of the `SELECT`s that are being visited, the innermost last.
    scopes: Vec<Scope>,
    last_scope: Scope,
    /// Each query's `ORDER BY`, which waits for the scope of its `SELECT`.
    orders: Vec<Option<datafusion::sql::sqlparser::ast::OrderBy>>,
}

impl VisitorMut for Resolver {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.hidden_tables.push(self.catalog.tables.clone());
        self.catalog.define(query);
        self.orders.push(query.order_by.take());
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        query.order_by = self.orders.pop().flatten();
        if let (SetExpr::Select(select), Some(order)) = (query.body.as_ref(), &mut query.order_by)
            && let OrderByKind::Expressions(keys) = &mut order.kind
        {
            self.scopes.push(std::mem::take(&mut self.last_scope));
            for key in keys {
                // A bare name means a selected column first.
                let is_selected = |column: &Ident| {
                    select
                        .projection
                        .iter()
                        .any(|item| output_name(item) == Some(&column.value))
                };
                if !matches!(&key.expr, Expr::Identifier(column) if is_selected(column)) {
                    key.expr.visit(self)?;
                }
            }
            self.scopes.pop();
        }
        self.catalog.tables = self.hidden_tables.pop().unwrap_or_default();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        let scope = match select.from.iter_mut().any(uses_keys) {
            true => self.catalog.scope(&mut select.from),
            false => self.catalog.scope(&mut select.from.clone()),
        };
        flow(scope.and_then(|scope| {
            let items = std::mem::take(&mut select.projection).into_iter();
            select.projection = items
                .map(|item| spelled_out(item, &scope))
                .collect::<Result<Vec<_>>>()?
                .concat();
            self.scopes.push(scope);
            Ok(())
        }))
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<Error> {
        self.last_scope = self.scopes.pop().unwrap_or_default();
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Expr::Identifier(column) = expr
            && let Some(scope) = self
                .scopes
                .iter()
                .rfind(|scope| scope.names().any(|name| *name == column.value))
            && let Some(value) = scope.key(&column.value)
        {
            if scope.names().filter(|name| **name == column.value).count() > 1 {
                return ControlFlow::Break(Error::invalid(format!(
                    "{column} is a key of USING and a column of another table too. Put a table's name before it."
                )));
            }
            *expr = value.clone();
        }
        ControlFlow::Continue(())
    }
}

fn replaced(item: &SelectItem) -> impl Iterator<Item = &Ident> {
    let replace = match item {
        SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
            options.opt_replace.as_ref()
        }
        _ => None,
    };
    replace
        .into_iter()
        .flat_map(|replace| &replace.items)
        .map(|item| &item.column_name)
}

/// A key keeps its name, and `*` has the keys first.
fn spelled_out(item: SelectItem, scope: &Scope) -> Result<Vec<SelectItem>> {
    // The engine passes over a name that it does not find.
    let is_known = scope.0.iter().all(|part| !matches!(part, Part::Table { columns, keys, .. } if columns.is_empty() && keys.is_empty()));
    if let Some(unknown) =
        replaced(&item).find(|column| is_known && !scope.names().any(|name| *name == column.value))
    {
        return Err(Error::invalid(format!(
            "* replaces {unknown}, and there is no such column"
        )));
    }
    let key_item = |key: &str, value: &Expr| SelectItem::ExprWithAlias {
        expr: value.clone(),
        alias: name(key),
    };
    let options = match &item {
        SelectItem::UnnamedExpr(Expr::Identifier(column)) if scope.key(&column.value).is_some() => {
            return Ok(vec![key_item(
                &column.value,
                &Expr::Identifier(column.clone()),
            )]);
        }
        SelectItem::Wildcard(options)
            if scope.0.iter().any(|part| matches!(part, Part::Key(..))) =>
        {
            options
        }
        _ => return Ok(vec![item]),
    };
    if options.opt_replace.is_some() || options.opt_rename.is_some() || options.opt_alias.is_some()
    {
        return Err(refusal(
            "REPLACE or RENAME on the * of a join with USING. Name the columns.",
        ));
    }
    let left_out = excluded(options);
    if let Some(unknown) = left_out
        .iter()
        .find(|column| !scope.names().any(|name| name == *column))
    {
        return Err(Error::invalid(format!(
            "* leaves out {unknown}, and there is no such column"
        )));
    }
    let items = scope.0.iter().filter_map(|part| match part {
        Part::Key(key, value) => (!left_out.contains(key)).then(|| key_item(key, value)),
        Part::Table {
            table,
            columns,
            keys,
        } => {
            let hidden = columns
                .iter()
                .filter(|column| left_out.contains(column))
                .chain(keys);
            let hidden: Vec<_> = hidden.map(|column| build::name(column).into()).collect();
            let options = WildcardAdditionalOptions {
                opt_exclude: (!hidden.is_empty()).then_some(ExcludeSelectItem::Multiple(hidden)),
                ..Default::default()
            };
            Some(SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(table.clone().into()),
                options,
            ))
        }
    });
    Ok(items.collect())
}
