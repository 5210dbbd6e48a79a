//! Errors on their way into the engine, and back out.

mod wording;

use std::error::Error as _;
use std::fmt;

use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use lakehead_connector::{Error, ErrorKind};

pub(crate) use self::wording::TEXT_HINT;
use crate::memory;

/// A failure, and the table whose scan it came from, if one did.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) table: Option<String>,
    pub(crate) error: Error,
    /// Whether the statement names a column that its tables do not have.
    pub(crate) lacks_column: bool,
}

impl Failure {
    /// A failure in the table that the statement knows by `key`.
    pub(crate) fn of_table(key: &str, error: Error) -> Self {
        Self {
            table: Some(key.to_owned()),
            ..error.into()
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for Failure {}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            table: None,
            error,
            lacks_column: false,
        }
    }
}

impl From<Failure> for DataFusionError {
    fn from(failure: Failure) -> Self {
        Self::External(Box::new(failure))
    }
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
        if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<Self>()) {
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
                let what = wording::with_hint(what);
                return refusal(what.split('{').next().unwrap_or_default().trim()).into();
            }
            DataFusionError::Internal(what) => (ErrorKind::Unsupported, wording::of_fault(what)),
            DataFusionError::ExecutionJoin(panic) => (
                ErrorKind::Unsupported,
                wording::of_fault(&panic.to_string()),
            ),
            DataFusionError::ArrowError(cause, _) => (ErrorKind::Invalid, wording::of_arrow(cause)),
            DataFusionError::SchemaError(cause, _)
                if matches!(**cause, SchemaError::FieldNotFound { .. }) =>
            {
                let hint = " If it is text, put it in single quotes.\nValid fields";
                // The rest of its advice is on a setting that Lakehead does not have.
                let message = cause.to_string();
                let message =
                    Vec::from_iter(message.lines().filter(|line| !line.contains("datafusion.")))
                        .join("\n");
                match message.contains("Did you mean") {
                    true => (ErrorKind::Invalid, message),
                    false => (
                        ErrorKind::Invalid,
                        message.replacen("\nValid fields", hint, 1),
                    ),
                }
            }
            DataFusionError::ResourcesExhausted(what) => return memory::exhausted(what).into(),
            root => (ErrorKind::Invalid, wording::with_hint(&root.message())),
        };
        let message = message
            .split(DataFusionError::BACK_TRACE_SEP)
            .next()
            .unwrap_or_default();
        let lacks_column = matches!(error.find_root(), DataFusionError::SchemaError(cause, _) if matches!(**cause, SchemaError::FieldNotFound { .. }));
        Self {
            lacks_column,
            ..Error::new(kind, message).into()
        }
    }
}

/// The parser's message. It does not repeat a quoted text, which may be a secret.
fn of_syntax(message: String) -> String {
    if let Some((_, rest)) = message.split_once("No infix parser for token") {
        let place = rest.rfind(" at Line: ").map_or("", |at| &rest[at..]);
        return format!("there is no such operator{place}");
    }
    let found = message.split_once(FOUND).map_or("", |parts| parts.1);
    if found.starts_with(['\'', '"']) {
        with_found(&message, "a quoted text")
    } else if found.starts_with(['/', '.', ':', '~']) {
        format!("{message}. If that is in a path, put the path in single quotes, as in 'sales/'.")
    } else {
        message
    }
}

/// The error among options or settings, where a secret may be what the parser stopped at.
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

/// A mistake in a query or in its data, on its way through the engine.
pub(crate) fn invalid(message: impl Into<String>) -> DataFusionError {
    Failure::from(Error::invalid(message)).into()
}

/// A refusal by name, on its way through the engine.
pub(crate) fn unsupported(what: impl fmt::Display) -> DataFusionError {
    Failure::from(refusal(what)).into()
}

pub(crate) fn refusal(what: impl fmt::Display) -> Error {
    Error::unsupported(format!("not supported: {what}"))
}

/// The engine's error as one of ours, without the layers that it was wrapped in.
pub(crate) fn from_engine(error: impl Into<DataFusionError>) -> Error {
    Failure::from(error.into()).error
}
