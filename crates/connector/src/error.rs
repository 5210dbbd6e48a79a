//! The one error type of the API.

use std::fmt;
use std::sync::Arc;

use arrow::error::ArrowError;

use crate::TableSchema;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. It is shown as where it happened, what failed, and what to do about it.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    facts: Box<Facts>,
}

#[derive(Clone, Debug, Default)]
struct Facts {
    /// The innermost is first.
    places: Vec<String>,
    problem: String,
    hint: Option<String>,
    path: Option<String>,
    is_outcome_unknown: bool,
}

/// The kinds of failure, told apart by what the caller does next.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Nothing is there. Check the name.
    NotFound,
    /// The request, or data that is sound in itself, does not fit. Change one of them.
    Invalid,
    /// Stored bytes are not what their format allows. Rewrite them.
    Damaged,
    /// The request is sound, and Lakehead cannot serve it.
    Unsupported,
    /// The disk or the network failed. The same call may work later.
    Io,
    /// A server that a stream needs is out of reach for now. Wait, and go on from the last commit.
    Interrupted,
    /// Another writer changed the table meanwhile. Open it again, and start over.
    Conflict,
    /// A scan met data that its inferred schema cannot hold. Plan again with this wider one.
    NarrowSchema(Arc<TableSchema>),
}

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let facts = Box::new(Facts {
            problem: message.into(),
            ..Facts::default()
        });
        Self { kind, facts }
    }

    /// An error of the kind [`ErrorKind::NotFound`].
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// An error of the kind [`ErrorKind::Invalid`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// An error of the kind [`ErrorKind::Damaged`].
    pub fn damaged(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Damaged, message)
    }

    /// An error of the kind [`ErrorKind::Unsupported`].
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// An error of the kind [`ErrorKind::Conflict`].
    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> &ErrorKind {
        &self.kind
    }

    /// What failed, without the places and the hint that were added to it.
    pub fn problem(&self) -> &str {
        &self.facts.problem
    }

    /// The file or folder that is at fault, if one is.
    pub fn path(&self) -> Option<&str> {
        self.facts.path.as_deref()
    }

    /// Whether the write that failed may have taken effect all the same.
    pub fn is_outcome_unknown(&self) -> bool {
        self.facts.is_outcome_unknown
    }

    /// Puts the place of the failure, such as a table or a column, before the message.
    #[must_use]
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.facts.places.push(place.to_string());
        self
    }

    /// Blames a file or a folder that the message names already.
    #[must_use]
    pub fn about(mut self, path: &str) -> Self {
        self.facts.path = Some(path.to_owned());
        self
    }

    /// Blames a file, and names it before the message unless it was blamed already.
    #[must_use]
    pub fn in_file(self, path: &str) -> Self {
        match self.path() == Some(path) {
            true => self,
            false => self.at(path).about(path),
        }
    }

    /// Says what to do about it, in place of any earlier hint.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.facts.hint = Some(hint.into());
        self
    }

    /// The same failure, for a caller who must take it as another kind.
    #[must_use]
    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Says that the write which failed may have taken effect.
    #[must_use]
    pub fn with_unknown_outcome(mut self) -> Self {
        self.facts.is_outcome_unknown = true;
        self.with_kind(ErrorKind::Io)
            .with_hint("Whether the write took effect is unknown: query the table to see.")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for place in self.facts.places.iter().rev() {
            write!(f, "{place}: ")?;
        }
        f.write_str(self.problem())?;
        self.facts
            .hint
            .iter()
            .try_for_each(|hint| write!(f, " {hint}"))
    }
}

impl std::error::Error for Error {}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::invalid(error.to_string())
    }
}

/// What a panic that was caught had to say.
#[doc(hidden)]
pub fn panic_message(panic: &(dyn std::any::Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted
        .or(panic.downcast_ref().copied())
        .unwrap_or("no reason")
}
