//! Finds damage, and fixes the two things that need a person's decision.

mod files;
mod repair;

use lakehead_connector::{ErrorKind, Result};
use lakehead_store::blocking;
use lakehead_table::ROW_LOG;

use self::files::{check_paths, count_rows};
pub(crate) use self::repair::{accept_history, reset_log};
use crate::history::{Format, History};
use crate::log::Log;
use crate::log_folder::{OWN_LOG, new_log_folder};
use crate::log_rows::LogRows;
use crate::part::Columns;

/// What a check found sound.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checked {
    /// The rows that are only in the log.
    pub log_rows: u64,
    /// The rows in history.
    pub history_rows: u64,
    /// The files that hold those.
    pub files: u64,
}

/// Reads every frame that is stored, every row in the log, and the footer of every file in history.
pub(crate) async fn check(format: &Format) -> Result<Checked> {
    let (history, location) = (History::load(format).await?, format.location());
    history.positions().await?;
    let (log, log_rows) = check_log_rows(&history).await?;
    let end = history.tiered.offset;
    let tiered = move || {
        log.frames(log.segments()?.first().copied().unwrap_or(end)..end)
            .try_for_each(|frame| frame.map(drop))
    };
    match blocking(tiered).await {
        Err(error) if *error.kind() == ErrorKind::Damaged => location.cx.warn(format!(
            "a segment whose rows are safe in history is damaged, which only a follower of the table can notice: {}",
            error.problem()
        )),
        Err(error) if *error.kind() != ErrorKind::Conflict => return Err(error),
        _ => {}
    }
    check_paths(&history).await?;
    if let Err(error) = new_log_folder(
        location,
        history.metadata().property(ROW_LOG).unwrap_or(OWN_LOG),
    ) {
        location.cx.warn(error.to_string());
    }
    let files = history.files().await?;
    Ok(Checked {
        log_rows,
        history_rows: count_rows(&history, &files).await?,
        files: files.len() as u64,
    })
}

/// The log, and how many of its rows history lacks, if all of those can be read.
async fn check_log_rows(history: &History) -> Result<(Log, u64)> {
    let log = history.open_log().await?;
    let rows = LogRows::after(history, &log, None).await?;
    let (schema, size) = (
        Columns::of(history.metadata()),
        history.location().cx.batch_size(),
    );
    blocking(move || {
        for part in &rows.parts {
            part.upserts(&log, &schema, size)?;
        }
        Ok((log, rows.rows()))
    })
    .await
}
