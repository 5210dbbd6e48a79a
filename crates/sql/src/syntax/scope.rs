//! The columns that a `FROM` clause has, as far as its text and its tables tell.

use std::collections::HashMap;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, ExcludeSelectItem, Expr, Ident, JoinConstraint, JoinOperator, Query, Select,
    SelectItem, SelectItemQualifiedWildcardKind, SetExpr, SetQuantifier, TableFactor,
    TableWithJoins, WildcardAdditionalOptions,
};
use lakehead_connector::{Error, Result};

use super::build::{alias, binary, call, constraint, joined, name};
use super::duplicates::unbracketed;
use crate::parse::SUMMARY;

/// The columns of each table.
pub(crate) type Tables = HashMap<String, Columns>;

/// The names of a table's columns.
#[derive(Clone, Default)]
pub(crate) struct Columns {
    pub(crate) shown: Vec<String>,
    /// Those that `*` leaves out, such as `_file`.
    pub(crate) hidden: Vec<String>,
    /// Whether it has more, whose names only planning will tell.
    pub(crate) is_open: bool,
}

impl From<Vec<String>> for Columns {
    fn from(shown: Vec<String>) -> Self {
        Self {
            shown,
            ..Self::default()
        }
    }
}

/// A part of what `*` stands for.
#[derive(Clone)]
pub(super) enum Part {
    /// A key of `USING`, with the value that it has.
    Key(String, Box<Expr>),
    /// A table, with those of its columns whose names are known, and apart from them those that
    /// have become keys.
    Table {
        table: Ident,
        columns: Columns,
        keys: Vec<String>,
    },
}

#[derive(Clone, Default)]
pub(super) struct Scope(pub(super) Vec<Part>);

impl Scope {
    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(|part| match part {
            Part::Key(key, _) => std::slice::from_ref(key),
            Part::Table { columns, .. } => &columns.shown,
        })
    }

    pub(super) fn hidden(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(|part| match part {
            Part::Key(..) => &[][..],
            Part::Table { columns, .. } => &columns.hidden,
        })
    }

    pub(super) fn is_open(&self) -> bool {
        self.0
            .iter()
            .any(|part| matches!(part, Part::Table { columns, .. } if columns.is_open))
    }

    /// The columns of a table that has taken these from it.
    fn columns(&self, shown: Vec<String>) -> Columns {
        Columns {
            is_open: self.is_open(),
            ..shown.into()
        }
    }

    pub(super) fn key(&self, column: &str) -> Option<&Expr> {
        self.0.iter().find_map(|part| match part {
            Part::Key(key, value) if key == column => Some(&**value),
            _ => None,
        })
    }

    /// Takes a column out, to make a key of it.
    fn take(&mut self, column: &str, side: &str) -> Result<Expr> {
        if !self.names().chain(self.hidden()).any(|name| name == column) {
            for part in &mut self.0 {
                if let Part::Table { columns, .. } = part
                    && columns.is_open
                {
                    columns.shown.push(column.to_owned());
                }
            }
        }
        let problem = match self
            .names()
            .chain(self.hidden())
            .filter(|name| *name == column)
            .count()
        {
            0 => "has no such column",
            1 => "",
            _ => "has two such columns. Use ON",
        };
        let key = self.key(column).cloned();
        self.0
            .retain(|part| !matches!(part, Part::Key(key, _) if key == column));
        let own = self.0.iter_mut().find_map(|part| {
            let Part::Table {
                table,
                columns,
                keys,
            } = part
            else {
                return None;
            };
            let names = [&mut columns.shown, &mut columns.hidden];
            keys.push(
                names
                    .into_iter()
                    .find_map(|names| names.extract_if(.., |name| name == column).next())?,
            );
            Some(Expr::CompoundIdentifier(vec![table.clone(), name(column)]))
        });
        let value = key.or(own).filter(|_| problem.is_empty());
        value.ok_or_else(|| {
            Error::invalid(format!(
                "USING ({column}): the {side} side of the join {problem}"
            ))
        })
    }
}

/// Works out scopes, and writes each `USING` and `NATURAL` that it meets as `ON`.
#[derive(Clone)]
pub(super) struct Catalog {
    pub(super) tables: Tables,
    unnamed: usize,
}

impl Catalog {
    pub(super) fn new(tables: Tables) -> Self {
        Self { tables, unnamed: 0 }
    }

