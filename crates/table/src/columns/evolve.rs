//! Schema evolution: a write adds columns and nested fields, and a stream may widen their types.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use futures::TryStreamExt;
use lakehead_connector::{
    Error, FieldIndex, Result, TableDefinition, TableSchema, WriteMode, WriteRequest, find_field,
    is_wider, same_name,
};
use lakehead_formats::merge_fields;

use super::twins;
use crate::layout::holds;
use crate::partitioning::{Term, Transform};
use crate::{Layout, Metadata, VersionedSnapshot, all_files};

/// The property of a table whose types came from a stream's records, and may widen.
pub const INFERRED_TYPES: &str = "lakehead.inferredTypes";

/// The columns, and the partition columns among them that a definition gives a new table. Their
/// nullability stays.
pub fn declared(table: &TableDefinition) -> Result<TableSchema> {
    if table.columns.is_empty() {
        return Err(
            Error::not_found(format!("there is no table at {}.", table.location))
                .with_hint("Check the path, or declare the columns of a new one."),
        );
    }
    let mut columns = table.columns.to_vec();
    for key in table
        .keys
        .iter()
        .filter(|key| find_field(&table.columns, &key.name).is_none())
    {
        let untyped = || {
            Error::invalid(format!(
                "the partition column {0} needs a type, as in PARTITIONED BY ({0} DATE)",
                key.name
            ))
        };
        columns
            .push(Field::new(&key.name, key.data_type.clone().ok_or_else(untyped)?, true).into());
    }
    TableSchema::new(columns).partitioned_by(table.keys.iter().map(|key| &key.name))
}

/// The schema of a table that is made for rows of the schema `given`.
pub fn new_schema(
    given: &TableSchema,
    storable: impl Fn(&Fields) -> Result<Fields>,
) -> Result<TableSchema> {
    if let Some(key) = given.keys().iter().find(|key| key.data_type().is_null()) {
        return Err(Error::invalid(format!(
            "the partition column {} has held only nulls, so it has no type yet.",
            key.name()
        ))
        .with_hint("Cast it."));
    }
    let schema = partitioned_as(
        given,
        storable(&twins::apart(given.columns().fields(), given.keys()))?,
    )?;
    match schema.data_columns().is_empty() {
        true => Err(Error::invalid(
            "a table needs a column that is no partition column, and that has a type.",
        )
        .with_hint("Cast one that has held only nulls.")),
        false => Ok(schema),
    }
}

/// The layout in which a snapshot takes the rows of a request.
pub async fn layout_for(
    snapshot: Arc<dyn VersionedSnapshot>,
    request: &WriteRequest,
) -> Result<Layout> {
    let (known, given) = (
        &snapshot.metadata().schema,
        request.schema.columns().fields(),
    );
    let root = &snapshot.location().root;
    check_partitioning(
        snapshot.as_ref(),
        request.schema.keys().iter().map(|key| key.name().as_str()),
    )?;
    if request.mode == WriteMode::Create {
        let mut files = all_files(&snapshot);
        while let Some(some) = files.try_next().await? {
            if !some.is_empty() {
                return Err(has_rows(root));
            }
        }
    }
    let schema = if request.mode == WriteMode::Replace {
        let absent = known
            .keys()
            .iter()
            .filter(|key| find_field(given, key.name()).is_none());
        let columns = given.iter().chain(absent).cloned().collect();
        let columns = partitioned_as(known, keyed_as(columns, snapshot.metadata())?)?;
        new_schema(&columns, |columns| snapshot.storable(columns))?
    } else if request.is_inferred && snapshot.metadata().property(INFERRED_TYPES).is_some() {
        widened(snapshot.as_ref(), given)?
    } else {
        with_columns(snapshot.as_ref(), known, given)?.unwrap_or_else(|| known.clone())
    };
    let columns = FieldIndex::new(schema.columns().fields());
    let stays = |old: &FieldRef| {
        columns
            .find(old.name())
            .is_some_and(|(_, new)| holds(new, old))
    };
    let redefines =
        request.mode == WriteMode::Replace && !known.columns().fields().iter().all(stays);
    let layout = Layout {
        redefines,
        ..snapshot.layout_of(&schema)?
    };
    match redefines {
        true => layout.with_primary_key(&snapshot.metadata().primary_key),
        false => Ok(layout),
    }
}

