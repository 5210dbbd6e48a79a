//! Errors on their way into the engine, and back out.

use std::error::Error as _;
use std::fmt;

use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use lakehead_connector::{Error, ErrorKind};

use crate::memory;

/// A failure, and the table whose scan it came from, if one did.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) table: Option<String>,
    pub(crate) error: Error,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for Failure {}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { table: None, error }
    }
}

impl From<Failure> for DataFusionError {
    fn from(failure: Failure) -> Self {
        Self::External(Box::new(failure))
    }
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        let mut causes = std::iter::successors(error.source(), |it| (*it).source());
        if let Some(ours) = causes.find_map(|it| it.downcast_ref::<Self>()) {
            return ours.clone();
        }
        let (kind, message) = match error.find_root() {
            DataFusionError::SQL(cause, _) if **cause == ParserError::RecursionLimitExceeded => (
                ErrorKind::Invalid,
                "the statement has too many levels of nesting. Name the inner parts with WITH."
                    .to_owned(),
            ),
            DataFusionError::SQL(cause, _) => (ErrorKind::Invalid, of_syntax(cause.to_string())),
            DataFusionError::NotImplemented(what) => {
                (ErrorKind::Unsupported, format!("not supported: {what}"))
            }
            DataFusionError::ResourcesExhausted(what) => return memory::exhausted(what).into(),
            root => (ErrorKind::Invalid, with_cure(root.message().into_owned())),
        };
        let message = message
            .split(DataFusionError::BACK_TRACE_SEP)
            .next()
            .unwrap_or_default();
        Error::new(kind, message).into()
    }
}

/// The parser's message. It does not repeat a quoted text, which may be a secret.
fn of_syntax(message: String) -> String {
    let found = message.split_once(FOUND).map_or("", |it| it.1);
    if found.starts_with(['\'', '"']) {
        with_found(&message, "a quoted text")
    } else if found.starts_with(['/', '.', ':', '~']) {
        format!("{message}. If that is in a path, put the path in single quotes, as in 'sales/'.")
    } else {
        message
    }
}

/// The error in a statement that names a secret, whose value may be what the parser stopped at.
pub(crate) fn near_secret(error: ParserError) -> ParserError {
    match error {
        ParserError::ParserError(message) if message.contains(FOUND) => {
            ParserError::ParserError(with_found(&message, "something else"))
        }
        other => other,
    }
}

/// What leads, in the parser's messages, to the token that it stopped at.
const FOUND: &str = "found: ";

/// The parser's message, with `what` in place of that token.
fn with_found(message: &str, what: &str) -> String {
    let (expected, found) = message.split_once(FOUND).unwrap_or((message, ""));
    let place = found.rfind(" at Line: ").map_or("", |at| &found[at..]);
    format!("{expected}{FOUND}{what}{place}")
}

/// One stray word in a CSV file makes its column text.
const TEXT_CURE: &str = "If text should be a number, use try_cast(x AS DOUBLE), or the file's options null and decimal.";

/// Adds the cure for a usual mistake, or a habit from another dialect or from the shell.
fn with_cure(message: String) -> String {
    if let Some((_, call)) = message.split_once("the given name and argument types '") {
        let (call, rest) = call.split_once("'. ").unwrap_or((call, ""));
        let forms: Vec<_> = rest.lines().skip(2).map(str::trim).collect();
        let cure = if call.contains("Utf8") { TEXT_CURE } else { "" };
        let call = call.replace("Utf8View", "String").replace("Utf8", "String");
        let message = format!("there is no {call}. There is: {}. {cure}", forms.join(", "));
        message.trim_end().to_owned()
    } else if message.contains("Cannot cast string") && message.contains("64 type")
        || message.starts_with("Cannot coerce arithmetic") && message.contains("Utf8")
    {
        format!("{message}. {TEXT_CURE}")
    } else if message.starts_with("table function '") && message.contains("' not found") {
        format!("{message}. Files need no function: write their path, as in FROM 'sales/'.")
    } else if message.starts_with("No field named") && !message.contains("Did you mean") {
        let cure = " If it is text, put it in single quotes.\nValid fields";
        message.replacen("\nValid fields", cure, 1)
    } else {
        message
    }
}

/// The engine's error as one of ours, without the layers that it was wrapped in.
pub(crate) fn from_engine(error: impl Into<DataFusionError>) -> Error {
    Failure::from(error.into()).error
}