    /// Learns the tables of a query's `WITH`.
    pub(super) fn define(&mut self, query: &Query) {
        for table in query.with.iter().flat_map(|with| &with.cte_tables) {
            let columns = match &table.alias.columns[..] {
                [] => self.outputs(&table.query),
                named => named
                    .iter()
                    .map(|column| column.name.value.clone())
                    .collect::<Vec<_>>()
                    .into(),
            };
            self.tables.insert(table.alias.name.value.clone(), columns);
        }
    }

    pub(super) fn scope(&mut self, from: &mut [TableWithJoins]) -> Result<Scope> {
        let scopes = from.iter_mut().map(|tables| Ok(self.joined(tables)?.0));
        Ok(Scope(scopes.collect::<Result<Vec<_>>>()?.concat()))
    }

    fn joined(&mut self, tables: &mut TableWithJoins) -> Result<Scope> {
        use JoinOperator::*;
        let mut left = self.table(&mut tables.relation)?;
        for join in &mut tables.joins {
            let mut right = self.table(&mut join.relation)?;
            let names: Option<Vec<String>> = match constraint(&mut join.join_operator) {
                Some(JoinConstraint::Using(keys)) => Some(keys.iter().map(last_part).collect()),
                Some(JoinConstraint::Natural) if left.is_open() || right.is_open() => {
                    return Err(crate::error::refusal(
                        "NATURAL JOIN with a PIVOT, an UNPIVOT or a SUMMARIZE. Name the keys with USING.",
                    ));
                }
                Some(JoinConstraint::Natural) => Some(
                    left.names()
                        .filter(|name| right.names().any(|other| other == *name))
                        .cloned()
                        .collect(),
                ),
                _ => None,
            };
            let sides = [left.clone(), right.clone()];
            let (mut parts, mut equal) = (Vec::new(), Vec::new());
            for key in names.iter().flatten() {
                let (first, second) = (left.take(key, "left")?, right.take(key, "right")?);
                // The last key of an ASOF JOIN is its time.
                let is_time = join.global && Some(key) == names.iter().flatten().last();
                let op = if is_time {
                    BinaryOperator::GtEq
                } else {
                    BinaryOperator::Eq
                };
                equal.push(binary(first.clone(), op, second.clone()));
                parts.push(Part::Key(
                    key.clone(),
                    Box::new(match join.join_operator {
                        Right(_) | RightOuter(_) => second,
                        FullOuter(_) => call("coalesce", [first, second]),
                        _ => first,
                    }),
                ));
            }
            if let Some(on) = constraint(&mut join.join_operator).filter(|_| names.is_some()) {
                *on = JoinConstraint::On(joined(equal, &BinaryOperator::And));
            }
            let [whole_left, whole_right] = sides;
            left = match join.join_operator {
                Semi(_) | LeftSemi(_) | Anti(_) | LeftAnti(_) => whole_left,
                RightSemi(_) | RightAnti(_) => whole_right,
                _ => Scope([parts, left.0, right.0].concat()),
            };
        }
        Ok(left)
    }

    fn table(&mut self, factor: &mut TableFactor) -> Result<Scope> {
        let open = Columns {
            is_open: true,
            ..Columns::default()
        };
        let (own_alias, own_name, mut columns) = match factor {
            TableFactor::Table {
                name: table,
                alias,
                args: None,
                ..
            } => {
                let table = last_part(table);
                (
                    alias,
                    Some(name(&table)),
                    self.tables.get(&table).cloned().unwrap_or_default(),
                )
            }
            TableFactor::Table { name, alias, .. } if name.to_string() == SUMMARY => {
                (alias, None, open)
            }
            TableFactor::Table { alias, .. } | TableFactor::Function { alias, .. } => {
                (alias, None, vec!["value".to_owned()].into())
            }
            TableFactor::Derived {
                subquery, alias, ..
            } => (alias, None, self.outputs(subquery)),
            TableFactor::UNNEST { alias, .. } => (alias, None, Columns::default()),
            TableFactor::Pivot { alias, .. } | TableFactor::Unpivot { alias, .. } => {
                (alias, None, open)
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias: None,
            } => return self.joined(table_with_joins),
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => {
                if uses_keys(table_with_joins) {
                    return Err(crate::error::refusal(
                        "an alias on a join with USING. Put it in a subquery.",
                    ));
                }
                let scope = self.joined(table_with_joins)?;
                (alias, None, scope.columns(scope.names().cloned().collect()))
            }
            _ => return Ok(Scope::default()),
        };
        let table = match (own_alias.as_ref(), own_name) {
            (None, Some(table)) => alias(table),
            _ => {
                self.unnamed += 1;
                own_alias
                    .get_or_insert_with(|| alias(name(format!("table {}", self.unnamed))))
                    .clone()
            }
        };
        let renamed = table.columns.iter().map(|column| column.name.value.clone());
        columns.shown = renamed
            .chain(columns.shown.into_iter().skip(table.columns.len()))
            .collect();
        Ok(Scope(vec![Part::Table {
            table: table.name,
            columns,
            keys: Vec::new(),
        }]))
    }

