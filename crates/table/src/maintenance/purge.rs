//! The first step of an erasure: files that still hold deleted rows or dropped columns are written again without.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Fields};
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{Error, Result};
use lakehead_formats::ParquetFile;
use lakehead_store::Stamp;

use super::compact::rewrite;
use crate::layout::fields_within;
use crate::{
    At, Change, DataFile, Operation, TableLocation, VersionedFormat, VersionedSnapshot, all_files,
    attempt,
};

/// It gives way to any writer that deletes from the same file meanwhile, and tries again so many times.
const TRIES: usize = 8;
const FOOTERS_AT_ONCE: usize = 16;

/// Leaves nothing in any file that `base` has deleted or dropped, and returns the snapshot of which that is so.
pub async fn purge(
    table: &dyn VersionedFormat,
    mut base: Arc<dyn VersionedSnapshot>,
) -> Result<Arc<dyn VersionedSnapshot>> {
    let mut left = to_purge(&base).await?;
    for _ in 0..TRIES {
        if left.is_empty() {
            return without_traces(table, base).await;
        }
        rewrite(
            table,
            &base,
            &Vec::from_iter(left.iter().map(|file| vec![file.clone()])),
        )
        .await?;
        let paths: HashSet<_> = left.into_iter().map(|file| file.path).collect();
        base = table.load(None).await?;
        left = to_purge(&base).await?;
        left.retain(|file| paths.contains(&file.path));
    }
    Err(outrun(table))
}

/// Has the latest version's own metadata forget the rows that have gone.
async fn without_traces(
    table: &dyn VersionedFormat,
    mut base: Arc<dyn VersionedSnapshot>,
) -> Result<Arc<dyn VersionedSnapshot>> {
    // One commit removes the delete files that apply to nothing, and the next the note of that.
    let mut due = 2;
    for _ in 0..TRIES * due {
        match base.expiry() {
            Some(expiry) if due > 0 && expiry.has_traces().await? => {}
            _ => return Ok(base),
        }
        let head = table.snapshot(At::Latest).await?;
        due -= usize::from(attempt(head.as_ref(), &Change::new(Operation::Optimize)).await?);
        base = table.load(None).await?;
    }
    Err(outrun(table))
}

fn outrun(table: &dyn VersionedFormat) -> Error {
    Error::conflict(format!(
        "other writers kept deleting rows of {}, so those are not erased yet.",
        table.location().root
    ))
    .with_hint("Try again, or stop them first.")
}

/// The files that hold more than the snapshot shows of them.
pub(super) async fn to_purge(snapshot: &Arc<dyn VersionedSnapshot>) -> Result<Vec<DataFile>> {
    let (
        metadata,
        TableLocation {
            files: options, cx, ..
        },
    ) = (snapshot.metadata(), snapshot.location());
    let files = all_files(snapshot).try_concat().await?;
    let dropped = &metadata.dropped | &metadata.former_names;
    let judge = async |file: DataFile| {
        if file.deletes.is_some() || dropped.is_empty() && !metadata.has_dropped_unnamed {
            return Ok::<_, Error>(file.deletes.is_some().then_some(file));
        }
        let open = ParquetFile::open(&file.path, Stamp::of_size(file.size), options, cx).await?;
        let leaves = open.metadata().file_metadata().schema_descr().columns();
        let known = metadata.stored.columns().fields();
        let is_dropped = |path: &[String]| {
            has_dropped(known, path, &dropped)
                || metadata.has_dropped_unnamed && is_unknown(known, path)
        };
        Ok(leaves
            .iter()
            .any(|leaf| is_dropped(leaf.path().parts()))
            .then_some(file))
    };
    let verdicts =
        stream::iter(Vec::from_iter(files.into_iter().map(judge))).buffered(FOOTERS_AT_ONCE);
    Ok(verdicts
        .try_collect::<Vec<_>>()
        .await?
        .into_iter()
        .flatten()
        .collect())
}

/// Whether a leaf of a file is, or lies within, something that was dropped. Another field may have the same name.
fn has_dropped(known: &Fields, path: &[String], dropped: &BTreeSet<String>) -> bool {
    let Some((name, within)) = path.split_first() else {
        return false;
    };
    match known.find(name) {
        Some((_, field)) => has_dropped(&fields_within(field), within, dropped),
        // Parquet has names of its own for the levels of a list or a map.
        None => dropped.contains(name) || has_dropped(known, within, dropped),
    }
}

/// Whether a leaf of a file is, or lies within, a column or a field of a struct that the table lacks.
fn is_unknown(known: &Fields, path: &[String]) -> bool {
    path.split_first()
        .is_some_and(|(name, within)| match known.find(name) {
            Some((_, field)) => {
                matches!(field.data_type(), DataType::Struct(fields) if is_unknown(fields, within))
            }
            None => true,
        })
}
