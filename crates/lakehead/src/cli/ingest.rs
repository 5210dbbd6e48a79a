//! `ingest`: its flags become a job.

use std::path::Path;
use std::time::Instant;

use lakehead_connector::TableDefinition;
use lakehead_delta::Delta;
use lakehead_iceberg::Iceberg;
use lakehead_store::{Glob, canonical, folder, is_hidden};
use lakehead_stream::Transform;
use lakehead_table::OpenFormat;

use super::Stop;
use super::arguments::{self, Destination};
use super::console::Console;
use super::metrics::{Watched, serve};
use super::progress::{stop_on_signal, summary, watch};
use crate::{Control, Error, Ingest, Result, Select, Session};

const LIVE: &str = "a live table";
const DELTA: &str = "a Delta table";
const ICEBERG: &str = "an Iceberg table";
const FOLDER: &str = "no live table, and no Delta or Iceberg table";

impl Destination {
    fn format_and_kind(self) -> (&'static str, &'static str) {
        match self {
            Self::Live => (lakehead_live::NAME, LIVE),
            Self::Delta => (Delta::NAME, DELTA),
            Self::Iceberg => (Iceberg::NAME, ICEBERG),
            Self::Parquet => ("parquet", FOLDER),
            Self::Orc => ("orc", FOLDER),
        }
    }
}

pub(super) async fn ingest(
    session: &Session,
    flags: &arguments::Ingest,
    console: &Console,
) -> Result<(), Stop> {
    let control = Control::new();
    stop_on_signal(vec![control.clone()], console)?;
    if let Some(address) = &flags.service.metrics {
        serve(
            address,
            vec![Watched::new(&flags.table, &control, session)],
            console,
        )
        .await?;
    }
    land(session, flags, &control, console).await?;
    // A script that goes on to remove the source must not take a part of it for the whole.
    match control.is_stopped() && !flags.follow && flags.source != "-" {
        true => Err(Stop::Unfinished),
        false => Ok(()),
    }
}

/// Runs the job once, and says what it has done.
pub(super) async fn land(
    session: &Session,
    flags: &arguments::Ingest,
    control: &Control,
    console: &Console,
) -> Result<()> {
    let (started, before) = (Instant::now(), control.progress());
    let (job, select) = (job(session, flags).await?, select(session, flags)?);
    let run = job.run(
        session.connectors(),
        select.as_ref().map(|select| select as &dyn Transform),
        session.context(),
        control,
    );
    let outcome = watch(run, control, session.context(), console).await;
    let mut done = control.progress();
    (done.rows, done.rejected, done.epochs) = (
        done.rows - before.rows,
        done.rejected - before.rejected,
        done.epochs - before.epochs,
    );
    if outcome.is_ok() || done.rows > 0 {
        console
            .last_words()
            .note(&summary(done, started.elapsed(), flags));
    }
    outcome
}

/// Finds what would stop the job at its start.
pub(super) async fn check(session: &Session, flags: &arguments::Ingest) -> Result<()> {
    let (job, select) = (job(session, flags).await?, select(session, flags)?);
    let folder = flags
        .rejects
        .as_deref()
        .and_then(Path::parent)
        .filter(|folder| !Path::new(".").join(folder).is_dir());
    if let Some(folder) = folder {
        return Err(Error::not_found(format!(
            "there is no folder {} for its rejects.",
            folder.display()
        ))
        .with_hint("Make it."));
    }
    job.check(
        session.connectors(),
        select.as_ref().map(|select| select as &dyn Transform),
        session.context(),
    )
    .await
}

fn select<'a>(session: &'a Session, flags: &arguments::Ingest) -> Result<Option<Select<'a>>> {
    let select = flags.select.as_deref().map(|query| session.select(query));
    select.transpose().map_err(|error| error.at("--select"))
}

async fn job(session: &Session, flags: &arguments::Ingest) -> Result<Ingest> {
    if flags.source.contains(" password=") || flags.source.starts_with("password=") {
        return Err(Error::invalid(
            "a PostgreSQL source is a URL, as in postgres://USER@HOST/DATABASE?table=NAME.",
        )
        .with_hint("Give the password in PGPASSWORD."));
    }
    let mut source = session.declaration(&flags.source).await?;
    if let Some(columns) = &flags.schema {
        source.columns = session
            .columns(columns)
            .map_err(|error| error.at("--schema"))?;
    }
    if let Some(format) = &flags.from {
        source.options.set("from", format);
    }
    let terms = Vec::from_iter(flags.partition_by.iter().map(|term| term.trim()));
    let table = table(session, flags).await?.with_partitioning(&terms);
    let table = table.with_primary_key(flags.primary_key.iter().map(|key| key.trim()));
    check_apart(&source, &table, flags)?;
    let mut job = Ingest::new(source, table);
    job.every = flags.every;
    job.start = flags.start;
    (job.name, job.follows, job.rejects) =
        (flags.name.clone(), flags.follow, flags.rejects.clone());
    Ok(job)
}

/// The table to write, in the format that it has, or else that `--to` gives it.
async fn table(session: &Session, flags: &arguments::Ingest) -> Result<TableDefinition> {
    let wanted = flags
        .to
        .map_or(lakehead_live::NAME, |to| to.format_and_kind().0);
    let mut table = session.destination(&flags.table, wanted).await?;
    let has_data =
        lakehead_store::if_found(session.table_as(&flags.table, table.clone()).await)?.is_some();
    let found = session
        .connectors()
        .resolve(&table, session.context())
        .await?
        .format;
    let kind = match found.as_deref() {
        Some(lakehead_live::NAME) => LIVE,
        Some(Delta::NAME) => DELTA,
        Some(Iceberg::NAME) => ICEBERG,
        _ => FOLDER,
    };
    let exists = has_data || kind != FOLDER || table.format.is_some();
    table.format = match flags.to.map(Destination::format_and_kind) {
        Some((_, wanted)) if exists && wanted != kind => {
            return Err(
                Error::invalid(format!("{} exists, and is {kind}.", flags.table))
                    .with_hint("Leave out --to, or write to another."),
            );
        }
        Some((format, _)) => Some(format.to_owned()),
        None if exists => found,
        None => Some(lakehead_live::NAME.to_owned()),
    };
    Ok(table)
}

/// Refuses a job that would read what it writes.
fn check_apart(
    source: &TableDefinition,
    table: &TableDefinition,
    flags: &arguments::Ingest,
) -> Result<()> {
    // A folder may have a wildcard in its own name.
    let glob = Glob::split(&source.location)
        .and_then(|(folder, pattern)| Some((folder, Some(Glob::new(pattern).ok()?))));
    let readings = Vec::from_iter([(source.location.as_str(), None)].into_iter().chain(glob));
    let rejects = flags
        .rejects
        .as_ref()
        .map(|path| (path.to_string_lossy(), ""));
    for (written, file) in [(table.location.as_str().into(), "lakehead.parquet")]
        .into_iter()
        .chain(rejects)
    {
        let path = canonical(&folder(&written)?) + file;
        let is_read = |(within, glob): &(&str, Option<Glob>)| {
            let within = folder(if within.is_empty() { "." } else { within });
            let below = within
                .ok()
                .and_then(|within| path.strip_prefix(&canonical(&within)));
            below.is_some_and(|below| {
                !below.split('/').any(is_hidden)
                    && glob
                        .as_ref()
                        .is_none_or(|glob| glob.after(below).is_complete())
            })
        };
        if readings.iter().any(is_read) {
            return Err(Error::invalid(format!(
                "{written} lies within the source, which would then read it. Put it elsewhere."
            )));
        }
    }
    Ok(())
}
