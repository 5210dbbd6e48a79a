//! The log's rows become Parquet files, and the seam moves past them in the same commit.

use lakehead_connector::{PackedRows, Result};
use lakehead_delta::{Commit, DataFiles, FileAction};
use lakehead_store::blocking;

use super::TIERED;
use crate::fresh::Fresh;
use crate::history::{History, MAX_TRIES, flooded};
use crate::log::Log;
use crate::site::Site;
use crate::write::Writer;

/// What tiering moved.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tiered {
    /// The rows that history gained.
    pub rows: u64,
    /// The files that hold them.
    pub files: u64,
    pub(super) is_committed: bool,
}

impl Writer {
    /// Tiers the log if it is overdue, or if `even_early`.
    pub(super) async fn tier(&self, even_early: bool) -> Result<Tiered> {
        // Files stay good through others' commits, for as long as the seam stays.
        let mut written: Option<(u64, Fresh, Vec<FileAction>)> = None;
        let outcome = async {
            for _ in 0..MAX_TRIES {
                let history = self.latest().await?;
                if let Some((.., stale)) =
                    written.take_if(|(seam, ..)| *seam != history.seam.offset)
                {
                    self.site.discard(&stale).await;
                }
                let (_, fresh, files) = match &mut written {
                    Some(written) => written,
                    none => {
                        let fresh = Fresh::after(&history, &self.log).await?;
                        self.backlog.learn(history.seam.offset, &fresh);
                        if fresh.oldest.is_none() || !even_early && !self.backlog.is_overdue() {
                            return Ok(Tiered::default());
                        }
                        let files = write_tiered(&history, &self.log, &fresh).await?;
                        none.insert((history.seam.offset, fresh, files))
                    }
                };
                let positions = match fresh.positions.is_empty() {
                    true => None,
                    false => Some(
                        history
                            .positions()
                            .await?
                            .into_iter()
                            .chain(fresh.positions.clone())
                            .collect(),
                    ),
                };
                let mut commit = Commit::new("WRITE");
                commit.added.clone_from(files);
                let (end, tiered) = (
                    fresh.end,
                    Tiered {
                        rows: fresh.rows,
                        files: files.len() as u64,
                        is_committed: true,
                    },
                );
                let claim = history.commit(&self.log, commit, end, positions).await;
                written.take_if(|_| claim.keeps_files());
                if claim.into_won()? {
                    self.backlog.learn(
                        end,
                        &Fresh {
                            end,
                            ..Fresh::default()
                        },
                    );
                    return Ok(tiered);
                }
            }
            Err(flooded(&self.site))
        }
        .await;
        if let Some((.., unused)) = written {
            self.site.discard(&unused).await;
        }
        outcome
    }
}

/// Writes the rows of the partitions that `fresh` lists as files, which no commit names yet.
pub(crate) async fn write_tiered(
    history: &History,
    log: &Log,
    fresh: &Fresh,
) -> Result<Vec<FileAction>> {
    let Site {
        root, files, cx, ..
    } = history.site.as_ref();
    let mut files = DataFiles::new(root, history.schema(), TIERED, files, cx)?;
    let pour = async {
        for part in &fresh.parts {
            let (part, log, schema, size) = (
                part.clone(),
                log.clone(),
                history.schema().clone(),
                cx.batch_size(),
            );
            let read = move || {
                part.read(&log, &schema, size)?
                    .iter()
                    .map(PackedRows::to_columns)
                    .collect()
            };
            for batch in blocking::<Vec<_>>(read).await? {
                files.write(&batch).await?;
            }
        }
        Ok(())
    };
    match pour.await {
        Ok(()) => files.finish().await,
        Err(error) => {
            // What cannot be removed now goes once it is an orphan.
            let _ = files.discard().await;
            Err(error)
        }
    }
}
