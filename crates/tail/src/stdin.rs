//! Standard input as a continuous stream. It cannot be read twice, so it has no position.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::Fields;
use async_stream::try_stream;
use futures::StreamExt;
use lakehead_connector::{
    Continuous, DataFormat, Origin, ReadContext, Reader, ReaderFactory, Result, Row, Start,
    StreamRequest, StreamSource, Streaming, TableDefinition, TableSchema,
};
use lakehead_formats::{
    Context, FileOptions, RecordDecoder, RecordFormat, decoded, sampled_schema,
};
use lakehead_store::{blocking, option_names};
use tokio::sync::{Mutex, mpsc};
use tokio::time::{Instant, timeout_at};

use crate::chunk::{CHUNK_BYTES, Chunk, HEAD_BYTES};
use crate::reader::{MAX_RECORD_BYTES, too_long};

const NAME: &str = "standard input";
/// How long a chunk waits for more records once it has one,
const GATHERING: Duration = Duration::from_millis(10);
/// and how long the first does, since the columns are inferred from it.
const SAMPLING: Duration = Duration::from_millis(100);

/// JSON lines, CSV or plain text from standard input, whose location is `-`.
pub struct StandardInput {
    declared: Fields,
    pipe: Arc<Mutex<Pipe>>,
    cx: ReadContext,
}

struct Pipe {
    /// Runs of whole records.
    arrivals: mpsc::Receiver<Result<Vec<u8>>>,
    gathered: Vec<u8>,
    /// It stays until it is delivered, so that a split which is planned again loses nothing.
    next: Option<Chunk>,
    context: Arc<Context>,
    line: u64,
    delivered: u64,
    /// Tells this run's records from another's.
    id: u64,
}

impl Pipe {
    /// The next chunk, or `None` at the end. Dropping the future loses nothing.
    async fn peek(&mut self) -> Result<Option<Chunk>> {
        if self.next.is_some() {
            return Ok(self.next.clone());
        }
        let (
            is_first,
            Context {
                format, options, ..
            },
        ) = (self.line == 1, self.context.as_ref());
        let has_row = |text: &[u8]| {
            if is_first {
                format
                    .through_first_row(&text.to_vec().into(), options)
                    .is_some()
            } else {
                !text.is_empty()
            }
        };
        while !has_row(&self.gathered)
            && let Some(records) = self.arrivals.recv().await
        {
            self.gathered.extend(records?);
        }
        let deadline = Instant::now() + if is_first { SAMPLING } else { GATHERING };
        while self.gathered.len() < CHUNK_BYTES
            && let Ok(Some(records)) = timeout_at(deadline, self.arrivals.recv()).await
        {
            self.gathered.extend(records?);
        }
        let (text, line) = (std::mem::take(&mut self.gathered), self.line);
        if is_first && *format == RecordFormat::Csv {
            let head = Some(format.ended(&text[..text.len().min(HEAD_BYTES)], options))
                .filter(|&end| end > 0 && text.len() > HEAD_BYTES);
            Arc::make_mut(&mut self.context).head = text[..head.unwrap_or(text.len())].to_vec();
        }
        self.line += memchr::memchr_iter(b'\n', &text).count() as u64;
        self.next = (!text.is_empty()).then(|| Chunk {
            context: Arc::clone(&self.context),
            file: self.id,
            line,
            text: text.into(),
        });
        Ok(self.next.clone())
    }
}

/// Sends standard input on in whole records, until it ends or nobody listens.
fn pump(
    format: RecordFormat,
    options: &FileOptions,
    arrivals: &mpsc::Sender<Result<Vec<u8>>>,
) -> Result<()> {
    let (mut text, mut buffer, mut unread) = (
        decoded(io::stdin(), NAME, options)?,
        vec![0; HEAD_BYTES],
        Vec::new(),
    );
    let (mut line, mut is_open) = (1, true);
    while is_open {
        let before = unread.len();
        is_open = text.read_some(&mut buffer, &mut unread)?;
        if text.is_cut {
            return Err(lakehead_connector::Error::damaged(format!(
                "its compressed text is cut short, on line {line}"
            )));
        }
        if unread.len() > MAX_RECORD_BYTES {
            return Err(too_long(line));
        }
        if !is_open
            || unread[before..].contains(&b'\n')
            || unread.len() > CHUNK_BYTES && format == RecordFormat::Json
        {
            if line == 1 {
                format.check_start(&unread, options)?;
            }
            let rest = unread.split_off(if is_open {
                format.ended(&unread, options)
            } else {
                unread.len()
            });
            line += memchr::memchr_iter(b'\n', &unread).count() as u64;
            is_open &= arrivals
                .blocking_send(Ok(std::mem::replace(&mut unread, rest)))
                .is_ok();
        }
    }
    Ok(())
}

