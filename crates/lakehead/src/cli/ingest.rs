//! `ingest` and `tail`.

use std::io::{self, IsTerminal};
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use indicatif::{HumanBytes, HumanCount};
use lakehead_connector::{Lag, ReadContext, Source, Start, TableDefinition};
use lakehead_live::Live;
use lakehead_stream::{Tail, Transform};
use tokio::signal::unix::{SignalKind, signal};

use super::arguments::{self, Begin, Destination};
use super::console::Console;
use super::output::{self, counted};
use super::{INTERRUPTED, Stop, upkeep};
use crate::{Control, Error, Ingest, Progress, Result, Session};

const REDRAW: Duration = Duration::from_millis(200);
/// How often progress gets a line of its own where there is no terminal to draw on.
const LOG_LINE: Duration = Duration::from_secs(10);
/// Each commit to a plain folder makes a file in each partition, and nothing merges them.
const FOLDER_INTERVAL: Duration = Duration::from_secs(5);

pub(super) async fn ingest(
    session: &Session,
    flags: &arguments::Ingest,
    console: &Console,
) -> Result<(), Stop> {
    let (control, started) = (Control::new(), Instant::now());
    stop_on_signal(&control, console)?;
    let job = job(session, flags).await?;
    let select = flags
        .select
        .as_deref()
        .map(|it| session.select(it))
        .transpose()
        .map_err(|error| error.at("--select"))?;
    let run = job.run(
        session.connectors(),
        select.as_ref().map(|it| it as &dyn Transform),
        session.context(),
        &control,
    );
    let outcome = watch(run, &control, session.context(), console).await;
    let progress = control.progress();
    if outcome.is_ok() || progress.rows > 0 {
        console.note(&summary(progress, started.elapsed(), flags));
    }
    outcome?;
    // A script that goes on to remove the source must not take a part of it for the whole.
    match control.is_stopped() && !flags.follow && flags.source != "-" {
        true => Err(Stop::Unfinished),
        false => Ok(()),
    }
}

async fn job(session: &Session, flags: &arguments::Ingest) -> Result<Ingest> {
    let mut source = session.declaration(&flags.source)?;
    if let Some(columns) = &flags.schema {
        source.columns = session
            .columns(columns)
            .map_err(|error| error.at("--schema"))?;
    }
    if let Some(format) = &flags.from {
        source.options.set("from", format);
    }
    let mut table = table(session, flags).await?;
    if !flags.partition_by.is_empty() {
        table.keys.clear();
        table = flags
            .partition_by
            .iter()
            .fold(table, |table, key| table.with_key(key.trim(), None));
    }
    check_apart(&source, &table, flags)?;
    let is_live = table.format.as_deref() == Some(Live::NAME);
    let mut job = Ingest::new(source, table);
    job.every = flags
        .every
        .unwrap_or(if is_live { job.every } else { FOLDER_INTERVAL });
    job.start = flags.start.map(|it| {
        if it == Begin::Latest {
            Start::Latest
        } else {
            Start::Earliest
        }
    });
    (job.name, job.follows, job.rejects) =
        (flags.name.clone(), flags.follow, flags.rejects.clone());
    Ok(job)
}

/// The table to write, in the format that it has, or else that `--to` gives it.
async fn table(session: &Session, flags: &arguments::Ingest) -> Result<TableDefinition> {
    let mut table = session.declaration(&flags.table)?;
    if table.lists_partitions_in_catalog()? {
        return Err(Error::unsupported(format!(
            "the catalog lists the partitions of {}, and a stream does not add to that list. Ingest \
             into its folder, and run MSCK REPAIR TABLE.",
            flags.table
        )));
    }
    let has_data = lakehead_store::if_found(session.table(&flags.table).await)?.is_some();
    let found = session.definition(&flags.table).await?.format;
    let is_live = found.as_deref() == Some(Live::NAME);
    let exists = has_data || is_live || table.format.is_some();
    table.format = match flags.to {
        Some(to) if exists && is_live != (to == Destination::Live) => {
            let kind = if is_live {
                "a live table"
            } else {
                "no live table"
            };
            return Err(Error::invalid(format!(
                "{} exists, and is {kind}. Leave out --to, or write to another.",
                flags.table
            )));
        }
        Some(to) => Some(format!("{to:?}").to_lowercase()),
        None if exists => found,
        None => Some(Live::NAME.to_owned()),
    };
    Ok(table)
}

/// Refuses a job that would read what it writes.
fn check_apart(
    source: &TableDefinition,
    table: &TableDefinition,
    flags: &arguments::Ingest,
) -> Result<()> {
    let within = format!(
        "{}/",
        lakehead_store::absolute(&source.location)?.trim_end_matches('/')
    );
    let rejects = flags.rejects.as_ref().map(|it| it.to_string_lossy());
    for written in [Some(table.location.as_str()), rejects.as_deref()]
        .into_iter()
        .flatten()
    {
        let path = format!(
            "{}/",
            lakehead_store::absolute(written)?.trim_end_matches('/')
        );
        if path
            .strip_prefix(&within)
            .is_some_and(|rest| !rest.split('/').any(|it| it.starts_with(['_', '.'])))
        {
            return Err(Error::invalid(format!(
                "{written} lies within the source, which would then read it. Put it elsewhere."
            )));
        }
    }
    Ok(())
}

