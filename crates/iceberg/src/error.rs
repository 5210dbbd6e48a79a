//! The errors that several modules give.

use std::fmt;

use lakehead_connector::{Error, ErrorKind};
use lakehead_table::TableLocation;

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

/// Makes the failure to read a file that the metadata names say so.
pub(crate) fn if_gone(error: Error, path: &str) -> Error {
    match error.kind() {
        ErrorKind::NotFound => Error::damaged("it is missing.")
            .in_file(path)
            .with_hint("Restore it. If its snapshot has just expired, run the query again."),
        _ => error,
    }
}

/// The error for anything but a query.
pub(crate) fn read_only(table: &TableLocation) -> Error {
    Error::unsupported(format!(
        "{} is an Iceberg table, of which Lakehead only reads snapshots.",
        table.root
    ))
    .with_hint("Use the tool that wrote it, or copy it to a Delta or live table with COPY.")
}