    /// The names of a query's columns. A mistake in it is reported when its own turn comes.
    fn outputs(&self, query: &Query) -> Columns {
        let mut inner = self.clone();
        inner.define(query);
        inner.outputs_of(&query.body)
    }

    fn outputs_of(&mut self, body: &SetExpr) -> Columns {
        use SetQuantifier::{AllByName, ByName, DistinctByName};
        match body {
            SetExpr::Select(select) => self.selected(select),
            SetExpr::Query(query) => self.outputs(query),
            SetExpr::SetOperation {
                left,
                right,
                set_quantifier: ByName | AllByName | DistinctByName,
                ..
            } => {
                let (mut names, mut more) = (self.outputs_of(left), self.outputs_of(right));
                more.shown.retain(|name| !names.shown.contains(name));
                names.shown.append(&mut more.shown);
                names.is_open |= more.is_open;
                names
            }
            SetExpr::SetOperation { left, .. } => self.outputs_of(left),
            SetExpr::Values(values) => {
                let width = values.rows.first().map_or(0, |row| row.len());
                (1..=width)
                    .map(|position| format!("column{position}"))
                    .collect::<Vec<_>>()
                    .into()
            }
            _ => Columns::default(),
        }
    }

    fn selected(&mut self, select: &Select) -> Columns {
        let has_wildcard = select.projection.iter().any(|item| {
            matches!(
                item,
                SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)
            )
        });
        let scope = match has_wildcard {
            true => self.scope(&mut select.from.clone()).unwrap_or_default(),
            false => Scope::default(),
        };
        let names = |item: &SelectItem| {
            let (mut names, options): (Vec<_>, _) = match item {
                SelectItem::Wildcard(options) => (scope.names().cloned().collect(), options),
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(wanted),
                    options,
                ) => {
                    let own = scope.0.iter().flat_map(|part| match part {
                        Part::Table {
                            table,
                            columns,
                            keys,
                        } if table.value == last_part(wanted) => {
                            [&keys[..], &columns.shown].concat()
                        }
                        _ => Vec::new(),
                    });
                    (own.collect(), options)
                }
                _ => return Vec::from_iter(output_name(item).map(str::to_owned)),
            };
            names.retain(|name| !excluded(options).contains(name));
            names
        };
        scope.columns(select.projection.iter().flat_map(names).collect())
    }
}

pub(super) fn uses_keys(tables: &mut TableWithJoins) -> bool {
    let is_nested = |factor: &mut TableFactor| match factor {
        TableFactor::NestedJoin {
            table_with_joins, ..
        } => uses_keys(table_with_joins),
        _ => false,
    };
    is_nested(&mut tables.relation)
        || tables.joins.iter_mut().any(|join| {
            matches!(
                constraint(&mut join.join_operator),
                Some(JoinConstraint::Using(_) | JoinConstraint::Natural)
            ) || is_nested(&mut join.relation)
        })
}

pub(super) fn output_name(item: &SelectItem) -> Option<&str> {
    match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(&alias.value),
        SelectItem::UnnamedExpr(expr) => column_name(expr),
        _ => None,
    }
}

pub(super) fn column_name(expr: &Expr) -> Option<&str> {
    match unbracketed(expr) {
        Expr::Identifier(column) => Some(&column.value),
        Expr::CompoundIdentifier(parts) => Some(&parts.last()?.value),
        _ => None,
    }
}

/// The columns that `EXCLUDE` or `EXCEPT` leaves out of a `*`.
pub(super) fn excluded(options: &WildcardAdditionalOptions) -> Vec<String> {
    let by_exclude = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(column)) => std::slice::from_ref(column),
        Some(ExcludeSelectItem::Multiple(columns)) => columns,
        None => &[],
    };
    let by_except = options.opt_except.iter();
    let by_except = by_except.flat_map(|except| {
        [&except.first_element]
            .into_iter()
            .chain(&except.additional_elements)
    });
    by_exclude
        .iter()
        .map(last_part)
        .chain(by_except.map(|column| column.value.clone()))
        .collect()
}

pub(super) fn last_part(name: &datafusion::sql::sqlparser::ast::ObjectName) -> String {
    let last = name.0.last().and_then(|part| part.as_ident());
    last.map(|part| part.value.clone()).unwrap_or_default()
}
