//! Small files of a partition become one.

use futures::{StreamExt, stream};
use lakehead_connector::Result;
use lakehead_delta::{Commit, FileAction};

use super::MERGED;
use crate::history::{History, MAX_TRIES, flooded};
use crate::write::Writer;

/// A file of this size is left alone.
const LARGE_BYTES: u64 = 32 << 20;
/// The most that is merged into one file.
const MERGED_BYTES: u64 = 128 << 20;
/// Routine upkeep waits for this many files of like size, so that a row is rewritten few times.
const ROUTINE_FILES: usize = 8;
const MERGES_AT_ONCE: usize = 4;
/// A merge of more than this is heavy: it holds its file in memory, and takes seconds. Routine upkeep
/// does one at a turn, so that neither a stream's tiering nor a job's end waits for them all.
const HEAVY_BYTES: u64 = 16 << 20;
const MERGES_PER_COMMIT: usize = 256;

/// What compaction did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compacted {
    /// The small files that were merged.
    pub merged: u64,
    /// The files that they became.
    pub written: u64,
    /// The files and segments that were removed, their retention being over.
    pub removed: u64,
}

struct Merge<'a> {
    inputs: &'a [FileAction],
    output: FileAction,
}

impl Writer {
    pub(super) async fn compact(&self, history: &History, is_thorough: bool) -> Result<Compacted> {
        let files = history.delta.files().await?;
        let (mut heavy, mut sets): (Vec<_>, Vec<_>) = files
            .values()
            .flat_map(|it| choose(it, is_thorough))
            .partition(|it| !is_thorough && bytes_of(it) > HEAVY_BYTES);
        if !heavy.is_empty() {
            // Each has its turn, so one that always fails does not hold the others up.
            sets.push(heavy.swap_remove(history.delta.version() as usize % heavy.len()));
        }
        let mut compacted = Compacted::default();
        for sets in sets.chunks(MERGES_PER_COMMIT) {
            let merge = |index: usize| async move {
                let inputs = &sets[index][..];
                history
                    .delta
                    .merge(inputs, history.schema(), MERGED, &self.site.cx)
                    .await
                    .map(|output| Merge { inputs, output })
            };
            let outcomes: Vec<_> = stream::iter(0..sets.len())
                .map(merge)
                .buffered(MERGES_AT_ONCE)
                .collect()
                .await;
            // A partition that cannot be read does not hold the others up.
            let failure = outcomes.iter().find_map(|it| it.as_ref().err().cloned());
            let mut merges: Vec<_> = outcomes.into_iter().flatten().collect();
            let committed = self.commit_merges(&mut merges, &mut compacted).await;
            self.site
                .discard(&merges.into_iter().map(|it| it.output).collect::<Vec<_>>())
                .await;
            committed.and(failure.map_or(Ok(()), Err))?;
        }
        if !heavy.is_empty() {
            self.backlog.come_back();
        }
        Ok(compacted)
    }

    /// Commits the merges whose inputs are all still current. Those that no commit can name stay
    /// in `merges`.
    async fn commit_merges(
        &self,
        merges: &mut Vec<Merge<'_>>,
        compacted: &mut Compacted,
    ) -> Result<()> {
        for _ in 0..MAX_TRIES {
            let history = self.latest().await?;
            let (files, keys) = (history.delta.files().await?, history.schema().keys());
            let is_current = |input: &FileAction| {
                files
                    .get(&input.values(keys))
                    .is_some_and(|it| it.iter().any(|file| file.is_same(input)))
            };
            let current: Vec<_> = merges
                .extract_if(.., |it| it.inputs.iter().all(is_current))
                .collect();
            if current.is_empty() {
                return Ok(());
            }
            let mut commit = Commit::new("OPTIMIZE");
            commit.removed = current.iter().flat_map(|it| it.inputs).cloned().collect();
            commit.added = current.iter().map(|it| it.output.clone()).collect();
            let (merged, written) = (commit.removed.len() as u64, commit.added.len() as u64);
            let claim = history
                .commit(&self.log, commit, history.seam.offset, None)
                .await;
            if !claim.keeps_files() {
                merges.extend(current);
            }
            if claim.into_won()? {
                compacted.merged += merged;
                compacted.written += written;
                return Ok(());
            }
        }
        Err(flooded(&self.site))
    }
}

fn bytes_of(files: &[FileAction]) -> u64 {
    files.iter().map(FileAction::size).sum()
}

/// The sets of one partition's files that are each worth merging.
fn choose(files: &[FileAction], is_thorough: bool) -> Vec<Vec<FileAction>> {
    // A file is written again under a path that other tools can remove.
    if files.iter().any(FileAction::is_misspelt) {
        let misspelt = files.iter().filter(|file| file.is_misspelt());
        return misspelt.map(|file| vec![file.clone()]).collect();
    }
    let is_candidate =
        |it: &&FileAction| it.size() < LARGE_BYTES || is_thorough && it.has_deleted_rows();
    let mut small: Vec<_> = files.iter().filter(is_candidate).collect();
    if !is_thorough {
        small.sort_by_key(|it| it.size());
        // A file that outweighs all the smaller ones waits until they have caught up.
        let mut total: u64 = small.iter().map(|it| it.size()).sum();
        while let Some(largest) = small.pop_if(|it| it.size() * 2 > total) {
            total -= largest.size();
        }
        if small.len() < ROUTINE_FILES {
            return Vec::new();
        }
    }
    // Rows that came at about the same time stay together, which keeps statistics sharp.
    small.sort_by_key(|it| super::sweep::start_of(it));
    let (mut sets, mut bytes) = (Vec::<Vec<FileAction>>::new(), 0);
    for file in small {
        bytes += file.size();
        match sets.last_mut() {
            Some(set) if bytes <= MERGED_BYTES => set.push(file.clone()),
            _ => {
                bytes = file.size();
                sets.push(vec![file.clone()]);
            }
        }
    }
    sets.retain(|it| it.len() > 1 || it[0].has_deleted_rows());
    sets
}
