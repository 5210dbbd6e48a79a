//! `USING` and `NATURAL`. The engine takes a key from the left side, where it is null for the rows
//! that only the right side has. Here each join gets an `ON`, and each bare key its value.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Ident, OrderByKind, Query, Select, SelectItem, SetExpr, TableFactor,
    VisitMut, VisitorMut,
};
use lakehead_connector::{Error, Result};

use super::scope::{Catalog, Scope, Tables, output_name, uses_keys};
use super::star::{self, replaced};
use super::{flow, outcome};

/// Does nothing to a statement that has no such join, no `* REPLACE`, and no table with hidden columns.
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
    let hides = tables.values().any(|columns| !columns.hidden.is_empty());
    if !hides && node.visit(&mut Finder).is_continue() {
        return Ok(());
    }
    outcome(node.visit(&mut Resolver {
        catalog: Catalog::new(tables.clone()),
        hidden_tables: Vec::new(),
        scopes: Vec::new(),
        last_scope: Default::default(),
        later: Vec::new(),
        orders: Vec::new(),
    }))
}

struct Resolver {
    catalog: Catalog,
    /// The tables as they were outside each query that is being visited.
    hidden_tables: Vec<Tables>,
    /// Those of the `SELECT`s that are being visited, the innermost last, each with the aliases that can be named by now.
    scopes: Vec<(Scope, Vec<String>)>,
    last_scope: (Scope, Vec<String>),
    /// Each one's `GROUP BY`, `HAVING` and `QUALIFY`, which wait for its aliases.
    later: Vec<(GroupByExpr, Option<Expr>, Option<Expr>)>,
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
        // Its tables get aliases, which only what is spelled out here needs.
        let mut from = select.from.clone();
        flow(self.catalog.scope(&mut from).and_then(|scope| {
            let has_star = select
                .projection
                .iter()
                .any(|item| matches!(item, SelectItem::Wildcard(_)));
            if select.from.iter_mut().any(uses_keys) || has_star && star::is_spread(&scope) {
                select.from = from;
            }
            let items = std::mem::take(&mut select.projection).into_iter();
            select.projection = items
                .map(|item| star::spelled_out(item, &scope))
                .collect::<Result<Vec<_>>>()?
                .concat();
            self.scopes.push((scope, Vec::new()));
            let group_by = std::mem::replace(&mut select.group_by, GroupByExpr::All(Vec::new()));
            self.later
                .push((group_by, select.having.take(), select.qualify.take()));
            Ok(())
        }))
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        if let (Some(later), Some((_, aliases))) = (self.later.pop(), self.scopes.last_mut()) {
            (select.group_by, select.having, select.qualify) = later;
            aliases.extend(select.projection.iter().filter_map(|item| match item {
                SelectItem::ExprWithAlias { alias, .. } => Some(alias.value.clone()),
                _ => None,
            }));
        }
        select.group_by.visit(self)?;
        select.having.visit(self)?;
        select.qualify.visit(self)?;
        self.last_scope = self.scopes.pop().unwrap_or_default();
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        flow(star::hide_within(factor, &self.catalog.tables))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Expr::Identifier(column) = expr
            && let Some((scope, _)) = self.scopes.iter().rfind(|(scope, aliases)| {
                scope
                    .names()
                    .chain(aliases)
                    .any(|name| *name == column.value)
            })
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
