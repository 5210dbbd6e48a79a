//! What `*` stands for: the keys of `USING` first, and no hidden column.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, SelectItem, SelectItemQualifiedWildcardKind, TableFactor,
    WildcardAdditionalOptions, visit_expressions,
};
use lakehead_connector::{Error, Result};

use super::build::{alias, derived, name, select_from};
use super::scope::{Columns, Part, Scope, Tables, column_name, excluded, last_part};
use crate::error::refusal;

/// The columns that its `REPLACE` names.
pub(super) fn replaced(item: &SelectItem) -> impl Iterator<Item = &Ident> {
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

/// Whether a `*` is written as one for each table. A hidden column may share its name with a column of another.
pub(super) fn is_spread(scope: &Scope) -> bool {
    has_keys(scope) || scope.0.len() > 1 && scope.hidden().next().is_some()
}

fn has_keys(scope: &Scope) -> bool {
    scope.0.iter().any(|part| matches!(part, Part::Key(..)))
}

/// The items that the engine is given for one of a `SELECT`. A key keeps its name.
pub(super) fn spelled_out(mut item: SelectItem, scope: &Scope) -> Result<Vec<SelectItem>> {
    // The engine passes over a name that it does not find.
    let is_known = !scope.is_open() && scope.0.iter().all(
        |part| !matches!(part, Part::Table { columns, keys, .. } if columns.shown.is_empty() && keys.is_empty()),
    );
    if let Some(unknown) =
        replaced(&item).find(|column| is_known && !scope.names().any(|name| *name == column.value))
    {
        return Err(Error::invalid(format!(
            "* replaces {unknown}, and there is no such column"
        )));
    }
    match &mut item {
        SelectItem::UnnamedExpr(Expr::Identifier(column)) if scope.key(&column.value).is_some() => {
            return Ok(vec![key_item(
                &column.value,
                &Expr::Identifier(column.clone()),
            )]);
        }
        SelectItem::Wildcard(options) => {
            let is_renamed = options.opt_rename.is_some() || options.opt_alias.is_some();
            if (is_renamed || options.opt_replace.is_some()) && has_keys(scope) {
                return Err(refusal(
                    "REPLACE or RENAME on the * of a join with USING. Name the columns.",
                ));
            } else if !is_renamed && is_spread(scope) {
                return spread(options, scope);
            }
            leave_out(scope.hidden(), options);
        }
        SelectItem::QualifiedWildcard(
            SelectItemQualifiedWildcardKind::ObjectName(wanted),
            options,
        ) => {
            let hidden = scope.0.iter().flat_map(|part| match part {
                Part::Table { table, columns, .. } if table.value == last_part(wanted) => {
                    &columns.hidden[..]
                }
                _ => &[],
            });
            leave_out(hidden, options);
        }
        _ => {}
    }
    Ok(vec![item])
}

/// An item for each part of the `scope`.
fn spread(given: &WildcardAdditionalOptions, scope: &Scope) -> Result<Vec<SelectItem>> {
    let left_out = excluded(given);
    let is_there = |column: &String| {
        scope
            .names()
            .chain(scope.hidden())
            .any(|name| name == column)
    };
    if let Some(unknown) = left_out
        .iter()
        .find(|column| !is_there(column) && !scope.is_open())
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
            let mut options = WildcardAdditionalOptions::default();
            let is_own = |column: &&String| {
                columns.shown.contains(column) || columns.is_open && !is_there(column)
            };
            options.opt_replace = given.opt_replace.clone().and_then(|mut replace| {
                replace
                    .items
                    .retain(|item| is_own(&&item.column_name.value));
                (!replace.items.is_empty()).then_some(replace)
            });
            let unwanted = left_out.iter().filter(is_own);
            leave_out(unwanted.chain(keys).chain(&columns.hidden), &mut options);
            Some(SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(table.clone().into()),
                options,
            ))
        }
    });
    Ok(items.collect())
}

/// A `PIVOT`, an `UNPIVOT` and a join that has an alias take all the columns of their tables. So each of those that has
/// hidden ones is read through a `*`, unless they are named there.
pub(super) fn hide_within(factor: &mut TableFactor, tables: &Tables) -> Result<()> {
    if !matches!(
        factor,
        TableFactor::Pivot { .. }
            | TableFactor::Unpivot { .. }
            | TableFactor::NestedJoin { alias: Some(_), .. }
    ) {
        return Ok(());
    }
    let mut named = Vec::new();
    let ControlFlow::Continue(()) = visit_expressions(factor, |expr| {
        named.extend(column_name(expr).map(str::to_owned));
        ControlFlow::<Infallible>::Continue(())
    });
    match factor {
        TableFactor::Pivot { table, .. } | TableFactor::Unpivot { table, .. } => {
            hide(table, tables, &named)
        }
        join => hide(join, tables, &named),
    }
}

fn hide(input: &mut TableFactor, tables: &Tables, named: &[String]) -> Result<()> {
    match input {
        TableFactor::NestedJoin {
            table_with_joins, ..
        } => {
            let joined = table_with_joins
                .joins
                .iter_mut()
                .map(|join| &mut join.relation);
            joined
                .chain([&mut table_with_joins.relation])
                .try_for_each(|table| hide(table, tables, named))
        }
        TableFactor::Table {
            name: table,
            alias: own,
            args: None,
            ..
        } if tables
            .get(&last_part(table))
            .is_some_and(|Columns { hidden, .. }| {
                !hidden.is_empty() && !hidden.iter().any(|column| named.contains(column))
            }) =>
        {
            let own = own.take().unwrap_or_else(|| alias(name(last_part(table))));
            *input = derived(select_from(input.clone(), |_| {})?, Some(own));
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Adds `columns` to those that a `*` leaves out.
fn leave_out<'a>(
    columns: impl Iterator<Item = &'a String>,
    options: &mut WildcardAdditionalOptions,
) {
    let mut all = excluded(options);
    let given = all.len();
    for column in columns {
        if !all.contains(column) {
            all.push(column.clone());
        }
    }
    if all.len() > given {
        let names = all.iter().map(|column| name(column).into());
        (options.opt_exclude, options.opt_except) =
            (Some(ExcludeSelectItem::Multiple(names.collect())), None);
    }
}

fn key_item(key: &str, value: &Expr) -> SelectItem {
    SelectItem::ExprWithAlias {
        expr: value.clone(),
        alias: name(key),
    }
}
