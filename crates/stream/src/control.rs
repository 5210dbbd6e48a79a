//! A running job as others see it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use lakehead_connector::{Lag, Maintenance};
use tokio::sync::watch;

/// Watches a job, and stops it. Clones are of the same job.
#[derive(Clone, Debug, Default)]
pub struct Control {
    stop: watch::Sender<bool>,
    progress: Arc<Mutex<Progress>>,
    vitals: Arc<Mutex<Vitals>>,
}

/// What a job has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The records that it has read, committed or not.
    pub records: u64,
    /// The rows that it has committed.
    pub rows: u64,
    /// The records that it has set aside in those commits.
    pub rejected: u64,
    /// Its commits.
    pub epochs: u64,
    /// How far it is behind, if its source can tell.
    pub lag: Option<Lag>,
}

/// What an operator wants to know besides.
#[derive(Clone, Copy, Debug, Default)]
#[doc(hidden)]
pub struct Vitals {
    /// What it is doing.
    pub health: Health,
    /// How often it has failed, and was started again.
    pub restarts: u64,
    /// How many commits took up to each of [`Vitals::COMMIT_SECONDS`], and longer than the one before.
    pub commits: [u64; Self::COMMIT_SECONDS.len()],
    /// How long they took together.
    pub commit_time: Duration,
    /// When the last one ended.
    pub last_commit: Option<SystemTime>,
    /// That of the table, since the job was last planned.
    pub maintenance: Option<Maintenance>,
}

/// What a job is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[doc(hidden)]
pub enum Health {
    /// It is opening its source for the first time.
    #[default]
    Starting,
    /// It reads.
    Running,
    /// A server that it needs is out of reach.
    Waiting,
    /// It has met an error.
    Failed,
    /// Its source has ended, or it was stopped.
    Finished,
}

impl Vitals {
    /// The bounds of the buckets of `commits`.
    pub const COMMIT_SECONDS: [f64; 10] = [
        0.0025,
        0.01,
        0.025,
        0.1,
        0.25,
        1.0,
        2.5,
        10.0,
        60.0,
        f64::MAX,
    ];

    pub(crate) fn note_commit(&mut self, time: Duration) {
        self.commits[Self::COMMIT_SECONDS.partition_point(|&bound| bound < time.as_secs_f64())] +=
            1;
        self.commit_time += time;
        self.last_commit = Some(SystemTime::now());
    }
}

impl Control {
    /// For a job that has not started.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks the job to finish its epoch, and end.
    pub fn stop(&self) {
        self.stop.send_replace(true);
    }

    /// Whether it has been asked to.
    pub fn is_stopped(&self) -> bool {
        *self.stop.borrow()
    }

    /// What the job has done so far.
    pub fn progress(&self) -> Progress {
        self.update(|progress| *progress)
    }

    /// How the job is faring.
    #[doc(hidden)]
    pub fn vitals(&self) -> MutexGuard<'_, Vitals> {
        self.vitals.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Progress) -> T) -> T {
        change(&mut self.progress.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// What `work` gives, unless the job is asked to stop first.
    #[doc(hidden)]
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut stop = self.stop.subscribe();
        tokio::select! {
            biased;
            _ = stop.wait_for(|&is_stopped| is_stopped) => None,
            outcome = work => Some(outcome),
        }
    }
}
