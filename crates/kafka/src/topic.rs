//! A topic's address and options become the library's settings.

use std::time::Duration;

use lakehead_connector::{Error, Options, ReadContext, Result, TableDefinition};
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use serde::{Deserialize, Serialize};

const PREFIX: &str = "kafka.";
/// The options that hold a password, a private key or a token.
pub(crate) const SECRETS: [&str; 8] = [
    "kafka.sasl.oauthbearer.assertion.private.key.passphrase",
    "kafka.sasl.oauthbearer.assertion.private.key.pem",
    "kafka.sasl.oauthbearer.client.secret",
    "kafka.sasl.oauthbearer.config",
    "kafka.sasl.password",
    "kafka.ssl.key.password",
    "kafka.ssl.key.pem",
    "kafka.ssl.keystore.password",
];
/// What exactly-once reading depends on.
const FIXED: [(&str, &str); 6] = [
    ("isolation.level", "read_committed"),
    ("auto.offset.reset", "error"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "true"),
    ("allow.auto.create.topics", "false"),
];
/// What keeps damage out, and latency and memory low, unless the user knows better.
const DEFAULTS: [(&str, &str); 7] = [
    ("check.crcs", "true"),
    ("client.id", "lakehead"),
    ("fetch.wait.max.ms", "50"),
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.error.backoff.ms", "100"),
    ("reconnect.backoff.max.ms", "2000"),
    ("queued.max.messages.kbytes", "32768"),
];

/// A topic, and the way to it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Topic {
    pub(crate) brokers: String,
    pub(crate) name: String,
    /// How long the brokers may be silent.
    pub(crate) timeout: Duration,
    settings: Vec<(String, String)>,
    /// Another process takes these from its context's credentials.
    #[serde(skip)]
    secrets: Vec<(String, String)>,
}

impl Topic {
    pub(crate) fn new(source: &TableDefinition) -> Result<Self> {
        let is_name = |text: &str| {
            !text.is_empty()
                && text
                    .chars()
                    .all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
        };
        let parts = source
            .location
            .split_once("://")
            .and_then(|(_, rest)| rest.trim_end_matches('/').split_once('/'));
        let (brokers, name) = parts.filter(|(brokers, name)| !brokers.is_empty() && !brokers.contains('@') && is_name(name)).ok_or_else(|| {
            Error::invalid("a topic is kafka://HOST:PORT/TOPIC, with commas between several brokers. A login goes in kafka.* options.")
        })?;
        let (secrets, settings): (Vec<_>, Vec<_>) =
            settings(&source.options).partition(|(name, _)| is_secret(name));
        // The library also takes a topic's settings with `topic.` before their names.
        if let Some((name, _)) = settings.iter().find(|(name, value)| {
            FIXED
                .iter()
                .any(|fixed| fixed.0 == name.trim_start_matches("topic.") && fixed.1 != value)
        }) {
            let hint = if name.ends_with("auto.offset.reset") {
                "Use --start."
            } else {
                "Leave it out."
            };
            return Err(Error::invalid(format!(
                "the option {PREFIX}{name} is fixed, since each record must be read once. {hint}"
            )));
        }
        let timeout = source
            .options
            .time("timeout")?
            .unwrap_or(Duration::from_secs(15));
        Ok(Self {
            brokers: brokers.to_lowercase(),
            name: name.to_owned(),
            timeout,
            settings,
            secrets,
        })
    }

    pub(crate) fn config(&self, cx: &ReadContext) -> ClientConfig {
        let lent = settings(cx.credentials()).filter(|(name, _)| is_secret(name));
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", &self.brokers)
            .set("group.id", format!("lakehead-{}", self.name));
        // The OpenSSL that is built in does not know where this system keeps its certificates.
        if ["SSL_CERT_FILE", "SSL_CERT_DIR"]
            .iter()
            .all(|variable| std::env::var_os(variable).is_none())
        {
            config.set("ssl.ca.location", "probe");
        }
        config.extend(
            DEFAULTS
                .iter()
                .chain(&FIXED)
                .map(|(name, value)| ((*name).to_owned(), (*value).to_owned())),
        );
        config.extend(lent.chain(self.settings.iter().chain(&self.secrets).cloned()));
        config
    }
}

/// The error for settings that the library has refused.
pub(crate) fn refused(error: KafkaError) -> Error {
    match error {
        KafkaError::ClientConfig(_, _, name, _) if is_secret(&name) => Error::invalid(format!(
            "the option {PREFIX}{name} is unknown, or its value is refused"
        )),
        KafkaError::ClientConfig(_, why, name, _) => {
            Error::invalid(format!("the option {PREFIX}{name} is refused: {why}"))
        }
        other => Error::invalid(format!(
            "the {PREFIX}* options do not work together: {other}"
        )),
    }
}

fn is_secret(setting: &str) -> bool {
    SECRETS.contains(&format!("{PREFIX}{setting}").as_str())
}

fn settings(options: &Options) -> impl Iterator<Item = (String, String)> {
    options
        .iter()
        .filter_map(|(name, value)| Some((name.strip_prefix(PREFIX)?.to_owned(), value.to_owned())))
}
