//! A new version that has the files of an earlier one.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{Error, PartitionFilter, Restored, Result, Version};
use lakehead_store::if_found;

use super::vacuum::VACUUMED;
use crate::{At, DataFile, Operation, Transaction, VersionedFormat, VersionedSnapshot, all_files};

/// How many files are looked for at once.
const LOOKS_AT_ONCE: usize = 32;

/// Replaces the rows of `base` with those of the version `to`. Rows that are appended meanwhile stay.
pub async fn restore(
    table: &dyn VersionedFormat,
    base: Arc<dyn VersionedSnapshot>,
    to: Version,
) -> Result<Restored> {
    let (target, root) = (table.as_of(to).await?, &table.location().root);
    let (old, now) = (target.metadata(), base.metadata());
    let refusal = |why: &str| {
        Error::invalid(format!(
            "{root} cannot be restored to version {}: {why}.",
            old.label
        ))
    };
    if old.stored.keys() != now.stored.keys() {
        return Err(refusal("it had other partition columns then")
            .with_hint("Copy that version to a new table."));
    }
    let (wanted, current) = futures::try_join!(
        all_files(&target).try_concat(),
        all_files(&base).try_concat()
    )?;
    let (added, removed) = (
        DataFile::lacking(&wanted, &current),
        DataFile::lacking(&current, &wanted),
    );

    let vacuumed = base.marker(VACUUMED);
    // Where versions expire by name, one that is still there has its files.
    if base.expiry().is_none()
        && !added.is_empty()
        && vacuumed.is_some_and(|horizon| old.version < horizon)
    {
        return Err(refusal("it is older than what the last vacuum has kept")
            .with_hint("Choose a later version."));
    }
    let store = &table.location().store;
    let looks: Vec<_> = added.iter().map(|file| store.kind(&file.path)).collect();
    let found: Vec<_> = stream::iter(looks).buffered(LOOKS_AT_ONCE).collect().await;
    for (file, kind) in added.iter().zip(found) {
        if_found(kind)?.ok_or_else(|| {
            refusal(&format!("its file {} is gone", file.path)).with_hint("Choose a later version.")
        })?;
    }
    for file in &added {
        let unread = |error: Error| {
            refusal(error.problem().trim_end_matches('.')).with_hint("Choose a later version.")
        };
        file.deleted_rows(table.location()).await.map_err(unread)?;
    }

    let mut restored = Restored::default();
    restored.target = old.label;
    restored.streams = table
        .snapshot(At::Latest)
        .await?
        .positions()
        .await?
        .into_keys()
        .collect();
    let transaction = Transaction::new(
        table,
        Arc::clone(&base) as _,
        Operation::Restore(old.version),
    );
    let all = Arc::new(PartitionFilter::all(now.schema.keys()));
    let mut transaction = transaction.within(all).guarding(VACUUMED, vacuumed);
    (transaction.change.added, transaction.change.removed) = (added, removed);
    transaction.change.redefines = old.stored != now.stored
        || old.schema != now.schema
        || target.layout_of(&old.schema)?.rules != base.layout_of(&now.schema)?.rules;
    restored.version = transaction
        .commit()
        .await?
        .map_or(now.version, |(version, _)| version);
    restored.replaced = match base.expiry() {
        // It follows no commit that has changed a file.
        Some(_) => now.label,
        None => restored.version.saturating_sub(1),
    };
    Ok(restored)
}
