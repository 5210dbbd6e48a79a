//! Runs the statements of a script, and writes their results.

use std::io::{self, IsTerminal};
use std::time::Instant;

use futures::TryStreamExt;

use super::arguments::Sql;
use super::console::Console;
use super::{Stop, output, stats};
use crate::{Outcome, Session, Statement};

/// Stops at the first statement that fails.
pub(super) async fn run(
    session: &Session,
    script: &str,
    flags: &Sql,
    console: &Console,
) -> Result<(), Stop> {
    let cx = session.context().clone();
    for statement in Statement::split(script)? {
        if let Some(summary) = console
            .watch(&cx, execute(session, &statement, flags, console))
            .await?
        {
            console.note(&summary);
        }
    }
    Ok(())
}

/// Returns what to say about the statement, if anything.
async fn execute(
    session: &Session,
    statement: &Statement,
    flags: &Sql,
    console: &Console,
) -> Result<Option<String>, Stop> {
    let started = Instant::now();
    let mut rows = match session.execute(statement).await? {
        Outcome::Rows(rows) => rows,
        Outcome::Done { summary, .. } => return Ok(Some(summary)),
        _ => return Ok(None),
    };
    let shares_the_screen = io::stdout().is_terminal();
    let (mut writer, mut returned) = (output::writer(flags.format, &rows.schema), 0);
    while let Some(batch) = rows.batches.try_next().await? {
        if shares_the_screen {
            console.hide_progress();
        }
        writer.write(&batch)?;
        returned += batch.num_rows() as u64;
        // Rows that are always ready would leave no turn for Ctrl-C or the progress bar.
        tokio::task::yield_now().await;
    }
    console.hide_progress();
    writer.finish()?;
    Ok(flags
        .stats
        .then(|| stats::report(&rows.metrics, returned, started.elapsed())))
}
