//! Finds the tables that a query names.

use std::collections::HashSet;
use std::convert::Infallible;
use std::ops::ControlFlow;

use arrow::datatypes::FieldRef;
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Ident, JoinConstraint, JoinOperator, ObjectName, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, TableAlias, TableFactor, TableFunctionArgs, TableVersion,
    VisitMut, VisitorMut,
};

/// The function that gives a table's change feed.
pub(crate) const TABLE_CHANGES: &str = "table_changes";

/// The functions that read files, each with the format that it names.
pub(crate) const READERS: [(&str, &str); 11] = [
    ("delta_scan", "delta"),
    ("iceberg_scan", "iceberg"),
    ("parquet_scan", "parquet"),
    ("read_avro", "avro"),
    ("read_csv", "csv"),
    ("read_csv_auto", "csv"),
    ("read_json", "json"),
    ("read_json_auto", "json"),
    ("read_ndjson", "json"),
    ("read_orc", "orc"),
    ("read_parquet", "parquet"),
];

/// One mention of a table in a `FROM` clause.
pub(crate) struct Mention<'a> {
    name: &'a mut ObjectName,
    alias: &'a mut Option<TableAlias>,
    version: &'a mut Option<TableVersion>,
    /// Those of `table_changes`, or of one of the [`READERS`].
    arguments: &'a mut Option<TableFunctionArgs>,
}

impl Mention<'_> {
    /// The name as it was written. One with dots, such as `db.sales`, is joined up again.
    pub(crate) fn name(&self) -> Ident {
        match &self.name.0[..] {
            [only] if let Some(name) = only.as_ident() => name.clone(),
            parts => {
                let parts: Vec<_> = parts
                    .iter()
                    .filter_map(|part| Some(part.as_ident()?.value.as_str()))
                    .collect();
                Ident::new(parts.join("."))
            }
        }
    }

    pub(crate) fn alias(&self) -> Option<&str> {
        self.alias.as_ref().map(|alias| alias.name.value.as_str())
    }

    pub(crate) fn version(&self) -> Option<&TableVersion> {
        self.version.as_ref()
    }

    pub(crate) fn arguments(&self) -> Option<&TableFunctionArgs> {
        self.arguments.as_ref()
    }

    /// Takes out versions that have been obeyed. Any other is refused later.
    pub(crate) fn drop_version(&mut self) {
        (*self.version, *self.arguments) = (None, None);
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
pub(crate) struct Seen {
    /// The names that `WITH` defines, in lower case.
    pub(crate) common_tables: HashSet<String>,
    /// Whether any `SELECT` asks for every column.
    pub(crate) has_wildcard: bool,
}

/// Calls `visit` for each mention of a table, in the order of the text.
pub(crate) fn walk(query: &mut Query, visit: impl FnMut(Mention<'_>)) -> Seen {
    let mut walker = Walker {
        visit,
        seen: Seen::default(),
    };
    let ControlFlow::Continue(()) = query.visit(&mut walker);
    walker.seen
}

struct Walker<F> {
    visit: F,
    seen: Seen,
}

impl<F: FnMut(Mention<'_>)> VisitorMut for Walker<F> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        self.seen
            .common_tables
            .extend(tables.map(|table| table.alias.name.value.to_lowercase()));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        // `FROM t` alone means `SELECT * FROM t`.
        if select.projection.is_empty() {
            select
                .projection
                .push(SelectItem::Wildcard(Default::default()));
        }
        let is_wildcard = |item| {
            matches!(
                item,
                &SelectItem::Wildcard(_) | &SelectItem::QualifiedWildcard(..)
            )
        };
        self.seen.has_wildcard |= select.projection.iter().any(is_wildcard);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Infallible> {
        if let TableFactor::Table {
            name,
            alias,
            version,
            args: arguments,
            ..
        } = factor
            && (arguments.is_none()
                || READERS
                    .iter()
                    .map(|reader| reader.0)
                    .chain([TABLE_CHANGES])
                    .any(|known| name.to_string().eq_ignore_ascii_case(known)))
        {
            (self.visit)(Mention {
                name,
                alias,
                version,
                arguments,
            });
        }
        ControlFlow::Continue(())
    }
}

/// Writes a `*` over several tables as one for each, since a hidden column of two of them has no one name.
pub(crate) fn spread_stars(query: &mut Query) {
    let ControlFlow::Continue(()) = query.visit(&mut Spreader);
}

struct Spreader;

impl VisitorMut for Spreader {
    type Break = Infallible;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        use JoinOperator::*;
        let name = |factor: &TableFactor| match factor {
            TableFactor::Table {
                alias: Some(alias), ..
            }
            | TableFactor::Derived {
                alias: Some(alias), ..
            } => Some(ObjectName::from(alias.name.clone())),
            TableFactor::Table {
                name, args: None, ..
            } => Some(name.clone()),
            _ => None,
        };
        let keeps_both = |join: &JoinOperator| {
            matches!(join,
            Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) | CrossJoin(on)
                if matches!(on, JoinConstraint::On(_) | JoinConstraint::None))
        };
        let tables = select.from.iter().flat_map(|from| {
            let joined = from
                .joins
                .iter()
                .map(|join| name(&join.relation).filter(|_| keeps_both(&join.join_operator)));
            [name(&from.relation)].into_iter().chain(joined)
        });
        let star = select
            .projection
            .iter()
            .position(|item| item.to_string() == "*");
        if let Some((tables, star)) = tables
            .collect::<Option<Vec<_>>>()
            .filter(|tables| tables.len() > 1)
            .zip(star)
        {
            let own = |table| {
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(table),
                    Default::default(),
                )
            };
            select
                .projection
                .splice(star..=star, tables.into_iter().map(own));
        }
        ControlFlow::Continue(())
    }
}

