//! The connector itself: each epoch is what one poll has read.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::Fields;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{
    Error, Lag, Latest, MicroBatches, Origin, ReadContext, Result, Row, Splits, Start,
    StreamRequest, StreamSource, TableDefinition, TableSchema,
};
use lakehead_formats::{FileOptions, RecordDecoder, RecordFormat, sampled_schema};
use lakehead_store::{Access, blocking, is_url, option_names};

use crate::chunk::{Chunk, ChunkSplit};
use crate::ledger::Ledger;
use crate::listing::{Listed, Location};
use crate::poll::{Memory, Poller};
use crate::position::Position;
use crate::reader::FileReader;

/// The most text in one epoch, which holds it in memory.
const EPOCH_BYTES: u64 = 128 << 20;
/// How much text the columns are first inferred from.
const SAMPLE_BYTES: u64 = 16 << 20;
const SAMPLES_AT_ONCE: usize = 8;

/// JSON lines, CSV, plain text or Avro as a stream: a file with its rotations, a folder, or a glob.
pub struct FileStream {
    poller: Arc<Poller>,
    memory: tokio::sync::Mutex<Memory>,
    /// The last epoch's offsets and text, until its splits are asked for.
    epoch: Mutex<Option<(Position, Position, Vec<Chunk>)>>,
    behind: AtomicU64,
}

impl StreamSource for FileStream {
    const NAME: &str = "files";
    const ALIASES: &[&str] = &["avro", "csv", "tsv", "json", "jsonl", "ndjson"];
    const OPTIONS: &[&str] = option_names![
        ["from", "finished"],
        FileOptions::TEXT_OPTIONS,
        Access::OPTIONS
    ];

    const SECRETS: &[&str] = &Access::SECRETS;

    type Offset = Position;

    /// Any location may hold files, so register this stream before those that are choosier.
    async fn recognizes(_: &TableDefinition, _: &ReadContext) -> Result<bool> {
        Ok(true)
    }

    async fn open(source: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let (options, chosen) = (
            FileOptions::new(&source.options)?,
            RecordFormat::chosen(source)?,
        );
        let location = Location::find(&source.location, chosen, &options.access, cx).await?;
        let reader = Arc::new(FileReader {
            folder: location.folder.clone(),
            options,
            declared: source.columns.clone(),
            is_finished: source.options.flag("finished")? == Some(true),
            cx: cx.clone(),
        });
        let poller = Arc::new(Poller {
            location,
            reader,
            held: Default::default(),
            ledger: Ledger::new(cx)?.into(),
        });
        Ok(Self {
            poller,
            memory: Default::default(),
            epoch: Mutex::default(),
            behind: 0.into(),
        })
    }

    fn identity(&self) -> Option<String> {
        Some(self.poller.location.name())
    }

    /// A mark is of a file here if it has its path, below a folder that `name` starts with, or on a
    /// disk its stamp.
    async fn overlaps(&self, name: &str, offset: &Position) -> Result<bool> {
        let (location, offset) = (&self.poller.location, self.poller.in_full(offset).await?);
        let paths: HashSet<_> = offset.marks().map(|mark| mark.path.as_str()).collect();
        let stamps: HashSet<_> = offset.marks().map(|mark| mark.stamp).collect();
        let was_read = |file: &Listed| {
            let path = format!("{}{}", location.folder, file.path);
            let mut cuts = path
                .match_indices('/')
                .map(|(slash, _)| path.split_at(slash + 1));
            cuts.any(|(folder, below)| paths.contains(below) && is_root(folder, name))
                || !is_url(&path) && stamps.contains(&file.stamp)
        };
        Ok(location
            .list()
            .await?
            .files
            .iter()
            .filter(|file| file.is_wanted)
            .any(was_read))
    }

    async fn start(&self, stored: Option<Position>, start: Option<Start>) -> Result<Position> {
        if stored.is_some() || start != Some(Start::Latest) {
            return Ok(stored.unwrap_or_default());
        }
        let memory = &mut *self.memory.lock().await;
        let (nothing, poller) = (Position::default(), &self.poller);
        let mut poll = poller.poll(&nothing, None, memory).await?;
        poller
            .settle(&nothing, &mut poll, memory)
            .await
            .map(|()| poll.position)
    }