impl StreamSource for StandardInput {
    const NAME: &str = "stdin";
    const OPTIONS: &[&str] = option_names![["from"], FileOptions::TEXT_OPTIONS];

    type Offset = u64;

    async fn recognizes(source: &TableDefinition, _: &ReadContext) -> Result<bool> {
        Ok(source.location == "-")
    }

    async fn open(source: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let (options, declared) = (FileOptions::new(&source.options)?, source.columns.clone());
        let format = RecordFormat::chosen(source)?.unwrap_or(RecordFormat::Json);
        if format == RecordFormat::Avro {
            return Err(lakehead_connector::Error::unsupported(
                "Avro is not read from standard input. Name its file.",
            ));
        }
        let context = Context {
            format,
            options: options.clone(),
            declared: declared.clone(),
            path: NAME.to_owned(),
            head: Vec::new(),
            constants: Vec::new(),
        };
        let (sender, arrivals) = mpsc::channel(8);
        // It is a thread of its own, since a read that nothing answers would keep a runtime from ending.
        std::thread::spawn(move || {
            pump(format, &options, &sender)
                .or_else(|error| sender.blocking_send(Err(error.at(NAME))))
        });
        let id = crate::position::hash(lakehead_store::unique_id().as_bytes());
        let pipe = Pipe {
            arrivals,
            gathered: Vec::new(),
            next: None,
            context: Arc::new(context),
            line: 1,
            delivered: 0,
            id,
        };
        Ok(Self {
            declared,
            pipe: Arc::new(Mutex::new(pipe)),
            cx: cx.clone(),
        })
    }

    fn identity(&self) -> Option<String> {
        None
    }

    async fn start(&self, _: Option<u64>, _: Option<Start>) -> Result<u64> {
        Ok(0)
    }

    async fn schema(&self, _: &u64, known: &Fields) -> Result<TableSchema> {
        let (chunk, cx) = (self.pipe.lock().await.peek().await?, self.cx.clone());
        let sample = blocking(move || chunk.map(|chunk| chunk.infer(&cx)).transpose()).await?;
        sampled_schema(&self.declared, known, sample.as_slice())
    }

    fn metadata(&self) -> Fields {
        Chunk::metadata()
    }

    fn locate(&self, metadata: &Row) -> Option<Origin> {
        Chunk::locate(metadata)
    }
}

impl Continuous for StandardInput {
    type Split = PipeSplit;

    async fn splits(&self, _: &u64, request: &StreamRequest) -> Result<Vec<PipeSplit>> {
        Ok(vec![PipeSplit {
            pipe: Arc::clone(&self.pipe),
            decoder: RecordDecoder::new(request),
        }])
    }

    fn merge(&self, _: u64, reached: u64) -> u64 {
        reached
    }
}

/// All of standard input. Its offset counts the bytes that were delivered.
pub struct PipeSplit {
    pipe: Arc<Mutex<Pipe>>,
    decoder: RecordDecoder,
}

impl ReaderFactory<Streaming<u64>> for PipeSplit {
    fn open(self: Arc<Self>, _: DataFormat, cx: &ReadContext) -> Reader<Streaming<u64>> {
        let cx = cx.clone();
        let items = try_stream! {
            let mut pipe = self.pipe.lock().await;
            while let Some(whole) = pipe.peek().await? {
                let mut rest = whole.clone();
                let front = rest.take_front(self.decoder.max_records());
                let (chunk, rest) = front.map_or((whole, None), |front| (front, Some(rest)));
                let (split, cx, length) = (Arc::clone(&self), cx.clone(), chunk.text.len() as u64);
                let rows = blocking(move || chunk.decode(&split.decoder, &cx)).await?;
                (pipe.next, pipe.delivered) = (rest, pipe.delivered + length);
                yield (rows, pipe.delivered);
            }
        };
        Reader::Columnar(items.boxed())
    }
}
