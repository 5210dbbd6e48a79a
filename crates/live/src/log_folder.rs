//! Where a table's log lies.

use lakehead_connector::{Error, Result};
use lakehead_store::{absolute, canonical, is_hidden, is_url};
use lakehead_table::TableLocation;

use crate::log::Folder;

/// Where the log is unless the option `log` says otherwise, below the table's folder.
pub(crate) const OWN_LOG: &str = "_lakehead/log/";

/// The folder that the option `log` names.
pub(crate) fn chosen_log(location: &TableLocation) -> Result<Option<String>> {
    match location.options.get("log").map(absolute).transpose()? {
        Some(url) if is_url(&url) => Err(Error::invalid(
            "the option log must name a folder on a local disk",
        )),
        path => Ok(path.map(|path| format!("{}/", path.trim_end_matches('/')))),
    }
}

/// The path of a log, given what the table's properties say.
pub(crate) fn log_path(location: &TableLocation, recorded: &str) -> String {
    match recorded.starts_with('/') {
        true => recorded.to_owned(),
        false => format!("{}{recorded}", location.root),
    }
}

/// The folder for a new log, given what the table's properties will say.
pub(crate) fn new_log_folder(location: &TableLocation, recorded: &str) -> Result<Folder> {
    match log_path(location, recorded) {
        url if is_url(&url) => Err(Error::invalid(format!(
            "the log of {} needs a local disk. Set the option log to a folder there.",
            location.root
        ))),
        path if is_in_plain_sight(&path, &location.root) => Err(Error::invalid(format!(
            "the log in {path} lies within its table, where another tool's vacuum would remove it. Set the \
             option log to a folder outside it, or to one such as _wal at its top."
        ))),
        path => Ok(Folder::new(&path, &location.cx)),
    }
}

/// Whether the folder `log` lies within `root`, and in no folder at its top that a vacuum spares.
fn is_in_plain_sight(log: &str, root: &str) -> bool {
    canonical(log)
        .strip_prefix(&canonical(root))
        .is_some_and(|below| {
            let top = below.split('/').next().unwrap_or_default();
            let is_vacuumed = ["..", "_change_data", "_delta_index", "_delta_log"]
                .iter()
                .any(|name| top.starts_with(name));
            !is_hidden(top) || top.contains('=') || is_vacuumed
        })
}
