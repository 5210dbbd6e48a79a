//! Changes that need no new rows: deleting partitions, and changing columns and properties.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::Fields;
use futures::{FutureExt, TryStreamExt};
use lakehead_connector::{Alteration, Partition, PartitionFilter, Result};

use crate::columns::widened;
use crate::write::merge_files;
use crate::{
    At, Operation, Rewrite, Snapshot, TableFormat, Transaction, VersionedSnapshot, all_files,
    rerun, with_columns,
};

/// Removes the rows that `base` has in the partitions which `filter` keeps, and
/// returns those partitions.
pub async fn delete(
    table: &dyn TableFormat,
    base: Arc<dyn Snapshot>,
    filter: Arc<PartitionFilter>,
) -> Result<Vec<Partition>> {
    let operation = match filter.keeps_all() {
        true => Operation::Truncate,
        false => Operation::DeletePartitions,
    };
    let keys = filter.keys().len();
    let transaction = Transaction::new(table, base, operation)
        .clearing(filter)
        .await?;
    let partitions: BTreeSet<_> = transaction
        .change
        .removed
        .iter()
        .map(|file| Vec::from_iter(file.partition.iter().take(keys).cloned()))
        .collect();
    transaction.commit().await?;
    Ok(partitions.into_iter().map(Partition::new).collect())
}

/// Makes an alteration, and sets `properties` of the table's own beside it.
pub async fn alter(
    table: &dyn TableFormat,
    base: Arc<dyn VersionedSnapshot>,
    alteration: Alteration,
    properties: BTreeMap<String, String>,
) -> Result<()> {
    let mut transaction = Transaction::new(table, Arc::clone(&base) as _, Operation::Alter);
    transaction.change.properties = properties;
    match alteration {
        Alteration::AddColumns(columns) => {
            let wider = with_columns(base.as_ref(), &base.metadata().schema, &columns)?;
            transaction.change.layout = wider
                .map(|schema| base.layout_of(&schema))
                .transpose()?
                .map(Arc::new);
        }
        Alteration::SetProperties(none) if none.is_empty() => {}
        other => transaction.change.alteration = Some(other),
    }
    transaction.commit().await.map(drop)
}

/// Gives the table those types of `columns` that are wider than its own. No format has a way from
/// integers to doubles, so every file is written again.
pub(crate) async fn widen_columns(table: &dyn TableFormat, columns: &Fields) -> Result<()> {
    let once = || async {
        let Some(base) = table.snapshot(At::Latest).await?.versioned() else {
            return Ok(());
        };
        let known = &base.metadata().schema;
        let (wider, only_added) = (
            widened(base.as_ref(), columns)?,
            with_columns(base.as_ref(), known, columns)?,
        );
        if wider == *only_added.as_ref().unwrap_or(known) {
            return Ok(());
        }
        let layout = Arc::new(base.layout_of(&wider)?);
        let files = all_files(&base).try_concat().await?;
        let mut transaction = Transaction::new(table, Arc::clone(&base) as _, Operation::Retype);
        for file in files {
            let from = vec![file];
            match merge_files(&base, &from, &layout).await {
                Ok(to) => transaction
                    .change
                    .rewrites
                    .push(Rewrite { from, to: vec![to] }),
                Err(error) => return transaction.abort().map(|()| Err(error)).await,
            }
        }
        (transaction.change.layout, transaction.change.redefines) = (Some(layout), true);
        transaction.commit().await.map(drop)
    };
    rerun(once).await
}
