//! Errors become the exceptions of `lakehead.errors`.

use arrow::error::ArrowError;
use lakehead::{Error, ErrorKind};
use pyo3::prelude::*;

pub(crate) type Outcome<T> = Result<T, Failure>;

pub(crate) enum Failure {
    Ours(Error),
    Python(PyErr),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Ours(error)
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        Self::Ours(error.into())
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        let error = match failure {
            Failure::Ours(error) => error,
            Failure::Python(error) => return error,
        };
        let class = match error.kind() {
            ErrorKind::NotFound => "NotFoundError",
            ErrorKind::Invalid | ErrorKind::NarrowSchema(_) => "InvalidError",
            ErrorKind::Damaged => "DamagedError",
            ErrorKind::Unsupported => "UnsupportedError",
            ErrorKind::Io => "StorageError",
            ErrorKind::Conflict => "ConflictError",
            _ => "Error",
        };
        exception(class, &error.to_string())
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Ours(error) => error,
            Failure::Python(error) => Self::invalid(error.to_string()),
        }
    }
}

pub(crate) fn exception(class: &str, message: &str) -> PyErr {
    Python::attach(|py| {
        let made = errors(py).and_then(|module| module.call_method1(class, (message,)));
        made.map_or_else(|error| error, PyErr::from_value)
    })
}

pub(crate) fn warn(py: Python<'_>, message: &str) -> PyResult<()> {
    errors(py)?.call_method1("_warn", (message,)).map(drop)
}

fn errors(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("lakehead.errors")
}
