//! Some partitions of a topic, read by one consumer on a thread of its own.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{
    Counter, DataFormat, DataReader, Error, ErrorKind, ReadContext, Reader, ReaderFactory, Result,
    Streaming,
};
use lakehead_formats::RecordDecoder;
use lakehead_messages::MessageReader;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::client::{Client, Offsets};
use crate::fetch::Fetcher;
use crate::offset::{Epochs, KafkaOffset};
use crate::topic::Topic;

/// A share of a topic, in either mode.
#[derive(Serialize, Deserialize)]
pub struct KafkaSplit {
    pub(crate) topic: Topic,
    pub(crate) messages: Arc<MessageReader>,
    /// Whether the topic has one partition.
    pub(crate) is_in_order: bool,
    pub(crate) decoder: Arc<RecordDecoder>,
    pub(crate) from: Offsets,
    pub(crate) epochs: Epochs,
    /// `None` goes on for ever.
    pub(crate) until: Option<Offsets>,
}

impl KafkaSplit {
    fn items(self: Arc<Self>, cx: &ReadContext) -> DataReader<(RecordBatch, KafkaOffset)> {
        let cx = cx.clone();
        let start = async move {
            let ((sender, mut receiver), runtime) = (mpsc::channel(1), Handle::current());
            std::thread::spawn(move || {
                let _entered = runtime.enter();
                if let Err(error) = self.read(&sender, &cx) {
                    // Nobody may be listening any more.
                    let _ = sender.blocking_send(Some(Err(error)));
                }
            });
            // The end is said aloud, so that a reader which dies does not pass for one that is done.
            let died = || {
                Some(Err(Error::new(
                    ErrorKind::Io,
                    "a reader of the topic gave up",
                )))
            };
            stream::poll_fn(move |task| {
                receiver
                    .poll_recv(task)
                    .map(|item| item.unwrap_or_else(died))
            })
        };
        stream::once(start).flatten().boxed()
    }

    fn read(
        &self,
        sender: &mpsc::Sender<Option<Result<(RecordBatch, KafkaOffset)>>>,
        cx: &ReadContext,
    ) -> Result<()> {
        let mut fetcher = Fetcher::new(
            Client::connect(&self.topic, cx)?,
            self.from.clone(),
            self.epochs.clone(),
            self.until.clone(),
        )?;
        while !fetcher.is_done() && !sender.is_closed() {
            let Some(records) = fetcher.next(cx.batch_size().min(self.decoder.max_records()))?
            else {
                continue;
            };
            cx.metrics().add(Counter::BytesRead, records.bytes());
            let metadata = |positions: &[usize]| records.metadata(positions);
            let rows = self.messages.decode(
                &records.messages(),
                self.is_in_order,
                &self.decoder,
                metadata,
                cx,
            )?;
            let _ = sender.blocking_send(Some(Ok((
                rows,
                KafkaOffset {
                    id: None,
                    next: fetcher.next.clone(),
                    epochs: fetcher.epochs.clone(),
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
