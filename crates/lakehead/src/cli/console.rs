//! Standard error: progress, warnings and summaries.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};
use lakehead_connector::{Counter, ReadContext};

use super::Stop;
use super::output::printable;
use crate::{Result, Session};

/// Work that ends sooner shows no progress.
const PATIENCE: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(100);
/// A stream meets the same cause for a warning in every epoch.
const REMINDER: Duration = Duration::from_secs(60);

/// The warnings that a stream has shown lately, and when.
#[derive(Default)]
pub(super) struct Warned(HashMap<String, Instant>);

/// Writes to standard error, around the progress bar if one shows. Clones share the bar.
#[derive(Clone)]
pub(super) struct Console {
    bar: Arc<Mutex<Option<ProgressBar>>>,
}

impl Console {
    pub(super) fn new() -> Self {
        Self {
            bar: Arc::default(),
        }
    }

    pub(super) fn note(&self, text: &str) {
        self.hide_progress();
        // With standard error closed there is nowhere left to complain.
        let _ = text
            .lines()
            .try_for_each(|line| writeln!(io::stderr(), "{}", printable(line)));
    }

    pub(super) fn error(&self, error: &dyn Display) {
        self.complain("error", &error.to_string());
    }

    /// Later lines are indented, so that a name with a line break cannot pass for another message.
    fn complain(&self, level: &str, message: &str) {
        self.note(&format!("{level}: {}", message.replace('\n', "\n  ")));
    }

    pub(super) fn cancelled(&self) {
        self.note("Cancelled.");
    }

    /// Takes the bar off the screen. It returns if the wait goes on.
    pub(super) fn hide_progress(&self) {
        if let Some(bar) = self
            .bar
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
        {
            bar.finish_and_clear();
        }
    }

    /// Awaits `work`, shows how far it has read if it takes long, and then shows its warnings.
    pub(super) async fn watch<T>(&self, cx: &ReadContext, work: impl Future<Output = T>) -> T {
        const SHOWN: [Counter; 4] = [
            Counter::FoldersListed,
            Counter::FilesRead,
            Counter::BytesRead,
            Counter::RowsRead,
        ];
        let (started, before) = (
            Instant::now(),
            SHOWN.map(|counter| cx.metrics().get(counter)),
        );
        let mut work = pin!(work);
        let mut pause = if io::stderr().is_terminal() {
            PATIENCE
        } else {
            Duration::MAX
        };
        let outcome = loop {
            if let Ok(outcome) = tokio::time::timeout(pause, &mut work).await {
                break outcome;
            }
            pause = REDRAW;
            let [folders, files, bytes, rows] =
                std::array::from_fn(|index| cx.metrics().get(SHOWN[index]) - before[index]);
            let (folders, files, rows) = (HumanCount(folders), HumanCount(files), HumanCount(rows));
            let seconds = started.elapsed().as_secs();
            self.draw(format!(
                "{seconds} s  {folders} folders, {files} files, {}, {rows} rows",
                HumanBytes(bytes)
            ));
        };
        self.hide_progress();
        self.show_warnings(cx, &mut Warned::default());
        outcome
    }

    pub(super) fn show_warnings(&self, cx: &ReadContext, warned: &mut Warned) {
        warned.0.retain(|_, when| when.elapsed() < REMINDER);
        for warning in cx.take_warnings() {
            warned.0.entry(warning).or_insert_with_key(|warning| {
                self.complain("warning", warning);
                Instant::now()
            });
        }
    }

    /// Watches `work`, and notes the summary that it gives.
    pub(super) async fn report(
        &self,
        session: &Session,
        work: impl Future<Output = Result<String>>,
    ) -> Result<(), Stop> {
        self.note(&self.watch(session.context(), work).await?);
        Ok(())
    }

    /// Partitions are listed as they are read, so there is no total, and the bar sweeps.
    pub(super) fn draw(&self, message: String) {
        const WIDTH: usize = 12;
        let new_bar = || {
            let places = (0..WIDTH).chain((1..=WIDTH).rev()).chain([0]);
            let frames: Vec<_> = places
                .map(|at| format!("{}━━━{}", "·".repeat(at), "·".repeat(WIDTH - at)))
                .collect();
            let frames: Vec<_> = frames.iter().map(String::as_str).collect();
            ProgressBar::new_spinner()
                .with_style(ProgressStyle::default_spinner().tick_strings(&frames))
        };
        let mut bar = self.bar.lock().unwrap_or_else(PoisonError::into_inner);
        let bar = bar.get_or_insert_with(new_bar);
        bar.set_message(message);
        bar.tick();
    }
}
