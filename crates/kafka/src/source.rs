//! The connector itself: where a topic is read from, and how that is shared among splits.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use arrow::datatypes::Fields;
use futures::{StreamExt, stream};
use lakehead_connector::{
    Continuous, Error, ErrorKind, Lag, Latest, MicroBatches, Origin, ReadContext, Result, Row,
    Splits, Start, StreamRequest, StreamSource, TableDefinition, TableSchema, Value,
};
use lakehead_formats::{RecordDecoder, sampled_schema};
use lakehead_messages::MessageReader;
use lakehead_store::{cores, option_names};
use tokio::runtime::Handle;

use crate::client::{Client, Extent, Offsets};
use crate::fetch::Fetcher;
use crate::mirror::Mirror;
use crate::offset::{Epochs, KafkaOffset};
use crate::records::Records;
use crate::split::KafkaSplit;
use crate::topic::{SECRETS, Topic};

/// How often a topic that is followed is asked for new partitions and for its end.
const WATCH: Duration = Duration::from_secs(1);
/// How many records the columns are first inferred from.
const SAMPLE_RECORDS: i64 = 8192;
/// The most records of one partition in a micro-batch.
const EPOCH_RECORDS: i64 = 1 << 20;
const MAX_CONSUMERS: usize = 8;

/// A topic as a stream, at `kafka://HOST:PORT/TOPIC`.
pub struct Kafka {
    topic: Topic,
    messages: Arc<MessageReader>,
    /// It reads no records. It is `None` only while it is dropped.
    client: Option<Arc<Client>>,
    mirror: Mirror,
    seen: Mutex<Seen>,
    cx: ReadContext,
}

#[derive(Default)]
struct Seen {
    /// The topic's id and its partitions, when the splits were last planned.
    planned: KafkaOffset,
    end: Offsets,
    /// When the brokers last told the end.
    confirmed: Option<Instant>,
    /// Where a job that does not follow ends.
    goal: Option<Offsets>,
}

impl Kafka {
    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `work` on a thread that the runtime's end does not wait for.
    async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Client) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let ((sender, answer), client) = (tokio::sync::oneshot::channel(), self.client.clone());
        let runtime = Handle::current();
        std::thread::spawn(move || {
            let _entered = runtime.enter();
            client.map(|client| drop(sender.send(work(&client))))
        });
        answer
            .await
            .unwrap_or_else(|_| Err(Error::new(ErrorKind::Io, "the Kafka client gave up")))
    }

    async fn extent(&self, patience: Duration) -> Result<Extent> {
        let extent = self.ask(move |client| client.extent(patience)).await?;
        let mut seen = self.seen();
        (seen.end, seen.confirmed) = (extent.end.clone(), Some(Instant::now()));
        Ok(extent)
    }

    /// Whether a partition has been cut below `at`, and has other records there by now.
    async fn has_diverged(&self, at: &KafkaOffset, partition: i32) -> Result<bool> {
        let (topic, cx, epochs) = (self.topic.clone(), self.cx.clone(), at.epochs.clone());
        let (next, end) = (at.next[&partition], self.seen().end[&partition]);
        self.ask(move |_| {
            let (from, until) = (
                [(partition, next)].into(),
                [(partition, end.min(next + 1))].into(),
            );
            let outcome = Fetcher::new(Client::connect(&topic, &cx)?, from, epochs, Some(until))?
                .find(1, |_| Ok(None::<()>));
            Ok(outcome.is_err_and(|error| *error.kind() == ErrorKind::Invalid))
        })
        .await
    }

    /// `from` with every partition, and the topic's end. An offset that the topic lacks is an error.
    async fn bounds(&self, from: &KafkaOffset) -> Result<(KafkaOffset, Offsets)> {
        let extent = self.extent(self.topic.timeout).await?;
        Ok((
            from.clone()
                .resume(&self.topic.name, &extent, None, &self.cx)?,
            extent.end,
        ))
    }

    /// The partitions of `from`, dealt out among a consumer for each core.
    fn deal(
        &self,
        KafkaOffset {
            next: from, epochs, ..
        }: &KafkaOffset,
        until: Option<&Offsets>,
        request: &StreamRequest,
    ) -> Vec<KafkaSplit> {
        let has_records = |(partition, next): &(&i32, &i64)| {
            until.is_none_or(|ends| ends.get(partition).is_some_and(|end| *next < end))
        };
        let partitions: Vec<_> = from
            .iter()
            .filter(has_records)
            .map(|(partition, next)| (*partition, *next))
            .collect();

        let (count, decoder) = (
            partitions.len().min(cores()).min(MAX_CONSUMERS),
            Arc::new(RecordDecoder::new(request)),
        );
        let split = |index| KafkaSplit {
            topic: self.topic.clone(),
            messages: Arc::clone(&self.messages),
            is_in_order: from.len() == 1,
            decoder: Arc::clone(&decoder),
            from: partitions
                .iter()
                .copied()
                .skip(index)
                .step_by(count)
                .collect(),
            epochs: epochs.clone(),
            until: until.cloned(),
        };
        (0..count).map(split).collect()
    }
}

