//! Small files of a partition become one.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{Compacted, Partition, Result, Row};

use crate::write::merge_files;
use crate::{DataFile, Operation, Rewrite, TableFormat, Transaction, VersionedSnapshot, all_files};

/// A file of this size is left alone.
const LARGE_BYTES: u64 = 32 << 20;
/// The most that is merged into one file.
const MERGED_BYTES: u64 = 128 << 20;
/// Routine compaction waits for this many files of like size, so that a row is rewritten few times.
const ROUTINE_FILES: usize = 8;
/// With this many, even a busy writer merges them.
const URGENT_FILES: usize = 32;
const MERGES_AT_ONCE: usize = 4;
/// A merge of more than this is heavy: it holds its file in memory, and takes seconds. Routine compaction
/// does one at a turn, so that neither a stream's tiering nor a job's end waits for them all.
const HEAVY_BYTES: u64 = 16 << 20;
const MERGES_PER_COMMIT: usize = 256;

/// How much compaction is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// What is overdue and light, for a writer that is busy. A heavy merge waits until it is long overdue.
    Light,
    /// What is overdue, in a bounded time.
    Routine,
    /// All that can be merged.
    Thorough,
}

/// Merges small files of `base`. Returns what it did, and whether it has left some for another turn.
pub async fn compact(
    table: &dyn TableFormat,
    base: Arc<dyn VersionedSnapshot>,
    effort: Effort,
) -> Result<(Compacted, bool)> {
    let (schema, mut partitions) = (&base.metadata().schema, BTreeMap::<_, Vec<_>>::new());
    let mut files = all_files(&base);
    while let Some(some) = files.try_next().await? {
        // Writers differ in how they spell a value.
        let spelled: Vec<_> = some
            .iter()
            .map(|file| Partition::new(file.partition.clone()))
            .collect();
        let typed = Row::from_columns(&Partition::to_columns(&spelled, schema.keys())?)?;
        for (file, values) in some.into_iter().zip(typed) {
            let hidden = file.partition.get(schema.keys().len()..);
            partitions
                .entry(format!("{values:?}{hidden:?}"))
                .or_default()
                .push(file);
        }
    }
    let is_heavy = |set: &Vec<DataFile>| {
        effort != Effort::Thorough && set.iter().map(|file| file.size).sum::<u64>() > HEAVY_BYTES
    };
    let sets = partitions
        .into_values()
        .flat_map(|files| choose(base.as_ref(), files, effort));
    let (mut heavy, mut sets): (Vec<_>, Vec<_>) = sets.partition(is_heavy);
    let mut counts = BTreeMap::<_, usize>::new();
    for file in heavy.iter().flatten() {
        *counts.entry(file.partition.clone()).or_default() += 1;
    }
    let is_due = |&index: &usize| {
        effort == Effort::Routine || counts[&heavy[index][0].partition] >= URGENT_FILES
    };
    let due: Vec<_> = (0..heavy.len()).filter(is_due).collect();
    if !due.is_empty() {
        // Each has its turn, so one that always fails does not hold the others up.
        sets.push(heavy.swap_remove(due[base.metadata().version as usize % due.len()]));
    }
    Ok((rewrite(table, &base, &sets).await?, !heavy.is_empty()))
}

/// Makes one file of each set of `base`'s, unless another writer changes one of those first.
pub(super) async fn rewrite(
    table: &dyn TableFormat,
    base: &Arc<dyn VersionedSnapshot>,
    sets: &[Vec<DataFile>],
) -> Result<Compacted> {
    let (layout, mut compacted) = (
        base.layout_of(&base.metadata().schema)?,
        Compacted::default(),
    );
    for sets in sets.chunks(MERGES_PER_COMMIT) {
        let merges: Vec<_> = sets
            .iter()
            .map(|from| merge_files(base, from, &layout))
            .collect();
        let outcomes: Vec<_> = stream::iter(merges)
            .buffered(MERGES_AT_ONCE)
            .collect()
            .await;
        // A partition that cannot be read does not hold the others up.
        let failure = outcomes
            .iter()
            .find_map(|outcome| outcome.as_ref().err().cloned());
        let rewrite = |(from, to): (&Vec<_>, Result<_>)| {
            Some(Rewrite {
                from: from.clone(),
                to: vec![to.ok()?],
            })
        };
        let mut transaction = Transaction::new(table, Arc::clone(base) as _, Operation::Optimize);
        transaction.change.rewrites = sets.iter().zip(outcomes).filter_map(rewrite).collect();
        for rewrite in transaction
            .commit()
            .await?
            .into_iter()
            .flat_map(|(_, change)| change.rewrites)
        {
            compacted.merged += rewrite.from.len() as u64;
            compacted.written += 1;
        }
        failure.map_or(Ok(()), Err)?;
    }
    Ok(compacted)
}

/// The sets of one partition's files that are each worth merging.
fn choose(
    base: &dyn VersionedSnapshot,
    mut files: Vec<DataFile>,
    effort: Effort,
) -> Vec<Vec<DataFile>> {
    let is_due = |file: &DataFile| match (effort, &file.deletes) {
        // It is read for more rows that are deleted than for others.
        (Effort::Routine, Some(deletes))
            if Some(deletes.rows) > file.rows && file.size >= LARGE_BYTES =>
        {
            true
        }
        _ => base.must_rewrite(file),
    };
    if files.iter().any(is_due) {
        return files
            .into_iter()
            .filter(is_due)
            .map(|file| vec![file])
            .collect();
    }
    files.retain(|file| {
        file.size < LARGE_BYTES || effort == Effort::Thorough && file.deletes.is_some()
    });
    if effort != Effort::Thorough {
        keep_alike(&mut files, |file| file.size);
        if files.len() < ROUTINE_FILES {
            return Vec::new();
        }
    }
    // Rows that came at about the same time stay together, which keeps statistics sharp.
    files.sort_by(|a, b| a.age().cmp(&b.age()));
    let (mut sets, mut bytes) = (Vec::<Vec<DataFile>>::new(), 0);
    for file in files {
        bytes += file.size;
        match sets.last_mut() {
            Some(set) if bytes <= MERGED_BYTES => set.push(file),
            _ => {
                bytes = file.size;
                sets.push(vec![file]);
            }
        }
    }
    sets.retain(|set| set.len() > 1 || set[0].deletes.is_some());
    sets
}

/// Leaves those of some small things that are of like size. One that outweighs all the smaller ones waits until they have caught up.
pub fn keep_alike<T>(all: &mut Vec<T>, size: impl Fn(&T) -> u64) {
    all.sort_by_key(&size);
    let mut total: u64 = all.iter().map(&size).sum();
    while let Some(largest) = all.pop_if(|one| size(one) * 2 > total) {
        total -= size(&largest);
    }
}
