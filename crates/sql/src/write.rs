//! `INSERT`, and the one task of a write job that its rows go through, as those of `COPY` do.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use futures::{StreamExt, TryStreamExt};
use lakehead_connector::{
    Committed, DataFormat, Error, Partition, PartitionChange, PartitionFilter, ReadContext, Result,
    TableDefinition, TableSchema, Task, WriteMode, WriteRequest, assign, find_field, formatter,
    same_name,
};

use crate::error::from_engine;
use crate::outcome::counted;
use crate::parse::{Insert, PartitionSpec};
use crate::query::Query;
use crate::relation::Relation;
use crate::replan::Attempt;
use crate::typing::{Zone, convert, is_zoned};
use crate::{Rows, Session};

impl Session {
    pub(crate) async fn insert(&self, insert: &Insert) -> Result<String> {
        let (target, query) = (
            &Relation::writable(self, &insert.table).await?,
            &Query::new(self, &insert.query).await?,
        );
        let attempt = |mut attempt: Attempt| async move {
            let (table, cx) = (
                attempt.tables.remove(query.relations.len()),
                attempt.cx.clone(),
            );
            let rows = query.start(attempt).await?;
            let written = self
                .insert_rows(insert, target, table.schema().clone(), rows, &cx)
                .await?;
            Ok((table, written))
        };
        let relations = query.relations.iter().chain([target]).cloned().collect();
        let (table, (count, committed)) = self
            .replan(
                relations,
                target.in_store().filter(|_| insert.overwrite),
                attempt,
            )
            .await?;
        // It may have rows in another folder than the one that is now empty.
        if let Some((entry, emptied)) = target
            .definition
            .partition_list()?
            .zip(self.named_partition(insert, table.schema().keys())?)
            .filter(|_| count == 0)
        {
            let filter = Arc::new(PartitionFilter::only(table.schema().keys(), &[emptied])?);
            let mut forget = |known| {
                Ok(PartitionChange {
                    removed: filter.retain(known)?,
                    added: Vec::new(),
                })
            };
            entry
                .catalog
                .change_partitions(&entry.name, Arc::clone(&filter), &mut forget)
                .await?;
        }
        Ok(summary(count, &committed, &target.key))
    }

    async fn insert_rows(
        &self,
        insert: &Insert,
        target: &Relation,
        mut schema: TableSchema,
        rows: Rows,
        cx: &ReadContext,
    ) -> Result<(u64, Committed)> {
        if let Some((name, _)) = insert
            .constants
            .iter()
            .find(|(name, _)| insert.overwrite && find_field(schema.keys(), name).is_none())
        {
            return Err(Error::invalid(format!("{name} is not among the partition columns that DESCRIBE shows, so it cannot choose the rows to replace."))
                .with_hint("DELETE the old rows, and INSERT the new."));
        }
        let fills = fills(insert, &schema, rows.schema.fields().len())?;
        // A column that has held only nulls takes the type of the first values that it gets.
        for (column, fill) in schema.columns().clone().fields().iter().zip(&fills) {
            if let (DataType::Null, Fill::Given(index), None) =
                (column.data_type(), fill, target.temporary())
            {
                schema = schema
                    .with_column(column.name(), rows.schema.field(*index).data_type().clone());
            }
        }
        let columns = Arc::clone(schema.columns());
        let zone = self.state().settings.zone.clone();
        let fit = move |batch: RecordBatch| {
            let filled = columns
                .fields()
                .iter()
                .zip(&fills)
                .map(|(column, fill)| fill.column(&batch, column, &zone));
            Ok(RecordBatch::try_new(
                Arc::clone(&columns),
                filled.collect::<Result<_>>()?,
            )?)
        };
        if let Some(table) = target.temporary() {
            let rows = rows.batches.map(move |batch| fit(batch?)).boxed();
            return Ok((
                table
                    .insert(rows, insert.overwrite, self.memory_limit())
                    .await?,
                Committed::default(),
            ));
        }
        let named_partition = self.named_partition(insert, schema.keys())?;
        let mut request = WriteRequest::new(
            schema,
            if insert.overwrite {
                WriteMode::ReplacePartitions
            } else {
                WriteMode::Append
            },
        );
        request.named_partition = named_partition;
        self.write(&target.definition, &request, rows, fit, cx)
            .await
    }

    /// Returns the number of rows too. One task keeps their order, and the sink spreads the work.
    pub(crate) async fn write(
        &self,
        table: &TableDefinition,
        request: &WriteRequest,
        mut rows: Rows,
        fit: impl Fn(RecordBatch) -> Result<RecordBatch>,
        cx: &ReadContext,
    ) -> Result<(u64, Committed)> {
        let job = self.connectors.write(table, request, cx).await?;
        let (mut writer, mut count) = (
            job.writers().create(Task::new(0), DataFormat::Columnar, cx),
            0,
        );
        let pour = async {
            while let Some(batch) = rows.batches.try_next().await? {
                count += batch.num_rows() as u64;
                writer.write_columns(fit(batch)?).await?;
            }
            Ok(())
        };
        if let Err(error) = pour.await {
            // The first error is the one to report, and no reader sees what is left behind.
            let _ = writer.abort().await;
            return Err(error);
        }
        Ok((count, job.commit(&[writer.commit().await?], None).await?))
    }

