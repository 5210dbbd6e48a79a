//! `COPY`, to a table or to one file.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use futures::{StreamExt, TryStreamExt};
use lakehead_connector::{
    Error, Export, Options, Result, TableDefinition, TableSchema, WriteMode, WriteRequest,
    same_name,
};
use lakehead_store::absolute;

use crate::outcome::counted;
use crate::parse::CopyTo;
use crate::query::Query;
use crate::relation::Relation;
use crate::replan::Attempt;
use crate::write::{check_distinct, summary};
use crate::{Session, Statement};

impl Session {
    pub(crate) async fn copy(&self, copy: &CopyTo) -> Result<String> {
        let (mode, options) = split_mode(&copy.storage.options)?;
        let mut table = TableDefinition::new(&copy.location);
        (table.format, table.options) = (copy.storage.format.clone(), options);
        let table = table.with_primary_key(&copy.storage.primary_key);
        if copy.storage.keys.is_empty()
            && let Some(file) = self.connectors.export(&table, &self.cx).await?
        {
            return match mode {
                WriteMode::Create | WriteMode::Replace => self.export(file.as_ref(), copy).await,
                _ => Err(Error::invalid(format!(
                    "{} is one file, which is written whole.",
                    copy.location
                ))
                .with_hint("To add to a table, write a folder, such as 'out/'.")),
            };
        }
        check_not_meant_for_source(&table, mode)?;
        let keys: Vec<_> = copy
            .storage
            .keys
            .iter()
            .map(|key| key.name.as_str())
            .collect();
        Ok(self.copy_to(&table, &keys, mode, &copy.query).await?.0)
    }

    async fn export(&self, file: &dyn Export, copy: &CopyTo) -> Result<String> {
        let query = &Query::new(self, &copy.query).await?;
        let path = absolute(&copy.location)?;
        let holds_it = |table: &&TableDefinition| {
            lakehead_store::folder(&table.location).is_ok_and(|folder| path.starts_with(&folder))
        };
        if let Some(table) = query
            .relations
            .iter()
            .filter_map(Relation::in_store)
            .find(holds_it)
        {
            return Err(Error::invalid(format!(
                "{} lies in the folder {}, which would then have its rows twice.",
                copy.location, table.location
            ))
            .with_hint("Write it elsewhere."));
        }
        let export = |attempt: Attempt| async move {
            let (rows, count) = (query.start(attempt).await?, Arc::new(AtomicU64::new(0)));
            check_distinct(rows.schema.fields())?;
            let counter = Arc::clone(&count);
            let batches = rows
                .batches
                .inspect_ok(move |batch| _ = counter.fetch_add(batch.num_rows() as u64, Relaxed));
            file.write(rows.schema.fields(), batches.boxed()).await?;
            Ok(count.load(Relaxed))
        };
        let count = self.replan(query.relations.clone(), None, export).await?;
        Ok(format!(
            "Wrote {} to {}.",
            counted(count, "row"),
            copy.location
        ))
    }

    /// Writes a query's rows, with their own columns, and says what it wrote, and with which columns.
    pub(crate) async fn copy_to(
        &self,
        table: &TableDefinition,
        keys: &[&str],
        mode: WriteMode,
        query: &Statement,
    ) -> Result<(String, TableSchema)> {
        let query = &Query::new(self, query).await?;
        let copy = |attempt: Attempt| async move {
            let (cx, rows) = (attempt.cx.clone(), query.start(attempt).await?);
            check_distinct(rows.schema.fields())?;
            let schema = TableSchema::new(rows.schema.fields().clone()).partitioned_by(keys)?;
            let request = WriteRequest::new(schema, mode);
            Ok((
                self.write(table, &request, rows, Ok, &cx).await?,
                request.schema,
            ))
        };
        let overwrites = !matches!(mode, WriteMode::Append | WriteMode::Create);
        let ((count, committed), schema) = self
            .replan(query.relations.clone(), overwrites.then_some(table), copy)
            .await?;
        Ok((summary(count, &committed, &table.location), schema))
    }
}

/// The option `mode`, and the others.
fn split_mode(options: &Options) -> Result<(WriteMode, Options)> {
    let mode = options.parse(
        "mode",
        "append, replace_partitions or replace",
        |text| match text.to_lowercase().as_str() {
            "append" => Some(WriteMode::Append),
            "replace_partitions" => Some(WriteMode::ReplacePartitions),
            "replace" => Some(WriteMode::Replace),
            _ => None,
        },
    )?;
    Ok((
        mode.unwrap_or(WriteMode::Create),
        options.clone().only(|name| name != "mode"),
    ))
}

/// Refuses an option of text for a folder of Parquet or ORC, which would pass it over.
fn check_not_meant_for_source(target: &TableDefinition, mode: WriteMode) -> Result<()> {
    const OF_TEXT: [&str; 10] = [
        "date_format",
        "decimal",
        "delimiter",
        "encoding",
        "escape",
        "header",
        "null",
        "quote",
        "skip_rows",
        "thousands",
    ];
    let format = target.format.as_deref().or(target.options.get("format"));
    let is_columnar = match format {
        Some(named) => ["parquet", "orc"]
            .iter()
            .any(|format| same_name(format, named)),
        // A new folder is of Parquet, and another connector's table has a scheme of its own.
        None => mode == WriteMode::Create && lakehead_store::is_in_a_store(&target.location),
    };
    match OF_TEXT
        .iter()
        .find(|option| is_columnar && target.options.get(option).is_some())
    {
        Some(name) => Err(Error::invalid(format!(
            "the OPTIONS of COPY are those of its target, and Parquet and ORC have no {name}. Give \
             it to the source with --option, or in the OPTIONS of CREATE EXTERNAL TABLE."
        ))),
        None => Ok(()),
    }
}
