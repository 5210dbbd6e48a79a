//! Finds the tables that a query names.

use std::collections::HashSet;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Ident, ObjectName, Query, Select, SelectItem, TableAlias, TableFactor, VisitMut, VisitorMut,
};

/// One mention of a table in a `FROM` clause.
pub(crate) struct Mention<'a> {
    name: &'a mut ObjectName,
    alias: &'a mut Option<TableAlias>,
}

impl Mention<'_> {
    /// The name as it was written. One with dots, such as `db.sales`, is joined up again.
    pub(crate) fn name(&self) -> Ident {
        match &self.name.0[..] {
            [only] if let Some(name) = only.as_ident() => name.clone(),
            parts => {
                let parts: Vec<_> = parts
                    .iter()
                    .filter_map(|it| Some(it.as_ident()?.value.as_str()))
                    .collect();
                Ident::new(parts.join("."))
            }
        }
    }

    pub(crate) fn alias(&self) -> Option<&str> {
        self.alias.as_ref().map(|it| it.name.value.as_str())
    }

    /// Points the mention at the table that is registered as `key`.
    pub(crate) fn redirect(&mut self, key: &str) {
        *self.name = ObjectName::from(vec![Ident::with_quote('"', key)]);
    }

    pub(crate) fn set_alias(&mut self, alias: String) {
        let name = Ident::with_quote('"', alias);
        *self.alias = Some(TableAlias {
            explicit: true,
            name,
            columns: Vec::new(),
            at: None,
        });
    }
}

/// What a walk over a query saw, besides its tables.
#[derive(Default)]
pub(crate) struct Survey {
    /// The names that `WITH` defines, in lower case.
    pub(crate) common_tables: HashSet<String>,
    /// Whether any `SELECT` asks for every column.
    pub(crate) has_wildcard: bool,
}

/// Calls `visit` for each mention of a table, in the order of the text.
pub(crate) fn walk(query: &mut Query, visit: impl FnMut(Mention<'_>)) -> Survey {
    let mut walker = Walker {
        visit,
        survey: Survey::default(),
    };
    let ControlFlow::Continue(()) = query.visit(&mut walker);
    walker.survey
}

struct Walker<F> {
    visit: F,
    survey: Survey,
}

impl<F: FnMut(Mention<'_>)> VisitorMut for Walker<F> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        let tables = query.with.iter().flat_map(|it| &it.cte_tables);
        self.survey
            .common_tables
            .extend(tables.map(|it| it.alias.name.value.to_lowercase()));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        // `FROM t` alone means `SELECT * FROM t`.
        if select.projection.is_empty() {
            select
                .projection
                .push(SelectItem::Wildcard(Default::default()));
        }
        let is_wildcard = |it| {
            matches!(
                it,
                &SelectItem::Wildcard(_) | &SelectItem::QualifiedWildcard(..)
            )
        };
        self.survey.has_wildcard |= select.projection.iter().any(is_wildcard);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Infallible> {
        if let TableFactor::Table {
            name,
            alias,
            args: None,
            ..
        } = factor
        {
            (self.visit)(Mention { name, alias });
        }
        ControlFlow::Continue(())
    }
}
