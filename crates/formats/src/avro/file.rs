//! A container file as a table's. A split has the blocks that start in its range.

use std::io::Read;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{Stream, TryStreamExt, stream};
use lakehead_connector::{Error, ReadContext, Result};
use lakehead_store::blocking;
use memchr::memmem;

use super::columns::AvroRecords;
use super::container::{Header, MAGIC, MAX_BLOCK_BYTES, SYNC_BYTES, broken, pieces};
use crate::binding::Binding;
use crate::guard::{failed, pull, unreadable};
use crate::input::{Cursor, Input};
use crate::split::MAX_BATCH_BYTES;
use crate::{FileSchema, FileSplit, Format, RecordSchema, normalize};

const FETCH_BYTES: usize = 64 << 10;

/// It blocks.
pub(crate) fn schema(input: &Input) -> Result<FileSchema> {
    let mut window = Window::new(input, 0);
    let records = AvroRecords::new(window.header()?.record);
    // The first block stands for them all.
    let rows = window.piece()?.map_or(0, |(length, count)| {
        (input.size() / length as u64).saturating_mul(count as u64)
    });
    Ok(FileSchema {
        rows,
        ..FileSchema::new(Format::Avro, normalize(records.columns()))
    })
}

pub(crate) fn read(
    split: Arc<FileSplit>,
    input: Input,
    cx: ReadContext,
) -> impl Stream<Item = Result<RecordBatch>> {
    let open = move || {
        input.check_unchanged()?;
        let mut window = Window::new(&input, 0);
        let header = window.header()?;
        let records = AvroRecords::new(header.record.clone());
        let binding = Binding::new(
            &split,
            &FileSchema::new(Format::Avro, normalize(records.columns())),
            false,
            &cx,
        )?;
        if split.range.start > window.start {
            window = Window::new(&input, split.range.start - SYNC_BYTES as u64);
            window.pass(&header.sync)?;
        }
        let (end, batch_size) = (split.range.end, split.scan.batch_size(&cx));
        let mut blocks = Blocks {
            window,
            header,
            records,
            binding,
            end,
            batch_size,
            block: Vec::new(),
            taken: 0,
            left: 0,
        };
        Ok(pull(std::iter::from_fn(move || blocks.batch().transpose())))
    };
    stream::once(blocking(open)).try_flatten()
}

/// The bytes of a file from `start` on, as far as they have been needed.
struct Window {
    cursor: Cursor,
    start: u64,
    bytes: Vec<u8>,
}

impl Window {
    fn new(input: &Input, start: u64) -> Self {
        Self {
            cursor: input.cursor(start, FETCH_BYTES as u64),
            start,
            bytes: Vec::new(),
        }
    }

    /// Returns false at the end of the file.
    fn grow(&mut self) -> Result<bool> {
        let more = self.bytes.len().max(FETCH_BYTES) as u64;
        Ok(self
            .cursor
            .by_ref()
            .take(more)
            .read_to_end(&mut self.bytes)
            .map_err(failed)?
            > 0)
    }

    fn advance(&mut self, length: usize) {
        self.bytes.drain(..length);
        self.start += length as u64;
    }

    /// The length of the header or the block that it starts with, and its count. `None` is the end of the file.
    fn piece(&mut self) -> Result<Option<(usize, usize)>> {
        loop {
            if let Some(piece) = pieces(&self.bytes).next() {
                return Ok(Some(piece));
            }
            if self.bytes.len() > MAX_BLOCK_BYTES || !self.grow()? {
                return if self.bytes.is_empty() {
                    Ok(None)
                } else {
                    Err(unreadable(broken()))
                };
            }
        }
    }

    fn header(&mut self) -> Result<Header> {
        self.grow()?;
        let length = if self.bytes.starts_with(MAGIC) {
            self.piece()?.unwrap_or_default().0
        } else {
            0
        };
        let header = Header::take(&mut &self.bytes[..length]).map_err(in_a_file)?;
        self.advance(length);
        Ok(header)
    }

    /// Moves past the next `marker`, or else to the end.
    fn pass(&mut self, marker: &[u8]) -> Result<()> {
        while self.grow()? {
            if let Some(found) = memmem::find(&self.bytes, marker) {
                self.advance(found + marker.len());
                return Ok(());
            }
            self.advance(self.bytes.len().saturating_sub(marker.len()));
        }
        self.advance(self.bytes.len());
        Ok(())
    }
}

struct Blocks {
    window: Window,
    header: Header,
    records: AvroRecords,
    binding: Binding,
    end: u64,
    batch_size: usize,
    /// The block that is being read, how many of its bytes have been, and how many of its records have not.
    block: Vec<u8>,
    taken: usize,
    left: usize,
}

impl Blocks {
    fn batch(&mut self) -> Result<Option<RecordBatch>> {
        let mut rows = self
            .records
            .builder(|position| self.binding.target(position).is_some());
        let (mut count, mut bytes) = (0, 0);
        while count < self.batch_size && bytes < MAX_BATCH_BYTES {
            if self.left > 0 {
                let mut rest = &self.block[self.taken..];
                rows.push(&mut rest).ok_or_else(|| unreadable(broken()))?;
                let length = self.block.len() - self.taken - rest.len();
                (self.taken, self.left, count, bytes) = (
                    self.taken + length,
                    self.left - 1,
                    count + 1,
                    bytes + length,
                );
            } else if self.taken < self.block.len() {
                return Err(unreadable(broken()));
            } else if self.window.start < self.end
                && let Some((length, _)) = self.window.piece()?
            {
                (self.left, self.block) = self
                    .header
                    .take_block(&mut &self.window.bytes[..length])
                    .map_err(in_a_file)?;
                self.taken = 0;
                self.window.advance(length);
            } else {
                break;
            }
        }
        (count > 0)
            .then(|| {
                self.binding
                    .assemble(&rows.finish().map_err(in_a_file)?, count)
            })
            .transpose()
    }
}

/// What is wrong with some Avro, as the fault of its file.
pub(crate) fn in_a_file(error: Error) -> Error {
    unreadable(error.problem()).with_kind(error.kind().clone())
}
