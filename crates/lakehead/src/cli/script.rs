//! Runs the statements of a script, and writes their results.

use std::io::{self, IsTerminal};
use std::time::Instant;

use futures::TryStreamExt;

use super::arguments::Sql;
use super::console::Console;
use super::output::Format;
use super::{Stop, output, stats};
use crate::{Outcome, Session, Statement};

/// How results are shown.
pub(super) struct Showing {
    pub(super) format: Format,
    pub(super) stats: bool,
    pub(super) timer: bool,
    /// A table on a terminal is cut to its width and to this many rows.
    pub(super) most_rows: Option<usize>,
}

impl Showing {
    pub(super) fn of(flags: &Sql) -> Self {
        Self {
            format: flags.format,
            stats: flags.stats,
            timer: false,
            most_rows: None,
        }
    }
}

/// Stops at the first statement that fails.
pub(super) async fn run(
    session: &Session,
    script: &str,
    showing: &Showing,
    console: &Console,
) -> Result<(), Stop> {
    let cx = session.context().clone();
    for statement in Statement::split(script)? {
        let started = Instant::now();
        match console
            .watch(&cx, execute(session, &statement, showing, console))
            .await
        {
            Ok(summary) => summary
                .into_iter()
                .for_each(|summary| console.note(&summary)),
            // The statements that follow may write to tables.
            Err(Stop::PipeClosed) => {}
            Err(stop) => return Err(stop),
        }
        if showing.timer {
            console.note(&format!("Took {:.1?}.", started.elapsed()));
        }
    }
    Ok(())
}

/// Returns what to say about the statement, if anything.
async fn execute(
    session: &Session,
    statement: &Statement,
    showing: &Showing,
    console: &Console,
) -> Result<Option<String>, Stop> {
    let started = Instant::now();
    let mut rows = match session.execute(statement).await? {
        Outcome::Rows(rows) => rows,
        Outcome::Done { summary, .. } => return Ok(Some(summary)),
        _ => return Ok(None),
    };
    let shares_the_screen = io::stdout().is_terminal();
    // A plan is of no use with its lines cut.
    let is_fitted = shares_the_screen
        && showing.format == Format::Table
        && rows.schema.column_with_name("plan_type").is_none();
    let mut writer = match showing.most_rows.filter(|_| is_fitted) {
        Some(most_rows) => output::fitted(&rows.schema, most_rows),
        None => output::writer(showing.format, &rows.schema),
    };
    let mut returned = 0;
    while let Some(batch) = rows.batches.try_next().await? {
        if shares_the_screen && !(is_fitted && showing.most_rows.is_some()) {
            console.hide_progress();
        }
        writer.write(&batch)?;
        returned += batch.num_rows() as u64;
        // Rows that are always ready would leave no turn for Ctrl-C or the progress bar.
        tokio::task::yield_now().await;
    }
    console.hide_progress();
    writer.finish()?;
    Ok(showing
        .stats
        .then(|| stats::report(&rows.metrics, returned, started.elapsed())))
}
