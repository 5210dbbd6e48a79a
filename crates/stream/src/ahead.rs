//! Readers that run on other cores, ahead of whoever takes their rows.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_stream::try_stream;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use lakehead_connector::{DataReader, Error, ErrorKind, Result};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;

/// The items of `readers` in their order. The next few are read meanwhile, one on each core.
pub fn in_order<T: Send + 'static>(
    readers: impl Stream<Item = Result<DataReader<T>>> + Send + 'static,
) -> DataReader<T> {
    let cores = lakehead_store::cores();
    let mut readers = readers.map_ok(|reader| ahead([reader])).boxed().fuse();
    let items = try_stream! {
        let mut started = VecDeque::new();
        loop {
            while started.len() <= cores {
                let Some(reader) = readers.try_next().await? else { break };
                started.push_back(reader);
            }
            let Some(first) = started.pop_front() else { break };
            for await item in first {
                yield item?;
            }
        }
    };
    items.boxed()
}

/// The items of all `readers`, each of which runs on a task of its own, a little ahead.
pub(crate) fn ahead<T: Send + 'static>(
    readers: impl IntoIterator<Item = DataReader<T>>,
) -> DataReader<T> {
    ahead_by(2, readers)
}

/// The items of `reader`, of which many may wait, as far as their `rows` take little memory.
pub(crate) fn far_ahead<T: Send + 'static>(
    reader: DataReader<T>,
    rows: fn(&T) -> &RecordBatch,
) -> DataReader<T> {
    const BATCHES: usize = 32;
    const BYTES: usize = 64 << 20;
    let room = Arc::new(Semaphore::new(BYTES));
    let weighed = reader.and_then(move |item| {
        let share = rows(&item).get_array_memory_size().min(BYTES) as u32;
        let permit = Arc::clone(&room).acquire_many_owned(share);
        permit.map(|permit| Ok((item, permit)))
    });
    let waiting = ahead_by(BATCHES, [weighed.boxed()]);
    waiting.map_ok(|(item, _permit)| item).boxed()
}

fn ahead_by<T: Send + 'static>(
    items: usize,
    readers: impl IntoIterator<Item = DataReader<T>>,
) -> DataReader<T> {
    let ((sender, receiver), mut tasks) = (mpsc::channel(items), JoinSet::new());
    for mut reader in readers {
        let sender = sender.clone();
        tasks.spawn(async move {
            while let Some(item) = reader.next().await {
                let is_last = item.is_err();
                if sender.send(item).await.is_err() || is_last {
                    break;
                }
            }
        });
    }
    // A reader that panics must not pass for one that has ended.
    let next = async |(mut receiver, mut tasks): (mpsc::Receiver<Result<T>>, JoinSet<()>)| loop {
        tokio::select! {
            biased;
            Some(item) = receiver.recv() => return Some((item, (receiver, tasks))),
            ended = tasks.join_next() => if let Err(error) = ended? {
                let error = Error::new(ErrorKind::Io, format!("a split gave up: {error}"));
                return Some((Err(error), (receiver, tasks)));
            },
        }
    };
    stream::unfold((receiver, tasks), next).boxed()
}
