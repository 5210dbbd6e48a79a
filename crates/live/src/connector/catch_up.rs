//! The rows of some commits, found in history's files, for a follower whose part of the log is gone.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;

use futures::{TryStreamExt, future};
use lakehead_connector::{Error, Result};
use lakehead_table::{
    Commit, DataFile, Operation, Purpose, Rewrite, TableLocation, VACUUMED, Values, commits,
};

use crate::history::History;
use crate::tiered_offset::OFFSET;

/// Some of the rows of one file.
pub(super) struct Piece {
    pub(super) file: DataFile,
    /// The positions of those rows, in ascending order, unless they are all.
    rows: Option<Vec<Range<u64>>>,
}

impl Piece {
    pub(super) fn whole(file: DataFile) -> Self {
        Self { file, rows: None }
    }

    /// The positions of the file's other rows, if it has any.
    pub(super) fn others(&self) -> Option<Arc<[u64]>> {
        let ranges = self.rows.as_ref()?;
        let starts = [0].into_iter().chain(ranges.iter().map(|range| range.end));
        let ends = ranges.iter().map(|range| range.start).chain(self.file.rows);
        Some(
            starts
                .zip(ends)
                .flat_map(|(start, end)| start..end)
                .collect(),
        )
    }
}

/// The commits after the version `from`, up to `to`. It is a conflict for one to have expired.
pub(super) async fn commits_between(history: &History, from: u64, to: u64) -> Result<Vec<Commit>> {
    let gone = |version| {
        Error::conflict(format!(
            "version {version} of {} is gone.",
            history.location().root
        ))
    };
    let found = commits(Arc::clone(&history.snapshot), from + 1..=to);
    found
        .and_then(|(version, commit)| future::ready(commit.ok_or_else(|| gone(version))))
        .try_collect()
        .await
}

/// The rows that `commits` have added, less those that the follower has `had` from the log before
/// `offset`. It is a conflict for a vacuum to have removed some.
pub(super) fn pieces_of(
    history: &History,
    commits: &[Commit],
    offset: u64,
    mut had: BTreeMap<Values, u64>,
) -> Result<Vec<Piece>> {
    let vacuumed = last_marker(commits, VACUUMED);
    let mut pieces = Vec::new();
    for commit in commits {
        if Some(commit.info.version) <= vacuumed {
            follow_merges(&mut pieces, &commit.moved);
            let gone: HashSet<_> = commit.leaving().map(|file| &file.path).collect();
            if let Some(Piece { file, .. }) =
                pieces.iter().find(|piece| gone.contains(&piece.file.path))
            {
                return Err(Error::conflict(format!(
                    "a vacuum has removed {}.",
                    file.path
                )));
            }
        }
        pieces.extend(
            tiered_rows(commit, &mut had)
                .into_iter()
                .chain(loaded(history, commit)),
        );
        // Release 0.1 deleted rows from the log without tiering them, so some may never come.
        if commit
            .markers
            .get(OFFSET)
            .is_some_and(|&tiered| tiered >= offset)
        {
            had.clear();
        }
    }
    Ok(pieces)
}

pub(super) fn last_marker(commits: &[Commit], name: &str) -> Option<u64> {
    commits
        .iter()
        .filter_map(|commit| commit.markers.get(name).copied())
        .max()
}

/// The files in which a commit added rows that were never in the log.
pub(super) fn loaded(history: &History, commit: &Commit) -> Vec<Piece> {
    let new: Vec<_> = commit
        .added
        .iter()
        .filter(|file| !matches!(file.purpose(), Some(Purpose::Tier | Purpose::Merge)))
        .collect();
    let is_restore = matches!(commit.operation, Operation::Restore(_));
    let rewrites = !commit.markers.contains_key(OFFSET) && !commit.removed.is_empty();
    if !is_restore && !rewrites {
        return new.into_iter().cloned().map(Piece::whole).collect();
    }
    if is_restore || !new.is_empty() {
        let (TableLocation { root, cx, .. }, info) = (history.location(), &commit.info);
        cx.warn(format!(
                "version {} of {root} ({}) rewrote rows. Its new rows cannot be told from its old ones, so the stream has none of them.",
                info.version, info.operation
            ));
    }
    Vec::new()
}

/// The rows that a commit has tiered, less those that the follower has `had` from the log. Each
/// partition's rows keep their order when they are tiered, so those are its first.
fn tiered_rows(commit: &Commit, had: &mut BTreeMap<Values, u64>) -> Vec<Piece> {
    let is_restore = matches!(commit.operation, Operation::Restore(_));
    let tiered = commit
        .added
        .iter()
        .filter(|file| file.purpose() == Some(Purpose::Tier) && !is_restore);
    let rest = |file: &DataFile| {
        let (rows, had) = (
            file.rows.unwrap_or(0),
            had.entry(file.partition.clone()).or_default(),
        );
        let skipped = rows.min(*had);
        *had -= skipped;
        (skipped < rows).then(|| Piece {
            file: file.clone(),
            rows: (skipped > 0).then(|| Vec::from_iter(Some(skipped..rows))),
        })
    };
    tiered.filter_map(rest).collect()
}

/// Moves `pieces` to the files into which Lakehead has merged theirs. Within a partition, the new
/// files hold the rows of the old, one file after another.
fn follow_merges(pieces: &mut Vec<Piece>, moved: &Rewrite) {
    let partitions: BTreeSet<_> = moved
        .to
        .iter()
        .filter(|file| file.purpose() == Some(Purpose::Merge))
        .map(|file| &file.partition)
        .collect();
    for partition in partitions {
        let (Some(from), Some(to)) = (
            end_to_end(&moved.from, partition),
            end_to_end(&moved.to, partition),
        ) else {
            continue;
        };
        // Files of another writer's may spell the same partition differently.
        if from.last().map(|(_, span)| span.end) != to.last().map(|(_, span)| span.end) {
            continue;
        }
        let mut wanted = Vec::new();
        for (file, span) in from {
            for piece in pieces.extract_if(.., |piece| piece.file.path == file.path) {
                let rows = piece
                    .rows
                    .unwrap_or_else(|| Vec::from_iter(Some(0..span.end - span.start)));
                wanted.extend(
                    rows.into_iter()
                        .map(|range| span.start + range.start..span.start + range.end),
                );
            }
        }
        for (file, span) in to {
            let inside = |range: &Range<u64>| {
                range.start.clamp(span.start, span.end) - span.start
                    ..range.end.clamp(span.start, span.end) - span.start
            };
            let rows: Vec<_> = wanted
                .iter()
                .map(inside)
                .filter(|range| !range.is_empty())
                .collect();
            pieces.extend((!rows.is_empty()).then(|| Piece {
                file: file.clone(),
                rows: Some(rows),
            }));
        }
    }
}

/// The files of a partition, each with its rows' place among those of all, if every count is known.
fn end_to_end<'a>(
    files: &'a [DataFile],
    partition: &Values,
) -> Option<Vec<(&'a DataFile, Range<u64>)>> {
    let mut end = 0;
    let place = |file: &'a DataFile| {
        let start = end;
        end += file.rows?;
        Some((file, start..end))
    };
    files
        .iter()
        .filter(|file| file.partition == *partition)
        .map(place)
        .collect()
}
