//! Decodes the blocks of one text on every core, and gives their rows in order.
//!
//! A block's rows, warnings and errors count only once the block before it has ended in the very
//! place that it was started from. So they are those that one decoder would have given.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use async_stream::try_stream;
use futures::future::BoxFuture;
use futures::{FutureExt, Stream};
use lakehead_connector::{ReadContext, Result};
use lakehead_store::{blocking, start_blocking};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::text_file::TextScan;
use crate::split::MAX_BATCH_BYTES;
use crate::text::{BLOCK_BYTES, Block, Decoder, Fault, Place};

/// A permit for each block that is decoded ahead of its turn, in whichever file.
static AHEAD: LazyLock<Semaphore> = LazyLock::new(|| {
    Semaphore::new(2 * std::thread::available_parallelism().map_or(1, NonZero::get))
});

struct Started {
    block: Block,
    place: Place,
    decoded: BoxFuture<'static, Result<Decoded>>,
    _permit: Option<SemaphorePermit<'static>>,
}

struct Decoded {
    decoder: Box<dyn Decoder>,
    batches: Vec<RecordBatch>,
    /// Whether the decoder has found no further record.
    ended: Result<bool, Fault>,
    /// It holds the warnings.
    cx: ReadContext,
}

/// The rows that `decoder` has yet to read.
pub(super) fn read(
    file: Arc<TextScan>,
    mut decoder: Box<dyn Decoder>,
) -> impl Stream<Item = Result<RecordBatch>> {
    try_stream! {
        let (mut blocks, mut started) = (decoder.take_rest(), VecDeque::new());
        // Each guess that holds lets one more block start, so a text that defeats them wastes little.
        let (mut width, mut size) = (2, BLOCK_BYTES);
        loop {
            while started.len() < width && !blocks.has_ended() {
                let Ok(permit) = (!started.is_empty()).then(|| AHEAD.try_acquire()).transpose() else {
                    break;
                };
                let block;
                (block, blocks) = blocking(move || Ok((blocks.next(size)?, blocks))).await?;
                started.push_back(start(&file, decoder.as_ref(), block, permit));
                size = BLOCK_BYTES;
            }
            let Some(Started { block, decoded, _permit, .. }) = started.pop_front() else { break };
            let Decoded { decoder: next, batches, ended, cx } = decoded.await?;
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
            let (rest, place) = (block.bytes.slice(decoder.consumed()..), decoder.place());
            if rest.is_empty() && started.front().is_some_and(|next| next.place == place) {
                width += 1;
                continue;
            }
            // A record that is longer than its block gets one that is at least half as long again.
            size = BLOCK_BYTES.max(if is_dry { 3 * rest.len() } else { 0 });
            width = if rest.is_empty() { 2 } else { 1 };
            let later = started.drain(..).map(|next| next.block.bytes);
            blocks.give_back([rest].into_iter().chain(later), place.line);
        }
    }
}

fn start(
    file: &Arc<TextScan>,
    like: &dyn Decoder,
    block: Block,
    permit: Option<SemaphorePermit<'static>>,
) -> Started {
    let (file, cx) = (Arc::clone(file), ReadContext::default());
    let mut decoder = like.fork(&block, &cx);
    let place = decoder.place();
    let decode = move || {
        let (mut batches, mut bytes) = (Vec::new(), 0);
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
        Ok(Decoded {
            decoder,
            batches,
            ended,
            cx,
        })
    };
    Started {
        block,
        place,
        decoded: start_blocking(decode).boxed(),
        _permit: permit,
    }
}
