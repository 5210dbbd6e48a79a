//! The names that rotation gives to a log's older parts.

use std::cmp::Reverse;

use lakehead_formats::Naming;

/// A counter or a time with a separator before it, such as `.1` or `-2026-01-01_10`.
fn is_counter(text: &str) -> bool {
    let digits = text
        .strip_prefix(['.', '-', '_'])
        .filter(|rest| rest.starts_with(|letter: char| letter.is_ascii_digit()));
    digits.is_some_and(|digits| {
        digits
            .bytes()
            .all(|byte| byte.is_ascii_digit() || b".-_T:Z+".contains(&byte))
    })
}

/// The name that a file had before a counter or a codec was put after it: `app.log` for
/// `app.log.2.gz`.
pub(crate) fn original(name: &str) -> &str {
    let name = Naming::uncompressed(name);
    let has_extension = |stem: &str| {
        stem.rsplit('/')
            .next()
            .is_some_and(|name| name.contains('.'))
    };
    let cut = name
        .char_indices()
        .map(|(at, _)| at)
        .find(|&at| is_counter(&name[at..]) && has_extension(&name[..at]));
    &name[..cut.unwrap_or(name.len())]
}

/// Whether `name` is a rotation of `log`: it has a counter or a codec after it, or before its
/// extension a date, or a counter after a dot. `app-1.log` may be another program's.
pub(crate) fn follows(name: &str, log: &str) -> bool {
    let is_sure = |counter: &str| {
        counter.starts_with('.')
            || counter.bytes().filter(u8::is_ascii_digit).count() >= "yyyymmdd".len()
    };
    let after = Naming::uncompressed(name).strip_prefix(log);
    after.is_some_and(|rest| is_counter(rest) || rest.is_empty() && name != log)
        || counter_within(name, log).is_some_and(is_sure)
}

/// Whether `name` may be a rotation of `log`.
pub(crate) fn derives_from(name: &str, log: &str) -> bool {
    follows(name, log) || counter_within(name, log).is_some()
}

fn counter_within<'a>(name: &'a str, log: &str) -> Option<&'a str> {
    let (stem, extension) = log.split_at(log.rfind('.')?);
    let counter = Naming::uncompressed(name)
        .strip_prefix(stem)?
        .strip_suffix(extension)?;
    is_counter(counter).then_some(counter)
}

/// Sorts a log's parts from the oldest to the newest: counters fall, and times rise.
pub(crate) fn age(name: &str) -> impl Ord + use<'_> {
    let (log, name) = (original(name), Naming::uncompressed(name));
    let counter = name
        .get(log.len() + 1..)
        .and_then(|digits| digits.parse::<u16>().ok());
    (log, log == name, Reverse(counter), name)
}