impl StreamSource for Kafka {
    const NAME: &str = "kafka";
    const SCHEMES: &[&str] = &["kafka"];
    const OPTIONS: &[&str] = option_names![
        ["kafka.", "timeout", "from"],
        [
            "delimiter",
            "quote",
            "escape",
            "decimal",
            "thousands",
            "date_format",
            "null"
        ],
        MessageReader::OPTIONS
    ];
    const SECRETS: &[&str] = option_names![SECRETS, MessageReader::SECRETS];
    const STARTS_AT_TIMES: bool = true;

    type Offset = KafkaOffset;

    async fn open(source: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let topic = Topic::new(source)?;
        let messages = Arc::new(MessageReader::new(
            source,
            format!("the topic {}", topic.name),
        )?);
        let client = Arc::new(Client::connect(&topic, cx)?);
        Ok(Self {
            mirror: Mirror::start(Arc::clone(&client), cx),
            client: Some(client),
            topic,
            messages,
            seen: Mutex::default(),
            cx: cx.clone(),
        })
    }

    fn identity(&self) -> Option<String> {
        let mut brokers: Vec<_> = self
            .topic
            .brokers
            .split(',')
            .map(|broker| {
                if broker.contains(':') {
                    broker.to_owned()
                } else {
                    format!("{broker}:9092")
                }
            })
            .collect();
        brokers.sort_unstable();
        Some(format!("kafka://{}/{}", brokers.join(","), self.topic.name))
    }

    async fn start(
        &self,
        stored: Option<KafkaOffset>,
        start: Option<Start>,
    ) -> Result<KafkaOffset> {
        let extent = self.extent(self.topic.timeout).await?;
        let (found, cx) = (extent.clone(), self.cx.clone());
        let restart = self
            .ask(move |client| {
                start
                    .map(|start| crate::start::offsets(start, &found, client, &cx))
                    .transpose()
            })
            .await?;
        let stored = stored.unwrap_or_else(|| KafkaOffset {
            next: restart.clone().unwrap_or_default(),
            ..KafkaOffset::default()
        });
        let mut at = stored.resume(&self.topic.name, &extent, restart.as_ref(), &self.cx)?;
        // With no `start`, the read itself fails there.
        let Some(restart) = restart else {
            return Ok(at);
        };
        for partition in at.epochs.clone().into_keys() {
            if self.has_diverged(&at, partition).await? {
                self.cx.warn(format!(
                    "the topic {}, partition {partition} was cut below the offset that was read. It goes on from where --start says.",
                    self.topic.name
                ));
                at.next.insert(partition, restart[&partition]);
                at.epochs.remove(&partition);
            }
        }
        Ok(at)
    }

    /// Where both have ids, those tell. Otherwise the topics' names do.
    async fn overlaps(&self, name: &str, offset: &KafkaOffset) -> Result<bool> {
        Ok(
            match (&offset.id, self.extent(self.topic.timeout).await?.id) {
                (Some(theirs), Some(ours)) => *theirs == ours,
                _ => name.rsplit('/').next() == Some(&self.topic.name),
            },
        )
    }

    async fn schema(&self, from: &KafkaOffset, known: &Fields) -> Result<TableSchema> {
        let (from, mut until) = (from.next.clone(), self.seen().end.clone());
        let share = (SAMPLE_RECORDS / from.len().max(1) as i64).max(16);
        until.iter_mut().for_each(|(partition, end)| {
            *end = from
                .get(partition)
                .map_or(0, |start| (start + share).min(*end))
        });
        let (topic, messages, cx) = (
            self.topic.clone(),
            Arc::clone(&self.messages),
            self.cx.clone(),
        );
        let sample = move |_: &Client| {
            let (fetcher, mut samples) = (
                Fetcher::new(
                    Client::connect(&topic, &cx)?,
                    from,
                    Epochs::new(),
                    Some(until),
                )?,
                Vec::new(),
            );
            fetcher.find(cx.batch_size(), |records| {
                samples.push(messages.infer(&records.messages(), &cx)?);
                Ok(None::<()>)
            })?;
            Ok(samples)
        };
        sampled_schema(
            &self.messages.context().declared,
            known,
            &self.ask(sample).await?,
        )
    }

