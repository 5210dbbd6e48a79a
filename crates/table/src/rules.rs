//! What a table demands of every row that is written to it.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use arrow::util::display::array_value_to_string;
use lakehead_connector::{Condition, Error, ErrorKind, Expressions, ReadContext, Result};
use serde::{Deserialize, Serialize};

/// A table's constraints.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    /// The columns that are `NOT NULL`, or that have a part which is.
    pub not_null: Fields,
    /// The conditions that must be true.
    pub checks: Vec<Check>,
    /// The columns of the primary key, which are never null.
    pub primary_key: Vec<String>,
}

/// A `CHECK` constraint. A row for which it is null breaks it too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// Its name.
    pub name: String,
    /// Its condition, in Spark's SQL.
    pub sql: String,
}

/// [`Rules`] that are ready to be applied.
#[derive(Clone)]
pub struct Checker {
    not_null: Fields,
    checks: Vec<(Check, Condition)>,
    primary_key: Vec<String>,
}

impl Rules {
    /// The rules that forbid just the nulls that `columns` do.
    pub fn of_columns(columns: &Fields) -> Self {
        let not_null = columns
            .iter()
            .filter(|column| forbids_nulls(column))
            .cloned()
            .collect();
        Self {
            not_null,
            ..Self::default()
        }
    }

    /// Prepares them for rows that have `columns`. One that cannot be evaluated is refused by name.
    pub fn checker(&self, columns: &Schema, cx: &ReadContext) -> Result<Checker> {
        let prepare = |check: &Check| {
            let engine = cx.resource::<Arc<dyn Expressions>>();
            let engine =
                engine.ok_or_else(|| Error::unsupported("it takes the context of a Session"));
            let condition = engine.and_then(|engine| engine.condition(&check.sql, columns));
            condition
                .map(|condition| (check.clone(), condition))
                .map_err(|error| {
                    let place = format!(
                        "the table has the constraint {} ({}), which Lakehead cannot check",
                        check.name, check.sql
                    );
                    error.with_kind(ErrorKind::Unsupported).at(place)
                })
        };
        let checks = self.checks.iter().map(prepare).collect::<Result<_>>()?;
        Ok(Checker {
            not_null: self.not_null.clone(),
            checks,
            primary_key: self.primary_key.clone(),
        })
    }
}

impl Checker {
    /// Refuses rows if any has a null in its primary key.
    pub fn check_keys(&self, rows: &RecordBatch) -> Result<()> {
        let has_null = |name: &&String| {
            rows.column_by_name(name)
                .is_some_and(|values| values.null_count() > 0)
        };
        match self.primary_key.iter().find(has_null) {
            Some(name) => Err(Error::invalid(format!(
                "the column {name} is in the primary key, which is never null, and a row has no value for it."
            ))
            .with_hint("Give it one, or leave the row out.")),
            None => Ok(()),
        }
    }

    /// Refuses rows, which have the table's columns, if any breaks a rule.
    pub fn check(&self, rows: &RecordBatch) -> Result<()> {
        self.check_keys(rows)?;
        for column in &self.not_null {
            let values = rows.column_by_name(column.name());
            if let Some(name) = values.and_then(|values| forbidden_null(values, column, None)) {
                return Err(Error::invalid(format!(
                    "the column {name} is NOT NULL, and a row has no value for it."
                ))
                .with_hint("Give it one, or leave the row out."));
            }
        }
        for (Check { name, sql }, condition) in &self.checks {
            let matches = condition
                .matches(rows)
                .map_err(|error| error.at(format_args!("the constraint {name} ({sql})")))?;
            let Some(row) = (!matches.values()).set_indices().next() else {
                continue;
            };
            let shown = |column: &str| {
                Some(format!(
                    "{column} = {:.60}",
                    shown(rows.column_by_name(column)?, row)
                ))
            };
            let values: BTreeSet<_> = condition.columns().into_iter().filter_map(shown).collect();
            let values = Vec::from_iter(values).join(", ");
            return Err(Error::invalid(format!(
                "a row with {values} breaks the constraint {name} ({sql})."
            ))
            .with_hint("Fix the row, or leave it out."));
        }
        Ok(())
    }
}

pub(crate) fn shown(values: &ArrayRef, row: usize) -> String {
    match values.is_null(row) {
        true => "NULL".to_owned(),
        false => array_value_to_string(values, row).unwrap_or_default(),
    }
}

fn forbids_nulls(field: &Field) -> bool {
    !field.is_nullable()
        || match field.data_type() {
            DataType::Struct(fields) => fields.iter().any(|field| forbids_nulls(field)),
            DataType::List(element) => forbids_nulls(element),
            // An entry and its key are never null.
            DataType::Map(entry, _) if let DataType::Struct(parts) = entry.data_type() => {
                forbids_nulls(&parts[1])
            }
            _ => false,
        }
}

/// The name of a part of `field` that may not be null and is, in a row that is `present`.
fn forbidden_null(
    values: &ArrayRef,
    field: &Field,
    present: Option<&NullBuffer>,
) -> Option<String> {
    let both = NullBuffer::union(present, values.nulls());
    let count = |nulls: Option<&NullBuffer>| nulls.map_or(0, NullBuffer::null_count);
    if !field.is_nullable() && count(both.as_ref()) > count(present) {
        return Some(field.name().clone());
    }
    let members = |all: &ArrayRef, offsets: &[i32]| {
        let ranges = offsets.windows(2).enumerate();
        let used = ranges.filter(|(row, _)| both.as_ref().is_none_or(|both| both.is_valid(*row)));
        let mut is_used = vec![false; all.len()];
        used.for_each(|(_, range)| is_used[range[0] as usize..range[1] as usize].fill(true));
        NullBuffer::from(is_used)
    };
    let within = match field.data_type() {
        DataType::Struct(fields) => fields.iter().find_map(|field| {
            forbidden_null(
                values.as_struct().column_by_name(field.name())?,
                field,
                both.as_ref(),
            )
        }),
        DataType::List(element) => {
            let list = values.as_list::<i32>();
            forbidden_null(
                list.values(),
                element,
                Some(&members(list.values(), list.offsets())),
            )
        }
        DataType::Map(entry, _) if let DataType::Struct(parts) = entry.data_type() => {
            let map = values.as_map();
            forbidden_null(
                map.values(),
                &parts[1],
                Some(&members(map.values(), map.offsets())),
            )
        }
        _ => None,
    };
    within.map(|part| format!("{}.{part}", field.name()))
}
