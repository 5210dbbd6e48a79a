//! The prompt: history, editing across lines, commands that start with a dot, and Ctrl-C that cancels only the query.

use std::path::PathBuf;

use clap::ValueEnum;
use lakehead_connector::Result;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, Editor, Helper, completion, highlight, hint};
use tokio::runtime::Handle;

use super::arguments::Sql;
use super::completion::complete;
use super::console::Console;
use super::output::Format;
use super::script::Showing;
use super::usage::may_hold_secret;
use super::{Stop, script};
use crate::{Error, ErrorKind, Session, Statement};

const HISTORY_ENTRIES: usize = 1000;
const MOST_ROWS: usize = 40;

const HELP: &str = "\
.help             Show this
.tables           List the tables and views that have names
.timer on|off     Show how long each statement takes
.stats on|off     Show what each query has read and skipped
.mode FORMAT      Write rows as table, csv, json or jsonl
.maxrows N|off    Show the first and last of over N rows, cut to the terminal's width. It starts at 40
.quit             Leave, as Ctrl-D does

End each statement with a semicolon. Tab completes keywords, tables, columns and paths, and Ctrl-C cancels.";

pub(super) async fn run(session: &Session, flags: &Sql, console: &Console) -> Result<(), Stop> {
    let mut showing = Showing {
        most_rows: Some(MOST_ROWS),
        ..Showing::of(flags)
    };
    let config = Config::builder()
        .completion_type(CompletionType::List)
        .max_history_size(HISTORY_ENTRIES)
        .map_err(failed)?;
    let mut editor =
        Editor::<Typist<'_>, FileHistory>::with_config(config.build()).map_err(failed)?;
    editor.set_helper(Some(Typist(session)));
    // The prompt works without a history, as it must where the home folder is read-only.
    let history = history_path();
    let _ = history.as_ref().map(|path| editor.load_history(path));
    console.note(
        "End each statement with a semicolon. Ctrl-C cancels, Ctrl-D leaves, and .help says more.",
    );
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
        let script = match obey(&script, &mut showing, console) {
            Ok(Some(sql)) => sql,
            outcome => {
                outcome.err().inspect(|error| console.error(error));
                continue;
            }
        };
        tokio::select! {
            outcome = script::run(session, script, &showing, console) => match outcome {
                Err(Stop::Failed(error)) => console.error(&error),
                other => other?,
            },
            _ = tokio::signal::ctrl_c() => console.cancelled(),
        }
    }
}

/// Carries out a command that starts with a dot. Returns the SQL to run, if there is any.
fn obey<'a>(line: &'a str, showing: &mut Showing, console: &Console) -> Result<Option<&'a str>> {
    if !line.trim_start().starts_with('.') {
        return Ok(Some(line));
    }
    match Vec::from_iter(line.trim().trim_end_matches(';').split_whitespace())[..] {
        [".help"] => console.note(HELP),
        [".tables"] => return Ok(Some("SHOW TABLES")),
        [".timer"] => showing.timer ^= true,
        [".timer", state @ ("on" | "off")] => showing.timer = state == "on",
        [".stats", state @ ("on" | "off")] => showing.stats = state == "on",
        [".mode", name] if let Ok(format) = Format::from_str(name, true) => showing.format = format,
        [".maxrows", "off"] => showing.most_rows = None,
        [".maxrows", count] if let Ok(count @ 1..) = count.parse() => {
            showing.most_rows = Some(count)
        }
        _ => {
            return Err(Error::invalid("there is no such command.")
                .with_hint(".help lists them, with what each takes."));
        }
    }
    Ok(None)
}

fn history_path() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".lakehead_history"))
}

fn is_farewell(script: &str) -> bool {
    ["exit", "quit", ".exit", ".quit", "\\q"]
        .contains(&script.trim().trim_end_matches(';').to_lowercase().as_str())
}

fn failed(error: ReadlineError) -> Stop {
    Error::new(ErrorKind::Io, format!("cannot read the terminal: {error}")).into()
}

/// Enter starts a new line until the statement has its semicolon.
struct Typist<'a>(&'a Session);

impl Validator for Typist<'_> {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        Ok(
            match Statement::is_unfinished(context.input())
                && !is_farewell(context.input())
                && !context.input().trim_start().starts_with('.')
            {
                true => ValidationResult::Incomplete,
                false => ValidationResult::Valid(None),
            },
        )
    }
}

impl completion::Completer for Typist<'_> {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        if line.starts_with('.') {
            let commands = HELP
                .split_whitespace()
                .filter(|word| word.starts_with(&line[..cursor.max(1)]));
            return Ok((0, commands.map(str::to_owned).collect()));
        }
        Ok(Handle::current().block_on(complete(self.0, line, cursor)))
    }
}

impl hint::Hinter for Typist<'_> {
    type Hint = String;
}

impl highlight::Highlighter for Typist<'_> {}

impl Helper for Typist<'_> {}
