//! The bytes of one data file.

use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::{Buf, Bytes};
use lakehead_connector::{Counter, Error, ErrorKind, Metrics, ReadContext, Result};
use lakehead_store::{Access, OpenFile, Store};
use tokio::runtime::Handle;

use crate::{Format, ListedFile};

/// This much of a file's end is fetched at once: most footers, and all of a small file.
const TAIL_BYTES: u64 = 64 << 10;
/// This much of its start tells a binary format from text.
const HEAD_BYTES: u64 = 64;
/// The most that a cursor fetches at once: what is worth a request, or what stays in a core's cache.
const REMOTE_CHUNK_BYTES: u64 = 8 << 20;
const LOCAL_CHUNK_BYTES: u64 = 256 << 10;

/// An open data file, as large as it was when it was listed. Clones share the handle.
#[derive(Clone)]
pub(crate) struct Input(Arc<Shared>);

struct Shared {
    file: ListedFile,
    store: Arc<dyn Store>,
    open: Box<dyn OpenFile>,
    tail: OnceLock<Bytes>,
    metrics: Metrics,
    runtime: Handle,
}

impl Input {
    pub(crate) async fn open(file: &ListedFile, access: &Access, cx: &ReadContext) -> Result<Self> {
        let store = access.store(&file.path, cx)?;
        let open = match store
            .open(file.staged.as_ref().unwrap_or(&file.path), file.stamp)
            .await
        {
            Err(error) => open_moved(store.as_ref(), file, error).await?,
            Ok(open) => open,
        };
        Ok(Self(Arc::new(Shared {
            store,
            open,
            file: file.clone(),
            tail: OnceLock::new(),
            metrics: cx.metrics().clone(),
            runtime: Handle::current(),
        })))
    }

    pub(crate) fn file(&self) -> &ListedFile {
        &self.0.file
    }

    pub(crate) fn size(&self) -> u64 {
        self.0.file.stamp.size
    }

    /// The format that the file's name gave, or else the binary format that its content shows.
    pub(crate) async fn format(&self) -> Result<Option<Format>> {
        match self.0.file.format {
            Some(format) => Ok(Some(format)),
            None => Ok(Format::by_magic(
                &self.read(0..self.size().min(HEAD_BYTES)).await?,
            )),
        }
    }

    /// Splits and cached footers refer to the file that was listed, and fit no other.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        if self.0.open.is_as_listed() {
            return Ok(());
        }
        Err(Error::conflict(
            "it changed during the query. Run the query again.",
        ))
    }

    /// The end of the file. Later reads that lie within it cost nothing.
    pub(crate) async fn tail(&self) -> Result<&Bytes> {
        if let Some(tail) = self.0.tail.get() {
            return Ok(tail);
        }
        let tail = self
            .read(self.size().saturating_sub(TAIL_BYTES)..self.size())
            .await?;
        Ok(self.0.tail.get_or_init(|| tail))
    }

    pub(crate) async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_all(&[range]).await?.pop().unwrap_or_default())
    }

    pub(crate) async fn read_all(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if let Some(known) = ranges.iter().map(|range| self.within_tail(range)).collect() {
            return Ok(known);
        }
        if let Some(range) = ranges
            .iter()
            .find(|range| range.start > range.end || range.end > self.size())
        {
            return Err(Error::damaged(format!(
                "{} is cut short: it has {} bytes, and refers to bytes {range:?}. Rewrite it.",
                self.0.file.path,
                self.size()
            ))
            .about(&self.0.file.path));
        }
        let parts = match self.0.open.read(ranges).await {
            Err(error) => {
                let moved = open_moved(self.0.store.as_ref(), &self.0.file, error).await?;
                moved
                    .read(ranges)
                    .await
                    .map_err(|error| vanished(&self.0.file, error))?
            }
            Ok(parts) => parts,
        };
        self.0
            .metrics
            .add(Counter::BytesRead, parts.iter().map(Bytes::len).sum());
        Ok(parts)
    }

    fn within_tail(&self, range: &Range<u64>) -> Option<Bytes> {
        let tail = self.0.tail.get()?;
        let first = self.size() - tail.len() as u64;
        let (start, end) = (
            range.start.checked_sub(first)?,
            range.end.checked_sub(first)?,
        );
        Some(tail.slice_ref(tail.get(start as usize..end as usize)?))
    }

    /// For libraries that pull their bytes. It must run on one of the runtime's blocking threads.
    pub(crate) fn block_on<T>(&self, read: impl Future<Output = T>) -> T {
        self.0.runtime.block_on(read)
    }

    pub(crate) fn read_blocking(&self, start: u64, length: u64) -> io::Result<Bytes> {
        self.block_on(self.read(start..start.saturating_add(length)))
            .map_err(io::Error::other)
    }

    /// Reads on from `start`, first `chunk` bytes and then ever more at a time. It blocks.
    pub(crate) fn cursor(&self, start: u64, chunk: u64) -> Cursor {
        Cursor {
            input: self.clone(),
            next: start,
            chunk,
            fetched: Bytes::new(),
        }
    }
}

/// After `error` where a file was staged, looks where it was bound for.
async fn open_moved(
    store: &dyn Store,
    file: &ListedFile,
    error: Error,
) -> Result<Box<dyn OpenFile>> {
    match file.staged.is_some() && *error.kind() == ErrorKind::NotFound {
        true => store.open(&file.path, file.stamp).await,
        false => Err(error),
    }
    .map_err(|error| vanished(file, error))
}

fn vanished(file: &ListedFile, error: Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => Error::conflict(format!(
            "{} was listed, and is gone. Run the query again, or restore the file.",
            file.path
        ))
        .about(&file.path),
        _ => error,
    }
}

pub(crate) struct Cursor {
    input: Input,
    next: u64,
    chunk: u64,
    fetched: Bytes,
}

impl BufRead for Cursor {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.fetched.is_empty() && self.next < self.input.size() {
            let length = self.chunk.min(self.input.size() - self.next);
            self.fetched = self.input.read_blocking(self.next, length)?;
            self.next += length;
            let is_remote = lakehead_store::is_url(&self.input.file().path);
            self.chunk = (self.chunk * 2).min(if is_remote {
                REMOTE_CHUNK_BYTES
            } else {
                LOCAL_CHUNK_BYTES
            });
        }
        Ok(&self.fetched)
    }

    fn consume(&mut self, bytes: usize) {
        self.fetched.advance(bytes);
    }
}

impl Read for Cursor {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(into)?;
        self.consume(count);
        Ok(count)
    }
}
