//! The names that rotation gives to a log's older parts.

use std::cmp::Reverse;

const CODECS: [&str; 4] = [".gz", ".gzip", ".zst", ".zstd"];

fn uncompressed(name: &str) -> &str {
    CODECS
        .iter()
        .find_map(|it| name.strip_suffix(it))
        .unwrap_or(name)
}

/// A counter or a time with a separator before it, such as `.1` or `-2026-01-01_10`.
fn is_counter(text: &str) -> bool {
    let digits = text
        .strip_prefix(['.', '-', '_'])
        .filter(|it| it.starts_with(|it: char| it.is_ascii_digit()));
    digits.is_some_and(|it| {
        it.bytes()
            .all(|it| it.is_ascii_digit() || b".-_T:".contains(&it))
    })
}

/// The name that a file had before a counter or a codec was put after it: `app.log` for
/// `app.log.2.gz`.
pub(super) fn original(name: &str) -> &str {
    let name = uncompressed(name);
    let has_extension = |stem: &str| stem.rsplit('/').next().is_some_and(|it| it.contains('.'));
    let cut = name
        .char_indices()
        .map(|(at, _)| at)
        .find(|&at| is_counter(&name[at..]) && has_extension(&name[..at]));
    &name[..cut.unwrap_or(name.len())]
}

/// Whether `name` is `log` with a counter or a codec after it.
pub(super) fn follows(name: &str, log: &str) -> bool {
    uncompressed(name)
        .strip_prefix(log)
        .is_some_and(|rest| is_counter(rest) || rest.is_empty() && name != log)
}

/// Whether `name` may be a rotation of `log`. The counter may also come before the extension.
pub(super) fn derives_from(name: &str, log: &str) -> bool {
    let within = |dot: usize| {
        uncompressed(name)
            .strip_prefix(&log[..dot])?
            .strip_suffix(&log[dot..])
    };
    follows(name, log) || log.rfind('.').and_then(within).is_some_and(is_counter)
}

/// Sorts a log's parts from the oldest to the newest: counters fall, and times rise.
pub(super) fn age(name: &str) -> impl Ord + use<'_> {
    let (log, name) = (original(name), uncompressed(name));
    let counter = name
        .get(log.len() + 1..)
        .and_then(|it| it.parse::<u16>().ok());
    (log, log == name, Reverse(counter), name)
}
