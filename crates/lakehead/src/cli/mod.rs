//! The command line, as a function of the connectors that it offers.

mod arguments;
mod completion;
mod console;
mod examples;
mod ingest;
mod inspect;
mod job_file;
mod ls;
mod maintenance;
mod metrics;
mod output;
mod progress;
mod prompt;
mod run;
mod script;
mod stats;
mod tail;
mod usage;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;

use clap::CommandFactory;
use lakehead_connector::Result;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use self::arguments::{Arguments, Command, Run};
use self::console::{Console, LogFormat};
use self::script::Showing;
use crate::{Connectors, Error, ErrorKind, Session};

/// What shells report for a process that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

/// Runs the command that the process's arguments name. It owns the process: it starts a runtime,
/// sets the panic hook, and exits on Ctrl-C.
pub fn main(connectors: Connectors) -> ExitCode {
    run_with(connectors, std::env::args_os()).into()
}

/// Does the same for other `arguments`, of which the first is the program, and gives the status.
#[doc(hidden)]
pub fn run_with(connectors: Connectors, arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = usage::parse(&Vec::from_iter(arguments), &connectors);
    let mut console = Console::new(log_format(&arguments.command));
    // A script that has just run an ingest reads its last words as it does any command's.
    console.ends_plainly = matches!(&arguments.command, Command::Ingest(flags) if !flags.follow && flags.service.log_format.is_none());
    let last = console.last_words();
    // A decoder's panic becomes an error that names the file, and any other is reported below.
    panic::set_hook(Box::new(|_| {}));
    match panic::catch_unwind(AssertUnwindSafe(|| start(arguments, connectors, &console))) {
        Ok(Ok(()) | Err(Stop::PipeClosed)) => return 0,
        Ok(Err(Stop::Unfinished)) => {
            last.note("Stopped early. Run it again to land the rest.");
            return INTERRUPTED;
        }
        Ok(Err(Stop::Failed(error))) => last.error(&error),
        Err(panic) => last.error(&bug(&*panic)),
    }
    1
}

/// Jobs keep a log, unless someone is watching one at a terminal.
fn log_format(command: &Command) -> Option<LogFormat> {
    match command {
        Command::Ingest(flags) => flags
            .service
            .log_format
            .or((!io::stderr().is_terminal()).then_some(LogFormat::Text)),
        Command::Run(flags) => flags.service.log_format.or(Some(LogFormat::Text)),
        _ => None,
    }
}

fn bug(panic: &(dyn std::any::Any + Send)) -> Error {
    let cause = lakehead_connector::panic_message(panic);
    Error::invalid(format!("Lakehead has a bug ({cause})."))
        .with_hint("Please report it, with the query or the job.")
}

/// Why a command ended early.
enum Stop {
    Failed(Error),
    /// Whoever read the output, such as `head`, has had enough.
    PipeClosed,
    /// A signal has stopped an ingest that would have ended by itself.
    Unfinished,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::PipeClosed,
            _ => Error::new(ErrorKind::Io, format!("cannot write the output: {error}")).into(),
        }
    }
}

fn start(arguments: Arguments, connectors: Connectors, console: &Console) -> Result<(), Stop> {
    log_as_asked()?;
    let runtime = crate::runtime()?;
    let outcome = runtime.block_on(run(arguments, connectors, console));
    // Reads that a limit or an error left behind are not worth waiting for.
    runtime.shutdown_background();
    outcome
}

/// Sends the events of the level that `LAKEHEAD_LOG` names to standard error.
fn log_as_asked() -> Result<(), Error> {
    let Some(level) = std::env::var("LAKEHEAD_LOG")
        .ok()
        .filter(|level| !level.is_empty())
    else {
        return Ok(());
    };
    let unknown = |_| Error::invalid("LAKEHEAD_LOG must be off, error, warn, info, debug or trace");
    // Other crates' events may hold secrets.
    let ours =
        Targets::new().with_target("lakehead", level.parse::<LevelFilter>().map_err(unknown)?);
    let lines = tracing_subscriber::fmt()
        .with_max_level(LevelFilter::TRACE)
        .with_writer(io::stderr)
        .finish();
    // A program that runs the command line may have a subscriber of its own.
    let _ = lines.with(ours).try_init();
    Ok(())
}

async fn run(arguments: Arguments, connectors: Connectors, console: &Console) -> Result<(), Stop> {
    // `run` changes the working folder.
    let is_path = matches!(arguments.command, Command::Run(_))
        && !arguments.catalog.to_string_lossy().contains("://");
    let catalog = std::path::absolute(&arguments.catalog)
        .ok()
        .filter(|_| is_path)
        .unwrap_or_else(|| arguments.catalog.clone());
    let session_with = |options| {
        let session =
            Session::new(connectors.clone().with_defaults(options)?).with_catalog(&catalog);
        arguments
            .memory_limit
            .iter()
            .try_for_each(|limit| session.set("lakehead.memory_limit", limit))
            .map(|()| session)
    };
    // Their file may be a pipe, which can be read once.
    let options = arguments.options()?;
    let session = session_with(options.clone())?;
    if let Command::Sql(sql) = &arguments.command
        && sql.query.is_none()
        && sql.file.is_none()
        && io::stdin().is_terminal()
    {
        return prompt::run(&session, sql, console).await;
    }
    // A stream finishes its epoch first.
    if !matches!(
        arguments.command,
        Command::Ingest(_) | Command::Run(Run { check: false, .. }) | Command::Tail(_)
    ) {
        let watcher = console.clone();
        tokio::spawn(async move {
            if tokio::signal::ctrl_c().await.is_ok() {
                watcher.cancelled();
                std::process::exit(INTERRUPTED.into());
            }
        });
    }
    match &arguments.command {
        Command::Sql(sql) => {
            script::run(&session, &sql.script()?, &Showing::of(sql), console).await
        }
        Command::Ls(flags) => ls::ls(&session, flags, console).await,
        Command::Describe(describe) => inspect::describe(&session, describe, console).await,
        Command::Partitions(partitions) => inspect::partitions(&session, partitions, console).await,
        Command::Ingest(flags) => ingest::ingest(&session, flags, console).await,
        Command::Run(flags) => run::run(flags, options, session_with, console).await,
        Command::Tail(flags) => tail::tail(&session, flags, console).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "lakehead", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
        Command::Tier(flags) => {
            console
                .report(&session, maintenance::tier(&session, flags))
                .await
        }
        Command::Compact(flags) => {
            console
                .report(&session, maintenance::compact(&session, flags))
                .await
        }
        Command::Vacuum(flags) => maintenance::vacuum(&session, flags, console).await,
        Command::History(flags) => inspect::history(&session, flags, console).await,
        Command::Check(flags) => {
            console
                .report(&session, maintenance::check(&session, flags))
                .await
        }
    }
}