    /// The partition of `INSERT OVERWRITE … PARTITION`, if that gives every partition column a value.
    fn named_partition(&self, insert: &Insert, keys: &Fields) -> Result<Option<Partition>> {
        let constants = self.with_instants(&insert.constants, keys)?;
        let value = |key: &FieldRef| {
            let found = constants
                .iter()
                .find(|(name, _)| same_name(name, key.name()));
            found.map(|(_, value)| value.clone())
        };
        let values = keys.iter().map(value).collect::<Option<_>>();
        Ok(values
            .filter(|_| insert.overwrite && !keys.is_empty())
            .map(Partition::new))
    }

    /// `spec` with the instant for each of its local times, since a partition's text is read with no session's zone.
    pub(crate) fn with_instants(
        &self,
        spec: &PartitionSpec,
        keys: &Fields,
    ) -> Result<PartitionSpec> {
        let (zone, mut spec) = (self.state().settings.zone.clone(), spec.clone());
        for (name, text) in spec.iter_mut().filter(|_| !zone.is_utc()) {
            if let Some((text, (_, key))) = text.as_mut().zip(find_field(keys, name))
                && is_zoned(key.data_type())
            {
                let local: ArrayRef = Arc::new(StringArray::new_repeated(&*text, 1));
                let instant = assigned(&local, key, &zone)?;
                *text = formatter(&instant, "")?.value(0).try_to_string()?;
            }
        }
        Ok(spec)
    }
}

/// Refuses a query whose columns a table could not tell apart.
pub(crate) fn check_distinct(columns: &Fields) -> Result<()> {
    let mut names = HashSet::new();
    match columns.iter().find(|column| !names.insert(column.name())) {
        Some(twice) => Err(Error::invalid(format!(
            "the query has two columns called {}. Rename one with AS.",
            twice.name()
        ))),
        None => Ok(()),
    }
}

pub(crate) fn summary(rows: u64, committed: &Committed, target: &str) -> String {
    let partitions = counted(committed.partitions.len() as u64, "partition");
    let written = format!("Wrote {} to {target}", counted(rows, "row"));
    match committed.size.files {
        0 if committed.partitions.is_empty() && rows > 0 => format!("{written}."),
        0 if rows > 0 => format!("{written}, in {partitions}."),
        files => format!("{written}: {} in {partitions}.", counted(files, "file")),
    }
}

/// Where an inserted column's values come from.
enum Fill {
    /// The query's column at this position.
    Given(usize),
    /// The `PARTITION` clause. `None` is null, which a column that was left out gets too.
    Constant(Option<String>),
}

/// A fill for each of the table's columns, from a query that has `width` columns.
fn fills(insert: &Insert, table: &TableSchema, width: usize) -> Result<Vec<Fill>> {
    let columns = table.columns().fields();
    let mut fills: Vec<Option<Fill>> = columns.iter().map(|_| None).collect();
    let constants = insert
        .constants
        .iter()
        .map(|(name, value)| (name, Fill::Constant(value.clone())));
    let named = insert
        .columns
        .iter()
        .enumerate()
        .map(|(index, name)| (&name.value, Fill::Given(index)));
    for (name, fill) in constants.chain(named) {
        let refuse = |problem| Error::invalid(format!("the column {name} {problem}"));
        let (position, _) = find_field(columns, name)
            .ok_or_else(|| refuse("is not in the table. DESCRIBE lists those that are."))?;
        if fills[position].replace(fill).is_some() {
            return Err(refuse("is named twice"));
        }
    }
    let open = columns
        .iter()
        .zip(&mut fills)
        .filter(|(_, fill)| fill.is_none() && insert.columns.is_empty());
    let mut expected: Vec<_> = insert
        .columns
        .iter()
        .map(|column| column.value.as_str())
        .collect();
    for (column, fill) in open {
        *fill = Some(Fill::Given(expected.len()));
        expected.push(column.name());
    }
    if expected.len() != width {
        let (given, expected) = (counted(width as u64, "column"), expected.join(", "));
        return Err(Error::invalid(format!(
            "the query gives {given}, and the table takes these, in order: {expected}"
        )));
    }
    Ok(fills
        .into_iter()
        .map(|fill| fill.unwrap_or(Fill::Constant(None)))
        .collect())
}

impl Fill {
    fn column(&self, batch: &RecordBatch, column: &FieldRef, zone: &Zone) -> Result<ArrayRef> {
        let values: ArrayRef = match self {
            Self::Given(index) => Arc::clone(batch.column(*index)),
            Self::Constant(None) => {
                return Ok(new_null_array(column.data_type(), batch.num_rows()));
            }
            Self::Constant(Some(text)) => {
                Arc::new(StringArray::new_repeated(text, batch.num_rows()))
            }
        };
        assigned(&values, column, zone)
    }
}

/// `values` as a statement writes them to `column`.
pub(crate) fn assigned(values: &ArrayRef, column: &Field, zone: &Zone) -> Result<ArrayRef> {
    // Text is read as a cast reads it. Between a local time and an instant, the session's zone counts.
    let (from, to) = (values.data_type(), column.data_type());
    let is_time =
        |data_type: &DataType| matches!(data_type, DataType::Timestamp(..) | DataType::Date32);
    let changes_clock = !zone.is_utc() && is_time(from) && is_zoned(from) != is_zoned(to);
    if matches!(to, DataType::Timestamp(..)) && (changes_clock || from.is_string()) {
        return convert(values, to, zone, false)
            .map_err(|error| from_engine(error).at(column.name()));
    }
    assign(values, column)
}
