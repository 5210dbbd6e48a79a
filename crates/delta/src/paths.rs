//! A file's path, as the log spells it.

use lakehead_connector::Result;
use lakehead_store::{absolute, is_url};
use lakehead_table::DataFile;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// What a path escapes in the log, on top of what its folders do. It is just what delta-rs does,
/// since that tool removes a file by its own spelling of the path.
const URI: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'=')
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'!')
    .remove(b'$')
    .remove(b'&')
    .remove(b'(')
    .remove(b')')
    .remove(b'+')
    .remove(b',')
    .remove(b';')
    .remove(b'@')
    .remove(b'~');

/// The spelling of a file in the table at `root`: the one that it has, or else a new one.
pub(crate) fn spelling(file: &DataFile, root: &str) -> String {
    let new =
        || utf8_percent_encode(file.path.strip_prefix(root).unwrap_or(&file.path), URI).to_string();
    file.spelling.clone().unwrap_or_else(new)
}

/// Where the file with this `spelling` lies, if that is relative to the folder `root`.
pub(crate) fn resolve(spelling: &str, root: &str) -> Result<String> {
    let path = percent_decode_str(spelling).decode_utf8_lossy();
    Ok(match path.strip_prefix("file:").unwrap_or(&path) {
        local if local.starts_with('/') && !is_url(root) => {
            format!("/{}", local.trim_start_matches('/'))
        }
        url if is_url(url) => absolute(url)?,
        relative => format!("{root}{relative}"),
    })
}

/// Whether a file's path escapes more than it should, as those of release 0.1 do.
pub(crate) fn is_misspelt(file: &DataFile) -> bool {
    file.spelling
        .as_ref()
        .filter(|_| file.purpose().is_some())
        .is_some_and(|spelling| {
            let decoded = percent_decode_str(spelling).decode_utf8_lossy();
            utf8_percent_encode(&decoded, URI).to_string() != *spelling
        })
}
