//! A client for one topic, and its failures in plain words. Every call blocks.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use lakehead_connector::{Error, ErrorKind, ReadContext, Result};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use crate::topic::{Topic, refused};
use crate::topic_id::topic_id;

/// How long the first try of a request waits. A refused login shows by then.
const FIRST_TRY: Duration = Duration::from_millis(500);

/// The next offset to read in each partition.
pub(crate) type Offsets = BTreeMap<i32, i64>;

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
                    .and_then(|(_, rest)| rest.split(' ').next()?.parse::<i64>().ok());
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
#[derive(Clone)]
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
    pub(crate) fn connect(topic: &Topic, cx: &ReadContext) -> Result<Self> {
        let consumer = topic
            .config(cx)
            .create_with_context(Complaints::default())
            .map_err(refused)?;
        Ok(Self {
            topic: topic.clone(),
            consumer,
        })
    }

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
            .map_or(Ok(topic.partitions()), |code| Err(failed(code.into())))?
            .iter()
            .map(|partition| partition.leader())
            .max();
        let leader = leader
            .filter(|&broker| broker >= 0)
            .ok_or(failed(Code::LeaderNotAvailable))?;
        let at =
            |end: Offset| {
                let mut wanted = TopicPartitionList::new();
                topic.partitions().iter().try_for_each(|partition| {
                    wanted.add_partition_offset(name, partition.id(), end)
                })?;
                let found = self.consumer.offsets_for_times(wanted, wait)?;
                let offset = |element: &rdkafka::topic_partition_list::TopicPartitionListElem<
                    '_,
                >| match (element.error(), element.offset()) {
                    (Ok(()), Offset::Offset(offset)) => Ok((element.partition(), offset)),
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
            (Some(Code::BadMessage), _) => Error::damaged(format!(
                "a message of the topic {name} does not match its checksum, and nothing past it was landed. \
                 Restore the partition from another replica."
            )),
            (Some(Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation), _) => {
                Error::invalid(format!(
                    "records of the topic {name} expired before they were read, or the topic was cut. Run this again to see which, \
                 and go on with --start."
                ))
            }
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
