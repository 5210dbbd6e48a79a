//! Looks at one file: which it is, and what it has past a mark. Every call blocks.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use arrow::datatypes::Fields;
use bytes::Bytes;
use lakehead_connector::{Error, ReadContext, Result};
use lakehead_formats::{
    Context, Decoded, FileOptions, ListedFile, RecordFormat, TextFile, without_zeros,
};
use lakehead_store::is_url;
use tokio::runtime::Handle;

use crate::chunk::{CHUNK_BYTES, Chunk, HEAD_BYTES};
use crate::listing::{Listed, keys_of};
use crate::position::{Mark, TAIL_BYTES, hash};
use crate::rotation::original;

/// The longest record. A quote that never closes must not take all memory.
pub(crate) const MAX_RECORD_BYTES: usize = 64 << 20;
/// Two files that agree this far are taken for copies, if their names say so too.
const COMPARED_BYTES: usize = 1 << 20;

pub(crate) struct FileReader {
    pub(crate) folder: String,
    pub(crate) options: FileOptions,
    pub(crate) declared: Fields,
    /// Whether a last line counts though it has not ended.
    pub(crate) is_finished: bool,
    pub(crate) cx: ReadContext,
}

/// How a file stands to a mark that has the same head.
#[derive(PartialEq)]
pub(crate) enum Fit {
    /// It has the bytes that were read.
    Holds,
    /// It ends before the offset, and is not being written.
    Shorter,
    /// It ends before the offset so far.
    Unfinished,
    Differs,
}

/// A read that has got to a mark, and can go on. Compressed text has no other way to get there fast.
pub(crate) struct Reading {
    pub(crate) mark: Mark,
    file: TextFile,
    text: Decoded,
    context: Arc<Context>,
    /// The last bytes before the mark, and those past it that are no whole record yet.
    before: Vec<u8>,
    unread: Vec<u8>,
    pub(crate) is_at_end: bool,
}

#[derive(Clone)]
pub(crate) struct Rowless {
    /// Whether it has the start of a row.
    pub(crate) is_begun: bool,
    /// The words of the one line of a CSV file.
    header: Vec<String>,
}

impl Rowless {
    /// Whether its line is more likely a row, beside a file that starts with `head`.
    pub(crate) fn is_unlike(&self, head: &[u8]) -> bool {
        let others = words(head);
        !self.header.is_empty() && !self.header.iter().any(|word| others.contains(word))
    }
}

