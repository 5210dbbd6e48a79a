//! A client for one topic, and its failures in plain words. Every call blocks.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use lakehead_connector::{Error, ErrorKind, Options, ReadContext, Result, TableDefinition};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use crate::topic_id::topic_id;

const PREFIX: &str = "kafka.";
/// What exactly-once reading depends on.
const FIXED: [(&str, &str); 6] = [
    ("isolation.level", "read_committed"),
    ("auto.offset.reset", "error"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "true"),
    ("allow.auto.create.topics", "false"),
];
/// What keeps latency and memory low, unless the user knows better.
const DEFAULTS: [(&str, &str); 6] = [
    ("client.id", "lakehead"),
    ("fetch.wait.max.ms", "50"),
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.error.backoff.ms", "100"),
    ("reconnect.backoff.max.ms", "2000"),
    ("queued.max.messages.kbytes", "32768"),
];
/// How long the first try of a request waits. A refused login shows by then.
const FIRST_TRY: Duration = Duration::from_millis(500);

/// The next offset to read in each partition.
pub(crate) type Offsets = BTreeMap<i32, i64>;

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
        let is_name = |it: &str| {
            !it.is_empty()
                && it
                    .chars()
                    .all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
        };
        let parts = source
            .location
            .split_once("://")
            .and_then(|(_, it)| it.trim_end_matches('/').split_once('/'));
        let (brokers, name) = parts.filter(|(brokers, name)| !brokers.is_empty() && !brokers.contains('@') && is_name(name)).ok_or_else(|| {
            Error::invalid("a topic is kafka://HOST:PORT/TOPIC, with commas between several brokers. A login goes in kafka.* options.")
        })?;
        let (secrets, settings): (Vec<_>, Vec<_>) =
            settings(&source.options).partition(|(name, _)| Options::is_secret(name));
        // The library also takes a topic's settings with `topic.` before their names.
        if let Some((name, _)) = settings.iter().find(|(name, value)| {
            FIXED
                .iter()
                .any(|it| it.0 == name.trim_start_matches("topic.") && it.1 != value)
        }) {
            let cure = if name.ends_with("auto.offset.reset") {
                "Use --start."
            } else {
                "Leave it out."
            };
            return Err(Error::invalid(format!(
                "the option {PREFIX}{name} is fixed, since each record must be read once. {cure}"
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

    pub(crate) fn connect(&self, cx: &ReadContext) -> Result<Client> {
        let lent = settings(cx.credentials()).filter(|(name, _)| Options::is_secret(name));
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", &self.brokers)
            .set("group.id", format!("lakehead-{}", self.name));
        // The OpenSSL that is built in does not know where this system keeps its certificates.
        if ["SSL_CERT_FILE", "SSL_CERT_DIR"]
            .iter()
            .all(|it| std::env::var_os(it).is_none())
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
        let consumer = config
            .create_with_context(Complaints::default())
            .map_err(|error| match error {
                KafkaError::ClientConfig(_, _, name, _) if Options::is_secret(&name) => {
                    Error::invalid(format!(
                        "the option {PREFIX}{name} is unknown, or its value is refused"
                    ))
                }
                KafkaError::ClientConfig(_, why, name, _) => {
                    Error::invalid(format!("the option {PREFIX}{name} is refused: {why}"))
                }
                other => Error::invalid(format!(
                    "the {PREFIX}* options do not work together: {other}"
                )),
            })?;
        Ok(Client {
            topic: self.clone(),
            consumer,
        })
    }
}

fn settings(options: &Options) -> impl Iterator<Item = (String, String)> {
    options
        .iter()
        .filter_map(|(name, value)| Some((name.strip_prefix(PREFIX)?.to_owned(), value.to_owned())))
}

/// What the library has reported on its own.
#[derive(Default)]
pub(crate) struct Complaints {
    /// The last failure to reach a broker, and whether that was a refused login.
    connection: Mutex<Option<(bool, String)>>,
    /// The offset at which a partition last ended.
    end: Mutex<Option<i64>>,
}

impl ClientContext for Complaints {
    fn error(&self, error: KafkaError, reason: &str) {
        let is_login = match error.rdkafka_error_code() {
            // A broker that goes away during the handshake has refused nothing.
            Some(Code::Authentication)
                if reason.contains("Local: Broker transport failure")
                    || reason.contains("Local: Timed out") =>
            {
                false
            }
            Some(Code::Authentication | Code::SaslAuthenticationFailed) => true,
            Some(Code::BrokerTransportFailure | Code::Resolve | Code::SSL) => false,
            // The bindings drop the offset from this event, so it is taken from the text.
            Some(Code::PartitionEOF) => {
                let offset = reason
                    .split_once(" at offset ")
                    .and_then(|(_, it)| it.split(' ').next()?.parse::<i64>().ok());
                *self.end.lock().unwrap_or_else(PoisonError::into_inner) = offset;
                return;
            }
            _ => return,
        };
        *self
            .connection
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = Some((is_login, reason.to_owned()));
    }
}

impl ConsumerContext for Complaints {}

/// What a topic holds.
pub(crate) struct Extent {
    pub(crate) id: Option<String>,
    pub(crate) first: Offsets,
    /// The end of the committed records.
    pub(crate) end: Offsets,
}

pub(crate) struct Client {
    pub(crate) topic: Topic,
    pub(crate) consumer: BaseConsumer<Complaints>,
}

impl Client {
    /// It tries until the brokers have been silent for `patience`.
    pub(crate) fn extent(&self, patience: Duration) -> Result<Extent> {
        let (deadline, mut wait) = (Instant::now() + patience, FIRST_TRY);
        loop {
            let error = match self.try_extent(
                wait.min(deadline.saturating_duration_since(Instant::now()))
                    .max(FIRST_TRY),
            ) {
                Ok(extent) => return Ok(extent),
                Err(error) => error,
            };
            self.listen(Duration::from_millis(100));
            let error = self.explain(&error);
            if *error.kind() != ErrorKind::Io || Instant::now() >= deadline {
                return Err(error);
            }
            wait *= 2;
        }
    }

    fn try_extent(&self, wait: Duration) -> KafkaResult<Extent> {
        let (name, failed) = (&self.topic.name, |code: Code| {
            KafkaError::MetadataFetch(code)
        });
        let metadata = self.consumer.fetch_metadata(Some(name), wait)?;
        let topic = metadata
            .topics()
            .first()
            .ok_or(failed(Code::UnknownTopicOrPartition))?;
        let leader = topic
            .error()
            .map_or(Ok(topic.partitions()), |it| Err(failed(it.into())))?
            .iter()
            .map(|it| it.leader())
            .max();
        let leader = leader
            .filter(|&it| it >= 0)
            .ok_or(failed(Code::LeaderNotAvailable))?;
        let at = |end: Offset| {
            let mut wanted = TopicPartitionList::new();
            topic
                .partitions()
                .iter()
                .try_for_each(|it| wanted.add_partition_offset(name, it.id(), end))?;
            let found = self.consumer.offsets_for_times(wanted, wait)?;
            let offset = |it: &rdkafka::topic_partition_list::TopicPartitionListElem<'_>| match (
                it.error(),
                it.offset(),
            ) {
                (Ok(()), Offset::Offset(offset)) => Ok((it.partition(), offset)),
                (outcome, _) => outcome.and(Err(failed(Code::OffsetNotAvailable))),
            };
            found
                .elements()
                .iter()
                .map(offset)
                .collect::<KafkaResult<Offsets>>()
        };
        // The metadata has just named these partitions. A new one's leader may hear of it later.
        let not_yet = |error: KafkaError| match error.rdkafka_error_code() {
            Some(Code::UnknownTopicOrPartition | Code::UnknownPartition) => {
                failed(Code::LeaderNotAvailable)
            }
            _ => error,
        };
        Ok(Extent {
            first: at(Offset::Beginning).map_err(not_yet)?,
            end: at(Offset::End).map_err(not_yet)?,
            id: topic_id(self.consumer.client(), name, leader, wait),
        })
    }

    pub(crate) fn list(&self, offsets: &Offsets) -> KafkaResult<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        offsets.iter().try_for_each(|(&partition, &at)| {
            list.add_partition_offset(&self.topic.name, partition, Offset::Offset(at))
        })?;
        Ok(list)
    }

    /// The offset of the end of a partition that a poll has just given.
    pub(crate) fn polled_end(&self) -> Option<i64> {
        let end = &self.consumer.context().end;
        end.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Takes in what the library has to report, on a client that reads no records.
    fn listen(&self, wait: Duration) {
        let deadline = Instant::now() + wait;
        while self
            .consumer
            .poll(deadline.saturating_duration_since(Instant::now()))
            .is_some()
        {}
    }

    /// An error of the kind `Io` is one that may pass.
    pub(crate) fn explain(&self, error: &KafkaError) -> Error {
        let Topic { brokers, name, .. } = &self.topic;
        let complaint = self
            .consumer
            .context()
            .connection
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        match (error.rdkafka_error_code(), complaint) {
            (
                Some(Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::UnknownPartition),
                _,
            ) => Error::not_found(format!(
                "the brokers at {brokers} have no topic {name}. Check its name, or create it."
            )),
            (Some(Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed), _) => {
                Error::invalid(format!(
                    "the brokers at {brokers} do not let this user read the topic {name}. Grant it READ and DESCRIBE."
                ))
            }
            (Some(Code::AutoOffsetReset | Code::OffsetOutOfRange), _) => Error::invalid(format!(
                "records of the topic {name} expired before they were read, or the topic was cut. Run this again to see which, \
                 and settle it with --start."
            )),
            (_, Some((true, reason))) => Error::invalid(format!(
                "the login to the brokers at {brokers} failed: {reason}. Check the options kafka.sasl.mechanism, \
                 kafka.sasl.username and kafka.sasl.password."
            )),
            (Some(code), complaint) if may_pass(code) => Error::new(
                ErrorKind::Io,
                format!(
                    "cannot reach the Kafka brokers at {brokers}: {}. Check the address, and the option kafka.security.protocol.",
                    complaint.map_or_else(|| code.to_string(), |(_, reason)| reason)
                ),
            ),
            _ => Error::damaged(format!("the topic {name} cannot be read: {error}")),
        }
    }
}

/// A login that was refused is told apart before this is asked.
fn may_pass(code: Code) -> bool {
    use Code::*;
    matches!(
        code,
        BrokerTransportFailure
            | AllBrokersDown
            | Resolve
            | SSL
            | Authentication
            | OperationTimedOut
            | RequestTimedOut
            | TimedOutQueue
            | NetworkException
            | LeaderNotAvailable
            | NotLeaderForPartition
            | ReplicaNotAvailable
            | OffsetNotAvailable
            | BrokerNotAvailable
            | KafkaStorageError
            | FencedLeaderEpoch
            | UnknownLeaderEpoch
            | NotCoordinator
            | CoordinatorNotAvailable
            | CoordinatorLoadInProgress
    )
}
