//! Finds a data file that is not the one that history describes.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::Schema;
use futures::{StreamExt, TryStreamExt, future, stream};
use lakehead_connector::{DataFormat, Error, ErrorKind, ReaderFactory, Result, ScanRequest};
use lakehead_table::{DataFile, commits, splits_of};

use crate::history::History;

const FILES_AT_ONCE: usize = 16;

/// The rows of `files` by their own footers, if each has the size and the count that history says.
pub(super) async fn count_rows(history: &History, files: &[DataFile]) -> Result<u64> {
    let counts: Vec<_> = files.iter().map(|file| rows_of(history, file)).collect();
    stream::iter(counts)
        .buffered(FILES_AT_ONCE)
        .try_fold(0, |all, rows| future::ok(all + rows))
        .await
}

async fn rows_of(history: &History, file: &DataFile) -> Result<u64> {
    let (nothing, cx) = (Arc::new(Schema::empty()), &history.location().cx);
    // With its count, it would not be opened.
    let bare = DataFile {
        rows: None,
        ..file.clone()
    };
    let splits = splits_of(
        &history.snapshot,
        vec![bare],
        &ScanRequest::new(Arc::clone(&nothing), cx),
    );
    let batches = splits.map_ok(|split| {
        Arc::new(split)
            .open(DataFormat::Columnar, cx)
            .into_columns(Arc::clone(&nothing))
    });
    match batches
        .try_flatten()
        .try_fold(0, |rows, batch| future::ok(rows + batch.num_rows() as u64))
        .await
    {
        Ok(rows) if file.rows.is_none_or(|noted| noted == rows) => Ok(rows),
        Err(error) if *error.kind() != ErrorKind::Conflict => Err(error),
        _ => Err(Error::damaged(format!(
            "{} is gone, or is not the file that the table's log describes.",
            file.path
        ))
        .about(&file.path)
        .with_hint("Restore it.")),
    }
}

/// Refuses a history in which two commits have added rows under one path, so that one file has
/// replaced the other. It sees the commits that have not expired.
pub(super) async fn check_paths(history: &History) -> Result<()> {
    let (first, mut current) = (history.snapshot.first_version().await?, HashSet::new());
    let mut all = commits(Arc::clone(&history.snapshot), first..=history.version());
    while let Some((version, commit)) = all.try_next().await? {
        let Some(commit) = commit else { continue };
        commit
            .leaving()
            .for_each(|file| _ = current.remove(&file.path));
        let mut ours = commit.added.iter().filter(|file| file.purpose().is_some());
        if let Some(twice) = ours.find(|file| !current.insert(file.path.clone())) {
            return Err(Error::damaged(format!(
                "version {version} wrote {} a second time, and the rows that it had are lost.",
                twice.path
            ))
            .with_hint("Land them again."));
        }
    }
    Ok(())
}
