//! The errors that several modules give.

use std::fmt;

use lakehead_connector::{Error, ErrorKind};

/// The error for metadata that breaks the format.
pub(crate) fn unreadable(cause: impl fmt::Display) -> Error {
    Error::damaged(format!(
        "it cannot be read as a part of an Iceberg table ({cause})."
    ))
    .with_hint("Restore it, or name an earlier metadata file.")
}

/// The error for something that a table may have, and that Lakehead does not read.
pub(crate) fn unsupported(what: impl fmt::Display) -> Error {
    Error::unsupported(format!("{what}, which Lakehead cannot read."))
        .with_hint("Rewrite or export the table with the tool that wrote it.")
}

/// Makes the failure to read a file that the metadata names say so. It is a conflict, since its snapshot may have just expired.
pub(crate) fn if_gone(error: Error, path: &str) -> Error {
    match error.kind() {
        ErrorKind::NotFound => Error::conflict("it is missing.")
            .in_file(path)
            .with_hint("Restore it. If its snapshot has just expired, run the query again."),
        _ => error,
    }
}

/// The error for a property or a part of a summary that a later Lakehead has written.
pub(crate) fn too_new(name: &str, version: u32) -> Error {
    Error::unsupported(format!(
        "{name} has version {version}, which this Lakehead does not read."
    ))
    .with_hint("Upgrade Lakehead.")
}
