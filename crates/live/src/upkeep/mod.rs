//! What keeps a table fast and small: tiering, compaction, checkpoints and removal.

mod compact;
mod keeper;
mod sweep;
mod tier;

use lakehead_connector::Result;
use lakehead_store::blocking;

pub use self::compact::Compacted;
pub(crate) use self::keeper::{Backlog, Keeper};
pub(crate) use self::sweep::{check_young, start_of};
pub use self::tier::Tiered;
pub(crate) use self::tier::write_tiered;
use crate::history::History;
use crate::write::Writer;

/// What the names of data files start with: those that hold rows from the log,
pub(crate) const TIERED: &str = "lakehead-tier-";
/// those of a bulk load,
pub(crate) const LOADED: &str = "lakehead-load-";
/// and those that compaction wrote.
pub(crate) const MERGED: &str = "lakehead-merge-";

/// A checkpoint is written once this many commits follow the last.
const CHECKPOINT_INTERVAL: u64 = 10;

/// How much is asked for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effort {
    /// What is overdue, unless another process is at it.
    Routine,
    /// Every row is tiered, and the rest is routine.
    Tier,
    /// Nothing is tiered. All that can be merged is, and the whole table is searched for orphans.
    Compact,
}

impl Writer {
    pub(crate) async fn upkeep(&self, effort: Effort) -> Result<(Tiered, Compacted)> {
        let log = self.log.clone();
        let Some(_lock) = blocking(move || log.lock_upkeep(effort != Effort::Routine)).await?
        else {
            self.backlog.postpone();
            return Ok(Default::default());
        };
        let has_commits = self.backlog.take_commits();
        let tiered = match effort {
            Effort::Compact => Tiered::default(),
            _ => self.tier(effort == Effort::Tier).await?,
        };
        if effort == Effort::Routine && !has_commits && !tiered.is_committed {
            return Ok(Default::default());
        }
        let mut history = self.latest().await?;
        let mut compacted = self.compact(&history, effort == Effort::Compact).await?;
        if compacted.written > 0 {
            history = self.latest().await?;
        }
        if history.delta.commits_since_checkpoint() >= CHECKPOINT_INTERVAL {
            history.delta.checkpoint().await?;
        }
        compacted.removed = self.sweep(&history, effort == Effort::Compact).await?;
        Ok((tiered, compacted))
    }

    /// The latest history, if this writer may still commit to it.
    async fn latest(&self) -> Result<History> {
        let history = History::load(&self.site).await?;
        history.delta.check_writable()?;
        history.check_current(&self.log).map(|()| history)
    }
}
