//! Records from assigned partitions, some at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, Int32Array, Int64Array, StringViewArray, TimestampMicrosecondArray};
use bytes::Bytes;
use lakehead_connector::{ErrorKind, Result};
use lakehead_formats::{RawRecord, RecordFormat};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Message, Offset};

use crate::client::{Client, Offsets};
use crate::epoch;
use crate::offset::Epochs;

/// The most bytes of records in one item.
const ITEM_BYTES: usize = 2 << 20;
/// How long an item waits for its first record, for each further one, and for them all.
const FIRST_WAIT: Duration = Duration::from_millis(100);
const NEXT_WAIT: Duration = Duration::from_millis(2);
const GATHERING: Duration = Duration::from_millis(20);

/// Records as they came.
#[derive(Default)]
pub(crate) struct Records {
    text: Vec<u8>,
    each: Vec<Record>,
}

struct Record {
    partition: i32,
    offset: i64,
    key: Option<String>,
    milliseconds: Option<i64>,
    /// Where its value is in the text. A tombstone has none.
    value: Option<std::ops::Range<usize>>,
}

impl Records {
    fn push(&mut self, message: &impl Message) {
        let (start, value) = (
            self.text.len(),
            message.payload().filter(|payload| !payload.is_empty()),
        );
        self.text.extend_from_slice(value.unwrap_or_default());
        self.each.push(Record {
            partition: message.partition(),
            offset: message.offset(),
            key: message.key().map(|key| {
                str::from_utf8(key).map_or_else(|_| key.escape_ascii().to_string(), str::to_owned)
            }),
            milliseconds: message.timestamp().to_millis(),
            value: value.map(|_| start..self.text.len()),
        });
    }

    /// Unless it is plain text, a blank message has no value.
    pub(crate) fn values(&self, format: RecordFormat) -> Vec<RawRecord> {
        let is_value =
            |bytes: &Bytes| format == RecordFormat::Text || !bytes.trim_ascii().is_empty();
        let text = Bytes::copy_from_slice(&self.text);
        self.each
            .iter()
            .map(|record| RawRecord {
                bytes: record
                    .value
                    .clone()
                    .map(|range| text.slice(range))
                    .filter(is_value),
                line: 1,
            })
            .collect()
    }

    pub(super) fn metadata(&self, positions: &[usize]) -> Vec<ArrayRef> {
        let each = || positions.iter().map(|&position| &self.each[position]);
        let times: TimestampMicrosecondArray = each()
            .map(|record| record.milliseconds?.checked_mul(1000))
            .collect();
        vec![
            Arc::new(Int32Array::from_iter_values(
                each().map(|record| record.partition),
            )),
            Arc::new(Int64Array::from_iter_values(
                each().map(|record| record.offset),
            )),
            Arc::new(
                each()
                    .map(|record| record.key.as_deref())
                    .collect::<StringViewArray>(),
            ),
            Arc::new(times.with_timezone("UTC")),
        ]
    }
}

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
            && records.each.len() < count
            && records.text.len() < ITEM_BYTES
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
