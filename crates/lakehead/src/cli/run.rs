//! `run`: several jobs in one process. One that fails is started again, and the others go on.

use std::net::ToSocketAddrs;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::time::{Duration, Instant};

use futures::FutureExt;
use lakehead_connector::Options;
use lakehead_stream::Health;
use tokio::runtime::Handle;

use super::console::Console;
use super::job_file::{Job, JobFile};
use super::metrics::{Watched, serve};
use super::output::counted;
use super::progress::stop_on_signal;
use super::{Stop, arguments, bug, ingest};
use crate::{Control, Error, ErrorKind, Result, STACK_BYTES, Session};

/// The pause before a job is started again doubles from the first to the longest. A job that has run for that long begins anew.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A job with all that is its own, so that its options, warnings and counts are no other's.
struct Runner {
    job: Job,
    session: Session,
    control: Control,
    console: Console,
}

pub(super) async fn run(
    flags: &arguments::Run,
    defaults: Options,
    session: impl Fn(Options) -> Result<Session>,
    console: &Console,
) -> Result<(), Stop> {
    let file = JobFile::read(&flags.file, defaults)?;
    let runner = |job: Job| {
        let session = session(job.options.clone())
            .map_err(|error| error.at(&job.name).at(flags.file.display()))?;
        Ok(Runner {
            session,
            control: Control::new(),
            console: console.of_job(&job.name),
            job,
        })
    };
    let runners = file
        .jobs
        .into_iter()
        .map(runner)
        .collect::<Result<Vec<_>>>()?;
    // Its paths mean the same wherever it is run from.
    if let Some(folder) = flags
        .file
        .parent()
        .filter(|folder| *folder != Path::new(""))
    {
        std::env::set_current_dir(folder).map_err(|error| {
            Error::new(
                ErrorKind::Io,
                format!("cannot enter {}: {error}", folder.display()),
            )
        })?;
    }
    let mut failed = 0;
    let address = flags.service.metrics.as_ref().or(file.metrics.as_ref());
    if flags.check {
        // A job that is running may have the port, so only its form is checked.
        if let Some(address) = address.filter(|address| address.to_socket_addrs().is_err()) {
            return Err(
                Error::invalid(format!("{address} is no address for metrics."))
                    .with_hint("Give one such as 127.0.0.1:9464.")
                    .into(),
            );
        }
        for runner in &runners {
            failed += u64::from(!runner.check().await);
        }
    } else {
        stop_on_signal(
            runners
                .iter()
                .map(|runner| runner.control.clone())
                .collect(),
            console,
        )?;
        if let Some(address) = address {
            serve(
                address,
                runners
                    .iter()
                    .map(|runner| Watched::new(&runner.job.name, &runner.control, &runner.session))
                    .collect(),
                console,
            )
            .await?;
        }
        failed = tokio::task::block_in_place(|| each_on_its_thread(&runners))?;
    }
    match failed {
        0 => Ok(()),
        _ => Err(Error::invalid(format!(
            "{failed} of {} failed, or did not finish.",
            counted(runners.len() as u64, "job")
        ))
        .into()),
    }
}

/// Returns how many have failed for good. A job that is busy with its rows then holds no other up.
fn each_on_its_thread(runners: &[Runner]) -> Result<u64> {
    let runtime = &Handle::current();
    std::thread::scope(|scope| {
        let threads = runners.iter().map(|runner| {
            std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, move || runtime.block_on(runner.supervise()))
        });
        let threads = threads.collect::<Result<Vec<_>, _>>().map_err(|error| {
            runners.iter().for_each(|runner| runner.control.stop());
            Error::new(ErrorKind::Io, format!("cannot start threads: {error}"))
        })?;
        Ok(threads
            .into_iter()
            .map(|thread| u64::from(!thread.join().unwrap_or(false)))
            .sum())
    })
}

impl Runner {
    async fn check(&self) -> bool {
        let outcome = self
            .console
            .watch(
                self.session.context(),
                ingest::check(&self.session, &self.job.flags),
            )
            .await;
        match &outcome {
            Ok(()) => self.console.note("It can run."),
            Err(error) => self.console.error(error),
        }
        outcome.is_ok()
    }

    /// Returns whether it has ended well. A job that follows ends only when it is stopped.
    async fn supervise(&self) -> bool {
        let mut pause = FIRST_PAUSE;
        loop {
            let (started, run) = (
                Instant::now(),
                ingest::land(&self.session, &self.job.flags, &self.control, &self.console),
            );
            let outcome = AssertUnwindSafe(run)
                .catch_unwind()
                .await
                .unwrap_or_else(|panic| Err(bug(&*panic)));
            let Err(error) = outcome else {
                return self.job.flags.follow || !self.control.is_stopped();
            };
            self.control.vitals().health = Health::Failed;
            self.console.error(&error);
            if !self.job.flags.follow {
                return false;
            }
            if started.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            self.console.note(&format!("It starts again in {pause:?}."));
            if self
                .control
                .unless_stopped(tokio::time::sleep(pause))
                .await
                .is_none()
            {
                return true;
            }
            self.control.vitals().restarts += 1;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
