//! What keeps a live table fast and small: tiering, compaction, checkpoints and vacuum, in turn.

mod background;
mod vacuum;

use std::sync::Arc;
use std::time::{Duration, Instant};

use lakehead_connector::{Compacted, ErrorKind, Result, Vacuum};
use lakehead_store::blocking;
use lakehead_table::{Effort, TableLocation, compact};

pub(crate) use self::background::Background;
use crate::Tiered;
use crate::write::{Tiering, Writer};

/// How much is asked for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Goal {
    /// What is overdue, unless another process is at it.
    Routine,
    /// Every row is tiered, and the rest is routine.
    Tier,
    /// Nothing is tiered. All that can be merged is, and the whole table is searched for orphans.
    Compact,
}

impl Writer {
    pub(crate) async fn maintain(self: &Arc<Self>, goal: Goal) -> Result<(Tiered, Compacted)> {
        let log = self.log.clone();
        let Some(_lock) = blocking(move || log.lock_maintenance(goal != Goal::Routine)).await?
        else {
            self.backlog.postpone();
            return Ok(Default::default());
        };
        let has_commits = self.backlog.take_commits();
        let tiered = match goal {
            Goal::Routine => self.tier(Tiering::IfOverdue).await?,
            Goal::Tier => self.tier(Tiering::All).await?,
            Goal::Compact => Tiered::default(),
        };
        if goal == Goal::Routine && !has_commits && !tiered.is_committed {
            return Ok(Default::default());
        }
        let (is_thorough, mut history) = (goal == Goal::Compact, self.latest().await?);
        let effort = match goal {
            Goal::Compact => Effort::Thorough,
            // Heavy merges would take cores from a load that is still coming in.
            Goal::Routine if self.backlog.is_loading() => Effort::Light,
            Goal::Routine | Goal::Tier => Effort::Routine,
        };
        let (mut compacted, has_more) =
            compact(&self.table(), Arc::clone(&history.snapshot), effort).await?;
        if has_more {
            self.backlog.come_back();
        }
        if compacted.written > 0 {
            history = self.latest().await?;
        }
        Arc::clone(&history.snapshot)
            .checkpoint(is_thorough)
            .await?;
        compacted.removed = match self
            .vacuum(&history, is_thorough.then(Vacuum::default), false)
            .await
        {
            // It gives way to a restore, or to another vacuum.
            Err(error) if *error.kind() == ErrorKind::Conflict => 0,
            outcome => outcome?.len() as u64,
        };
        Ok((tiered, compacted))
    }

    /// Does what is due now. A failure is a warning, since every row is safe where it is.
    pub(crate) async fn maintain_if_due(self: &Arc<Self>) {
        if self.backlog.wait() != Some(Duration::ZERO) {
            return;
        }
        let (started, outcome) = (Instant::now(), self.maintain(Goal::Routine).await);
        self.backlog.note_run(started.elapsed(), outcome.is_err());
        if let Err(error) = outcome {
            let TableLocation { root, cx, .. } = self.format.location();
            cx.warn(format!(
                "the maintenance of {root} failed, and will be tried again: {error}"
            ));
        }
    }
}
