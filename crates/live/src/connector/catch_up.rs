//! The rows of some commits, found in history's files, for a follower whose part of the log is gone.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use lakehead_connector::{Error, Result};
use lakehead_table::{Commit, DataFile, Operation, Pick, Purpose, Rewrite, VACUUMED, Values};

use crate::tiered_offset::{LAST_ROW, OFFSET};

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

    pub(super) fn pick(&self) -> Pick {
        match &self.rows {
            Some(ranges) => Pick::Only(ranges.iter().cloned().flatten().collect()),
            None => Pick::Live,
        }
    }
}

/// The rows that `commits` have added, less those that the follower has `had` from the log before
/// `offset`. Each commit that changes rows follows those that came before it. It is a conflict for a
/// vacuum to have removed some.
pub(super) fn pieces_of(
    commits: &[Commit],
    offset: u64,
    mut had: BTreeMap<Values, u64>,
) -> Result<Vec<(Vec<Piece>, Option<Commit>)>> {
    let vacuumed = last_marker(commits, VACUUMED);
    let mut runs = vec![(Vec::new(), None)];
    for commit in commits {
        if commit.is_forgotten {
            // Whatever it has tiered, the follower must have had, and nothing beyond.
            let [last_row, tiered] =
                [LAST_ROW, OFFSET].map(|name| commit.markers.get(name).copied().unwrap_or(0));
            match (last_row..=tiered).contains(&offset) {
                true => continue,
                false => {
                    return Err(Error::conflict(format!(
                        "version {} has expired.",
                        commit.version
                    )));
                }
            }
        }
        for (pieces, _) in runs.iter_mut().filter(|_| Some(commit.version) <= vacuumed) {
            follow_merges(pieces, &commit.moved);
            let gone = commit.gone();
            if let Some(Piece { file, .. }) =
                pieces.iter().find(|piece| gone.contains(&piece.file.path))
            {
                return Err(Error::conflict(format!(
                    "a vacuum has removed {}.",
                    file.path
                )));
            }
        }
        if let Some((pieces, change)) = runs.last_mut() {
            pieces.extend(
                tiered_rows(commit, &mut had)
                    .into_iter()
                    .chain(loaded(commit)),
            );
            *change = commit.changes_rows().then(|| without_tiered(commit));
        }
        runs.extend(commit.changes_rows().then(|| (Vec::new(), None)));
        // Release 0.1 deleted rows from the log without tiering them, so some may never come.
        if commit
            .markers
            .get(OFFSET)
            .is_some_and(|&tiered| tiered >= offset)
        {
            had.clear();
        }
    }
    Ok(runs)
}

pub(super) fn last_marker(commits: &[Commit], name: &str) -> Option<u64> {
    commits
        .iter()
        .filter_map(|commit| commit.markers.get(name).copied())
        .max()
}

/// The files in which a commit that changes no row added some that were never in the log.
pub(super) fn loaded(commit: &Commit) -> Vec<Piece> {
    let is_new = |file: &&DataFile| {
        !commit.changes_rows() && !matches!(file.purpose(), Some(Purpose::Tier | Purpose::Merge))
    };
    commit
        .added
        .iter()
        .filter(is_new)
        .cloned()
        .map(Piece::whole)
        .collect()
}

/// A commit that changes rows, without any that it has tiered on the way.
pub(super) fn without_tiered(commit: &Commit) -> Commit {
    let mut changes = commit.clone();
    changes.added.retain(|file| !is_tiered(commit, file));
    changes
}

/// Whether a commit has brought the rows of one of its files from the log.
fn is_tiered(commit: &Commit, file: &DataFile) -> bool {
    file.purpose() == Some(Purpose::Tier)
        && file.deletes.is_none()
        && !matches!(commit.operation, Operation::Restore(_))
}

/// The rows that a commit has tiered, less those that the follower has `had` from the log. Each
/// partition's rows keep their order when they are tiered, so those are its first.
fn tiered_rows(commit: &Commit, had: &mut BTreeMap<Values, u64>) -> Vec<Piece> {
    let tiered = commit.added.iter().filter(|file| is_tiered(commit, file));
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
