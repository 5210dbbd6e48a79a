//! A stream that is running, as its user sees and stops it.

use std::pin::pin;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanCount};
use lakehead_connector::{Lag, ReadContext};
use tokio::signal::unix::{SignalKind, signal};

use super::console::{Console, Warned};
use super::output::counted;
use super::{INTERRUPTED, Stop, arguments};
use crate::{Control, Progress};

const REDRAW: Duration = Duration::from_millis(200);
/// How often progress gets a line of its own where there is no terminal to draw on.
const LOG_LINE: Duration = Duration::from_secs(10);

/// The first SIGINT or SIGTERM finishes the epoch. A second ends the process, which loses nothing
/// that can be read again.
pub(super) fn stop_on_signal(controls: Vec<Control>, console: &Console) -> Result<(), Stop> {
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    let console = console.clone();
    tokio::spawn(async move {
        for _ in 0..2 {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            controls.iter().for_each(Control::stop);
        }
        console.cancelled();
        std::process::exit(INTERRUPTED.into());
    });
    Ok(())
}

/// Awaits `work`, and shows its warnings as they come, and its progress.
pub(super) async fn watch<T>(
    work: impl Future<Output = T>,
    control: &Control,
    cx: &ReadContext,
    console: &Console,
) -> T {
    let (mut work, is_terminal) = (pin!(work), console.draws());
    let (mut last, mut since, mut rate) = (control.progress(), Instant::now(), 0.0);
    let mut warned = Warned::default();
    loop {
        let outcome = tokio::time::timeout(REDRAW, &mut work).await;
        console.show_warnings(cx, &mut warned);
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
            if !is_terminal
                && now.records > 0
                && progress_line(now, 0.0) != progress_line(last, 0.0)
            {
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

pub(super) fn summary(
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
