//! `tier`, `compact` and `check`. Each gives its summary.

use lakehead_connector::{Source, TableDefinition};
use lakehead_live::Live;

use super::arguments::{Check, Upkeep};
use super::output::counted;
use crate::{Checked, Compacted, Error, LiveTable, Result, Session, Tiered};

pub(super) async fn tier(session: &Session, flags: &Upkeep) -> Result<String> {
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

pub(super) async fn compact(session: &Session, flags: &Upkeep) -> Result<String> {
    let table = LiveTable::open(&live(session, &flags.table).await?, session.context()).await?;
    let Compacted {
        merged,
        written,
        removed,
        ..
    } = table.compact().await?;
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

pub(super) async fn check(session: &Session, flags: &Check) -> Result<String> {
    let (table, cx) = (live(session, &flags.table).await?, session.context());
    let mut summary = String::new();
    if flags.reset_log {
        let aside = LiveTable::reset_log(&table, cx).await?;
        summary += "Started an empty log. Streams resume from history.\n";
        summary.extend(aside.map(|it| format!("What was left of the old log is in {it}.\n")));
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
    let (fresh, old, files) = (
        counted(log_rows, "row"),
        counted(history_rows, "row"),
        counted(files, "file"),
    );
    Ok(format!(
        "{summary}{} is sound: {fresh} in the log, and {old} in {files} of history.",
        flags.table
    ))
}

/// The definition of a table that must be live.
pub(super) async fn live(session: &Session, table: &str) -> Result<TableDefinition> {
    let definition = session.definition(table).await?;
    if definition.format.as_deref() == Some(Live::NAME) {
        return Ok(definition);
    }
    // If it cannot be opened at all, that is what the user needs to hear.
    session.table(table).await?;
    Err(Error::invalid(format!(
        "{table} is not a live table, and only those have a log. Make one with \
         `lakehead ingest`, or with COPY and STORED AS LIVE."
    )))
}
