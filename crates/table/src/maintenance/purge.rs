//! The first step of an erasure: files that still hold deleted rows or dropped columns are written again without.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::Fields;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{Error, Result};
use lakehead_formats::ParquetFile;
use lakehead_store::Stamp;

use super::compact::rewrite;
use crate::layout::fields_within;
use crate::{
    At, Change, DataFile, Dropped, Operation, TableLocation, VersionedFormat, VersionedSnapshot,
    all_files, attempt,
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
    let dropped = snapshot.dropped();
    let has_none = matches!(&dropped, Dropped::Named(names) if names.is_empty());
    let judge = async |file: DataFile| {
        if file.deletes.is_some() || has_none {
            return Ok::<_, Error>(file.deletes.is_some().then_some(file));
        }
        let open = ParquetFile::open(&file.path, Stamp::of_size(file.size), options, cx).await?;
        let known = metadata.stored.columns().fields();
        Ok(has_dropped(known, &open.columns(), &dropped).then_some(file))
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

/// Whether one of the fields `in_file`, at any depth, was dropped. One that is `known` may have the same name.
fn has_dropped(known: &Fields, in_file: &Fields, dropped: &Dropped) -> bool {
    in_file.iter().any(|field| {
        let known_within = match (known.find(field.name()), dropped) {
            (Some((_, own)), _) => fields_within(own),
            // It may have been renamed.
            (None, Dropped::Named(names)) if !names.contains(field.name()) => Fields::empty(),
            (None, _) => return true,
        };
        has_dropped(&known_within, &fields_within(field), dropped)
    })
}
