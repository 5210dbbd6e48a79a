//! Some partitions of a topic, read by one consumer on a thread of its own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{
    ArrayRef, Int32Array, Int64Array, RecordBatch, StringViewArray, TimestampMicrosecondArray,
};
use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{
    DataFormat, DataReader, Error, ErrorKind, ReadContext, Reader, ReaderFactory, Result, Streaming,
};
use lakehead_formats::{Context, RawRecord, RecordDecoder};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Message, Offset};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::client::{Client, Offsets, Topic};
use crate::source::KafkaOffset;

/// The most bytes of records in one item.
const ITEM_BYTES: usize = 2 << 20;
/// How long an item waits for its first record, for each further one, and for them all.
const FIRST_WAIT: Duration = Duration::from_millis(100);
const NEXT_WAIT: Duration = Duration::from_millis(2);
const GATHERING: Duration = Duration::from_millis(20);

/// A share of a topic, in either mode.
#[derive(Serialize, Deserialize)]
pub struct KafkaSplit {
    pub(crate) topic: Topic,
    pub(crate) context: Arc<Context>,
    pub(crate) decoder: Arc<RecordDecoder>,
    pub(crate) from: Offsets,
    /// `None` goes on for ever.
    pub(crate) until: Option<Offsets>,
}

impl KafkaSplit {
    pub(crate) fn metadata() -> Fields {
        let own = [
            ("_partition", DataType::Int32),
            ("_offset", DataType::Int64),
            ("_key", DataType::Utf8View),
            (
                "_timestamp",
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            ),
        ];
        own.map(|(name, it)| Field::new(name, it, true))
            .into_iter()
            .chain(RecordDecoder::metadata())
            .collect()
    }

    fn items(self: Arc<Self>, cx: &ReadContext) -> DataReader<(RecordBatch, KafkaOffset)> {
        let cx = cx.clone();
        let start = async move {
            let (sender, mut receiver) = mpsc::channel(1);
            let reader = std::thread::spawn(move || {
                if let Err(error) = self.read(&sender, &cx) {
                    // Nobody may be listening any more.
                    let _ = sender.blocking_send(Some(Err(error)));
                }
            });
            drop(reader);
            // The end is said aloud, so that a reader which dies does not pass for one that is done.
            let died = || {
                Some(Err(Error::new(
                    ErrorKind::Io,
                    "a reader of the topic gave up",
                )))
            };
            stream::poll_fn(move |task| receiver.poll_recv(task).map(|it| it.unwrap_or_else(died)))
        };
        stream::once(start).flatten().boxed()
    }

    fn read(
        &self,
        sender: &mpsc::Sender<Option<Result<(RecordBatch, KafkaOffset)>>>,
        cx: &ReadContext,
    ) -> Result<()> {
        let mut fetcher = Fetcher::new(
            self.topic.connect(cx)?,
            self.from.clone(),
            self.until.clone(),
        )?;
        while !fetcher.is_done() && !sender.is_closed() {
            let Some(records) = fetcher.next(cx.batch_size())? else {
                continue;
            };
            let rows = self.decoder.decode(
                &records.values(),
                &self.context,
                |it| Ok(records.metadata(it)),
                cx,
            )?;
            let _ = sender.blocking_send(Some(Ok((
                rows,
                KafkaOffset {
                    id: None,
                    next: fetcher.next.clone(),
                },
            ))));
        }
        let _ = sender.blocking_send(None);
        Ok(())
    }
}

impl ReaderFactory for KafkaSplit {
    fn open(self: Arc<Self>, _: DataFormat, cx: &ReadContext) -> Reader {
        Reader::Columnar(self.items(cx).map_ok(|(rows, _)| rows).boxed())
    }

    fn is_remote(&self) -> bool {
        true
    }
}

impl ReaderFactory<Streaming<KafkaOffset>> for KafkaSplit {
    fn open(self: Arc<Self>, _: DataFormat, cx: &ReadContext) -> Reader<Streaming<KafkaOffset>> {
        Reader::Columnar(self.items(cx))
    }
}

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
            message.payload().filter(|it| !it.is_empty()),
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

    pub(crate) fn values(&self) -> Vec<RawRecord> {
        let text = Bytes::copy_from_slice(&self.text);
        self.each
            .iter()
            .map(|it| RawRecord {
                bytes: it.value.clone().map(|it| text.slice(it)),
                line: 1,
            })
            .collect()
    }

    fn metadata(&self, positions: &[usize]) -> Vec<ArrayRef> {
        let each = || positions.iter().map(|&it| &self.each[it]);
        let times: TimestampMicrosecondArray = each()
            .map(|it| it.milliseconds?.checked_mul(1000))
            .collect();
        vec![
            Arc::new(Int32Array::from_iter_values(each().map(|it| it.partition))),
            Arc::new(Int64Array::from_iter_values(each().map(|it| it.offset))),
            Arc::new(
                each()
                    .map(|it| it.key.as_deref())
                    .collect::<StringViewArray>(),
            ),
            Arc::new(times.with_timezone("UTC")),
        ]
    }
}

/// Takes records from assigned partitions. Its calls block.
pub(crate) struct Fetcher {
    client: Client,
    next: Offsets,
    /// The end of each partition that has not been reached, if the read has one.
    until: Option<Offsets>,
    last_heard: Instant,
}

impl Fetcher {
    pub(crate) fn new(client: Client, from: Offsets, mut until: Option<Offsets>) -> Result<Self> {
        until.iter_mut().for_each(|ends| {
            ends.retain(|partition, end| from.get(partition).is_some_and(|it| it < end))
        });
        client
            .list(&from)
            .and_then(|it| client.consumer.assign(&it))
            .map_err(|error| client.explain(&error))?;
        Ok(Self {
            client,
            next: from,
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
            && first.is_none_or(|it| it.elapsed() < GATHERING)
        {
            let (partition, next) = match self.client.consumer.poll(if first.is_some() {
                NEXT_WAIT
            } else {
                FIRST_WAIT
            }) {
                None => break,
                Some(Ok(message)) => {
                    if self
                        .end(message.partition())
                        .is_some_and(|it| message.offset() < it)
                    {
                        records.push(&message);
                    }
                    (message.partition(), Some(message.offset() + 1))
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => (partition, None),
                Some(Err(error)) => match self.client.explain(&error) {
                    error if *error.kind() == ErrorKind::Io => break,
                    error => return Err(error),
                },
            };
            self.reach(partition, next);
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
            .map_or(Some(i64::MAX), |it| it.get(&partition).copied())
    }

    /// Moves a partition on to `next`. At its end, that is past whatever marks transactions there.
    fn reach(&mut self, partition: i32, next: Option<i64>) {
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
        if let Some((reached, known)) = next.or_else(position).zip(self.next.get_mut(&partition)) {
            *known = reached.min(end).max(*known);
        }
        if let Some(until) = &mut self.until
            && next.is_none_or(|it| it >= end)
        {
            until.remove(&partition);
        }
    }
}
