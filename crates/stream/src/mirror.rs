//! A source of upserts and deletes, and the table that is kept equal to it.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StringViewArray};
use arrow::compute::filter_record_batch;
use arrow::row::{RowConverter, Rows, SortField};
use futures::{StreamExt, stream};
use lakehead_connector::{
    ChangeType, Condition, DataReader, Error, Predicate, ReadContext, Result, TableDefinition,
    Value, assign, find_field, same_name,
};
use lakehead_planner::{Connectors, Query};
use lakehead_store::if_found;

use crate::plan::Plan;
use crate::rejects::REPLAY;
use crate::target::Target;

pub(crate) struct Mirror<'a> {
    /// The names of the primary key's columns, which the source, the query and the table all have.
    key: Vec<String>,
    table: &'a TableDefinition,
    connectors: &'a Connectors,
    cx: &'a ReadContext,
}

impl<'a> Mirror<'a> {
    /// Gives a table that is yet to be made the key of its `source`, and refuses one that has another.
    pub(crate) fn adopt_key(target: &mut Target<'_>, source: &[String]) -> Result<()> {
        let own = &target.primary_key;
        let is_shared = |name: &String| own.iter().any(|other| same_name(name, other));
        if source.is_empty() || own.len() == source.len() && source.iter().all(is_shared) {
            return Ok(());
        }
        if own.is_empty() && target.stored.is_none() {
            target.table = target.table.clone().with_primary_key(source);
            target.primary_key = source.to_vec();
            return Ok(());
        }
        let has = match own.is_empty() {
            true => "none".to_owned(),
            false => format!("({})", own.join(", ")),
        };
        Err(Error::invalid(format!(
            "the source updates and deletes by the primary key ({}), and {} has {has}.",
            source.join(", "),
            target.table.location
        ))
        .with_hint("Land it in a new table, without --primary-key."))
    }

    /// `None` if the table has no primary key, or the source has shown no column.
    pub(crate) fn new(
        target: &'a Target<'_>,
        plan: &Plan,
        connectors: &'a Connectors,
        cx: &'a ReadContext,
    ) -> Result<Option<Self>> {
        let own = plan.source.columns().fields();
        if target.primary_key.is_empty() || own.is_empty() {
            return Ok(None);
        }
        let passed = |name: &String| {
            match find_field(own, name) {
            Some((_, column)) if plan.step.passes(column.name()) => Ok(column.name().clone()),
            _ => Err(Error::invalid(format!("the source deletes rows by the column {name}, which does not reach the table as it is."))
                .with_hint("Name it in --select, under its own name. To change its type, use --schema.")),
        }
        };
        let key = target
            .primary_key
            .iter()
            .map(passed)
            .collect::<Result<_>>()?;
        Ok(Some(Self {
            key,
            table: &target.table,
            connectors,
            cx,
        }))
    }

    /// Only the key's columns of some rows of the source, the query or the table.
    pub(crate) fn keys(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let position = |name: &String| {
            let found = find_field(rows.schema_ref().fields(), name);
            found
                .map(|(position, _)| position)
                .ok_or_else(|| Error::invalid(format!("there is no column {name}")))
        };
        Ok(rows.project(&self.key.iter().map(position).collect::<Result<Vec<_>>>()?)?)
    }

    /// The key of each of `rows` as bytes, in the types that the source's rows `like` have.
    pub(crate) fn encode(&self, rows: &RecordBatch, like: &RecordBatch) -> Result<Rows> {
        let (keys, fields) = (self.keys(rows)?, self.keys(like)?.schema().fields().clone());
        let columns = keys
            .columns()
            .iter()
            .zip(&fields)
            .map(|(values, field)| assign(values, field));
        let converter = RowConverter::new(
            fields
                .iter()
                .map(|field| SortField::new(field.data_type().clone()))
                .collect(),
        )?;
        Ok(converter.convert_columns(&columns.collect::<Result<Vec<_>>>()?)?)
    }

    /// The last change to each key among `rows`: those that remove a row, and the others, which are to be written after them.
    /// Every delete is kept, since the row that follows it may be rejected.
    pub(crate) fn outcome(
        &self,
        rows: &RecordBatch,
        changes: &[ChangeType],
    ) -> Result<[RecordBatch; 2]> {
        let (keys, mut seen) = (
            self.encode(rows, rows)?,
            HashSet::with_capacity(rows.num_rows()),
        );
        let mut is_last = Vec::from_iter(
            (0..rows.num_rows())
                .rev()
                .map(|row| seen.insert(keys.row(row))),
        );
        is_last.reverse();
        let those = |removes: bool| {
            let wanted = is_last.iter().zip(changes).map(|(&is_last, change)| {
                (is_last || *change == ChangeType::Delete) && change.removes() == removes
            });
            filter_record_batch(rows, &Vec::from_iter(wanted).into())
        };
        Ok([those(true)?, those(false)?])
    }

