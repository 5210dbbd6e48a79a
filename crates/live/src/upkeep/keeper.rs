//! Knows when upkeep is due without any I/O, and does it in the background.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use tokio::sync::Notify;
use tokio::task::JoinHandle;

use super::Effort;
use crate::fresh::Fresh;
use crate::settings::Settings;
use crate::write::Writer;

/// How long upkeep rests when another process is at it, or may want to be,
const BUSY_PAUSE: Duration = Duration::from_millis(500);
/// and when it has failed.
const FAILURE_PAUSE: Duration = Duration::from_secs(10);

/// What one writer believes is waiting. Another may have seen to it, so upkeep looks again first.
pub(crate) struct Backlog {
    settings: Settings,
    known: Mutex<Known>,
    changed: Notify,
}

#[derive(Default)]
struct Known {
    seam: u64,
    end: u64,
    /// When the oldest frame past the seam was written.
    oldest: Option<SystemTime>,
    /// Whether this writer has committed to history since its last upkeep, or left merges for later.
    has_commits: bool,
    not_before: Option<SystemTime>,
}

impl Backlog {
    pub(crate) fn new(settings: Settings) -> Self {
        Self {
            settings,
            known: Mutex::default(),
            changed: Notify::new(),
        }
    }

    /// The seam is at `seam`, and `fresh` follows it.
    pub(crate) fn learn(&self, seam: u64, fresh: &Fresh) {
        self.update(|known| {
            if seam >= known.seam {
                known.end = known.end.max(fresh.end);
                known.seam = seam;
                known.oldest = fresh
                    .oldest
                    .or((known.end > fresh.end && !fresh.meets_intent).then(SystemTime::now));
            }
        });
    }

    /// This writer has just appended a frame, which ends at `end`.
    pub(crate) fn add(&self, end: u64, written: SystemTime) {
        self.update(|known| {
            known.end = end;
            known.oldest.get_or_insert(written);
        });
    }

    pub(crate) fn note_commit(&self) {
        self.update(|known| known.has_commits = true);
    }

    pub(super) fn take_commits(&self) -> bool {
        std::mem::take(&mut self.known().has_commits)
    }

    pub(super) fn postpone(&self) {
        self.known().not_before = Some(SystemTime::now() + BUSY_PAUSE);
    }

    /// Upkeep has left work for its next turn.
    pub(super) fn come_back(&self) {
        self.postpone();
        self.note_commit();
    }

    /// Whether the log should be tiered.
    pub(super) fn is_overdue(&self) -> bool {
        self.known()
            .tiering_time(&self.settings)
            .is_some_and(|it| it <= SystemTime::now())
    }

    /// How long it is until there is anything to do, if ever.
    fn wait(&self) -> Option<Duration> {
        let due = self.known().time(&self.settings)?;
        Some(due.duration_since(SystemTime::now()).unwrap_or_default())
    }

    fn update(&self, change: impl FnOnce(&mut Known)) {
        let mut known = self.known();
        let before = known.time(&self.settings);
        change(&mut known);
        if known.time(&self.settings) != before {
            self.changed.notify_one();
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Known {
    fn tiering_time(&self, settings: &Settings) -> Option<SystemTime> {
        match self.end.saturating_sub(self.seam) >= settings.tier_size {
            true => self.oldest.map(|_| SystemTime::UNIX_EPOCH),
            false => self.oldest?.checked_add(settings.tier_age),
        }
    }

    fn time(&self, settings: &Settings) -> Option<SystemTime> {
        let due = if self.has_commits {
            SystemTime::UNIX_EPOCH
        } else {
            self.tiering_time(settings)?
        };
        Some(self.not_before.map_or(due, |it| it.max(due)))
    }
}

impl Writer {
    /// Does what is due now. A failure is a warning, since every row is safe where it is.
    pub(crate) async fn keep_up(&self) {
        if self.backlog.wait() == Some(Duration::ZERO)
            && let Err(error) = self.upkeep(Effort::Routine).await
        {
            let root = &self.site.root;
            self.site.cx.warn(format!(
                "the upkeep of {root} failed, and will be tried again: {error}"
            ));
            self.backlog.known().not_before = Some(SystemTime::now() + FAILURE_PAUSE);
        }
    }
}

/// A task that does a writer's upkeep as it falls due. Dropping it cuts that off, which is as safe
/// as a crash.
pub(crate) struct Keeper(JoinHandle<()>);

impl Keeper {
    pub(crate) fn start(writer: &Arc<Writer>) -> Self {
        let writer = Arc::clone(writer);
        Self(tokio::spawn(async move {
            loop {
                writer.keep_up().await;
                let wait = writer.backlog.wait().unwrap_or(Duration::MAX);
                // Either way, it is time to look again.
                let _ = tokio::time::timeout(wait, writer.backlog.changed.notified()).await;
            }
        }))
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.0.abort();
    }
}
