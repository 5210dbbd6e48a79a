//! Knows when maintenance is due, without any I/O.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use lakehead_connector::Maintenance;
use tokio::sync::Notify;

use crate::log_rows::LogRows;
use crate::settings::Settings;

/// How long maintenance rests when another process is at it, or may want to be,
const BUSY_PAUSE: Duration = Duration::from_millis(500);
/// and when it has failed.
const FAILURE_PAUSE: Duration = Duration::from_secs(10);

/// Two commits within this time are a load.
const LOAD_SPAN: Duration = Duration::from_secs(2);

/// What one writer believes is waiting. Another may have seen to it, so maintenance looks again first.
pub(crate) struct Backlog {
    settings: Settings,
    known: Mutex<Known>,
    pub(crate) changed: Notify,
}

#[derive(Default)]
struct Known {
    tiered: u64,
    end: u64,
    /// When the oldest frame that is not tiered was written.
    oldest: Option<SystemTime>,
    /// Whether this writer has committed to history since its last maintenance, or left merges for later.
    has_commits: bool,
    /// When it made its last two commits of rows straight to history.
    loaded: [Option<SystemTime>; 2],
    not_before: Option<SystemTime>,
    /// Its routine runs so far.
    done: Maintenance,
}

impl Backlog {
    pub(crate) fn new(settings: Settings) -> Self {
        Self {
            settings,
            known: Mutex::default(),
            changed: Notify::new(),
        }
    }

    /// The log is tiered up to `tiered`, and `rows` follow.
    pub(crate) fn learn(&self, tiered: u64, rows: &LogRows) {
        self.update(|known| {
            if tiered >= known.tiered {
                known.end = known.end.max(rows.end);
                known.tiered = tiered;
                known.oldest = rows
                    .oldest
                    .or((known.end > rows.end && !rows.meets_intent).then(SystemTime::now));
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
        self.update(|known| {
            known.has_commits = true;
            known.loaded = [known.loaded[1], Some(SystemTime::now())];
        });
    }

    /// Whether this writer's commits to history are coming in quick succession.
    pub(crate) fn is_loading(&self) -> bool {
        self.known().loaded[0].is_some_and(|time| time + LOAD_SPAN > SystemTime::now())
    }

    pub(crate) fn take_commits(&self) -> bool {
        std::mem::take(&mut self.known().has_commits)
    }

    pub(crate) fn postpone(&self) {
        self.known().not_before = Some(SystemTime::now() + BUSY_PAUSE);
    }

    pub(crate) fn note_run(&self, time: Duration, has_failed: bool) {
        let mut known = self.known();
        known.done.runs += 1;
        known.done.time += time;
        if has_failed {
            known.done.failures += 1;
            known.not_before = Some(SystemTime::now() + FAILURE_PAUSE);
        }
    }

    pub(crate) fn report(&self) -> Maintenance {
        let known = self.known();
        let mut report = known.done;
        (report.log_bytes, report.log_since) =
            (known.end.saturating_sub(known.tiered), known.oldest);
        report
    }

    /// Maintenance has left work for its next turn.
    pub(crate) fn come_back(&self) {
        self.postpone();
        self.update(|known| known.has_commits = true);
    }

    /// Whether the log should be tiered.
    pub(crate) fn is_overdue(&self) -> bool {
        self.known()
            .tiering_time(&self.settings)
            .is_some_and(|time| time <= SystemTime::now())
    }

    /// How long it is until there is anything to do, if ever.
    pub(crate) fn wait(&self) -> Option<Duration> {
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
        match self.end.saturating_sub(self.tiered) >= settings.tier_size {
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
        Some(self.not_before.map_or(due, |earliest| earliest.max(due)))
    }
}
