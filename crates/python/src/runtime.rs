//! Runs Lakehead's work for a Python caller: without the GIL, open to Ctrl-C, and after a fork.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use lakehead::connector::ReadContext;
use lakehead::{Error, Result};
use pyo3::prelude::*;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::failure::{Outcome, exception, warn};

/// How often a wait lets Python's signal handlers run.
const SIGNAL_CHECK: Duration = Duration::from_millis(50);

/// Runs `work` to its end, and then raises its warnings. An exception from a signal handler drops it.
pub(crate) fn wait<T: Send>(
    py: Python<'_>,
    cx: &ReadContext,
    work: impl AsyncFnOnce() -> Result<T> + Send,
) -> Outcome<T> {
    let runtime = runtime(py)?;
    let run = || {
        let _context = runtime.enter();
        let mut work = Box::pin(work());
        loop {
            match runtime.block_on(timeout(SIGNAL_CHECK, &mut work)) {
                Ok(outcome) => return Ok(outcome?),
                Err(_) => Python::attach(|py| py.check_signals())?,
            }
        }
    };
    let outcome = py.detach(|| guard(run));
    cx.take_warnings()
        .iter()
        .try_for_each(|warning| warn(py, warning))?;
    outcome
}

/// Makes an exception of a panic.
pub(crate) fn guard<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let cause = lakehead::connector::panic_message(&*panic);
        let message = format!("Lakehead has a bug ({cause}). Please report it.");
        Err(exception("Error", &message).into())
    })
}

/// A forked child has none of its parent's threads, so it starts its own. Python forks only with
/// the GIL, so the lock is never held then.
fn runtime(_: Python<'_>) -> Result<&'static Runtime> {
    static RUNTIME: Mutex<Option<(u32, &Runtime)>> = Mutex::new(None);
    let mut current = RUNTIME.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, runtime)) = current.filter(|(owner, _)| *owner == process::id()) {
        return Ok(runtime);
    }
    let runtime = lakehead::runtime()?;
    Ok(current
        .insert((process::id(), Box::leak(Box::new(runtime))))
        .1)
}

/// What belongs to the process that made it, as tasks, locks and connections do. A forked child can
/// neither use nor drop it.
pub(crate) struct Local<T> {
    owner: u32,
    value: Option<T>,
}

impl<T> Local<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            owner: process::id(),
            value: Some(value),
        }
    }

    pub(crate) fn get(&self) -> Result<&T> {
        let ours = self.value.as_ref().filter(|_| self.owner == process::id());
        ours.ok_or_else(|| {
            Error::invalid("this was opened before the process forked. Open it again.")
        })
    }
}

impl<T> Drop for Local<T> {
    fn drop(&mut self) {
        if self.owner != process::id() {
            std::mem::forget(self.value.take());
        }
    }
}