/// Makes each `*` over the table `name` leave out its `hidden` columns.
pub(crate) fn hide(query: &mut Query, name: &str, hidden: &[FieldRef]) {
    if !hidden.is_empty() {
        let ControlFlow::Continue(()) = query.visit(&mut Hider { name, hidden });
    }
}

struct Hider<'a> {
    name: &'a str,
    hidden: &'a [FieldRef],
}

impl VisitorMut for Hider<'_> {
    type Break = Infallible;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        let factors = select.from.iter().flat_map(|from| {
            from.joins
                .iter()
                .map(|join| &join.relation)
                .chain([&from.relation])
        });
        let alias = |factor: &TableFactor| match factor {
            TableFactor::Table { name, alias, .. }
                if name.0.last()?.as_ident()?.value == self.name =>
            {
                Some(alias.as_ref()?.name.value.clone())
            }
            _ => None,
        };
        let aliases: Vec<_> = factors.filter_map(alias).collect();
        let is_aliased = |name: &ObjectName| {
            name.0
                .last()
                .and_then(|part| part.as_ident())
                .is_some_and(|ident| aliases.contains(&ident.value))
        };
        for item in select.projection.iter_mut().filter(|_| !aliases.is_empty()) {
            let options = match item {
                SelectItem::Wildcard(options) => options,
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(table),
                    options,
                ) if is_aliased(table) => options,
                _ => continue,
            };
            let mut excluded = match options.opt_exclude.take() {
                Some(ExcludeSelectItem::Single(name)) => vec![name],
                Some(ExcludeSelectItem::Multiple(names)) => names,
                None => Vec::new(),
            };
            let excepted = options.opt_except.take().into_iter().flat_map(|except| {
                [vec![except.first_element], except.additional_elements].concat()
            });
            let hidden = self
                .hidden
                .iter()
                .map(|column| Ident::with_quote('"', column.name()));
            excluded.extend(
                excepted
                    .chain(hidden)
                    .map(|name| ObjectName::from(vec![name])),
            );
            excluded.dedup();
            options.opt_exclude = Some(ExcludeSelectItem::Multiple(excluded));
        }
        ControlFlow::Continue(())
    }
}
