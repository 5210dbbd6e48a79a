//! What the catalogs on a network share: patience, and the parts of a name.

use std::time::{Duration, Instant};

use lakehead_connector::TableDefinition;
use lakehead_connector::{Error, Options, Result};
use lakehead_store::Access;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// For how long a request that has done nothing is sent again.
const RETRY_TIME: Duration = Duration::from_secs(10);
const MAX_RETRIES: u32 = 6;

/// How long one request may take.
pub(crate) fn timeout(options: &Options) -> Result<Duration> {
    let seconds = |text: &str| {
        Duration::try_from_secs_f64(text.trim_end_matches('s').parse().ok()?)
            .ok()
            .filter(|time| (1..=3_600_000).contains(&time.as_millis()))
    };
    Ok(options
        .parse("timeout", "a number of seconds, up to 3600", seconds)?
        .unwrap_or(Duration::from_secs(30)))
}

/// Whether a request may be sent again when it is not known to have failed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    /// It does the same however often it arrives.
    Repeatable,
    /// A second would be refused because of the first.
    Once,
}

impl Effect {
    /// The `error` of a request that may have arrived.
    pub(crate) fn doubt(self, error: Error) -> Error {
        match self {
            Self::Repeatable => error,
            Self::Once => error.with_unknown_outcome(),
        }
    }
}

/// The pauses between the tries of one request.
pub(crate) struct Backoff {
    started: Instant,
    retries: u32,
}

impl Backoff {
    pub(crate) fn start() -> Self {
        Self {
            started: Instant::now(),
            retries: 0,
        }
    }

    /// Waits, for at least as long as the server has `asked`. Returns false if it is time to give up.
    pub(crate) async fn wait(&mut self, asked: Duration) -> bool {
        let longest = 100 << self.retries;
        let pause = Duration::from_millis(fastrand::u64(longest / 2..=longest)).max(asked);
        self.retries += 1;
        let goes_on = self.retries <= MAX_RETRIES
            && self.started.elapsed().saturating_add(pause) < RETRY_TIME;
        if goes_on {
            tokio::time::sleep(pause).await;
        }
        goes_on
    }
}

/// A table's schema, and its own name.
pub(crate) fn split(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or(("default", name))
}

pub(crate) fn no_schema(schema: &str) -> Error {
    Error::not_found(format!("no schema is called {schema}."))
        .with_hint("SHOW SCHEMAS lists them, and CREATE SCHEMA makes one.")
}

/// What a server has said, cut to the length of a message.
pub(crate) fn quoted(message: &str) -> String {
    let line = message
        .lines()
        .next()
        .unwrap_or_default()
        .trim_end_matches('.');
    format!("{:.300}", line.replace(char::is_control, " "))
}

/// The options that say who signs a request to AWS, and those of them that are secrets.
pub(crate) const AWS_OPTIONS: [&str; 5] =
    lakehead_store::joined(&[&["region", "profile"], &AWS_SECRETS]);
pub(crate) const AWS_SECRETS: [&str; 3] = ["access_key_id", "secret_access_key", "session_token"];

/// Those options and `endpoint`, as a store takes them.
pub(crate) fn aws_access(options: &Options) -> Result<Access> {
    if options.get("access_key_id").is_some() != options.get("secret_access_key").is_some() {
        return Err(Error::invalid(
            "set both access_key_id and secret_access_key, or neither",
        ));
    }
    Access::new(
        &options
            .iter()
            .map(|(name, value)| (format!("s3.{name}"), value))
            .collect(),
    )
}

/// Whether a table is to be in Iceberg, or to have its history there.
pub(crate) fn is_iceberg(table: &TableDefinition) -> bool {
    match table.format.as_deref() {
        Some("live") => table
            .options
            .get("history")
            .is_none_or(|format| format.eq_ignore_ascii_case("iceberg")),
        format => format == Some("iceberg"),
    }
}
