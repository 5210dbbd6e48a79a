//! Arguments that are wrong, explained without repeating a secret.

use std::ffi::OsString;

use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use lakehead_planner::Connectors;

use super::arguments::Arguments;
use super::output::printable;

/// Exits if the arguments are wrong, or ask for help or the version.
pub(super) fn parse(arguments: &[OsString], connectors: &Connectors) -> Arguments {
    Arguments::try_parse_from(arguments).unwrap_or_else(|error| {
        let mut typed = arguments.iter().skip(1);
        let has_secret =
            typed.any(|argument| may_hold_secret(&argument.to_string_lossy(), connectors));
        reworded(error, has_secret).exit()
    })
}

/// Whether a text names a secret option, or may have a URL with a login.
pub(super) fn may_hold_secret(text: &str, connectors: &Connectors) -> bool {
    let mut names = text.split(|letter: char| !letter.is_alphanumeric() && !"._".contains(letter));
    names.any(|name| connectors.is_secret(name)) || (text.contains("://") && text.contains('@'))
}

fn reworded(mut error: clap::Error, has_secret: bool) -> clap::Error {
    let culprit = match error.kind() {
        ErrorKind::UnknownArgument => ContextKind::InvalidArg,
        ErrorKind::InvalidSubcommand => ContextKind::InvalidSubcommand,
        ErrorKind::InvalidValue | ErrorKind::ValueValidation => ContextKind::InvalidValue,
        _ => return error,
    };
    let typed = match error.get(culprit) {
        Some(ContextValue::String(typed)) if !typed.is_empty() => typed.clone(),
        _ => return error,
    };
    let is_flag = typed.starts_with('-');
    let shown = match (has_secret, is_flag) {
        (false, _) => typed.as_str(),
        (true, true) => typed.split(['=', ' ', ':']).next().unwrap_or_default(),
        (true, false) => "…",
    };
    let shown = printable(shown).into_owned();
    let is_stray = !is_flag && culprit != ContextKind::InvalidValue;
    // The library's own tips repeat the argument.
    if is_stray || shown != typed {
        let tip: &'static str = match has_secret {
            true => "an option is given as --option name=value, and a query goes in quotes",
            false => "a query or a glob goes in quotes, as in: lakehead sql \"FROM 'logs/*.csv'\"",
        };
        let tips = ContextValue::StyledStrs(vec![tip.into()]);
        error.insert(ContextKind::Suggested, tips);
    }
    error.insert(culprit, ContextValue::String(shown));
    error
}