    /// Those of `rows` that are sound. The old row of an update whose new row is bad must not pass for that of the next
    /// change: it is deleted if the key has changed, and otherwise stays. The types of change are at the position `types`.
    pub(crate) fn sound_changes(
        &self,
        rows: &RecordBatch,
        types: usize,
        is_sound: &BooleanArray,
    ) -> Result<RecordBatch> {
        let (mut changes, mut is_kept) = (
            change_types(rows.column(types))?,
            Vec::from_iter(is_sound.values()),
        );
        let (keys, encoded) = (self.keys(rows)?, self.encode(rows, rows)?);
        for new in (1..rows.num_rows()).filter(|&row| !is_sound.value(row)) {
            if changes[new - 1] == ChangeType::UpdatePreimage {
                let is_known = keys.columns().iter().all(|key| key.is_valid(new));
                changes[new - 1] = ChangeType::Delete;
                is_kept[new - 1] &= is_known && encoded.row(new) != encoded.row(new - 1);
            }
        }
        let mut columns = rows.columns().to_vec();
        columns[types] = Arc::new(StringViewArray::from_iter_values(
            changes.iter().map(|change| change.name()),
        ));
        Ok(filter_record_batch(
            &RecordBatch::try_new(rows.schema(), columns)?,
            &is_kept.into(),
        )?)
    }

    /// Those of the source's `rows` of which the query has `given` none.
    pub(crate) fn left_out(&self, rows: &RecordBatch, given: &RecordBatch) -> Result<RecordBatch> {
        let (all, kept) = (self.encode(rows, rows)?, self.encode(given, rows)?);
        let kept = HashSet::<_>::from_iter(&kept);
        let is_left_out: BooleanArray = all.iter().map(|key| Some(!kept.contains(&key))).collect();
        Ok(filter_record_batch(rows, &is_left_out)?)
    }

    /// The table's committed rows: their keys, and those of `columns` that it has. With `keys`, they are the rows
    /// that have one of those, and perhaps others.
    pub(crate) async fn read(
        &self,
        columns: &[&str],
        keys: Option<&RecordBatch>,
    ) -> Result<DataReader<RecordBatch>> {
        let Some(table) = if_found(self.connectors.open(self.table, self.cx).await)? else {
            return Ok(stream::empty().boxed());
        };
        let stored = table.schema().columns().fields();
        let names = self
            .key
            .iter()
            .map(String::as_str)
            .chain(columns.iter().copied());
        let found = Vec::from_iter(names.filter_map(|name| find_field(stored, name)));
        let mut query = Query::new(found.iter().map(|(position, _)| *position).collect());
        for (values, (_, column)) in keys.iter().flat_map(|keys| keys.columns()).zip(found) {
            let values = Value::from_column(&assign(values, column)?)?;
            query
                .conditions
                .push(Condition::Leaf(Arc::new(Predicate::In(
                    column.name().clone(),
                    values,
                ))));
        }
        Ok(table.plan(&query, self.cx)?.rows(self.cx))
    }

    /// Refuses to empty a table that has the rows of another stream than `name`.
    pub(crate) async fn check_is_alone(&self, name: Option<&str>) -> Result<()> {
        let positions = self.connectors.positions(self.table, self.cx).await?;
        match positions
            .keys()
            .find(|other| Some(other.as_str()) != name && *other != REPLAY)
        {
            Some(other) => Err(Error::unsupported(format!(
                "all the source's rows have gone, and {} also has those of the stream {other}.",
                self.table.location
            ))
            .with_hint("Land each source in a table of its own.")),
            None => Ok(()),
        }
    }
}

/// What the column [`CHANGE_TYPE`](lakehead_connector::CHANGE_TYPE) says. A row that says nothing is an upsert.
pub(crate) fn change_types(column: &ArrayRef) -> Result<Vec<ChangeType>> {
    let names = column
        .as_string_view_opt()
        .ok_or_else(|| Error::unsupported("a stream's _change_type must be ChangeType::field()"))?;
    let change = |name: Option<&str>| match name {
        None => Ok(ChangeType::UpdatePostimage),
        Some(name) => ChangeType::named(name)
            .ok_or_else(|| Error::unsupported(format!("'{name}' is no type of change"))),
    };
    names.iter().map(change).collect()
}
