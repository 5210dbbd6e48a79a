//! The prompt: history, editing across lines, and Ctrl-C that cancels only the query.

use std::path::PathBuf;

use lakehead_connector::Result;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Config, Editor, Helper, completion, highlight, hint};

use super::arguments::Sql;
use super::console::Console;
use super::usage::may_hold_secret;
use super::{Stop, script};
use crate::{Error, ErrorKind, Session, Statement};

const HISTORY_ENTRIES: usize = 1000;

pub(super) async fn run(session: &Session, flags: &Sql, console: &Console) -> Result<(), Stop> {
    let config = Config::builder()
        .max_history_size(HISTORY_ENTRIES)
        .map_err(failed)?;
    let mut editor =
        Editor::<UntilSemicolon, FileHistory>::with_config(config.build()).map_err(failed)?;
    editor.set_helper(Some(UntilSemicolon));
    // The prompt works without a history, as it must where the home folder is read-only.
    let history = history_path();
    let _ = history.as_ref().map(|path| editor.load_history(path));
    console.note("End each statement with a semicolon. Ctrl-C cancels, and Ctrl-D leaves.");
    loop {
        let script = match tokio::task::block_in_place(|| editor.readline("lakehead> ")) {
            Ok(script) if is_farewell(&script) => return Ok(()),
            Ok(script) => script,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(failed(error)),
        };
        if !may_hold_secret(&script, session.connectors()) {
            // Its options may be secrets.
            if !script.to_lowercase().contains("attach") {
                let _ = editor.add_history_entry(&script);
                let _ = history.as_ref().map(|path| editor.append_history(path));
            }
        }
        tokio::select! {
            outcome = script::run(session, &script, flags, console) => match outcome {
                Err(Stop::Failed(error)) => console.error(&error),
                other => other?,
            },
            _ = tokio::signal::ctrl_c() => console.cancelled(),
        }
    }
}

fn history_path() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".lakehead_history"))
}

fn is_farewell(script: &str) -> bool {
    ["exit", "quit", "\\q"].contains(&script.trim().trim_end_matches(';').to_lowercase().as_str())
}

fn failed(error: ReadlineError) -> Stop {
    Error::new(ErrorKind::Io, format!("cannot read the terminal: {error}")).into()
}

/// Enter starts a new line until the statement has its semicolon.
struct UntilSemicolon;

impl Validator for UntilSemicolon {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        Ok(
            match Statement::is_unfinished(context.input()) && !is_farewell(context.input()) {
                true => ValidationResult::Incomplete,
                false => ValidationResult::Valid(None),
            },
        )
    }
}

impl completion::Completer for UntilSemicolon {
    type Candidate = String;
}

impl hint::Hinter for UntilSemicolon {
    type Hint = String;
}

impl highlight::Highlighter for UntilSemicolon {}

impl Helper for UntilSemicolon {}
