//! Decodes the blocks of one text on every core, and gives their rows in order.
//!
//! A block's rows, warnings and errors count only once the block before it has ended in the very
//! place that it was started from. So they are those that one decoder would have given.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use async_stream::try_stream;
use futures::Stream;
use lakehead_connector::{Error, ReadContext, Result};
use lakehead_store::{blocking, cores, start_blocking};
use tokio::sync::Semaphore;

use super::text_file::TextScan;
use crate::split::MAX_BATCH_BYTES;
use crate::text::{BLOCK_BYTES, Block, Blocks, Decoder, Fault, Place};

/// A permit for each block that is decoded ahead of its turn, in whichever file.
static AHEAD: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(2 * cores()));

struct Decoded {
    block: Block,
    /// Where the decoder was started from.
    place: Place,
    decoder: Box<dyn Decoder>,
    batches: Vec<RecordBatch>,
    /// Whether the decoder has found no further record.
    ended: Result<bool, Fault>,
    /// It holds the warnings.
    cx: ReadContext,
}

/// The text, which each thread passes to the next once it has cut its own block. So no core waits for
/// another to read for it.
struct Baton(Receiver<Blocks>);

impl Baton {
    fn new(blocks: Blocks) -> Self {
        let (pass, next) = mpsc::channel();
        _ = pass.send(blocks);
        Self(next)
    }

    /// Blocks until the thread before has passed it.
    fn take(self) -> Result<Blocks> {
        self.0
            .recv()
            .map_err(|_| Error::invalid("an earlier part of the file could not be read"))
    }

    /// Starts to cut and decode the next block, of about `size` bytes.
    fn start(
        &mut self,
        file: &Arc<TextScan>,
        like: &dyn Decoder,
        size: usize,
    ) -> impl Future<Output = Result<Decoded>> + use<> {
        let (file, cx, (pass, next)) = (Arc::clone(file), ReadContext::default(), mpsc::channel());
        let (decoder, baton) = (like.fork(&cx), std::mem::replace(self, Self(next)));
        start_blocking(move || {
            let mut blocks = baton.take()?;
            let block = blocks.next(size)?;
            _ = pass.send(blocks);
            Ok(decode(&file, decoder, block, cx))
        })
    }
}

/// The rows that `decoder` has yet to read.
pub(super) fn read(
    file: Arc<TextScan>,
    mut decoder: Box<dyn Decoder>,
) -> impl Stream<Item = Result<RecordBatch>> {
    try_stream! {
        let (mut baton, mut started) = (Baton::new(decoder.take_rest()), VecDeque::new());
        // Each guess that holds lets one more block start, so a text that defeats them wastes little.
        let (mut width, mut size) = (2, BLOCK_BYTES);
        loop {
            while started.len() < width
                && let Ok(permit) = (!started.is_empty()).then(|| AHEAD.try_acquire()).transpose()
            {
                started.push_back((baton.start(&file, decoder.as_ref(), size), permit));
                size = BLOCK_BYTES;
            }
            let Some((decoded, _permit)) = started.pop_front() else { break };
            let Decoded { block, place, decoder: next, batches, ended, cx } = decoded.await?;
            let mut rest = block.bytes;
            if place == decoder.place() {
                decoder = next;
                cx.take_warnings().into_iter().for_each(|warning| file.cx.warn(warning));
                decoder.report(&file.cx);
                for batch in batches {
                    yield batch;
                }
                let explaining = Arc::clone(&file);
                let is_dry = match ended {
                    Ok(is_dry) => is_dry,
                    Err(fault) => blocking(move || Err(explaining.explain(fault))).await?,
                };
                if is_dry && block.is_last {
                    break;
                }
                rest = rest.slice(decoder.consumed()..);
                if rest.is_empty() {
                    width += 1;
                    continue;
                }
                // A record that is longer than its block gets one that is at least half as long again.
                size = BLOCK_BYTES.max(if is_dry { 3 * rest.len() } else { 0 });
            }
            let mut unread = vec![rest];
            for (later, _permit) in started.drain(..) {
                unread.push(later.await?.block.bytes);
            }
            let mut blocks = baton.take()?;
            blocks.give_back(unread, decoder.place().line);
            (baton, width) = (Baton::new(blocks), 1);
        }
    }
}

fn decode(
    file: &TextScan,
    mut decoder: Box<dyn Decoder>,
    block: Block,
    cx: ReadContext,
) -> Decoded {
    decoder.enter(&block);
    let (place, mut batches, mut bytes) = (decoder.place(), Vec::new(), 0);
    let ended = loop {
        match file.batch(decoder.as_mut(), usize::MAX) {
            Ok(Some((batch, size))) => {
                batches.push(batch);
                bytes += size;
            }
            other => break other.map(|_| true),
        }
        if bytes >= MAX_BATCH_BYTES {
            break Ok(false);
        }
    };
    Decoded {
        block,
        place,
        decoder,
        batches,
        ended,
        cx,
    }
}
