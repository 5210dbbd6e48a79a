//! Whether the rows that were read of a table still hold, now that it may have been altered.

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use crate::catalog::{Part, SourceColumn, Table};

/// The table as it was read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub(crate) oid: u32,
    /// How many columns it had, and a hash of their numbers, names and types.
    pub(crate) columns: usize,
    pub(crate) hash: u64,
    /// A hash of the numbers of its files.
    pub(crate) files: u64,
    /// Changes when a column is altered.
    pub(crate) altered: u64,
    /// The highest oid among its partitions and the labels of its enums, and a hash of all those.
    pub(crate) newest_part: u32,
    pub(crate) parts: u64,
}

impl Table {
    /// The warning for a change that only a new copy can follow.
    pub(crate) fn untold(&self) -> String {
        format!(
            "the columns or partitions of {} have changed in a way that its log does not tell, so it is copied again.",
            self.name
        )
    }

    /// What a position keeps of it.
    pub(crate) fn shape(&self) -> Shape {
        Shape {
            oid: self.oid,
            columns: self.columns.len(),
            hash: hash(&self.columns),
            files: self.files,
            altered: alterations(&self.columns),
            newest_part: self.parts.last().map_or(0, |part| part.oid),
            parts: hash_of_parts(&self.parts),
        }
    }

    /// Whether the rows that were read of it in the shape `old` still hold: it has at most gained columns that they have no value in,
    /// and parts that they have no need of.
    pub(crate) fn extends(&self, old: &Shape) -> bool {
        let Some((known, added)) = self.columns.split_at_checked(old.columns) else {
            return false;
        };
        let are_empty = added.is_empty()
            || self.files == old.files && added.iter().all(|column| !column.fills_old_rows);
        // `ALTER COLUMN … USING` may give every row a new value, and leave the type as it was.
        let is_rewritten = self.files != old.files && alterations(known) != old.altered;
        let (old_parts, new_parts) = self.parts.split_at(
            self.parts
                .partition_point(|part| part.oid <= old.newest_part),
        );
        let has_same_rows = hash_of_parts(old_parts) == old.parts
            && new_parts.iter().all(|part| !part.may_bring_rows);
        self.oid == old.oid
            && hash(known) == old.hash
            && are_empty
            && !is_rewritten
            && has_same_rows
    }

    /// Whether it is the same table, with the same columns, key and parts.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (self.columns.len(), &self.key, &self.parts)
            == (other.columns.len(), &other.key, &other.parts)
            && self.extends(&other.shape())
    }
}

fn alterations(columns: &[SourceColumn]) -> u64 {
    columns.iter().map(|column| u64::from(column.altered)).sum()
}

fn hash_of_parts(parts: &[Part]) -> u64 {
    XxHash64::oneshot(
        0,
        String::from_iter(
            parts
                .iter()
                .map(|part| format!("{} {}\0", part.oid, part.state)),
        )
        .as_bytes(),
    )
}

/// Positions store it, so it never changes.
fn hash(columns: &[SourceColumn]) -> u64 {
    let mut text = String::new();
    for SourceColumn {
        number,
        name,
        kind: (oid, modifier),
        ..
    } in columns
    {
        let _ = write!(text, "{number} {oid} {modifier} {name}\0");
    }
    XxHash64::oneshot(0, text.as_bytes())
}
