//! `tier`, `compact`, `vacuum` and `check`.

use std::io::{self, Write};

use lakehead_connector::{History, TableDefinition, Vacuum};
use lakehead_planner::Table;

use super::Stop;
use super::arguments::{self, Check, Named};
use super::console::Console;
use super::output::{counted, for_output};
use crate::{Checked, Compacted, Error, LiveTable, Result, Session, Tiered};

pub(super) async fn tier(session: &Session, flags: &Named) -> Result<String> {
    let table = LiveTable::open(&live(session, &flags.table).await?, session.context()).await?;
    Ok(match table.tier().await? {
        Tiered { rows: 0, .. } => "The log has no rows that history lacks.".to_owned(),
        Tiered { rows, files, .. } => format!(
            "Tiered {} into {}.",
            counted(rows, "row"),
            counted(files, "file")
        ),
    })
}

pub(super) async fn compact(session: &Session, flags: &Named) -> Result<String> {
    let table = session.table(&flags.table).await?;
    let Compacted {
        merged,
        written,
        removed,
        ..
    } = versions(&table, &flags.table)?.optimize().await?;
    let merging = match merged {
        0 => "No files needed merging.".to_owned(),
        _ => format!("Merged {} into {written}.", counted(merged, "file")),
    };
    Ok(match removed {
        0 => merging,
        _ => format!(
            "{merging} Removed {} past retention.",
            counted(removed, "file")
        ),
    })
}

pub(super) async fn vacuum(
    session: &Session,
    flags: &arguments::Vacuum,
    console: &Console,
) -> Result<(), Stop> {
    let mut request = Vacuum::default();
    (request.retention, request.is_dry_run) = (flags.retain, flags.dry_run);
    let vacuum = async {
        versions(&session.table(&flags.table).await?, &flags.table)?
            .vacuum(request)
            .await
    };
    let paths = console.watch(session.context(), vacuum).await?;
    for path in paths.iter().filter(|_| flags.dry_run) {
        writeln!(io::stdout(), "{}", for_output(path))?;
    }
    let done = if flags.dry_run {
        "Would remove"
    } else {
        "Removed"
    };
    console.note(&format!("{done} {}.", counted(paths.len() as u64, "file")));
    Ok(())
}

fn versions<'a>(table: &'a Table, name: &str) -> Result<&'a dyn History> {
    table.history().map_err(|error| error.at(name))
}

pub(super) async fn check(session: &Session, flags: &Check) -> Result<String> {
    let (table, cx) = (live(session, &flags.table).await?, session.context());
    let mut summary = String::new();
    if flags.reset_log {
        let aside = LiveTable::reset_log(&table, cx).await?;
        summary += "Started an empty log. Streams resume from history.\n";
        summary.extend(aside.map(|path| format!("What was left of the old log is in {path}.\n")));
    }
    if flags.accept_history && LiveTable::accept_history(&table, cx).await? {
        summary += "Joined the log to history as it is now.\n";
    }
    let Checked {
        log_rows,
        history_rows,
        files,
        ..
    } = LiveTable::check(&table, cx).await?;
    let (untiered, old, files) = (
        counted(log_rows, "row"),
        counted(history_rows, "row"),
        counted(files, "file"),
    );
    Ok(format!(
        "{summary}{} is sound: {untiered} in the log, and {old} in {files} of history.",
        flags.table
    ))
}

/// The definition of a table that must be live.
pub(super) async fn live(session: &Session, table: &str) -> Result<TableDefinition> {
    let definition = session.definition(table).await?;
    if definition.format.as_deref() == Some(lakehead_live::NAME) {
        return Ok(definition);
    }
    // If it cannot be opened at all, that is what the user needs to hear.
    session.table(table).await?;
    Err(Error::invalid(format!(
        "{table} is not a live table, and only those have a log. Make one with \
         `lakehead ingest`, or with COPY and STORED AS LIVE."
    )))
}