/// The first SIGINT or SIGTERM finishes the epoch. A second ends the process, which loses nothing
/// that can be read again.
fn stop_on_signal(control: &Control, console: &Console) -> Result<(), Stop> {
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    let (control, console) = (control.clone(), console.clone());
    tokio::spawn(async move {
        for _ in 0..2 {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            control.stop();
        }
        console.cancelled();
        std::process::exit(INTERRUPTED.into());
    });
    Ok(())
}

/// Awaits `work`, and shows its warnings as they come, and its progress.
async fn watch<T>(
    work: impl Future<Output = T>,
    control: &Control,
    cx: &ReadContext,
    console: &Console,
) -> T {
    let (mut work, is_terminal) = (pin!(work), io::stderr().is_terminal());
    let (mut last, mut since, mut rate) = (control.progress(), Instant::now(), 0.0);
    loop {
        let outcome = tokio::time::timeout(REDRAW, &mut work).await;
        console.show_warnings(cx);
        if let Ok(outcome) = outcome {
            console.hide_progress();
            return outcome;
        }
        let now = control.progress();
        if since.elapsed()
            >= if is_terminal {
                Duration::from_secs(2)
            } else {
                LOG_LINE
            }
        {
            rate = now.records.saturating_sub(last.records) as f64 / since.elapsed().as_secs_f64();
            if !is_terminal && now != last && now.records > 0 {
                console.note(&progress_line(now, rate));
            }
            (last, since) = (now, Instant::now());
        }
        if is_terminal {
            console.draw(progress_line(now, rate));
        }
    }
}

fn progress_line(progress: Progress, rate: f64) -> String {
    let lag = match progress.lag {
        Some(Lag::Bytes(0) | Lag::Records(0)) => ", caught up".to_owned(),
        Some(Lag::Bytes(bytes)) => format!(", {} behind", HumanBytes(bytes)),
        Some(Lag::Records(records)) => format!(", {} behind", counted(records, "record")),
        _ => String::new(),
    };
    let rejected = if progress.rejected > 0 {
        format!(", {} set aside", HumanCount(progress.rejected))
    } else {
        String::new()
    };
    format!(
        "{} landed{rejected}, {} records/s{lag}",
        counted(progress.rows, "row"),
        HumanCount(rate.round() as u64)
    )
}

fn summary(
    Progress {
        rows,
        rejected,
        epochs,
        ..
    }: Progress,
    time: Duration,
    flags: &arguments::Ingest,
) -> String {
    let rate = HumanCount((rows as f64 / time.as_secs_f64()) as u64);
    let landed = match rows {
        0 => format!("No new rows for {}.", flags.table),
        _ => format!(
            "Landed {} in {}: {}, {time:.1?}, {rate} rows/s.",
            counted(rows, "row"),
            flags.table,
            counted(epochs, "commit")
        ),
    };
    match flags.rejects.as_ref().filter(|_| rejected > 0) {
        Some(file) => format!(
            "{landed} Set {} aside in {}.",
            counted(rejected, "bad record"),
            file.display()
        ),
        None => landed,
    }
}

pub(super) async fn tail(
    session: &Session,
    flags: &arguments::Tail,
    console: &Console,
) -> Result<(), Stop> {
    let control = Control::new();
    stop_on_signal(&control, console)?;
    let mut tail = Tail::new(upkeep::live(session, &flags.table).await?);
    (tail.rows, tail.follows) = ((!flags.all).then_some(flags.rows), flags.follow);
    let filter = flags
        .condition
        .as_deref()
        .map(|it| session.filter(it))
        .transpose()?;
    let mut batches = tail.read(
        session.connectors(),
        filter.as_ref().map(|it| it as &dyn Transform),
        session.context(),
        &control,
    );
    let mut shown: Option<(_, Box<dyn output::Writer>)> = None;
    while let Some(batch) = batches.try_next().await? {
        console.show_warnings(session.context());
        if let Some((_, mut narrower)) = shown.take_if(|(columns, _)| *columns != batch.schema()) {
            narrower.finish()?;
        }
        let (_, writer) = shown.get_or_insert_with(|| {
            (
                batch.schema(),
                output::writer(flags.format, &batch.schema()),
            )
        });
        writer.write(&batch)?;
        if flags.follow && batch.num_rows() > 0 {
            writer.show()?;
        }
    }
    Ok(shown.map_or(Ok(()), |(_, mut writer)| writer.finish())?)
}
