//! `USING` and `NATURAL`. The engine takes a key from the left side, where it is null for the rows
//! that only the right side has. Here each join gets an `ON`, and each bare key its value.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Ident, OrderBy, OrderByKind, Query, Select, SelectItem, SetExpr,
    TableFactor, VisitMut, VisitorMut,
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
        queries: Vec::new(),
        selects: Vec::new(),
        last_select: OpenSelect::default(),
    }))
}

struct Resolver {
    catalog: Catalog,
    /// Those that are being visited, the innermost last.
    queries: Vec<OpenQuery>,
    selects: Vec<OpenSelect>,
    last_select: OpenSelect,
}

struct OpenQuery {
    /// The tables as they were outside it.
    outer_tables: Tables,
    /// It waits for the scope of the query's `SELECT`.
    order_by: Option<OrderBy>,
}

#[derive(Default)]
struct OpenSelect {
    scope: Scope,
    /// Those that can be named by now.
    aliases: Vec<String>,
    /// Its `GROUP BY`, `HAVING` and `QUALIFY`, which wait for its aliases.
    later: Option<(GroupByExpr, Option<Expr>, Option<Expr>)>,
}

impl VisitorMut for Resolver {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let outer_tables = self.catalog.tables.clone();
        self.catalog.define(query);
        self.queries.push(OpenQuery {
            outer_tables,
            order_by: query.order_by.take(),
        });
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let Some(open) = self.queries.pop() else {
            return ControlFlow::Continue(());
        };
        query.order_by = open.order_by;
        if let (SetExpr::Select(select), Some(order)) = (query.body.as_ref(), &mut query.order_by)
            && let OrderByKind::Expressions(keys) = &mut order.kind
        {
            self.selects.push(std::mem::take(&mut self.last_select));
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
            self.selects.pop();
        }
        self.catalog.tables = open.outer_tables;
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
            let group_by = std::mem::replace(&mut select.group_by, GroupByExpr::All(Vec::new()));
            self.selects.push(OpenSelect {
                scope,
                aliases: Vec::new(),
                later: Some((group_by, select.having.take(), select.qualify.take())),
            });
            Ok(())
        }))
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        if let Some(open) = self.selects.last_mut()
            && let Some(later) = open.later.take()
        {
            (select.group_by, select.having, select.qualify) = later;
            open.aliases
                .extend(select.projection.iter().filter_map(|item| match item {
                    SelectItem::ExprWithAlias { alias, .. } => Some(alias.value.clone()),
                    _ => None,
                }));
        }
        select.group_by.visit(self)?;
        select.having.visit(self)?;
        select.qualify.visit(self)?;
        self.last_select = self.selects.pop().unwrap_or_default();
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        flow(star::hide_within(factor, &self.catalog.tables))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Expr::Identifier(column) = expr
            && let Some(OpenSelect { scope, .. }) = self.selects.iter().rfind(|open| {
                open.scope
                    .names()
                    .chain(&open.aliases)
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