    fn metadata(&self) -> Fields {
        Records::fields()
            .into_iter()
            .chain(self.messages.metadata())
            .collect()
    }

    fn primary_key(&self) -> Option<Vec<String>> {
        self.messages.primary_key()
    }

    fn locate(&self, Row(metadata): &Row) -> Option<Origin> {
        let [Value::Int(partition), Value::Int(offset), ..] = metadata[..] else {
            return None;
        };
        let place = format!(
            "topic {}, partition {partition}, offset {offset}",
            self.topic.name
        );
        Some(Origin::new(place.clone(), place))
    }

    fn lag(&self, at: &KafkaOffset) -> Option<Lag> {
        let behind = |(partition, end): (&i32, &i64)| {
            (end - at.next.get(partition).unwrap_or(&0)).max(0) as u64
        };
        let seen = self.seen();
        let is_fresh = seen
            .confirmed
            .is_some_and(|when| when.elapsed() < WATCH * 3);
        let records = seen.end.iter().map(behind).sum();
        (records > 0 || is_fresh).then_some(Lag::Records(records))
    }

    async fn committed(&self, at: &KafkaOffset, is_ending: bool) {
        self.mirror.tell(&at.next, is_ending).await;
    }
}

impl MicroBatches for Kafka {
    type Split = KafkaSplit;

    async fn latest(&self, from: &KafkaOffset) -> Result<Latest<KafkaOffset>> {
        let (mut to, end) = self.bounds(from).await?;
        // A new partition's first epoch only says where it begins.
        to.next
            .iter_mut()
            .filter(|(partition, _)| from.next.contains_key(partition))
            .for_each(|(partition, next)| {
                *next = end
                    .get(partition)
                    .map_or(*next, |end| (*next + EPOCH_RECORDS).min(*end))
            });
        to.epochs
            .retain(|partition, _| to.next.get(partition) == from.next.get(partition));
        let has_more = to.next != end;
        let mut latest = Latest::at(to);
        latest.has_more = has_more;
        Ok(latest)
    }

    fn splits(
        &self,
        from: &KafkaOffset,
        to: &KafkaOffset,
        request: &StreamRequest,
    ) -> Splits<KafkaSplit> {
        stream::iter(self.deal(from, Some(&to.next), request))
            .map(Ok)
            .boxed()
    }
}

impl Continuous for Kafka {
    type Split = KafkaSplit;

    async fn splits(&self, from: &KafkaOffset, request: &StreamRequest) -> Result<Vec<KafkaSplit>> {
        let ((from, end), mut seen) = (self.bounds(from).await?, self.seen());
        let until = (!request.follows).then(|| seen.goal.get_or_insert(end).clone());
        seen.planned = from;
        Ok(self.deal(&seen.planned, until.as_ref(), request))
    }

    fn merge(&self, mut whole: KafkaOffset, reached: KafkaOffset) -> KafkaOffset {
        whole
            .epochs
            .retain(|partition, _| !reached.next.contains_key(partition));
        whole.epochs.extend(reached.epochs);
        whole.next.extend(reached.next);
        whole
    }

    async fn splits_changed(&self) -> Result<()> {
        let mut is_out_of_reach = false;
        loop {
            tokio::time::sleep(WATCH).await;
            match self.extent(WATCH * 2).await {
                Ok(Extent { id, end, .. }) => {
                    if std::mem::take(&mut is_out_of_reach) {
                        self.cx.warn(format!(
                            "the brokers at {} answer again.",
                            self.topic.brokers
                        ));
                    }
                    let planned = &self.seen().planned;
                    if id.is_some() && id != planned.id || !end.keys().eq(planned.next.keys()) {
                        return Ok(());
                    }
                }
                Err(error) if *error.kind() != ErrorKind::Io => return Err(error),
                Err(_) if is_out_of_reach => {}
                Err(error) => {
                    is_out_of_reach = true;
                    self.cx.warn(format!("{error} The job keeps trying."));
                }
            }
        }
    }
}

impl Drop for Kafka {
    /// Closing a consumer waits for brokers that may be gone.
    fn drop(&mut self) {
        let client = self.client.take();
        std::thread::spawn(move || drop(client));
    }
}
