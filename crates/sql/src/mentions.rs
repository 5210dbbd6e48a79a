//! Finds the tables that a query names.

use std::collections::HashSet;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Ident, ObjectName, Query, Select, SelectItem, TableAlias, TableFactor, TableFunctionArgs,
    TableVersion, VisitMut, VisitorMut,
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
