//! Records from assigned partitions, some at a time.

use std::time::{Duration, Instant};

use lakehead_connector::{ErrorKind, Result};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Message, Offset};

use crate::client::{Client, Offsets};
use crate::epoch;
use crate::offset::Epochs;
use crate::records::Records;

/// The most bytes of records in one item.
const ITEM_BYTES: usize = 2 << 20;
/// How long an item waits for its first record, for each further one, and for them all.
const FIRST_WAIT: Duration = Duration::from_millis(100);
const NEXT_WAIT: Duration = Duration::from_millis(2);
const GATHERING: Duration = Duration::from_millis(20);

/// Takes records from assigned partitions. Its calls block.
pub(crate) struct Fetcher {
    client: Client,
    pub(crate) next: Offsets,
    pub(crate) epochs: Epochs,
    /// The end of each partition that has not been reached, if the read has one.
    until: Option<Offsets>,
    last_heard: Instant,
}

impl Fetcher {
    pub(crate) fn new(
        client: Client,
        from: Offsets,
        mut epochs: Epochs,
        mut until: Option<Offsets>,
    ) -> Result<Self> {
        until.iter_mut().for_each(|ends| {
            ends.retain(|partition, end| from.get(partition).is_some_and(|next| next < end))
        });
        client
            .list(&from)
            .and_then(|list| client.consumer.assign(&list))
            .map_err(|error| client.explain(&error))?;
        epochs.retain(|partition, _| from.contains_key(partition));
        if !epochs.is_empty() {
            // Only a seek has the leader check that the offset is still of that epoch.
            let seek = |mut list| {
                epoch::set(&mut list, &epochs);
                client.consumer.seek_partitions(list, client.topic.timeout)
            };
            let known = from
                .iter()
                .filter(|(partition, _)| epochs.contains_key(partition));
            let known = known.map(|(partition, next)| (*partition, *next)).collect();
            client
                .list(&known)
                .and_then(seek)
                .map_err(|error| client.explain(&error))?;
        }
        Ok(Self {
            client,
            next: from,
            epochs,
            until,
            last_heard: Instant::now(),
        })
    }

    pub(crate) fn is_done(&self) -> bool {
        self.until.as_ref().is_some_and(Offsets::is_empty)
    }

    /// Up to `count` records, or `None` if the offsets have not moved for a moment.
    pub(crate) fn next(&mut self, count: usize) -> Result<Option<Records>> {
        let (before, mut records, mut first) =
            (self.next.clone(), Records::default(), None::<Instant>);
        while !self.is_done()
            && records.len() < count
            && records.bytes() < ITEM_BYTES
            && first.is_none_or(|start| start.elapsed() < GATHERING)
        {
            let (partition, next, epoch) = match self.client.consumer.poll(if first.is_some() {
                NEXT_WAIT
            } else {
                FIRST_WAIT
            }) {
                None => break,
                Some(Ok(message)) => {
                    if self
                        .end(message.partition())
                        .is_some_and(|end| message.offset() < end)
                    {
                        records.push(&message);
                    }
                    (
                        message.partition(),
                        Some(message.offset() + 1),
                        epoch::of(&message),
                    )
                }
                // A follower or a new leader may end short of the read, which must then wait.
                Some(Err(KafkaError::PartitionEOF(partition))) => {
                    (partition, self.client.polled_end(), None)
                }
                // Every consumer looks its group up, though only the mirror needs it.
                Some(Err(KafkaError::MessageConsumption(
                    RDKafkaErrorCode::GroupAuthorizationFailed,
                ))) => continue,
                Some(Err(error)) => match self.client.explain(&error) {
                    error if *error.kind() == ErrorKind::Io => break,
                    error => return Err(error),
                },
            };
            self.reach(partition, next, epoch);
            first.get_or_insert_with(Instant::now);
        }
        self.last_heard = first.unwrap_or(self.last_heard);
        if self.until.is_some() && self.last_heard.elapsed() > self.client.topic.timeout {
            return Err(self.client.explain(&KafkaError::MessageConsumption(
                RDKafkaErrorCode::OperationTimedOut,
            )));
        }
        Ok((self.next != before).then_some(records))
    }

    /// Gives `each` all the records up to its end, until that returns something.
    pub(crate) fn find<T>(
        mut self,
        count: usize,
        mut each: impl FnMut(&Records) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut found = Ok(None);
        while !self.is_done() && matches!(found, Ok(None)) {
            found = self
                .next(count)
                .and_then(|records| records.as_ref().map_or(Ok(None), &mut each));
        }
        // Closing a consumer waits for its brokers.
        std::thread::spawn(move || drop(self));
        found
    }

    fn end(&self, partition: i32) -> Option<i64> {
        self.until
            .as_ref()
            .map_or(Some(i64::MAX), |ends| ends.get(&partition).copied())
    }

    /// Moves a partition on to `next`. `None` is an end whose offset is not known.
    fn reach(&mut self, partition: i32, next: Option<i64>, epoch: Option<i32>) {
        let Some(end) = self.end(partition) else {
            return;
        };
        let position = || match self
            .client
            .consumer
            .position()
            .ok()?
            .find_partition(&self.client.topic.name, partition)?
            .offset()
        {
            Offset::Offset(offset) => Some(offset),
            _ => None,
        };
        if let Some((reached, known)) = next.or_else(position).zip(self.next.get_mut(&partition))
            && reached.min(end) > *known
        {
            *known = reached.min(end);
            match epoch.filter(|_| reached <= end) {
                Some(epoch) => self.epochs.insert(partition, epoch),
                None => self.epochs.remove(&partition),
            };
        }
        if let Some(until) = &mut self.until
            && next.is_none_or(|next| next >= end)
        {
            until.remove(&partition);
        }
    }
}