/// Those of the first line, in lower case.
fn words(text: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(text);
    let line = text.trim_start().lines().next().unwrap_or_default();
    let words = line.split(|letter: char| !letter.is_alphanumeric());
    words
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

impl FileReader {
    /// The hash of a file's text through its first row, or `None` if it has no row yet.
    pub(crate) fn head(&self, file: &Listed) -> Result<Option<u64>> {
        self.named(file, || {
            Ok(self
                .start(&self.open(file)?, file.format)?
                .map(|(head, _)| head))
        })
    }

    /// What a file that has no row holds.
    pub(crate) fn rowless(&self, file: &Listed) -> Result<Rowless> {
        let (mut text, mut bytes) = (self.open(file)?.text(0)?, Vec::new());
        text.read(MAX_RECORD_BYTES, &mut bytes)?;
        let (whole, rest) = bytes.split_at(self.whole(&bytes, file.format, &text, true));
        let has_header = file.format == RecordFormat::Csv;
        Ok(Rowless {
            is_begun: text.is_cut || !rest.trim_ascii().is_empty(),
            header: words(if has_header { whole } else { &[] }),
        })
    }

    pub(crate) fn fit(&self, file: &Listed, mark: &Mark) -> Result<Fit> {
        self.named(file, || {
            let open = self.open(file)?;
            let (text, before) = before(&open, mark.offset)?;
            Ok(match before {
                Some(before) if hash(&before) == mark.tail => Fit::Holds,
                Some(_) => Fit::Differs,
                None if text.is_cut || !open.is_as_listed() => Fit::Unfinished,
                None => Fit::Shorter,
            })
        })
    }

    /// What all the names of one file on a disk share.
    pub(crate) fn inode(&self, file: &Listed) -> Option<(u64, u64)> {
        let known = std::fs::metadata(format!("{}{}", self.folder, file.path)).ok()?;
        Some((known.dev(), known.ino()))
    }

    /// Whether `copy` has nothing that `original` does not start with.
    pub(crate) fn is_copy(&self, copy: &Listed, original: &Listed) -> Result<bool> {
        let start = |file: &Listed| {
            let mut bytes = Vec::new();
            self.named(file, || {
                self.open(file)?.text(0)?.read(COMPARED_BYTES, &mut bytes)
            })
            .map(|_| bytes)
        };
        let (copy, original) = (start(copy)?, start(original)?);
        // The original was listed a moment apart, and may have grown before the copy was made.
        Ok(original.starts_with(&copy) || copy.starts_with(&original))
    }

    /// Starts to read at a mark. It is a conflict if the file is not the one that the mark is of.
    pub(crate) fn resume(&self, listed: &Listed, mark: Mark) -> Result<Reading> {
        self.named(listed, || {
            let file = self.open(listed)?;
            let (_, head) = self
                .start(&file, listed.format)?
                .filter(|start| start.0 == mark.head)
                .ok_or_else(raced)?;
            let (text, before) = before(&file, mark.offset)?;
            let before = before
                .filter(|bytes| hash(bytes) == mark.tail)
                .ok_or_else(raced)?;
            let context = Arc::new(Context {
                format: listed.format,
                options: self.options.clone(),
                declared: self.declared.clone(),
                path: format!("{}{}", self.folder, listed.path),
                head: if matches!(listed.format, RecordFormat::Csv | RecordFormat::Avro) {
                    head.into()
                } else {
                    Vec::new()
                },
                constants: keys_of(&listed.path),
            });
            let mark = Mark {
                path: listed.path.clone(),
                stamp: listed.stamp,
                ..mark
            };
            Ok(Reading {
                mark,
                file,
                text,
                context,
                before,
                unread: Vec::new(),
                is_at_end: false,
            })
        })
    }

    /// Gives `take` the whole records that follow, until the offset has reached `until`.
    pub(crate) fn read(
        &self,
        reading: &mut Reading,
        listed: &Listed,
        until: u64,
        mut take: impl FnMut(Chunk),
    ) -> Result<()> {
        let Reading {
            mark,
            file,
            text,
            context,
            before,
            unread,
            is_at_end,
        } = reading;
        self.named(listed, || {
            while !*is_at_end && mark.offset < until {
                if unread.len() > MAX_RECORD_BYTES {
                    return Err(too_long(mark.line));
                }
                let left = usize::try_from(until - mark.offset).unwrap_or(usize::MAX);
                let wanted = left.clamp(HEAD_BYTES, CHUNK_BYTES).max(unread.len());
                unread.reserve(wanted.min(listed.stamp.size as usize));
                *is_at_end = !text.read(wanted, unread)?;
                let rest = unread.split_off(self.whole(unread, listed.format, text, *is_at_end));
                let records = Bytes::from(std::mem::replace(unread, rest));
                before.extend_from_slice(&records[records.len().saturating_sub(TAIL_BYTES)..]);
                before.drain(..before.len().saturating_sub(TAIL_BYTES));
                let line = mark.line;
                mark.offset += records.len() as u64;
                mark.line += listed.format.lines(&records);
                if !records.is_empty() {
                    take(Chunk {
                        context: Arc::clone(context),
                        file: hash(
                            &[&mark.head.to_le_bytes(), original(&mark.path).as_bytes()].concat(),
                        ),
                        line,
                        text: records,
                    });
                }
            }
            (mark.tail, mark.has_rest) = (
                hash(before),
                !*is_at_end || text.is_cut || !unread.trim_ascii().is_empty(),
            );
            // If it was truncated meanwhile, what was read may be of two texts.
            match !text.is_plain
                || is_url(&self.folder)
                || self
                    .start(file, listed.format)?
                    .is_some_and(|rest| rest.0 == mark.head)
            {
                true => Ok(()),
                false => Err(raced()),
            }
        })
    }

    /// The file's head, and its first whole records.
    fn start(&self, file: &TextFile, format: RecordFormat) -> Result<Option<(u64, Bytes)>> {
        let (mut text, mut bytes) = (file.text(0)?, Vec::new());
        while bytes.len() <= MAX_RECORD_BYTES {
            let is_at_end = !text.read(bytes.len().max(HEAD_BYTES), &mut bytes)?;
            bytes.drain(..bytes.len() - without_zeros(&bytes).len());
            format.check_start(&bytes, &self.options)?;
            let records =
                Bytes::copy_from_slice(&bytes[..self.whole(&bytes, format, &text, is_at_end)]);
            match format.through_first_row(&records, &self.options) {
                Some(length) => return Ok(Some((hash(&records[..length]), records))),
                // Its name may say that its only line is no header. Stored marks of longer files hash two lines.
                None if is_at_end => {
                    let length = format
                        .through_first_row(&records, &self.options.clone().for_file(file.path()));
                    return Ok(length.map(|length| (hash(&records[..length]), records)));
                }
                None => {}
            }
        }
        Err(too_long(1))
    }

    /// How much of `bytes` is whole records. A line that may be half written is none.
    fn whole(&self, bytes: &[u8], format: RecordFormat, text: &Decoded, is_at_end: bool) -> usize {
        let ended = format.ended(bytes, &self.options);
        if format == RecordFormat::Avro {
            return ended;
        }
        let is_final = self.is_finished
            || text.is_compressed
            || is_url(&self.folder)
            || format.is_whole(&bytes[ended..]);
        // The zeros that a truncation leaves may be longer than any record.
        if is_at_end && is_final && !text.is_cut || !is_at_end && without_zeros(bytes).is_empty() {
            bytes.len()
        } else {
            ended
        }
    }

    fn open(&self, file: &Listed) -> Result<TextFile> {
        let file = ListedFile {
            path: format!("{}{}", self.folder, file.path),
            stamp: file.stamp,
            format: None,
            staged: file.held.clone(),
        };
        Handle::current().block_on(TextFile::open(&file, &self.options, &self.cx))
    }

    fn named<T>(&self, file: &Listed, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let path = format!("{}{}", self.folder, file.path);
        work().map_err(|error| error.in_file(&path))
    }
}

impl Reading {
    pub(crate) fn is_worth_keeping(&self) -> bool {
        !self.is_at_end && !self.text.is_plain
    }
}

/// The text from `offset` on, and the bytes just before it if the file reaches that far.
fn before(file: &TextFile, offset: u64) -> Result<(Decoded, Option<Vec<u8>>)> {
    let count = offset.min(TAIL_BYTES as u64);
    let (mut text, mut bytes) = (file.text(offset - count)?, Vec::new());
    let is_reached = text.read(count as usize, &mut bytes)?;
    Ok((text, is_reached.then_some(bytes)))
}

pub(crate) fn raced() -> Error {
    Error::conflict("it keeps changing while it is read. Run the ingest again.")
}

pub(crate) fn too_long(line: u64) -> Error {
    Error::invalid(format!(
        "the record on line {line} is over {} MiB. Look for a quote that does not close, or a missing line end.",
        MAX_RECORD_BYTES >> 20
    ))
}
