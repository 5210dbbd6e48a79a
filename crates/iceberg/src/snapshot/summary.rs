//! A snapshot's summary, in the words that other engines read.

use std::collections::BTreeMap;

use lakehead_table::{Change, Operation};

use crate::manifest::{Content, Listed, Status};
use crate::metadata::SnapshotEntry;

/// What a summary counts: the name of its total, and of what a snapshot has added and removed of it.
const COUNTS: [[&str; 3]; 6] = [
    ["total-data-files", "added-data-files", "deleted-data-files"],
    [
        "total-delete-files",
        "added-delete-files",
        "removed-delete-files",
    ],
    ["total-files-size", "added-files-size", "removed-files-size"],
    ["total-records", "added-records", "deleted-records"],
    [
        "total-position-deletes",
        "added-position-deletes",
        "removed-position-deletes",
    ],
    [
        "total-equality-deletes",
        "added-equality-deletes",
        "removed-equality-deletes",
    ],
];

/// How much of each a snapshot has added, and how much it has removed.
pub(super) struct Tally([[u64; 2]; COUNTS.len()]);

impl Tally {
    pub(super) fn of(entries: &[Listed]) -> Self {
        let mut tally = [[0; 2]; COUNTS.len()];
        for entry in entries
            .iter()
            .filter(|entry| entry.status != Status::Existing)
        {
            for (count, amount) in [
                (usize::from(entry.content != Content::Data), 1),
                (2, entry.size),
                (3 + entry.content as usize, entry.rows),
            ] {
                tally[count][usize::from(entry.status == Status::Deleted)] += amount;
            }
        }
        Self(tally)
    }
}

pub(super) fn summary(
    change: &Change,
    Tally(tally): &Tally,
    parent: Option<&SnapshotEntry>,
) -> BTreeMap<String, String> {
    let operation = match (&change.operation, tally[0], tally[1]) {
        (Operation::Optimize, ..) => "replace",
        (Operation::Restore(_), ..) => "overwrite",
        (_, [_, 0], [0, 0]) => "append",
        (_, [0, _], _) => "delete",
        _ => "overwrite",
    };
    let words = [
        ("operation", operation),
        ("engine-name", "Lakehead"),
        ("engine-version", env!("CARGO_PKG_VERSION")),
    ];
    let mut summary = BTreeMap::from(words.map(|(name, word)| (name.to_owned(), word.to_owned())));
    for (names, &[added, removed]) in COUNTS.into_iter().zip(tally) {
        let before = parent.map_or(Some(0), |parent| {
            parent.summary.get(names[0])?.parse::<u64>().ok()
        });
        let counts = [
            before.and_then(|before| before.checked_add(added)?.checked_sub(removed)),
            (added > 0).then_some(added),
            (removed > 0).then_some(removed),
        ];
        summary.extend(
            names
                .into_iter()
                .zip(counts)
                .filter_map(|(name, count)| Some((name.to_owned(), count?.to_string()))),
        );
    }
    summary
}