/// `columns`, with those of the `table`'s primary key as it has them.
fn keyed_as(columns: Fields, table: &Metadata) -> Result<Fields> {
    let mut kept = columns.to_vec();
    for key in table.key_columns()?.fields() {
        if let Some((position, _)) = find_field(&columns, key.name()) {
            kept[position] = Arc::clone(key);
        }
    }
    Ok(kept.into())
}

/// `known` with the columns and nested fields that only `given` has, or `None` if those are none.
pub fn with_columns(
    snapshot: &dyn VersionedSnapshot,
    known: &TableSchema,
    given: &Fields,
) -> Result<Option<TableSchema>> {
    let own = known.columns().fields();
    let index = FieldIndex::new(own);
    let may_add = |field: &&FieldRef| match index.find(field.name()) {
        Some((_, column)) => {
            field.data_type().is_nested() && column.data_type() != field.data_type()
        }
        None => true,
    };
    let candidates: Fields = twins::apart(given, own)
        .iter()
        .filter(may_add)
        .cloned()
        .collect();
    if candidates.is_empty() {
        return Ok(None);
    }
    let wider = merge_fields(own, &snapshot.storable(&candidates)?, &|known, _, _| {
        Some(known.clone())
    });
    wider
        .filter(|wider| wider != own)
        .map(|wider| partitioned_as(known, wider))
        .transpose()
}

/// The table's schema with all that `given` adds. It has the numbers of `given` where those are
/// wider, and the elements of `given` where its lists have the type that an empty one gets.
pub(crate) fn widened(snapshot: &dyn VersionedSnapshot, given: &Fields) -> Result<TableSchema> {
    use DataType::*;
    let known = &snapshot.metadata().schema;
    let own = known.columns().fields();
    let (given, terms) = (
        twins::apart(given, own),
        snapshot.metadata().partition_terms(),
    );
    let given = given
        .iter()
        .filter(|column| {
            !terms
                .iter()
                .any(|term| same_name(&term.column, column.name()))
        })
        .filter(|column| {
            !snapshot
                .metadata()
                .primary_key
                .iter()
                .any(|key| same_name(key, column.name()))
        });
    let rule = |known: &DataType, given: &DataType, is_element| match (known, given) {
        _ if is_wider(given, known) => Some(given.clone()),
        (Utf8, _) if is_element => Some(given.clone()),
        _ => Some(known.clone()),
    };
    let wider = merge_fields(own, &snapshot.storable(&given.cloned().collect())?, &rule);
    partitioned_as(known, wider.unwrap_or_else(|| own.clone()))
}

/// Refuses partition columns, or an option, that say another partitioning than the table's. To say none is to take that.
pub fn check_partitioning<'a>(
    snapshot: &dyn VersionedSnapshot,
    keys: impl Iterator<Item = &'a str>,
) -> Result<()> {
    let (table, location) = (snapshot.metadata(), snapshot.location());
    let (named, known) = (
        Term::declared(&location.options, keys)?,
        table.partition_terms(),
    );
    let keys = Vec::from_iter(
        table
            .schema
            .keys()
            .iter()
            .map(|key| Term::identity(key.name())),
    );
    let is_same = |(own, given): (&Term, &Term)| match own.transform {
        Transform::Identity => same_name(&own.column, &given.column),
        _ => table.is_called(&own.column, &given.column),
    } && own.transform == given.transform;
    let is_named = |own: &[Term]| own.len() == named.len() && own.iter().zip(&named).all(is_same);
    if named.is_empty() || is_named(&known) || is_named(&keys) {
        return Ok(());
    }
    let [known, named] =
        [known, named].map(|terms| Vec::from_iter(terms.iter().map(Term::to_string)).join(", "));
    Err(Error::invalid(format!(
        "{} is partitioned by ({known}), not by ({named}).",
        location.root
    ))
    .with_hint("Name those columns, or write to another table."))
}

fn partitioned_as(model: &TableSchema, columns: Fields) -> Result<TableSchema> {
    TableSchema::new(columns).partitioned_by(model.keys().iter().map(|key| key.name()))
}

/// The error for a write that was to find the table at `root` empty.
pub fn has_rows(root: &str) -> Error {
    Error::invalid(format!("{root} has rows already."))
        .with_hint("Set the option mode to append, replace_partitions or replace.")
}