    async fn schema(&self, from: &Position, known: &Fields) -> Result<TableSchema> {
        let poll = self
            .poller
            .poll(from, Some(SAMPLE_BYTES), &mut *self.memory.lock().await)
            .await?;
        let FileReader { declared, cx, .. } = self.poller.reader.as_ref();
        let infer = |chunk: Chunk| {
            let cx = cx.clone();
            blocking(move || Ok((chunk.infer(&cx)?, chunk.context)))
        };
        let (samples, contexts): (Vec<_>, Vec<_>) = stream::iter(poll.chunks)
            .map(infer)
            .buffered(SAMPLES_AT_ONCE)
            .try_collect()
            .await?;
        for (shown, context) in samples.iter().zip(contexts) {
            context.check_header(shown, if known.is_empty() { &samples[0] } else { known })?;
        }
        sampled_schema(declared, known, &samples)
    }

    fn metadata(&self) -> Fields {
        Chunk::metadata()
    }

    fn locate(&self, metadata: &Row) -> Option<Origin> {
        Chunk::locate(metadata)
    }

    fn lag(&self, _: &Position) -> Option<Lag> {
        Some(Lag::Bytes(self.behind.load(Ordering::Relaxed)))
    }

    async fn committed(&self, at: &Position, _: bool) {
        // The next epoch may be reading it. What is left now goes after a later commit.
        if let Ok(mut ledger) = self.poller.ledger.try_lock()
            && let Err(error) = ledger.sweep(at).await
        {
            self.poller.reader.cx.warn(format!(
                "old lists of landed files were not removed: {error}"
            ));
        }
    }
}

impl MicroBatches for FileStream {
    type Split = ChunkSplit;

    async fn latest(&self, from: &Position) -> Result<Latest<Position>> {
        let memory = &mut *self.memory.lock().await;
        let mut poll = self.poller.poll(from, Some(EPOCH_BYTES), memory).await?;
        self.poller.settle(from, &mut poll, memory).await?;
        poll.warnings
            .into_iter()
            .for_each(|warning| self.poller.reader.cx.warn(warning));
        self.behind.store(poll.behind, Ordering::Relaxed);
        *self.epoch.lock().unwrap_or_else(PoisonError::into_inner) =
            Some((from.clone(), poll.position.clone(), poll.chunks));
        let mut latest = Latest::at(poll.position);
        (latest.has_more, latest.left) = (poll.behind > 0, poll.left);
        Ok(latest)
    }

    fn splits(
        &self,
        from: &Position,
        to: &Position,
        request: &StreamRequest,
    ) -> Splits<ChunkSplit> {
        let read = self
            .epoch
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take_if(|last| (&last.0, &last.1) == (from, to));
        let (poller, from, to) = (Arc::clone(&self.poller), from.clone(), to.clone());
        let chunks = async move {
            let chunks = match read {
                Some((.., chunks)) => chunks,
                None => poller.read_again(from, to).await?,
            };
            Ok::<_, Error>(stream::iter(chunks).map(Ok::<_, Error>))
        };
        let decoder = Arc::new(RecordDecoder::new(request));
        let most = decoder.max_records();
        let parts = move |chunk: Chunk| stream::iter(chunk.into_parts(most)).map(Ok::<_, Error>);
        stream::once(chunks)
            .try_flatten()
            .map_ok(parts)
            .try_flatten()
            .map_ok(move |chunk| ChunkSplit {
                chunk,
                decoder: Arc::clone(&decoder),
            })
            .boxed()
    }
}

/// Whether the marks of the stream with this `name` are of paths below `folder`.
fn is_root(folder: &str, name: &str) -> bool {
    let first = name.strip_prefix(folder).map(|rest| rest.split_once('/'));
    first.is_some_and(|first| first.is_none_or(|(part, _)| part.contains(['*', '?', '[', '{'])))
}
