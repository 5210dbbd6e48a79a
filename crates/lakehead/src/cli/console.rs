//! Standard error: progress, warnings and summaries.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use chrono::{DateTime, SecondsFormat, Utc};
use clap::ValueEnum;
use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};
use lakehead_connector::{Counter, ReadContext};
use serde_json::json;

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
    /// With one, each message is a line of a log.
    log_format: Option<LogFormat>,
    /// The job that it speaks of, among several.
    job: Option<String>,
    /// Whether its summary and its error are plain, and no lines of the log.
    pub(super) ends_plainly: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum LogFormat {
    /// A time, a level and a message
    Text,
    /// An object with time, level, job and message
    Json,
}

impl Console {
    pub(super) fn new(log_format: Option<LogFormat>) -> Self {
        Self {
            bar: Arc::default(),
            log_format,
            job: None,
            ends_plainly: false,
        }
    }

    /// One that speaks of this job.
    pub(super) fn of_job(&self, name: &str) -> Self {
        Self {
            job: Some(name.to_owned()),
            ..self.clone()
        }
    }

    /// The one for what a command ends with.
    pub(super) fn last_words(&self) -> Self {
        Self {
            log_format: self.log_format.filter(|_| !self.ends_plainly),
            ..self.clone()
        }
    }

    /// Whether it can draw progress, and need not log it.
    pub(super) fn draws(&self) -> bool {
        self.log_format.is_none() && io::stderr().is_terminal()
    }

    pub(super) fn note(&self, text: &str) {
        match self.log_format {
            Some(_) => self.say("info", text),
            None => self.write(text),
        }
    }

    fn write(&self, text: &str) {
        self.hide_progress();
        // With standard error closed there is nowhere left to complain.
        let _ = io::stderr().write_all(
            String::from_iter(text.lines().map(|line| printable(line) + "\n")).as_bytes(),
        );
    }

    pub(super) fn error(&self, error: &dyn Display) {
        self.say("error", &error.to_string());
    }

    /// No name with a line break in it can pass for another message.
    fn say(&self, level: &str, message: &str) {
        let time =
            DateTime::<Utc>::from(SystemTime::now()).to_rfc3339_opts(SecondsFormat::Millis, true);
        let job = self
            .job
            .as_ref()
            .map(|job| format!("{job}: "))
            .unwrap_or_default();
        self.write(&match self.log_format {
            None => format!("{level}: {}", message.replace('\n', "\n  ")),
            Some(LogFormat::Text) => printable(&format!("{time} {level}: {job}{message}")).into_owned(),
            Some(LogFormat::Json) => json!({"time": time, "level": level, "job": self.job, "message": printable(message)}).to_string(),
        });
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
        let mut pause = if self.draws() {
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
                self.say("warning", warning);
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
