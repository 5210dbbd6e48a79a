//! What the server refuses, and what becomes of a connection.

use std::fmt::Display;

use lakehead_connector::{Error, ErrorKind};

/// The codes that have fixes of their own.
pub(crate) const NO_RIGHT: &str = "42501";
pub(crate) const NO_ROOM: &str = "53400";

/// A failure, and the server's code for it if it is the server's.
pub(crate) struct Failure {
    pub(crate) code: String,
    pub(crate) error: Error,
}

impl Failure {
    /// What the body of an `ErrorResponse` says.
    pub(crate) fn said(title: &str, body: &[u8]) -> Self {
        let field = |tag: u8| {
            let mut fields = body.split(|&byte| byte == 0);
            fields
                .find_map(|field| field.strip_prefix(&[tag]))
                .map(String::from_utf8_lossy)
        };
        let (code, message) = (
            field(b'C').unwrap_or_default().into_owned(),
            field(b'M').unwrap_or_default(),
        );
        // It is starting, stopping or full, has ended this connection, or has another at the slot.
        let may_pass = ["08", "40", "57", "53300", "55006"]
            .iter()
            .any(|class| code.starts_with(class));
        let kind = if may_pass {
            ErrorKind::Interrupted
        } else {
            ErrorKind::Invalid
        };
        let detail = field(b'D')
            .map(|detail| format!(" {detail}"))
            .unwrap_or_default();
        Self {
            error: Error::new(kind, format!("{title} says: {message}.{detail}")),
            code,
        }
    }

    /// Its error, with a `hint` if it has this `code`.
    pub(crate) fn hinting(self, code: &str, hint: impl Into<String>) -> Error {
        if self.code == code {
            self.error.with_hint(hint)
        } else {
            self.error
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            code: String::new(),
            error,
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

pub(crate) fn lost(title: &str, cause: impl Display) -> Error {
    Error::new(
        ErrorKind::Interrupted,
        format!("{title} cannot be reached: {cause}."),
    )
    .with_hint("Check its address, and that it runs.")
}

pub(crate) fn nonsense() -> Error {
    Error::damaged("the server has sent what PostgreSQL's protocol does not allow.")
        .with_hint("Check the port, and connect to the server itself, not to a pooler.")
}
