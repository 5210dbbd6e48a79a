//! A running job as others see it.

use std::sync::{Arc, Mutex, PoisonError};

use lakehead_connector::Lag;
use tokio::sync::watch;

/// Watches a job, and stops it. Clones are of the same job.
#[derive(Clone, Debug, Default)]
pub struct Control {
    stop: watch::Sender<bool>,
    progress: Arc<Mutex<Progress>>,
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

    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Progress) -> T) -> T {
        change(&mut self.progress.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// What `work` gives, unless the job is asked to stop first.
    pub(crate) async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut stop = self.stop.subscribe();
        tokio::select! {
            biased;
            _ = stop.wait_for(|&is_stopped| is_stopped) => None,
            outcome = work => Some(outcome),
        }
    }
}
